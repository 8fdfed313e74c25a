package rpc

import (
	"context"
	"errors"
	"io"

	"github.com/tranchedb/tranche/internal/dberr"
)

// maxIdleStreams bounds the pool of each connection.
const maxIdleStreams = 1024

// Stream is a pooled line to a shard's leader, lent to one request at a time.
type Stream struct {
	group     *Group
	peer      *peer
	line      line
	addressed bool        // the server has been told who it should be
	close     func()      // ends the line
	unbind    func() bool // detaches the stream from the request's context
	ctx       context.Context
}

// Exchange sends request to the shard's leader and returns the first
// response, along with the stream for any that follow. The stream lives until
// ctx ends or the caller finishes with Release or Abandon.
//
// While no leader can be reached, obsolete is asked whether to give up with
// ErrObsolete. It may be nil.
func (g *Group) Exchange(ctx context.Context, request *Request, obsolete func() bool) (s *Stream, response *Response, err error) {
	attempts := 0
	err = g.follow(ctx, obsolete, func(p *peer) error {
		attempts++
		if s, err = p.borrow(ctx, g); err != nil {
			return err
		}
		if err = s.Send(request); err == nil {
			response, err = s.Recv()
		}
		if err != nil {
			s.Abandon()
		}
		if IsRedirect(err) {
			p.emptyPool() // the other streams are as dead as this one, or as useless
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	if response.Written != nil {
		response.Written.Repeated = attempts > 1
	}
	return s, response, nil
}

// Write is Exchange for a write. If that is obsolete, the answer mentions nothing.
func (g *Group) Write(ctx context.Context, write *Write, obsolete func() bool) (*Written, error) {
	s, response, err := g.Exchange(ctx, &Request{Write: write}, obsolete)
	if errors.Is(err, ErrObsolete) {
		return &Written{Repeated: true}, nil
	}
	if err != nil {
		return nil, err
	}
	s.Release()
	return response.Written, nil
}

func (p *peer) borrow(ctx context.Context, g *Group) (*Stream, error) {
	p.mu.Lock()
	var s *Stream
	if last := len(p.idle) - 1; last >= 0 {
		s, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	if s != nil {
		s.bind(ctx)
		return s, nil
	}
	open, cancel := context.WithCancel(p.ctx)
	s = &Stream{group: g, peer: p, close: cancel}
	s.bind(ctx)
	var err error
	if s.line, err = dialLine(open, p.address); err != nil {
		s.Abandon()
		return nil, s.explain(err)
	}
	context.AfterFunc(open, s.line.close)
	return s, nil
}

func (p *peer) emptyPool() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.idle {
		s.close()
	}
	p.idle = nil
}

func (s *Stream) bind(ctx context.Context) { s.ctx, s.unbind = ctx, context.AfterFunc(ctx, s.close) }

// Send sends a request.
func (s *Stream) Send(request *Request) error {
	if !s.addressed {
		request.Addressee, s.addressed = s.group.identity.header(), true
	}
	s.group.waiting.Add(1)
	defer s.group.waiting.Add(-1)
	return s.explain(s.line.send(request))
}

// Recv returns the next response, or the error that it carries.
func (s *Stream) Recv() (*Response, error) {
	s.group.waiting.Add(1)
	defer s.group.waiting.Add(-1)
	response := &Response{}
	if err := s.line.receive(response); err != nil {
		return nil, s.explain(err)
	}
	return response, response.Error.Err()
}

// explain turns the failure of a line into a Redirect, since another attempt may reach a leader.
func (s *Stream) explain(err error) error {
	switch {
	case err == nil || dberr.Is(err, dberr.ExceededMemoryLimit):
		return err
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	case errors.Is(err, io.EOF):
		err = errors.New("the shard closed the connection")
	}
	return &Redirect{Cause: err}
}

// Stop is Release for a stream whose shard waits to be asked for more.
func (s *Stream) Stop() {
	if s.Send(&Request{Stop: true}) == nil {
		s.Release()
	} else {
		s.Abandon()
	}
}

// Release returns the stream to its pool. The shard must have sent its last response.
func (s *Stream) Release() {
	p := s.peer
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.unbind() && len(p.idle) < maxIdleStreams {
		s.ctx = nil
		p.idle = append(p.idle, s)
	} else {
		s.close()
	}
}

// Abandon closes the stream, which stops the work that the shard is doing for it.
func (s *Stream) Abandon() {
	s.unbind()
	s.close()
}

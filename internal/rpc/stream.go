package rpc

import (
	"context"
	"errors"
	"io"
)

// maxIdleStreams bounds the pool of each connection.
const maxIdleStreams = 256

// Stream is a pooled stream to a shard's leader, lent to one request at a time.
type Stream struct {
	group  *Group
	peer   *peer
	wire   Shard_ExchangeClient
	cancel context.CancelFunc
	unbind func() bool // detaches the stream from the request's context
	ctx    context.Context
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
	streamCtx, cancel := context.WithCancel(p.ctx)
	s = &Stream{group: g, peer: p, cancel: cancel}
	s.bind(ctx)
	var err error
	if s.wire, err = NewShardClient(p.conn).Exchange(streamCtx); err != nil {
		s.Abandon()
		return nil, err
	}
	return s, nil
}

func (p *peer) emptyPool() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.idle {
		s.cancel()
	}
	p.idle = nil
}

func (s *Stream) bind(ctx context.Context) { s.ctx, s.unbind = ctx, context.AfterFunc(ctx, s.cancel) }

// Send sends a request. If the stream has broken, Recv says why.
func (s *Stream) Send(request *Request) error {
	if err := s.wire.Send(request); !errors.Is(err, io.EOF) {
		return FromStatus(err)
	}
	return nil
}

// Recv returns the next response, or the error that it carries.
func (s *Stream) Recv() (*Response, error) {
	s.group.waiting.Add(1)
	response, err := s.wire.Recv()
	s.group.waiting.Add(-1)
	switch {
	case err == nil:
		return response, response.Error.Err()
	case s.ctx.Err() != nil:
		return nil, s.ctx.Err()
	case errors.Is(err, io.EOF):
		return nil, &Redirect{Cause: errors.New("the shard closed the stream")}
	}
	return nil, FromStatus(err)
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
		s.cancel()
	}
}

// Abandon closes the stream, which stops the work that the shard is doing for it.
func (s *Stream) Abandon() {
	s.unbind()
	s.cancel()
}

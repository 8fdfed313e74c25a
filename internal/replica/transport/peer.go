package transport

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// The headers of a stream.
const (
	groupHeader = "raft-group"
	fromHeader  = "raft-from"
	toHeader    = "raft-to"
)

// Contact is what a peer's answers have shown.
type Contact struct {
	Reachable    bool   // it has answered lately, and no call has failed since
	Matched      uint64 // the last entry that it confirmed holding
	ShortOfSpace bool
}

// link is a connection to a peer, under the peer's lock.
type link struct {
	conn *grpc.ClientConn // nil until needed
	idle []*stream        // no more than there have been calls at once
}

// peer is another member.
type peer struct {
	t       *Transport
	address raft.ServerAddress

	mu               sync.Mutex
	control, entries link
	heard            time.Time
	contact          Contact
}

func (t *Transport) peer(address raft.ServerAddress) *peer {
	<-t.started
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peers[address]
	if p == nil {
		p = &peer{t: t, address: address}
		t.peers[address] = p
	}
	return p
}

// Contact returns what is known of a peer. Only a leader or a candidate calls
// its peers, so a follower knows nothing.
func (t *Transport) Contact(address raft.ServerAddress) Contact {
	p := t.peer(address)
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.contact
	c.Reachable = c.Reachable && time.Since(p.heard) < 3*t.config.Timeout
	return c
}

func (p *peer) lastHeard() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.heard
}

func (p *peer) answered(reply *Reply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heard, p.contact.Reachable, p.contact.ShortOfSpace = time.Now(), true, reply.ShortOfSpace
}

func (p *peer) matched(index uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.contact.Matched = index
}

// failed gives up the connections after a call on one has failed. New ones wait
// neither for gRPC's back-off nor for TCP's when the peer returns.
func (p *peer) failed(s *stream) {
	s.cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.link.conn == s.conn {
		p.disconnectLocked()
	}
}

func (p *peer) disconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.disconnectLocked()
}

func (p *peer) disconnectLocked() {
	p.contact.Reachable = false
	for _, l := range []*link{&p.control, &p.entries} {
		for _, s := range l.idle {
			s.cancel()
		}
		if conn := l.conn; conn != nil {
			// Closing waits for seconds on a peer that reads nothing. Transport.Close
			// disconnects every peer before it waits, so this is never too late.
			p.t.workers.Go(func() { conn.Close() })
		}
		*l = link{}
	}
}

func (t *Transport) dial(hostPort string) (*grpc.ClientConn, error) {
	switch {
	case t.ctx.Err() != nil:
		return nil, errClosed
	case t.config.Dial == nil:
		return nil, errors.New("this member has no means to reach others")
	}
	return t.config.Dial(hostPort)
}

// streamContext addresses a stream to the peer.
func (p *peer) streamContext() (context.Context, context.CancelFunc) {
	id, _ := Split(p.address)
	return context.WithCancel(metadata.AppendToOutgoingContext(p.t.ctx,
		groupHeader, p.t.config.Member.Identity().Group, fromHeader, string(p.t.config.Self), toHeader, string(id)))
}

// stream is an Exchange with a peer.
type stream struct {
	Raft_ExchangeClient
	link   *link
	conn   *grpc.ClientConn
	cancel context.CancelFunc
}

func (p *peer) open(l *link) (_ *stream, err error) {
	p.mu.Lock()
	if l.conn == nil {
		_, hostPort := Split(p.address)
		l.conn, err = p.t.dial(hostPort)
	}
	s := &stream{link: l, conn: l.conn}
	p.mu.Unlock()
	if err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, s.cancel = p.streamContext()
	defer time.AfterFunc(controlTimeout, s.cancel).Stop()
	if s.Raft_ExchangeClient, err = NewRaftClient(s.conn).Exchange(ctx); err != nil {
		p.failed(s)
		return nil, err
	}
	return s, nil
}

func (p *peer) takeIdle(l *link) *stream {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(l.idle) - 1
	if last < 0 {
		return nil
	}
	s := l.idle[last]
	l.idle = l.idle[:last]
	return s
}

func (p *peer) putIdle(s *stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := s.link; l.conn == s.conn {
		l.idle = append(l.idle, s)
	} else {
		s.cancel()
	}
}

// call sends a request and waits for its reply.
func (p *peer) call(request *Request) (*Reply, error) {
	l, timeout := &p.control, controlTimeout
	if request.Kind == Request_APPEND {
		l, timeout = &p.entries, appendTimeout
	}
	if s := p.takeIdle(l); s != nil {
		// The peer may have restarted since the stream was last used. That
		// must not cost an election, and every request is safe to repeat.
		start := time.Now()
		if reply, err := p.callOn(s, request, timeout); err == nil || time.Since(start) >= timeout {
			return reply, err
		}
	}
	s, err := p.open(l)
	if err != nil {
		return nil, err
	}
	return p.callOn(s, request, timeout)
}

func (p *peer) callOn(s *stream, request *Request, timeout time.Duration) (reply *Reply, err error) {
	timer := time.AfterFunc(timeout, s.cancel)
	// After io.EOF it is Recv that tells why the stream ended.
	if err = s.Send(request); err == nil || errors.Is(err, io.EOF) {
		reply, err = s.Recv()
	}
	timer.Stop()
	if err != nil {
		p.failed(s)
		return nil, err
	}
	p.answered(reply)
	p.putIdle(s)
	return reply, nil
}

// awaitReturn holds back the failure to feed a peer until it answers a
// heartbeat again. Raft backs off with each failure, up to ten seconds, and
// would leave a peer that was away for long waiting all that time.
func (p *peer) awaitReturn(term uint64) {
	id, _ := Split(p.address)
	for since := time.Now(); p.lastHeard().Before(since); {
		if !p.t.config.Member.Replicates(term, id) || !p.t.pause(p.t.config.Timeout/10) {
			return
		}
	}
}

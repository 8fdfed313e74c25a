package interp

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/script/lang"
)

const idleTime = time.Minute

var errClosed = dberr.New(dberr.ShutdownInProgress, "the JavaScript interpreter is shutting down")

// Pool owns a bounded number of children. It is safe for concurrent use.
//
// A session borrows a child for one request, so any number of sessions can be
// open. It gets the same child back, with its runtime, unless it has been idle
// for long or more sessions are at work than there may be children.
type Pool struct {
	limits lang.Limits
	turns  chan struct{} // holds a token for each borrowed child

	mu       sync.Mutex
	closed   bool
	children map[*process]struct{}
	idle     []*process     // longest idle first
	borrowed sync.WaitGroup // added to under mu
}

// NewPool returns a pool that starts up to size children, as they are needed.
func NewPool(size int, limits lang.Limits) *Pool {
	return &Pool{limits: limits, turns: make(chan struct{}, size), children: map[*process]struct{}{}}
}

// Close kills every child, fails the requests in progress and waits for them.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for child := range p.children {
		child.kill()
	}
	for len(p.idle) > 0 {
		p.discard(p.takeIdle(0))
	}
	p.mu.Unlock()
	p.borrowed.Wait()
}

// borrow returns a child, and whether it still holds the runtime of s.
func (p *Pool) borrow(ctx context.Context, s *Session) (child *process, opened bool, err error) {
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	select {
	case p.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if child, err = p.choose(s); err != nil {
		<-p.turns
		return nil, false, err
	}
	p.borrowed.Add(1)
	opened, child.owner = child.owner == s, s
	return child, opened, nil
}

func (p *Pool) choose(s *Session) (*process, error) {
	if p.closed {
		return nil, errClosed
	}
	for _, owner := range []*Session{s, nil} {
		if i := slices.IndexFunc(p.idle, func(c *process) bool { return c.owner == owner }); i >= 0 {
			return p.takeIdle(i), nil
		}
	}
	if len(p.children) == cap(p.turns) {
		return p.takeIdle(0), nil
	}
	child, err := startProcess(p.limits)
	if err != nil {
		return nil, fmt.Errorf("starting the JavaScript interpreter: %w", err)
	}
	child.timer = time.AfterFunc(idleTime, func() { p.retire(child) })
	p.children[child] = struct{}{}
	return child, nil
}

func (p *Pool) takeIdle(i int) *process {
	child := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	return child
}

func (p *Pool) giveBack(child *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if child.broken || p.closed {
		p.discard(child)
	} else {
		p.idle = append(p.idle, child)
		child.timer.Reset(idleTime)
	}
	<-p.turns
	p.borrowed.Done()
}

// disown offers the child that holds the runtime of s to other sessions.
func (p *Pool) disown(s *Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for child := range p.children {
		if child.owner == s {
			child.owner = nil
		}
	}
}

func (p *Pool) retire(child *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.idle, child); i >= 0 {
		p.discard(p.takeIdle(i))
	}
}

func (p *Pool) discard(child *process) {
	child.timer.Stop()
	child.stop()
	delete(p.children, child)
}

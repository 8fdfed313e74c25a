package interp

import (
	"context"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// batchSize makes a round trip cheap beside the calls that it carries.
const batchSize = 256 << 10

// Session is one use of a script, by one goroutine. It costs nothing until
// its first Flush.
type Session struct {
	pool    *Pool
	ctx     context.Context
	spec    Spec
	results func(a, b document.Value) error
	batch   []byte
	reply   []byte
}

// Open starts a session. The pairs given to results are valid during that
// call, and the last of them until the session is next used.
func (p *Pool) Open(ctx context.Context, spec Spec, results func(a, b document.Value) error) *Session {
	return &Session{pool: p, ctx: ctx, spec: spec, results: results, batch: newFrame(nil)}
}

// Check parses source in a child, and returns what is wrong with it.
func (p *Pool) Check(ctx context.Context, phase lang.Phase, source string) error {
	s := p.Open(ctx, Spec{Phase: phase, Source: source}, nil)
	defer s.Close()
	child, _, err := p.borrow(ctx, s)
	if err != nil {
		return err
	}
	defer p.giveBack(child)
	_, err = child.exchange(s, frameCheck, s.spec.frame())
	return err
}

// Call copies a pair into the batch, and flushes that if it is full.
func (s *Session) Call(a, b document.Value) error {
	if s.batch = appendValue(appendValue(s.batch, a), b); len(s.batch) >= batchSize {
		return s.Flush()
	}
	return nil
}

// Flush runs the calls in the batch and delivers their results in order.
func (s *Session) Flush() error {
	if len(s.batch) == headerSize {
		return nil
	}
	last, err := s.run()
	s.batch = newFrame(s.batch)
	if err != nil {
		return err
	}
	// The child is free by now, however long the receiver takes.
	return s.deliver(last)
}

func (s *Session) run() ([]byte, error) {
	child, opened, err := s.pool.borrow(s.ctx, s)
	if err != nil {
		return nil, err
	}
	defer s.pool.giveBack(child)
	if !opened {
		if _, err := child.exchange(s, frameOpen, s.spec.frame()); err != nil {
			s.pool.disown(s)
			return nil, err
		}
	}
	return child.exchange(s, frameCalls, s.batch)
}

func (s *Session) deliver(pairs []byte) error {
	for len(pairs) > 0 {
		var a, b document.Value
		a, b, pairs = cutPair(pairs)
		if err := s.results(a, b); err != nil {
			return err
		}
	}
	return nil
}

// Close gives up the session's runtime. It may be called from any goroutine.
func (s *Session) Close() { s.pool.disown(s) }

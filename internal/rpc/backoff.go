package rpc

import (
	"context"
	"errors"
	"time"
)

// ErrOutOfPatience says that a Backoff has been waiting for longer than Patience.
var ErrOutOfPatience = errors.New("out of patience")

// Backoff spaces out attempts. The zero Backoff is ready for use.
type Backoff struct {
	since time.Time
	delay time.Duration
}

// Wait returns when the next attempt is due, which the first time is at once.
func (b *Backoff) Wait(ctx context.Context) error {
	const first, longest = time.Millisecond, 50 * time.Millisecond
	if b.since.IsZero() {
		b.since, b.delay = time.Now(), first
		return ctx.Err()
	}
	if time.Since(b.since) > Patience {
		return ErrOutOfPatience
	}
	delay := b.delay
	b.delay = min(2*delay, longest)
	return Sleep(ctx, delay)
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return nil
	}
}

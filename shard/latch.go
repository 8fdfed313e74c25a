package shard

import (
	"bytes"
	"context"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/tranchedb/tranche/internal/keyspace"
)

// latches give a writer sole use of keys from when it reads them until its
// entry has been applied. A holder that cannot have a latch releases all of
// its own before it waits, so there are no deadlocks. Keys are known by their
// hashes: a collision only makes a writer wait.
type latches struct {
	seed maphash.Seed
	mu   sync.Mutex
	held map[uint64]*holder
	// ranges are latched whole, for index builds.
	ranges []rangeLatch
}

type rangeLatch struct {
	space  space
	keys   keyspace.Range
	holder *holder
}

func newLatches() *latches {
	return &latches{seed: maphash.MakeSeed(), held: map[uint64]*holder{}}
}

// A holder is one writer's set of latches.
type holder struct {
	table      *latches
	collection uint64
	keys       []uint64
	hasRange   bool
	released   chan struct{} // made by the first waiter, under the table's lock
	blocker    chan struct{} // closed when the latch that was last refused may be free
}

type latchResult int

const (
	latchTaken latchResult = iota
	latchOwn               // the holder had it already
	latchBusy
)

// try takes the latch on a key within a space, if it is free.
func (h *holder) try(s space, key []byte) latchResult {
	t := h.table
	hash := t.hash(s, key)
	t.mu.Lock()
	defer t.mu.Unlock()
	other := t.held[hash]
	for _, r := range t.ranges {
		if r.holder != h && bytes.Equal(r.space, s) && r.keys.Contains(key) {
			other = r.holder
		}
	}
	switch other {
	case nil:
		t.held[hash], h.keys = h, append(h.keys, hash)
		return latchTaken
	case h:
		return latchOwn
	default:
		h.blocker = other.releasedLocked()
		return latchBusy
	}
}

func (h *holder) releasedLocked() chan struct{} {
	if h.released == nil {
		h.released = make(chan struct{})
	}
	return h.released
}

// takeRange latches every key of a range, for a holder that has none. It keeps
// new writers out, and waits for all of the collection's that hold any latch,
// since their keys are not known.
func (h *holder) takeRange(ctx context.Context, s space, keys keyspace.Range) error {
	t, earlier := h.table, map[chan struct{}]bool{}
	t.mu.Lock()
	for _, other := range t.held {
		if other.collection == h.collection {
			earlier[other.releasedLocked()] = true
		}
	}
	t.ranges, h.hasRange = append(t.ranges, rangeLatch{s, keys, h}), true
	t.mu.Unlock()
	for h.blocker = range earlier {
		if err := h.wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *latches) hash(s space, key []byte) uint64 {
	return maphash.Bytes(t.seed, key) ^ maphash.Bytes(t.seed, s)*31
}

// wait returns when the latch that was last refused is worth trying again.
func (h *holder) wait(ctx context.Context) error {
	if h.blocker != nil {
		select {
		case <-h.blocker:
		case <-ctx.Done():
		}
		h.blocker = nil
	}
	return ctx.Err()
}

func (h *holder) release() {
	if len(h.keys) == 0 && !h.hasRange {
		return
	}
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	for _, hash := range h.keys {
		delete(h.table.held, hash)
	}
	if h.hasRange {
		h.table.ranges, h.hasRange = slices.DeleteFunc(h.table.ranges, func(r rangeLatch) bool { return r.holder == h }), false
	}
	if h.keys = h.keys[:0]; h.released != nil {
		close(h.released)
		h.released = nil
	}
}

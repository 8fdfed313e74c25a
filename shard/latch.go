package shard

import (
	"context"
	"hash/maphash"
	"sync"
)

// latches give a writer sole use of keys from when it reads them until its
// entry has been applied. A holder that cannot have a latch releases all of
// its own before it waits, so there are no deadlocks. Keys are known by their
// hashes: a collision only makes a writer wait.
type latches struct {
	seed maphash.Seed
	mu   sync.Mutex
	held map[uint64]*holder
}

func newLatches() *latches {
	return &latches{seed: maphash.MakeSeed(), held: map[uint64]*holder{}}
}

// A holder is one writer's set of latches.
type holder struct {
	table    *latches
	keys     []uint64
	released chan struct{} // made by the first waiter, under the table's lock
	blocker  chan struct{} // closed when the latch that was last refused may be free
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
	switch other := t.held[hash]; other {
	case nil:
		t.held[hash], h.keys = h, append(h.keys, hash)
		return latchTaken
	case h:
		return latchOwn
	default:
		if other.released == nil {
			other.released = make(chan struct{})
		}
		h.blocker = other.released
		return latchBusy
	}
}

func (t *latches) hash(s space, key []byte) uint64 {
	return maphash.Bytes(t.seed, key) ^ maphash.Bytes(t.seed, s)*31
}

func (h *holder) holds(s space, key []byte) bool {
	hash := h.table.hash(s, key)
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	return h.table.held[hash] == h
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
	if len(h.keys) == 0 {
		return
	}
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	for _, hash := range h.keys {
		delete(h.table.held, hash)
	}
	if h.keys = h.keys[:0]; h.released != nil {
		close(h.released)
		h.released = nil
	}
}

package replica

import "sync/atomic"

// truncator keeps the log short. Whenever a span of entries has been applied,
// it flushes the state and deletes the entries that the state now stands for.
//
// Raft's own truncation is off, as it counts only entries and disregards
// followers. Raft needs no word of ours: it asks for a snapshot when it misses
// an entry, and the last applied entry, whose term it may need, always stays.
type truncator struct {
	g              *Group
	due            chan struct{}
	entries, bytes atomic.Uint64 // applied since the last truncation
	previous       uint64        // the applied index at the last truncation
}

// resume counts the log found at start, or restarts could put truncation off forever.
func (t *truncator) resume() error {
	size, err := t.g.log.Size()
	first, last := t.g.log.Bounds()
	t.previous = t.g.applier.applied.Load()
	t.grew(last-first, size)
	return err
}

func (t *truncator) grew(entries, bytes uint64) {
	entries, bytes = t.entries.Add(entries), t.bytes.Add(bytes)
	if entries >= t.g.config.tuning.spanEntries || bytes >= t.g.config.tuning.spanBytes {
		t.entries.Store(0)
		t.bytes.Store(0)
		select {
		case t.due <- struct{}{}:
		default:
		}
	}
}

func (t *truncator) run() {
	for {
		select {
		case <-t.due:
			if err := t.truncate(); err != nil && t.g.ctx.Err() == nil {
				t.g.config.Logger.Error("cannot truncate the log", "error", err)
			}
		case <-t.g.ctx.Done():
			return
		}
	}
}

func (t *truncator) truncate() error {
	g := t.g
	// In this order, the store holds at least the index, whatever snapshot arrives.
	applied := g.applier.applied.Load()
	s, err := g.Acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	if err := s.flush(g.ctx); err != nil {
		return err
	}
	keep := applied
	if !g.alone() && g.space.local() == nil {
		// One span more spares a snapshot to a member that was briefly away.
		keep = min(t.previous, g.snapshots.neededFrom())
	}
	t.previous = applied
	return g.log.TruncateBefore(keep)
}

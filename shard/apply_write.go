package shard

import (
	"slices"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// write applies evaluated changes, and attributes their sizes to the chunks
// that hold them now.
func (a application) write(w *stored.Write) error {
	c := a.before
	if !c.admits(w) {
		return errStale
	}
	counted := map[*chunk]*stored.Chunk{}
	var ch *chunk
	var counts *stored.Chunk
	var stamped keyspace.Range
	for m := range mutations(w.Mutations).all() {
		member.Must(m.writeTo(a.batch.Batch, c))
		if m.kind != mutateDocument {
			continue
		}
		if !stamped.Contains(m.key) {
			stamped = c.segments.Stamp(m.key, a.entry.Index)
		}
		if ch == nil || !ch.keys.Contains(m.key) {
			if ch = c.chunkAt(m.key); ch == nil {
				return errStale
			}
			if counts = counted[ch]; counts == nil {
				counts = recount(ch.state.Load())
				counted[ch] = counts
			}
		}
		m.countInto(counts.Usage)
		if counts.Probe != nil && string(m.key) < string(counts.Probe.At.Key) {
			m.countInto(counts.Probe.Drift)
		}
	}
	for ch, counts := range counted {
		a.batch.Put(a.chunkKey(ch), counts)
	}
	a.sessions.record(a.batch, w.Records, a.entry.Time.Wall().Unix())

	if slices.ContainsFunc(w.Multikey, func(index uint32) bool { return !c.isMultikey(index) }) {
		state := c.CloneVT()
		state.Multikey = slices.Compact(slices.Sorted(slices.Values(slices.Concat(state.Multikey, w.Multikey))))
		state.Shape++
		member.Must(a.replace(state, c.chunks))
	} else {
		a.commit()
	}
	for ch, counts := range counted {
		ch.state.Store(counts)
	}
	a.watchers.note(c.Id, w)
	return nil
}

// recount returns a copy of state whose counts may be changed.
func recount(state *stored.Chunk) *stored.Chunk {
	next := &stored.Chunk{Bounds: state.Bounds, Since: state.Since, Usage: state.Usage.Plus(nil)}
	if p := state.Probe; p != nil {
		next.Probe = &stored.Probe{Index: p.Index, At: p.At, Drift: p.Drift.Plus(nil)}
	}
	return next
}

// admits reports whether what w was evaluated against still holds.
func (c *collection) admits(w *stored.Write) bool {
	if w.Move != 0 { // no definition changes during a move, and a copy uses no index bounds
		return c.Transfer.GetMove() == w.Move && c.Transfer.State == stored.Transfer_INCOMING
	}
	if c.schema == nil || c.Shape != w.Shape {
		return false
	}
	ranges := rpc.SetOf(w.ReliesOn)
	if !c.served.Covers(ranges) {
		return false
	}
	if c.gainedAt <= w.EvaluatedAt {
		return true
	}
	for _, r := range ranges { // one of them may have left and come back
		for _, ch := range catalog.Overlapping(c.chunks, r) {
			if ch.state.Load().Since > w.EvaluatedAt {
				return false
			}
		}
	}
	return true
}

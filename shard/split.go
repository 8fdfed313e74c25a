package shard

import (
	"bytes"
	"context"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// A split moves no data, but both halves need exact counts while writes go
// on. It takes two entries:
//
//  1. A probe marks the place. From then on, applying a write also adds its
//     effect below the mark to the probe's drift.
//  2. The leader counts what lies below the mark in a snapshot. Less the drift
//     in that snapshot, this is what lay there when the probe was set, a figure
//     that no later write changes. The split entry carries it.

// Split implements rpc.ShardServer.
func (s *Server) Split(ctx context.Context, request *rpc.SplitRequest) (*rpc.CollectionReport, error) {
	at, err := s.splitPoint(ctx, request)
	if err == nil && at != nil {
		err = s.splitAt(ctx, request.Collection, at, request.Fixed)
	}
	if err != nil {
		return nil, err
	}
	return s.reportOn(request.Collection), nil
}

// splitPoint returns nil if the chunk is gone or holds a single key value.
func (s *Server) splitPoint(ctx context.Context, request *rpc.SplitRequest) (*catalog.Bound, error) {
	v, err := s.definedView(ctx, request.Collection)
	if err != nil {
		return nil, err
	}
	defer v.close()
	keys := request.Chunk.Keys()
	switch ch := v.chunkAt(keys.Start); {
	case ch == nil || !ch.keys.Equal(keys):
		return nil, nil
	case request.At != nil:
		return request.At, nil
	default:
		return v.median(ctx, ch)
	}
}

// median returns the shard key nearest to the middle of the chunk's bytes that leaves documents on both sides.
func (v *view) median(ctx context.Context, ch *chunk) (*catalog.Bound, error) {
	var found *catalog.Bound
	skip := func(r keyspace.Range, bytes int64) error {
		found = nil
		return untilEnough(v.scanPrimary(ctx, v.snapshot, keyspace.Set{r}, false, func(_ []byte, d document.Doc) (err error) {
			if bytes -= int64(len(d)); bytes >= 0 {
				return nil
			}
			if found, err = v.schema.BoundOf(d); err != nil {
				return err
			}
			return errEnough
		}))
	}
	if err := skip(ch.keys, 0); err != nil || found == nil {
		return nil, err
	}
	first, err := v.schema.ShardKey.AppendBound(nil, found.Doc)
	if err != nil {
		return nil, err
	}
	if err := skip(keyspace.Range{Start: keyspace.PrefixEnd(first), End: ch.keys.End}, 0); err != nil || found == nil {
		return nil, err
	}
	second := found
	if err := skip(ch.keys, ch.state.Load().Usage.GetBytes()/2); err != nil {
		return nil, err
	}
	for _, at := range []*catalog.Bound{found, second} {
		if at != nil && bytes.Compare(at.Key, first) > 0 && ch.keys.Contains(at.Key) {
			return at, nil
		}
	}
	return nil, nil
}

func (s *Server) splitAt(ctx context.Context, id uint64, at *catalog.Bound, fixed bool) error {
	if err := s.command(ctx, &stored.Entry{Collection: id, Command: &stored.Entry_Probe{Probe: &stored.Probe{At: at}}}); err != nil {
		return err
	}
	v, err := s.definedView(ctx, id)
	if err != nil {
		return err
	}
	defer v.close()
	ch := v.chunkAt(at.Key)
	if ch == nil {
		return errStale
	}
	state, err := v.storedChunk(ch)
	if err != nil {
		return err
	}
	if !bytes.Equal(state.Probe.GetAt().GetKey(), at.Key) {
		return errStale
	}
	below, err := v.count(ctx, keyspace.Set{{Start: ch.keys.Start, End: at.Key}})
	if err != nil {
		return err
	}
	split := &stored.Split{Probe: state.Probe.Index, Key: at.Key, Below: below.Minus(state.Probe.Drift), Fixed: fixed}
	return s.member.Propose(v.term, &stored.Entry{Collection: id, Command: &stored.Entry_Split{Split: split}})
}

// storedChunk reads a chunk's counts as they are in the view's snapshot.
func (v *view) storedChunk(ch *chunk) (*stored.Chunk, error) {
	state := &stored.Chunk{}
	return state, member.Get(v.snapshot, spaceOf(tagChunk, v.Id).key(ch.keys.Start), state)
}

func (v *view) count(ctx context.Context, ranges keyspace.Set) (*catalog.Usage, error) {
	usage := &catalog.Usage{}
	return usage, v.scanPrimary(ctx, v.snapshot, ranges, false, func(_ []byte, d document.Doc) error {
		usage.Docs++
		usage.Bytes += int64(len(d))
		return nil
	})
}

func (a application) probe(p *stored.Probe) error {
	ch := a.before.chunkAt(p.At.Key)
	if ch == nil || !a.before.served.Contains(p.At.Key) || bytes.Equal(ch.keys.Start, p.At.Key) {
		return errStale
	}
	state := recount(ch.state.Load())
	state.Probe = &stored.Probe{Index: a.entry.Index, At: p.At}
	a.batch.Put(a.chunkKey(ch), state)
	a.commit()
	ch.state.Store(state)
	return nil
}

func (a application) split(split *stored.Split) error {
	c := a.before
	ch := c.chunkAt(split.Key)
	if ch == nil || !c.served.Contains(split.Key) || ch.state.Load().Probe.GetIndex() != split.Probe {
		return errStale
	}
	whole := ch.state.Load()
	at, below := whole.Probe.At, split.Below.Plus(whole.Probe.Drift)
	return a.replace(c.Collection, catalog.Replace(c.chunks, []*chunk{
		newChunk(&stored.Chunk{Bounds: &catalog.Chunk{Min: whole.Bounds.Min, Max: at, Fixed: whole.Bounds.Fixed}, Usage: below, Since: whole.Since}),
		newChunk(&stored.Chunk{Bounds: &catalog.Chunk{Min: at, Max: whole.Bounds.Max, Fixed: split.Fixed}, Usage: whole.Usage.Minus(below), Since: whole.Since}),
	}))
}

// Merge implements rpc.ShardServer.
func (s *Server) Merge(ctx context.Context, request *rpc.MergeRequest) (*rpc.CollectionReport, error) {
	if err := s.command(ctx, &stored.Entry{Collection: request.Collection, Command: &stored.Entry_Merge{Merge: request.Range}}); err != nil {
		return nil, err
	}
	return s.reportOn(request.Collection), nil
}

func (a application) merge(r keyspace.Range) error {
	c := a.before
	usage, exact := c.usage(keyspace.Set{r})
	if r.IsEmpty() || !exact || !c.served.Covers(keyspace.Set{r}) {
		return dberr.New(dberr.IllegalOperation, "the range to merge is not a run of whole chunks on one shard")
	}
	parts := catalog.Overlapping(c.chunks, r)
	first, last := parts[0].state.Load().Bounds, parts[len(parts)-1].state.Load().Bounds
	merged := &stored.Chunk{Bounds: &catalog.Chunk{Min: first.Min, Max: last.Max, Fixed: first.Fixed}, Usage: usage}
	for _, part := range parts {
		merged.Since = max(merged.Since, part.state.Load().Since)
	}
	return a.replace(c.Collection, catalog.Replace(c.chunks, []*chunk{newChunk(merged)}))
}

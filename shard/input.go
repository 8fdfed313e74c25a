package shard

import (
	"bytes"
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/mrengine"
)

// input returns what a plan is to read of a path.
func (v *view) input(plan *mrengine.Plan, p *path, out *batcher) (mrengine.Input, error) {
	if !plan.Resumable() && p.index == nil && p.key == nil && !p.sorted && !p.reverse {
		return v.parallelInput(p.ranges, out)
	}
	return mrengine.Input{Splits: []mrengine.Split{pathSplit{v, p}}, Sorted: p.sorted}, nil
}

// A pathSplit is everything on a path, as one input split.
type pathSplit struct {
	view *view
	path *path
}

// Scan implements mrengine.Split.
func (s pathSplit) Scan(ctx context.Context, visit visitor) error {
	if s.path.index == nil && !s.path.reverse {
		return s.view.walkPrimary(ctx, s.view.snapshot, s.path, visit)
	}
	var inverted []byte
	return s.view.walk(ctx, s.view.snapshot, s.path, func(position, _ []byte, d document.Doc) error {
		if s.path.reverse { // the engine wants rising keys
			inverted = append(inverted[:0], position...)
			position = inverted
			document.Invert(position)
		}
		return visit(position, d)
	})
}

// splitBytes is about how much data one worker takes at a time.
const splitBytes = 8 << 20

// parallelInput makes the chunks of ranges the input splits. Small neighbours
// share a split and large chunks are cut further, so that the workers finish together.
func (v *view) parallelInput(ranges keyspace.Set, out *batcher) (mrengine.Input, error) {
	usage, exact := v.usage(ranges)
	out.batch.Total = usage.Docs
	input := mrengine.Input{Count: func() (int64, bool) { return usage.Docs, exact }, Progress: out.progress}
	var pending keyspace.Set
	var size int64
	flush := func() {
		if len(pending) > 0 {
			input.Splits = append(input.Splits, pathSplit{v, &path{ranges: keyspace.NewSet(pending...)}})
		}
		pending, size = nil, 0
	}
	var cuts [][]byte
	for _, r := range ranges {
		for _, ch := range catalog.Overlapping(v.chunks, r) {
			part, bytes := r.Intersect(ch.keys), ch.state.Load().Usage.GetBytes()
			if bytes > splitBytes && len(ranges) <= len(v.chunks) {
				if cuts == nil {
					var err error
					if cuts, err = v.tableBoundaries(); err != nil {
						return input, err
					}
				}
				for _, cut := range within(cuts, part) {
					pending, part.Start = append(pending, keyspace.Range{Start: part.Start, End: cut}), cut
					flush()
				}
			}
			if pending, size = append(pending, part), size+bytes; size >= splitBytes && part.Equal(ch.keys) || len(cuts) > 0 {
				flush()
			}
		}
	}
	flush()
	return input, nil
}

// tableBoundaries returns primary keys that divide the collection into pieces
// of a few megabytes: those at which Pebble's files begin.
func (v *view) tableBoundaries() ([][]byte, error) {
	bounds := v.documents.all()
	levels, err := v.store.DB.SSTables(pebble.WithKeyRangeFilter(bounds.LowerBound, bounds.UpperBound))
	cuts := [][]byte{}
	for _, level := range levels {
		for _, table := range level {
			if key, ok := bytes.CutPrefix(table.Smallest.UserKey, v.documents); ok {
				cuts = append(cuts, key)
			}
		}
	}
	slices.SortFunc(cuts, bytes.Compare)
	return slices.CompactFunc(cuts, bytes.Equal), err
}

// within returns those of the sorted keys that lie strictly inside r.
func within(keys [][]byte, r keyspace.Range) [][]byte {
	from, found := slices.BinarySearchFunc(keys, r.Start, bytes.Compare)
	if found {
		from++
	}
	to, _ := slices.BinarySearchFunc(keys, r.End, bytes.Compare)
	return keys[from:to]
}

package shard

import (
	"bytes"
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/columnar"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/mrengine"
)

// inputSizes say how finely a task's input is divided.
type inputSizes struct {
	splitBytes                int64 // about how much one worker takes at a time
	segmentDocs, segmentBytes int   // the most that a scan makes one segment of
}

// input returns what a plan is to read of a path.
func (v *view) input(plan *mrengine.Plan, p *path, out *batcher) (mrengine.Input, error) {
	return v.inputOf(plan, p, out, inputSizes{splitBytes: 8 << 20, segmentDocs: columnar.MaxRows, segmentBytes: 4 << 20})
}

func (v *view) inputOf(plan *mrengine.Plan, p *path, out *batcher, sizes inputSizes) (mrengine.Input, error) {
	if !p.scansForwards() {
		return mrengine.Input{Splits: []mrengine.Split{pathSplit{v, p}}, Sorted: p.sorted}, nil
	}
	usage, exact := v.usage(p.ranges)
	parts := []keyspace.Set{p.ranges}
	var input mrengine.Input
	if !plan.Resumable() {
		var err error
		if parts, err = v.parallelParts(p.ranges, sizes.splitBytes); err != nil {
			return input, err
		}
		out.batch.Total = usage.Docs
		input.Count, input.Progress = func() (int64, bool) { return usage.Docs, exact }, out.progress
		input.Adjoins = func(i int) bool { return adjoin(parts[i-1], parts[i]) }
	}
	var source *columnSource
	// Columns would gain little on few documents, a list of keys, or a stream of the keys in a range.
	if usage.Docs >= int64(sizes.segmentDocs/4) && len(p.ranges) <= len(v.chunks) && (p.bounds.Fields == 0 || !plan.Resumable()) {
		if use, ok := plan.Columns(); ok {
			source = &columnSource{v, v.columns.Scan(v.Id, use.Fields), use.Folds, sizes}
			if source.hasColumnsAt(parts[len(parts)/2][0].Start) {
				input.InColumns = usage.Docs
			}
		}
	}
	for _, ranges := range parts {
		if split := (pathSplit{v, &path{ranges: ranges}}); source == nil {
			input.Splits = append(input.Splits, split)
		} else {
			input.Splits = append(input.Splits, columnSplit{split, source})
		}
	}
	return input, nil
}

// scansForwards reports whether p is a plain scan of its ranges.
func (p *path) scansForwards() bool { return p.index == nil && p.key == nil && !p.sorted && !p.reverse }

func adjoin(a, b keyspace.Set) bool { return bytes.Equal(a[len(a)-1].End, b[0].Start) }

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

// parallelParts makes the chunks of ranges the input splits. Small neighbours
// share a split and large chunks are cut further, so that the workers finish together.
func (v *view) parallelParts(ranges keyspace.Set, splitBytes int64) (parts []keyspace.Set, err error) {
	var pending keyspace.Set
	var size int64
	flush := func() {
		if len(pending) > 0 {
			parts = append(parts, keyspace.NewSet(pending...))
		}
		pending, size = nil, 0
	}
	var cuts [][]byte
	for _, r := range ranges {
		for _, ch := range catalog.Overlapping(v.chunks, r) {
			part, bytes := r.Intersect(ch.keys), ch.state.Load().Usage.GetBytes()
			if bytes > splitBytes && len(ranges) <= len(v.chunks) {
				if cuts == nil {
					if cuts, err = v.tableBoundaries(); err != nil {
						return nil, err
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
	return v.keepingSegments(parts), nil
}

// keepingSegments moves the boundaries between parts out of segments that have columns.
func (v *view) keepingSegments(parts []keyspace.Set) (kept []keyspace.Set) {
	for _, part := range parts {
		if last := len(kept) - 1; last >= 0 && adjoin(kept[last], part) {
			if version, frame := v.cachedAt(part[0].Start); frame != nil {
				before := &kept[last][len(kept[last])-1]
				if bytes.Compare(version.Keys.Start, before.Start) <= 0 {
					kept[last] = kept[last].Union(part)
					continue
				}
				before.End, part[0].Start = version.Keys.Start, version.Keys.Start
			}
		}
		kept = append(kept, part)
	}
	return kept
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

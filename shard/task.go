package shard

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// runTask runs a task on the part of its ranges that the shard owns in one
// snapshot, and tells the router which part that leaves.
func (s *Server) runTask(stream rpc.Shard_ExchangeServer, task *rpc.Task) error {
	ctx, wanted := stream.Context(), rpc.SetOf(task.Ranges)
	v, err := s.decidedView(ctx, task.Collection, wanted)
	if err != nil {
		return err
	}
	defer v.close()
	var mine keyspace.Set
	if v.isNamed(task.Namespace) {
		mine = wanted.Intersect(v.served)
	}
	out := newBatcher(stream, int(task.FirstRows))
	out.batch.NotMine = rpc.RangesOf(wanted.Subtract(mine))
	if len(mine) == 0 {
		return out.finish()
	}

	plan, err := s.engine.Plan(ctx, mrengine.Query{
		Pipeline: task.Pipeline, Vars: task.Vars, Collation: task.Collation, Now: time.UnixMilli(task.NowMillis),
	})
	if err != nil {
		return err
	}
	order, err := collation.Parse(task.Collation)
	if err != nil {
		return err
	}
	p, err := v.choosePath(ctx, v.snapshot, search{
		ranges: mine, filter: plan.Filter(), sort: plan.Sort(), collation: order, hint: task.Hint,
		exhaustive: !plan.Resumable(),
	})
	if err != nil {
		return err
	}
	if task.Explain != rpc.Task_NO {
		return v.explainTask(ctx, task.Explain, plan, p, out)
	}
	out.batch.Resumable = plan.Resumable() && p.index == nil && !p.reverse
	input := mrengine.Input{Splits: []mrengine.Split{pathSplit{v, p}}, Sorted: p.sorted}
	if !plan.Resumable() && p.index == nil && p.key == nil && !p.sorted && !p.reverse {
		if input, err = v.parallelInput(p.ranges, out); err != nil {
			return err
		}
	}
	// The router can start on what is left out, and show how far a job has to go.
	if len(out.batch.NotMine) > 0 || plan.Program() != nil {
		if err := out.send(rpc.Batch_FOLLOWS); err != nil {
			return err
		}
	}
	if err := plan.RunTask(ctx, input, out.add); err != nil {
		return err
	}
	return out.finish()
}

// explainTask answers with one row, which describes the path and perhaps what running the plan on it reads.
func (v *view) explainTask(ctx context.Context, how rpc.Task_Explain, plan *mrengine.Plan, p *path, out *batcher) error {
	b := v.explain(p)
	if how == rpc.Task_EXECUTION {
		var examined, returned int64
		counting := splitFunc(func(ctx context.Context, visit visitor) error {
			return pathSplit{v, p}.Scan(ctx, func(key []byte, d document.Doc) error {
				examined++
				return visit(key, d)
			})
		})
		err := plan.RunTask(ctx, mrengine.Input{Splits: []mrengine.Split{counting}, Sorted: p.sorted}, func(mrengine.Row) error {
			returned++
			return nil
		})
		if err != nil {
			return err
		}
		b.Int("docsExamined", examined).Int("nReturned", returned)
	}
	out.batch.Rows = rpc.AppendRow(nil, nil, b.Doc())
	return out.finish()
}

type splitFunc func(context.Context, visitor) error

// Scan implements mrengine.Split.
func (f splitFunc) Scan(ctx context.Context, visit visitor) error { return f(ctx, visit) }

// decidedView returns a view in which no move is deciding on any of ranges.
func (s *Server) decidedView(ctx context.Context, id uint64, ranges keyspace.Set) (*view, error) {
	for {
		v, err := s.view(ctx, id)
		if err != nil || !v.undecided(ranges) {
			return v, err
		}
		v.close()
		if err := s.await(ctx, id, func(c *collection) bool { return c.undecided(ranges) }); err != nil {
			return nil, err
		}
	}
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

package shard

import (
	"context"
	"sync"
	"time"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// runTask runs a task on the part of its ranges that the shard owns in one
// snapshot, and tells the router which part that leaves.
func (s *Server) runTask(stream *rpc.Exchange, task *rpc.Task) error {
	ctx, wanted := stream.Context(), rpc.SetOf(task.Ranges)
	v, err := s.decidedView(ctx, task.Collection, wanted)
	if err != nil {
		return err
	}
	closeView := sync.OnceFunc(v.close)
	defer closeView()
	var mine keyspace.Set
	if v.isNamed(task.Namespace) {
		mine = wanted.Intersect(v.served)
	}
	out := newBatcher(stream, int(task.FirstRows))
	out.batch.NotMine = rpc.RangesOf(wanted.Subtract(mine))
	if len(mine) == 0 {
		return out.finish()
	}

	plan, release, err := s.plan(ctx, task)
	if err != nil {
		return err
	}
	defer release()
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
	input, err := v.input(plan, p, out)
	if err != nil {
		return err
	}
	// The router can start on what is left out, and show how far a job has to go.
	if len(out.batch.NotMine) > 0 || plan.Program() != nil {
		if err := out.send(rpc.Batch_FOLLOWS); err != nil {
			return err
		}
	}
	return s.deliver(plan, out, func(emit func(mrengine.Row) error) error {
		defer closeView() // a tape needs no snapshot
		return plan.RunTask(ctx, input, emit)
	})
}

// plan plans a task's query, which holds memory until it is released.
func (s *Server) plan(ctx context.Context, task *rpc.Task) (_ *mrengine.Plan, release func(), err error) {
	q := mrengine.Query{
		Pipeline: task.Pipeline, Vars: task.Vars, Collation: task.Collation, Now: time.UnixMilli(task.NowMillis),
		Round: int(task.Reduce.GetRound()), Broadcast: mrengine.NewBroadcast(task.Broadcast),
	}
	plan, err := s.engine.Plan(ctx, q)
	return plan, q.Broadcast.Close, err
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

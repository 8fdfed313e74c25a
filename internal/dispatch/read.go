package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// Read is a query on a collection.
type Read struct {
	Namespace string
	// Query's empty collation means the collection's.
	Query mrengine.Query
	// Hint comes from the function Hint.
	Hint document.Doc
	// FirstRows is how many rows are wanted at first, or zero if all are.
	FirstRows int
	// Progress may be nil.
	Progress *Progress

	within keyspace.Set // if not nil, the keys to read
}

// errReplaced says that the collection has been dropped, renamed or resharded since it was routed.
var errReplaced = dberr.New(dberr.QueryPlanKilled, "the collection was dropped, renamed or resharded during the operation")

// Read starts a query and returns its plan and its rows. They last until ctx ends.
func (c *Cluster) Read(ctx context.Context, read Read) (*mrengine.Plan, mrengine.Rows, error) {
	plan, tasks, err := c.start(ctx, read, rpc.Task_NO)
	if err != nil {
		return nil, nil, err
	}
	if slices.ContainsFunc(tasks, func(t *task) bool { return t.held != nil }) {
		return plan, &shuffle{scan: tasks[0].scan, ctx: ctx, plan: plan, tasks: tasks}, nil
	}
	rows, err := plan.Merge(ctx, asRows(tasks))
	return plan, rows, err
}

// Explain plans a query and returns the access path of each shard that it would ask.
func (c *Cluster) Explain(ctx context.Context, read Read, how rpc.Task_Explain) (*mrengine.Plan, map[string]document.Doc, error) {
	plan, tasks, err := c.start(ctx, read, how)
	defer closeAll(tasks)
	paths := map[string]document.Doc{}
	for _, t := range tasks {
		row, err := t.Next()
		if err != nil {
			return nil, nil, err
		}
		paths[t.shard] = row.Doc
	}
	return plan, paths, err
}

func (c *Cluster) start(ctx context.Context, read Read, explain rpc.Task_Explain) (*mrengine.Plan, []*task, error) {
	for {
		route, q, err := c.Resolve(ctx, read.Namespace, read.Query)
		if err != nil {
			return nil, nil, err
		}
		plan, err := c.engine.Plan(ctx, q)
		if err != nil || route == nil || !plan.ReadsCollection() {
			return plan, nil, err
		}
		_, name := catalog.SplitNamespace(route.Namespace)
		if plan, err = plan.WithBroadcast(ctx, name); err != nil {
			return nil, nil, err
		}
		s := &scan{cluster: c, progress: read.Progress, broadcast: plan.Broadcast(), template: &rpc.Task{
			Collection: route.Id, Namespace: route.Namespace, Hint: read.Hint, FirstRows: int32(read.FirstRows), Explain: explain,
			Pipeline: q.Pipeline, Vars: q.Vars, Collation: q.Collation, NowMillis: q.Now.UnixMilli(),
		}}
		ranges := read.within
		if ranges == nil {
			ranges = plan.Filter().Bounds(route.ShardKey, false).Ranges
		}
		tasks, err := s.open(ctx, route, ranges)
		if !errors.Is(err, errReplaced) {
			return plan, tasks, err
		}
	}
}

// A scan is one query's shard part, to be run over any ranges.
type scan struct {
	cluster   *Cluster
	template  *rpc.Task
	broadcast map[string][]byte
	progress  *Progress
}

func (s *scan) newRequest() *rpc.Task {
	request := s.template.CloneVT()
	request.Broadcast = s.broadcast
	return request
}

// open returns tasks whose ranges are exactly the given ones, each with its first rows.
func (s *scan) open(ctx context.Context, route *Route, ranges keyspace.Set) (tasks []*task, err error) {
	for retry := (rpc.Backoff{}); len(ranges) > 0 && err == nil; {
		shares := route.Chunks.Divide(ranges)
		started := make([]*task, len(shares))
		for i, share := range shares {
			started[i] = &task{scan: s, route: route, shard: share.Shard, ranges: share.Ranges}
			started[i].ctx, started[i].cancel = context.WithCancel(ctx)
		}
		err = together(started, func(i int) error { return started[i].start() })
		ranges = nil
		for _, t := range started {
			if ranges = append(ranges, t.notMine...); len(t.ranges) > 0 {
				tasks, retry = append(tasks, t), rpc.Backoff{}
			} else {
				t.Close()
			}
		}
		if ranges = keyspace.NewSet(ranges...); len(ranges) > 0 && err == nil {
			if route, err = s.cluster.refresh(ctx, route, &retry); err == nil && (route == nil || route.Id != s.template.Collection) {
				err = errReplaced
			}
		}
	}
	if err != nil {
		closeAll(tasks)
		return nil, err
	}
	return replaceEach(tasks, (*task).firstRows)
}

// replaceEach runs a step of every task at once, and returns the tasks that
// those put in their places. If one fails it closes them all.
func replaceEach(tasks []*task, step func(*task) ([]*task, error)) ([]*task, error) {
	replacements := make([][]*task, len(tasks))
	err := together(tasks, func(i int) (err error) {
		replacements[i], err = step(tasks[i])
		return err
	})
	all := slices.Concat(replacements...)
	if err != nil {
		closeAll(append(all, tasks...))
		return nil, err
	}
	return all, nil
}

// together runs a step of every task at once. The first failure stops them all.
func together(tasks []*task, step func(i int) error) error {
	if len(tasks) == 1 {
		return step(0)
	}
	var steps errgroup.Group
	var failure firstError
	for i := range tasks {
		steps.Go(func() error {
			return failure.note(step(i), func() {
				for _, other := range tasks {
					other.cancel()
				}
			})
		})
	}
	return steps.Wait()
}

// firstError keeps the cause of a failure apart from the errors of the work that it stopped.
type firstError struct{ seen atomic.Bool }

// note returns err, after calling stop, if it is the first. Otherwise it returns nil.
func (f *firstError) note(err error, stop func()) error {
	if err == nil || f.seen.Swap(true) {
		return nil
	}
	stop()
	return err
}

func closeAll(tasks []*task) {
	for _, t := range tasks {
		t.Close()
	}
}

func asRows(tasks []*task) []mrengine.Rows {
	rows := make([]mrengine.Rows, len(tasks))
	for i, t := range tasks {
		rows[i] = t
	}
	return rows
}

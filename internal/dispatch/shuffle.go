package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// maxAttempts bounds how often a shuffle starts to reduce.
const maxAttempts = 10

// ErrTapeLost is a shard's answer to a request for a tape that it does not hold.
var ErrTapeLost = dberr.New(dberr.CursorNotFound, "a shard has lost its part of a job's partial results")

// A shuffle is the rows of a query whose map tasks have kept their results on
// the shards (see mrengine's shuffle.go). It reduces when it is first read.
//
// A map task that is run again may see other documents. So that every reducer
// uses the same run of it, nothing is published until all have finished, and
// losing any tape starts the reducers over. Only the map tasks whose tapes
// were lost are run again.
type shuffle struct {
	*scan
	ctx   context.Context
	plan  *mrengine.Plan
	tasks []*task // of the map phase
	// maps has the result of each of those tasks, once it has been asked for.
	maps map[*task]*result

	last *attempt      // that succeeded
	rows mrengine.Rows // of last
}

// A result is what a task of any round has produced: a tape on its shard, or one here.
type result struct {
	owner owner
	held  *rpc.Held
	tape  *mrengine.Tape
}

// collect takes in what is left of a feed.
func (s *shuffle) collect(from owner, f *feed) (*result, error) {
	r := &result{owner: from, tape: s.cluster.engine.NewTape()}
	err := drain(f, r.tape.Add)
	if r.held = f.held; err != nil {
		r.tape.Close()
		return nil, err
	}
	return r, nil
}

// Next implements mrengine.Rows.
func (s *shuffle) Next() (mrengine.Row, error) {
	if s.last == nil {
		if err := s.run(nil); err != nil {
			return mrengine.Row{}, err
		}
	}
	return s.rows.Next()
}

// Close implements mrengine.Rows.
func (s *shuffle) Close() {
	s.releaseMaps()
	if s.last != nil {
		s.rows.Close()
		s.last.close()
	}
}

func (s *shuffle) releaseMaps() {
	closeAll(s.tasks)
	for _, r := range s.maps {
		r.tape.Close()
	}
	s.tasks, s.maps = nil, nil
}

// run reduces until an attempt succeeds. If it can, it has the reducers fill
// a staged collection. Whatever they do not write is left in rows.
func (s *shuffle) run(out *staging) error {
	if s.progress == nil {
		s.progress = &Progress{}
	}
	s.maps = map[*task]*result{}
	for attempts := 1; ; attempts++ {
		a := &attempt{shuffle: s, out: out}
		rows, err := a.reduce()
		if err == nil {
			if s.last, s.rows = a, rows; len(a.feeds) > 0 { // or else rows are the map tasks' own
				s.releaseMaps()
			}
			return nil
		}
		a.abandon()
		if s.ctx.Err() != nil {
			return err
		}
		reruns := s.progress.Reruns.Load()
		var failure error
		if s.tasks, failure = replaceEach(s.tasks, (*task).stillHeld); failure != nil {
			return failure
		}
		if !isLoss(err) && s.progress.Reruns.Load() == reruns {
			return err
		}
		if attempts == maxAttempts {
			return dberr.New(dberr.HostUnreachable, "a job lost a shard's leader %d times while it reduced, so run it again: %v", attempts, err)
		}
		s.progress.Reruns.Add(int64(len(a.feeds)))
	}
}

func isLoss(err error) bool {
	return rpc.IsRedirect(err) || errors.Is(err, rpc.ErrObsolete) || dberr.Is(err, dberr.HostUnreachable) || dberr.Is(err, dberr.CursorNotFound)
}

// stillHeld returns the task if its result can still be had, or else those that took over from it.
func (t *task) stillHeld() ([]*task, error) {
	if t.held == nil {
		return []*task{t}, nil
	}
	var probe feed
	defer probe.Close()
	_, err := probe.request(t.ctx, t.route.shards[t.shard].Group, &rpc.Request{Fetch: &rpc.Fetch{Tapes: []string{t.held.Tape}}}, t.cluster.hasLeft(t.ctx, t.route, t.shard))
	if errors.Is(err, rpc.ErrObsolete) || dberr.Is(err, dberr.CursorNotFound) {
		return t.rerun(t.ranges)
	}
	return []*task{t}, err
}

// Fetch returns the part within keys of the tapes that another shard holds, merged.
func Fetch(ctx context.Context, from *rpc.Group, tapes []string, keys keyspace.Range) (mrengine.Rows, error) {
	f := &feed{begun: true}
	_, err := f.request(ctx, from, &rpc.Request{Fetch: &rpc.Fetch{Tapes: tapes, Keys: rpc.RangeOf(keys)}}, nil)
	if err == nil {
		err = f.askForMore()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// An attempt is one run of all the rounds after the map phase.
type attempt struct {
	*shuffle
	out     *staging // may be nil
	feeds   []*feed  // of the reducers
	results []*result
	total   int64 // added to the progress
	cancels []context.CancelFunc
}

func (a *attempt) reduce() (mrengine.Rows, error) {
	results, err := a.mapResults()
	plan := a.plan
	for err == nil && slices.ContainsFunc(results, func(r *result) bool { return r.held != nil }) {
		if plan, err = plan.NextRound(a.ctx); err == nil {
			results, err = a.round(plan, results)
		}
	}
	if err != nil {
		return nil, err
	}
	a.hangUp()
	rows := make([]mrengine.Rows, len(results))
	for i, r := range results {
		rows[i] = r.tape.All()
	}
	return plan.Merge(a.ctx, rows)
}

func (a *attempt) mapResults() (results []*result, err error) {
	for _, t := range a.tasks {
		if a.maps[t] == nil {
			r, err := a.collect(t.route.shards[t.shard], &t.feed)
			if err != nil {
				return nil, err
			}
			a.maps[t] = r
		}
		results = append(results, a.maps[t])
	}
	return results, nil
}

// round runs a reducer for each partition of sources, as many at a time on a shard as it has cores.
func (a *attempt) round(plan *mrengine.Plan, sources []*result) ([]*result, error) {
	partitions, shards, workers, err := divide(sources)
	if err != nil {
		return nil, err
	}
	place := func(i int) owner { return shards[i*len(shards)/len(partitions)] }
	var output *rpc.Output
	if a.out != nil && plan.EndsOnShards() {
		if place, err = a.out.createFor(plan, partitions, place); err != nil {
			return nil, err
		}
		output = a.cluster.output(a.out.write())
	}
	for _, p := range partitions {
		a.total += p.Bytes
		a.progress.Reduce.add(0, p.Bytes)
	}
	ctx, cancel := context.WithCancel(a.ctx) // it outlasts the round, since the reducers may hold tapes
	a.cancels = append(a.cancels, cancel)
	var reducers errgroup.Group
	var failure firstError
	results, slots := make([]*result, len(partitions)), map[*rpc.Group]chan struct{}{}
	for i, p := range partitions {
		on, f := place(i), &feed{begun: true, phase: &a.progress.Reduce, output: &a.progress.Output}
		if slots[on.Group] == nil {
			slots[on.Group] = make(chan struct{}, workers)
		}
		slot := slots[on.Group]
		a.feeds = append(a.feeds, f)
		reducers.Go(func() error {
			slot <- struct{}{}
			defer func() { <-slot }()
			request := a.newRequest()
			request.Broadcast = withoutDocuments(request.Broadcast)
			request.FirstRows, request.Reduce = 0, &rpc.Reduce{Round: int32(plan.Round()), Partition: int32(i), Keys: rpc.RangeOf(p.Keys), Output: output}
			err := cmp.Or(ctx.Err(), addSources(request.Reduce, sources))
			if err == nil {
				_, err = f.request(ctx, on.Group, &rpc.Request{Task: request}, nil)
			}
			if err == nil {
				results[i], err = a.collect(on, f)
			}
			return failure.note(err, cancel)
		})
	}
	err = reducers.Wait()
	a.results = append(a.results, results...)
	return results, err
}

// withoutDocuments keeps what makes a plan be cut alike. Only the map phase joins.
func withoutDocuments(broadcast map[string][]byte) map[string][]byte {
	names := map[string][]byte{}
	for name := range broadcast {
		names[name] = nil
	}
	return names
}

// divide partitions the groups of sources among the shards that hold them.
func divide(sources []*result) (_ []mrengine.Partition, shards []owner, workers int, _ error) {
	var samples []mrengine.Row
	for _, r := range sources {
		packed := r.held.GetSamples()
		if r.held == nil {
			if err := mrengine.Samples(r.tape, func(row mrengine.Row) { packed = rpc.AppendRow(packed, row.Key, row.Doc) }); err != nil {
				return nil, nil, 0, err
			}
		} else if workers = max(workers, int(r.held.Workers)); !slices.ContainsFunc(shards, func(o owner) bool { return o.Group == r.owner.Group }) {
			shards = append(shards, r.owner)
		}
		for len(packed) > 0 {
			var row mrengine.Row
			row.Key, row.Doc, packed = rpc.CutRow(packed)
			samples = append(samples, row)
		}
	}
	return mrengine.Partitions(samples, len(shards)*workers), shards, workers, nil
}

func addSources(to *rpc.Reduce, sources []*result) error {
	for _, r := range sources {
		// A shard merges its own tapes, so that a reducer needs one line to each.
		i := slices.IndexFunc(to.Sources, func(s *rpc.Source) bool { return r.held != nil && s.Shard.GetName() == r.owner.record.Name })
		if i < 0 {
			i, to.Sources = len(to.Sources), append(to.Sources, &rpc.Source{})
		}
		if source := to.Sources[i]; r.held != nil {
			source.Shard, source.Tapes = r.owner.record, append(source.Tapes, r.held.Tape)
		} else if err := Each(r.tape.Within(to.Keys.Keys()), func(row mrengine.Row) error {
			source.Rows = rpc.AppendRow(source.Rows, row.Key, row.Doc)
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// hangUp ends the reducers' streams, which frees the tapes that they hold.
func (a *attempt) hangUp() {
	for _, f := range a.feeds {
		f.Close()
	}
	for _, cancel := range a.cancels {
		cancel()
	}
}

func (a *attempt) close() {
	a.hangUp()
	for _, r := range a.results {
		if r != nil {
			r.tape.Close()
		}
	}
}

// abandon undoes an attempt that has failed.
func (a *attempt) abandon() {
	a.close()
	for _, f := range a.feeds {
		f.uncount()
	}
	if a.progress.Reduce.add(0, -a.total); a.out != nil {
		a.out.discard()
	}
}

package shard

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// shuffleBytes is the most partial groups that a task sends to the router. It keeps more for a shuffle.
const shuffleBytes = 512 << 10

// tapes are the partial groups that tasks are keeping, by id.
type tapes struct {
	mu   sync.Mutex
	byID map[string]*mrengine.Tape
}

func (t *tapes) add(tape *mrengine.Tape) (id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	id = rand.Text()
	t.byID[id] = tape
	return id
}

func (t *tapes) remove(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, id)
}

// within merges part of some tapes, or returns nil if one of them is not here.
func (t *tapes) within(ids []string, keys keyspace.Range) mrengine.Rows {
	t.mu.Lock()
	defer t.mu.Unlock()
	parts := make([]mrengine.Rows, len(ids))
	for i, id := range ids {
		if t.byID[id] == nil {
			return nil
		}
		parts[i] = t.byID[id].Within(keys)
	}
	return mrengine.Interleave(parts)
}

// deliver gives the router the rows that run emits. If they are many partial
// groups, it keeps them instead until the router hangs up.
func (s *Server) deliver(plan *mrengine.Plan, out *batcher, run func(emit func(mrengine.Row) error) error) error {
	if !plan.Groups() {
		if err := run(out.add); err != nil {
			return err
		}
		return out.finish()
	}
	tape := s.engine.NewTape()
	defer tape.Close()
	if err := run(tape.Add); err != nil {
		return err
	}
	if tape.Size() <= shuffleBytes {
		out.rowsLeft = -1 // all in one batch, which cannot be lost halfway
		return out.sendAll(tape.All())
	}
	held := &rpc.Held{Tape: s.tapes.add(tape), Workers: int32(s.engine.Workers())}
	defer s.tapes.remove(held.Tape)
	err := mrengine.Samples(tape, func(row mrengine.Row) { held.Samples = rpc.AppendRow(held.Samples, row.Key, row.Doc) })
	if out.batch.Held = held; err == nil {
		err = out.send(rpc.Batch_ON_REQUEST)
	}
	for err == nil {
		err = out.stream.AwaitRequest()
	}
	return err
}

// fetch sends part of some tapes. Only the leader answers, so that the router and all reducers agree on whether one is lost.
func (s *Server) fetch(stream *rpc.Exchange, request *rpc.Fetch) error {
	if _, err := s.member.Lead(stream.Context()); err != nil {
		return err
	}
	rows := s.tapes.within(request.Tapes, request.Keys.Keys())
	if rows == nil {
		return dispatch.ErrTapeLost
	}
	out := newBatcher(stream, 0)
	out.size = fetchBytes
	return out.sendAll(rows)
}

// reduce runs a task on one partition of a shuffle.
func (s *Server) reduce(stream *rpc.Exchange, task *rpc.Task) error {
	ctx, out := stream.Context(), newBatcher(stream, 0)
	if _, err := s.member.Lead(ctx); err != nil {
		return err
	}
	// Until it has an answer the router repeats a request, and a reducer that has written must not be repeated.
	if err := out.send(rpc.Batch_ON_REQUEST); err != nil {
		return err
	}
	if err := stream.AwaitRequest(); err != nil {
		return err
	}
	plan, release, err := s.plan(ctx, task)
	if err != nil {
		return err
	}
	defer release()
	run := func(emit func(mrengine.Row) error) error {
		partials, err := s.openSources(ctx, task.Reduce, out)
		if err != nil {
			return err
		}
		return plan.Reduce(ctx, int(task.Reduce.Partition), partials, emit)
	}
	if task.Reduce.Output == nil {
		return s.deliver(plan, out, run)
	}
	cluster, w := s.cluster(task.Reduce.Output), dispatch.WriteOf(task.Reduce.Output)
	defer cluster.Forget(w.Namespace)
	inserts := dispatch.Batcher{Write: func(docs []document.Doc) error {
		defer out.wrote(len(docs))
		return dispatch.FirstFailure(cluster.Insert(ctx, w, docs))
	}}
	if err := run(inserts.Add); err != nil {
		return err
	}
	if err := inserts.Flush(); err != nil {
		return err
	}
	return out.finish()
}

func (s *Server) openSources(ctx context.Context, reduce *rpc.Reduce, out *batcher) (all []mrengine.Rows, err error) {
	keys := reduce.Keys.Keys()
	for _, source := range reduce.Sources {
		var rows mrengine.Rows
		if len(source.Tapes) == 0 {
			rows = dispatch.Unpacked(source.Rows)
		} else if rows = s.tapes.within(source.Tapes, keys); rows == nil {
			if rows, err = dispatch.Fetch(ctx, s.others.Get(s.machine.Cluster(), source.Shard), source.Tapes, keys); err != nil {
				mrengine.Interleave(all).Close()
				return nil, err
			}
		}
		all = append(all, &metered{Rows: rows, report: out.progress})
	}
	return all, nil
}

// metered reports the bytes of the rows that are read from it, as a tape counts them.
type metered struct {
	mrengine.Rows
	report func(bytes int64)
	bytes  int64
}

func (m *metered) Next() (mrengine.Row, error) {
	row, err := m.Rows.Next()
	if err == nil {
		m.bytes += int64(row.Size())
	}
	if err != nil || m.bytes >= fetchBytes {
		m.report(m.bytes)
		m.bytes = 0
	}
	return row, err
}

// apply merges a batch of a job's staged results into its output.
func (s *Server) apply(stream *rpc.Exchange, request *rpc.Apply) error {
	if _, err := s.member.Lead(stream.Context()); err != nil {
		return err
	}
	batch, err := s.cluster(request.Output).Apply(stream.Context(), request)
	if err != nil {
		return err
	}
	return stream.Send(&rpc.Response{Batch: batch})
}

// cluster returns the shard's way to a job's output, through the config servers that the router uses.
func (s *Server) cluster(out *rpc.Output) *dispatch.Cluster {
	s.dispatching.Lock()
	defer s.dispatching.Unlock()
	if s.dispatch == nil {
		s.dispatch = dispatch.New(out.ConfigServers, s.engine, s.scripts)
	}
	s.dispatch.Members("", nil).SetMembers(out.ConfigServers)
	return s.dispatch
}

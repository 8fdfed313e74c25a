package dispatch

import (
	"context"
	"errors"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// A task is the stream of rows from one shard's snapshot of some ranges.
type task struct {
	*scan
	feed
	ctx    context.Context
	cancel context.CancelFunc
	route  *Route
	shard  string

	ranges, notMine keyspace.Set
	resumable       bool
	lastKey         []byte        // of the last row returned; nil before the first
	successor       mrengine.Rows // what took over when the shard was lost in the middle of the rows
}

func (t *task) start() error {
	request := t.newRequest()
	request.Ranges = rpc.RangesOf(t.ranges)
	if t.progress != nil {
		t.phase = &t.progress.Map
	}
	batch, err := t.request(t.ctx, t.route.shards[t.shard].Group, &rpc.Request{Task: request}, t.cluster.hasLeft(t.ctx, t.route, t.shard))
	if errors.Is(err, rpc.ErrObsolete) {
		t.ranges, t.notMine = nil, t.ranges
		return nil
	}
	if err != nil {
		return err
	}
	if t.resumable = batch.Resumable; len(batch.NotMine) > 0 {
		t.notMine = rpc.SetOf(batch.NotMine)
		t.ranges = t.ranges.Subtract(t.notMine)
	}
	return nil
}

// firstRows waits for the task's first rows. It returns the task, or those that took over from it.
func (t *task) firstRows() ([]*task, error) {
	err := t.fill()
	if rpc.IsRedirect(err) {
		return t.rerun(t.ranges)
	}
	return []*task{t}, err
}

// rerun has new tasks do what is left of this one, whose work is lost.
func (t *task) rerun(left keyspace.Set) ([]*task, error) {
	t.feed.Close()
	if t.uncount(); t.progress != nil {
		t.progress.Reruns.Add(1)
	}
	return t.open(t.ctx, t.route, left)
}

// Next implements mrengine.Rows.
func (t *task) Next() (mrengine.Row, error) {
	if t.successor != nil {
		return t.successor.Next()
	}
	row, err := t.feed.Next()
	if err == nil {
		t.lastKey = row.Key
		return row, nil
	}
	if !rpc.IsRedirect(err) {
		return row, err
	}
	if !t.resumable {
		return row, dberr.New(dberr.HostUnreachable, "shard %s was lost in the middle of a result that cannot be resumed, so run the query again: %v", t.shard, err)
	}
	tasks, err := t.rerun(t.ranges.Subtract(keyspace.Set{{End: keyspace.PrefixEnd(t.lastKey)}}))
	if err != nil {
		return row, err
	}
	t.successor = mrengine.Interleave(asRows(tasks))
	return t.successor.Next()
}

// Close implements mrengine.Rows.
func (t *task) Close() {
	if t.feed.Close(); t.successor != nil {
		t.successor.Close()
	}
	t.cancel()
}

package dispatch

import (
	"context"
	"errors"
	"io"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// A task is the stream of rows from one shard's snapshot of some ranges.
type task struct {
	*scan
	ctx    context.Context
	cancel context.CancelFunc
	route  *Route
	shard  string

	ranges, notMine keyspace.Set
	resumable       bool

	stream    *rpc.Stream // nil once the shard has sent everything
	rows      []byte
	mustAsk   bool   // the shard is waiting to be asked for more
	lastKey   []byte // of the last row returned; nil before the first
	scanned   int64
	total     int64
	successor mrengine.Rows // what took over when the shard was lost
}

func (t *task) start() error {
	request := t.template.CloneVT()
	request.Ranges = rpc.RangesOf(t.ranges)
	stream, response, err := t.route.shards[t.shard].Exchange(t.ctx, &rpc.Request{Task: request}, t.cluster.hasLeft(t.ctx, t.route, t.shard))
	if errors.Is(err, rpc.ErrObsolete) {
		t.ranges, t.notMine = nil, t.ranges
		return nil
	}
	if err != nil {
		return err
	}
	batch := response.Batch
	t.stream, t.resumable, t.total = stream, batch.Resumable, batch.Total
	if len(batch.NotMine) > 0 {
		t.notMine = rpc.SetOf(batch.NotMine)
		t.ranges = t.ranges.Subtract(t.notMine)
	}
	t.count(0, t.total)
	t.accept(batch)
	return nil
}

func (t *task) accept(batch *rpc.Batch) {
	t.rows, t.mustAsk = batch.Rows, batch.Next == rpc.Batch_ON_REQUEST
	t.scanned += batch.Scanned
	t.count(batch.Scanned, 0)
	if batch.Next == rpc.Batch_DONE {
		t.stream.Release()
		t.stream = nil
	}
}

func (t *task) count(scanned, total int64) {
	if t.progress != nil {
		t.progress.Map.Done.Add(scanned)
		t.progress.Map.Total.Add(total)
	}
}

// fill waits until the task has rows, has ended or has been taken over.
func (t *task) fill() error {
	for len(t.rows) == 0 && t.stream != nil {
		err := t.askForMore()
		var response *rpc.Response
		if err == nil {
			response, err = t.stream.Recv()
		}
		if rpc.IsRedirect(err) {
			return t.handOver(err)
		}
		if err != nil {
			return err
		}
		// Whoever has come back for a second batch will want the third, so the shard can work ahead.
		if t.accept(response.Batch); t.lastKey != nil {
			if err := t.askForMore(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *task) askForMore() error {
	if !t.mustAsk {
		return nil
	}
	t.mustAsk = false
	return t.stream.Send(&rpc.Request{})
}

// handOver has new tasks do what is left of this one, whose snapshot is lost.
func (t *task) handOver(cause error) error {
	t.stream.Abandon()
	t.stream = nil
	left := t.ranges
	if t.lastKey != nil {
		if !t.resumable {
			return dberr.New(dberr.HostUnreachable, "shard %s was lost in the middle of a result that cannot be resumed, so run the query again: %v", t.shard, cause)
		}
		left = left.Subtract(keyspace.Set{{End: keyspace.PrefixEnd(t.lastKey)}})
	}
	t.count(-t.scanned, -t.total)
	tasks, err := t.open(t.ctx, t.route, left)
	if err == nil {
		t.successor = mrengine.Interleave(asRows(tasks))
	}
	return err
}

// Next implements mrengine.Rows.
func (t *task) Next() (mrengine.Row, error) {
	if len(t.rows) == 0 {
		if err := t.fill(); err != nil {
			return mrengine.Row{}, err
		}
		if t.successor != nil {
			return t.successor.Next()
		}
		if len(t.rows) == 0 {
			return mrengine.Row{}, io.EOF
		}
	}
	var row mrengine.Row
	row.Key, row.Doc, t.rows = rpc.CutRow(t.rows)
	t.lastKey = row.Key
	return row, nil
}

// Close implements mrengine.Rows.
func (t *task) Close() {
	if t.stream != nil {
		t.stream.Abandon()
		t.stream = nil
	}
	if t.successor != nil {
		t.successor.Close()
	}
	t.cancel()
}

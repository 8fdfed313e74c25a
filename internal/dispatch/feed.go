package dispatch

import (
	"context"
	"errors"
	"io"

	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// A feed is the rows that a shard sends, batch by batch, in answer to a request.
type feed struct {
	stream  *rpc.Stream // nil once the shard has sent everything
	rows    []byte
	mustAsk bool      // the shard is waiting to be asked for more
	begun   bool      // a row has been returned
	held    *rpc.Held // the shard has kept the rows, for as long as the stream lasts

	// What the feed has added to a job's progress, which it takes off again if its work is lost.
	phase, output           *Phase // may be nil
	scanned, total, written int64
}

// request sends a request, and returns the first batch of the answer.
func (f *feed) request(ctx context.Context, to *rpc.Group, request *rpc.Request, obsolete func() bool) (*rpc.Batch, error) {
	stream, response, err := to.Exchange(ctx, request, obsolete)
	if err != nil {
		return nil, err
	}
	f.stream = stream
	f.accept(response.Batch)
	return response.Batch, nil
}

func (f *feed) accept(batch *rpc.Batch) {
	f.rows, f.mustAsk, f.held = batch.Rows, batch.Next == rpc.Batch_ON_REQUEST, batch.Held
	f.count(batch.Scanned, batch.Total, batch.Written)
	if batch.Next == rpc.Batch_DONE {
		f.stream.Release()
		f.stream = nil
	}
}

func (f *feed) count(scanned, total, written int64) {
	f.scanned, f.total, f.written = f.scanned+scanned, f.total+total, f.written+written
	f.phase.add(scanned, total)
	f.output.add(written, 0)
}

func (f *feed) uncount() { f.count(-f.scanned, -f.total, -f.written) }

// fill waits until the feed has rows, has ended or is held.
func (f *feed) fill() error {
	for len(f.rows) == 0 && f.stream != nil && f.held == nil {
		if err := f.askForMore(); err != nil {
			return err
		}
		response, err := f.stream.Recv()
		if err != nil {
			return err
		}
		// Whoever has come back for a second batch will want the third, so the shard can work ahead.
		if f.accept(response.Batch); f.begun && f.held == nil {
			if err := f.askForMore(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *feed) askForMore() error {
	if !f.mustAsk {
		return nil
	}
	f.mustAsk = false
	return f.stream.Send(&rpc.Request{})
}

// Next implements mrengine.Rows.
func (f *feed) Next() (row mrengine.Row, err error) {
	if len(f.rows) == 0 {
		if err := f.fill(); err != nil {
			return row, err
		}
		if len(f.rows) == 0 {
			return row, io.EOF
		}
	}
	row.Key, row.Doc, f.rows = rpc.CutRow(f.rows)
	f.begun = true
	return row, nil
}

// Close implements mrengine.Rows.
func (f *feed) Close() {
	if f.stream != nil && f.mustAsk {
		f.stream.Stop()
	} else if f.stream != nil {
		f.stream.Abandon()
	}
	f.stream = nil
}

// Unpacked returns rows that were packed by rpc.AppendRow.
func Unpacked(rows []byte) mrengine.Rows { return &feed{rows: rows} }

// Each visits rows, and closes them.
func Each(rows mrengine.Rows, visit func(mrengine.Row) error) error {
	defer rows.Close()
	return drain(rows, visit)
}

func drain(rows mrengine.Rows, visit func(mrengine.Row) error) error {
	for {
		row, err := rows.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(row)
		}
		if err != nil {
			return err
		}
	}
}

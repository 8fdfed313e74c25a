package shard

import (
	"sync"
	"time"

	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

const (
	batchBytes = 1 << 20
	// fetchBytes is less, because a reducer has a batch from every shard at once.
	fetchBytes       = 256 << 10
	progressInterval = 100 * time.Millisecond
)

// A batcher sends a task's rows to the router. After each batch it waits to be
// asked for more, so an idle cursor costs no work and buffers one batch.
type batcher struct {
	stream   *rpc.Exchange
	size     int // of a batch
	rowsLeft int // in the first batch; negative if only bytes count

	mu       sync.Mutex // workers report progress while rows are added
	batch    *rpc.Batch
	reported time.Time
}

func newBatcher(stream *rpc.Exchange, firstRows int) *batcher {
	b := &batcher{stream: stream, size: batchBytes, rowsLeft: firstRows, batch: &rpc.Batch{}}
	if firstRows == 0 {
		b.rowsLeft = -1
	}
	return b
}

func (b *batcher) add(row mrengine.Row) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	// A batch is sent only when another row follows, so the last rows travel with DONE.
	if sent := b.batch.Rows; b.rowsLeft == 0 || len(sent) >= b.size {
		if err := b.send(rpc.Batch_ON_REQUEST); err != nil {
			return err
		}
		if err := b.stream.AwaitRequest(); err != nil {
			return err
		}
		b.rowsLeft, b.batch.Rows = -1, sent[:0]
	}
	b.rowsLeft--
	b.batch.Rows = rpc.AppendRow(b.batch.Rows, row.Key, row.Doc)
	return nil
}

func (b *batcher) progress(docs int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.batch.Scanned += docs
	if now := time.Now(); now.Sub(b.reported) > progressInterval && len(b.batch.Rows) == 0 {
		b.reported = now
		_ = b.send(rpc.Batch_FOLLOWS) // a broken stream ends the task through its context
	}
}

func (b *batcher) wrote(docs int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.batch.Written += int64(docs)
}

// sendAll sends rows and finishes.
func (b *batcher) sendAll(rows mrengine.Rows) error {
	if err := dispatch.Each(rows, b.add); err != nil {
		return err
	}
	return b.finish()
}

func (b *batcher) finish() error { return b.send(rpc.Batch_DONE) }

func (b *batcher) send(next rpc.Batch_Next) error {
	batch := b.batch
	if batch.Next = next; next != rpc.Batch_DONE {
		b.batch = &rpc.Batch{}
	}
	return b.stream.Send(&rpc.Response{Batch: batch})
}

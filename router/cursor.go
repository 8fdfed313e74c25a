package router

import (
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/mrengine"
)

const (
	// cursorLifetime is how long a cursor may stay unused.
	cursorLifetime = 10 * time.Minute
	// defaultFirstBatch is the number of documents in a first batch whose size is not given.
	defaultFirstBatch = 101
	// replyBatchBytes ends a batch whose size is not given. Smaller batches
	// than the limit let the client and the shards work at the same time.
	replyBatchBytes = 4 << 20
	unlimited       = math.MaxInt64
)

// A cursor is a result that its client has not read to the end.
type cursor struct {
	id        int64
	namespace string
	session   string
	permanent bool // exempt from cursorLifetime
	job       *job // nil for most commands
	rows      mrengine.Rows
	ahead     document.Doc // read from rows and not yet returned

	ctx      context.Context
	life     *context.CancelCauseFunc
	timeLeft time.Duration // of maxTimeMS, which counts only time spent working; zero for no limit

	// Guarded by the lock of cursors.
	busy     bool
	lastUsed time.Time
}

var errCursorKilled = dberr.New(dberr.CursorKilled, "the cursor was killed")

func (c *cursor) close() {
	(*c.life)(errCursorKilled)
	c.rows.Close()
	c.job.end(context.Cause(c.ctx))
}

type cursors struct {
	mu   sync.Mutex
	open map[int64]*cursor
}

func (cs *cursors) add(c *cursor) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for c.id == 0 || cs.open[c.id] != nil {
		c.id = rand.Int64()
	}
	cs.open[c.id], c.lastUsed = c, time.Now()
}

func (cs *cursors) checkOut(id int64, namespace string) (*cursor, error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	switch c := cs.open[id]; {
	case c == nil:
		return nil, dberr.New(dberr.CursorNotFound, "cursor %d was not found: it has ended, or was unused for %v", id, cursorLifetime)
	case c.namespace != namespace:
		return nil, dberr.New(dberr.Unauthorized, "cursor %d belongs to %s, not to %s", id, c.namespace, namespace)
	case c.busy:
		return nil, dberr.New(dberr.CursorInUse, "cursor %d is already in use", id)
	default:
		c.busy = true
		return c, nil
	}
}

// checkIn ends a use of a cursor, and closes it unless it is to be kept and nobody has killed it.
func (cs *cursors) checkIn(c *cursor, keep bool) {
	cs.mu.Lock()
	if keep = keep && cs.open[c.id] == c; keep {
		c.busy, c.lastUsed = false, time.Now()
	} else {
		delete(cs.open, c.id)
	}
	cs.mu.Unlock()
	if !keep {
		c.close()
	}
}

func (cs *cursors) closeIdle(since time.Time) {
	cs.closeWhere(func(c *cursor) bool { return !c.busy && !c.permanent && c.lastUsed.Before(since) })
}

func (cs *cursors) closeWhere(doomed func(*cursor) bool) {
	var ids []int64
	cs.mu.Lock()
	for id, c := range cs.open {
		if doomed(c) {
			ids = append(ids, id)
		}
	}
	cs.mu.Unlock()
	for _, id := range ids {
		cs.kill(id)
	}
}

// kill closes a cursor, or if it is in use, has its user do so.
func (cs *cursors) kill(id int64) (found bool) {
	cs.mu.Lock()
	c := cs.open[id]
	delete(cs.open, id)
	busy := c != nil && c.busy
	cs.mu.Unlock()
	if busy {
		(*c.life)(errCursorKilled)
	} else if c != nil {
		c.close()
	}
	return c != nil
}

func (cs *cursors) count() int {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return len(cs.open)
}

// firstBatchSize reads the batchSize of a command that opens a cursor.
func firstBatchSize(a *arguments) int64 {
	if !a.has("batchSize") {
		return defaultFirstBatch
	}
	return a.count("batchSize")
}

// cursorOption reads the batchSize inside the command's cursor field.
func (op *operation) cursorOption() int64 {
	option := op.nested("cursor")
	option.only("batchSize")
	size := firstBatchSize(&option)
	op.fail(option.err)
	return size
}

// openCursor replies with the first batch of rows, and keeps the rest for getMore.
func (op *operation) openCursor(namespace string, rows mrengine.Rows, batchSize int64) error {
	c := &cursor{namespace: namespace, rows: rows}
	more, err := c.fill(op.reply.OpenObject("cursor").OpenArray("firstBatch"), batchSize)
	if err != nil || !more || op.flag("singleBatch") {
		rows.Close()
	} else {
		c.session, c.permanent = string(sessionID(op.doc.Get("lsid"))), op.flag("noCursorTimeout")
		c.ctx, c.life, c.job, op.outlived = op.ctx, op.life.Load(), op.job.Load(), true
		if op.timeLimit > 0 {
			c.timeLeft = max(1, op.timeLimit-time.Since(op.started))
		}
		op.cursors.add(c)
	}
	op.reply.End().Add("id", document.Int64(c.id)).Str("ns", namespace).End()
	return err
}

// fill adds a batch to an open array, and reports whether documents remain.
func (c *cursor) fill(batch *document.Builder, size int64) (more bool, err error) {
	byteLimit := document.MaxSize
	if size == unlimited {
		byteLimit = replyBatchBytes
	}
	for n := int64(0); size > 0; n++ {
		if c.ahead == nil {
			row, err := c.rows.Next()
			if errors.Is(err, io.EOF) {
				return false, nil
			} else if err != nil {
				return false, err
			}
			if c.ahead = row.Doc; len(c.ahead) > document.MaxSize {
				return false, dberr.New(dberr.BSONObjectTooLarge, "a result of %d bytes is larger than the limit of %d", len(c.ahead), document.MaxSize)
			}
		}
		if n == size || n > 0 && batch.Size()+len(c.ahead) > byteLimit {
			break
		}
		batch.Push(document.Object(c.ahead))
		c.ahead = nil
	}
	return true, nil
}

func getMore(op *operation) error {
	op.require("collection")
	id, namespace, size := op.integer("getMore"), op.request.Database+"."+op.text("collection"), op.count("batchSize")
	if op.err != nil {
		return op.err
	}
	if size == 0 {
		size = unlimited
	}
	c, err := op.cursors.checkOut(id, namespace)
	if err != nil {
		return err
	}
	more := false
	defer func() { op.cursors.checkIn(c, more) }()
	op.life.Store(c.life)
	op.job.Store(c.job)
	defer c.job.work()()
	if c.timeLeft > 0 {
		defer time.AfterFunc(c.timeLeft, func() { op.kill(errTimeLimit) }).Stop()
		defer func() { c.timeLeft = max(1, c.timeLeft-time.Since(op.started)) }()
	}
	if more, err = c.fill(op.reply.OpenObject("cursor").OpenArray("nextBatch"), size); err != nil {
		if c.ctx.Err() != nil {
			err = context.Cause(c.ctx)
		}
		c.job.end(err)
		return err
	}
	if !more {
		c.job.end(nil)
		id = 0
	}
	op.reply.End().Add("id", document.Int64(id)).Str("ns", namespace).End()
	return nil
}

func killCursors(op *operation) error {
	op.require("cursors")
	var killed, unknown []document.Value
	for v := range op.array("cursors").Values() {
		if id, ok := v.AsInt(); ok && op.cursors.kill(id) {
			killed = append(killed, v)
		} else {
			unknown = append(unknown, v)
		}
	}
	op.reply.Add("cursorsKilled", document.ArrayOf(killed...)).Add("cursorsNotFound", document.ArrayOf(unknown...)).
		Add("cursorsAlive", document.ArrayOf()).Add("cursorsUnknown", document.ArrayOf())
	return nil
}

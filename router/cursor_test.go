package router

import (
	"context"
	"testing"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/mrengine"
)

type closable struct {
	mrengine.Rows
	closed int
}

func (c *closable) Close() { c.closed++ }

func TestOnlyIdleCursorsTimeOutAndEachClosesOnce(t *testing.T) {
	cs := cursors{open: map[int64]*cursor{}}
	open := func(permanent bool) (*cursor, *closable) {
		rows := &closable{}
		ctx, cancel := context.WithCancelCause(t.Context())
		c := &cursor{namespace: "d.c", rows: rows, permanent: permanent, ctx: ctx, life: &cancel}
		cs.add(c)
		return c, rows
	}
	idle, idleRows := open(false)
	_, permanentRows := open(true)
	busy, busyRows := open(false)
	if _, err := cs.checkOut(busy.id, "d.c"); err != nil {
		t.Fatal(err)
	}

	cs.closeIdle(time.Now().Add(-time.Hour))
	if cs.count() != 3 {
		t.Fatalf("%d cursors are left of 3 that were just used", cs.count())
	}
	cs.closeIdle(time.Now().Add(time.Hour))
	if idleRows.closed != 1 || idle.ctx.Err() == nil || permanentRows.closed != 0 || busyRows.closed != 0 {
		t.Errorf("closed: the idle one %d times, the permanent one %d, the busy one %d", idleRows.closed, permanentRows.closed, busyRows.closed)
	}
	for id, want := range map[int64]dberr.Code{idle.id: dberr.CursorNotFound, busy.id: dberr.CursorInUse} {
		if _, err := cs.checkOut(id, "d.c"); !dberr.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}

	// Killing a busy cursor stops its work, and leaves the closing to whoever is using its rows.
	if !cs.kill(busy.id) || busy.ctx.Err() == nil || busyRows.closed != 0 {
		t.Errorf("after the kill, its context has %v and it was closed %d times", busy.ctx.Err(), busyRows.closed)
	}
	if cs.checkIn(busy, true); busyRows.closed != 1 || cs.count() != 1 {
		t.Errorf("after its use, it was closed %d times and %d cursors are left", busyRows.closed, cs.count())
	}
}

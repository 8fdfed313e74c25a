package router

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/wire"
)

// A connection serves one client's requests, one at a time.
type connection struct {
	server  *Server
	id      int64
	socket  net.Conn
	current atomic.Pointer[operation]
	early   []byte // what watchHangUp read of the next request
}

func newConnection(s *Server, socket net.Conn) *connection {
	return &connection{server: s, id: s.counters.connections.Add(1), socket: socket}
}

func (c *connection) serve() {
	defer c.abort()
	conn := wire.NewConn(c)
	for {
		request, err := conn.Read()
		if err != nil {
			return
		}
		if c.answer(conn, request) != nil || request.Fatal {
			return
		}
	}
}

// replies lends builders, so that a large reply does not grow from nothing and an idle connection holds none.
var replies = sync.Pool{New: func() any { return document.Build() }}

func (c *connection) answer(conn *wire.Conn, request *wire.Request) error {
	var reply document.Doc
	if request.Invalid != nil {
		reply = errorReply(request.Invalid, false)
	} else {
		builder := replies.Get().(*document.Builder)
		defer replies.Put(builder)
		reply = c.run(request, builder.Reset())
	}
	written, err := conn.Reply(request, reply)
	if dberr.Is(err, dberr.BSONObjectTooLarge) {
		written, err = conn.Reply(request, errorReply(err, false))
	}
	c.server.counters.noteRequest(request.Size, written)
	return err
}

var errHungUp = dberr.New(dberr.Interrupted, "the connection was closed")

func (c *connection) abort() {
	_ = c.socket.Close() // nothing more is owed to this client
	if op := c.current.Load(); op != nil {
		op.kill(errHungUp)
	}
}

func (c *connection) Read(p []byte) (int, error) {
	if len(c.early) > 0 {
		n := copy(p, c.early)
		c.early = c.early[n:]
		return n, nil
	}
	return c.socket.Read(p)
}

func (c *connection) Write(p []byte) (int, error) { return c.socket.Write(p) }

// watchHangUp kills a slow operation if its client goes away, until the returned function is called.
func (c *connection) watchHangUp(op *operation) (stop func()) {
	const slow = 100 * time.Millisecond
	done := make(chan struct{})
	timer := time.AfterFunc(slow, func() {
		defer close(done)
		var first [1]byte
		n, err := c.socket.Read(first[:])
		if c.early = append(c.early, first[:n]...); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			op.kill(errHungUp)
		}
	})
	return func() {
		if !timer.Stop() {
			_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // on a closed socket, the read has failed already
			<-done
			_ = c.socket.SetReadDeadline(time.Time{})
		}
	}
}

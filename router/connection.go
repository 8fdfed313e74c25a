package router

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/hangup"
	"github.com/tranchedb/tranche/internal/wire"
)

// A connection serves one client's requests, one at a time.
type connection struct {
	server  *Server
	id      int64
	socket  *hangup.Conn
	current atomic.Pointer[operation]
}

func newConnection(s *Server, socket net.Conn) *connection {
	return &connection{server: s, id: s.counters.connections.Add(1), socket: &hangup.Conn{Conn: socket}}
}

func (c *connection) serve() {
	defer c.abort()
	conn := wire.NewConn(c.socket)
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

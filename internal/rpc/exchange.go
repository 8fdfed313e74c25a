package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/tranchedb/tranche/internal/hangup"
)

// linePreface starts a connection that is a line. It shares its port with gRPC, whose connections start with "PRI ".
const linePreface = "TRL1"

// nearby has the servers of this process, by address. They are reached without a socket.
var nearby sync.Map

// An Exchange is a shard's end of a line.
type Exchange struct {
	ctx    context.Context
	cancel context.CancelFunc
	line   line
	conn   *hangup.Conn // nil within a process
	// stopped says that the client has gone on to its next request, and must hear no more of this one.
	stopped atomic.Bool
}

// Context ends when the client hangs up or the server stops.
func (e *Exchange) Context() context.Context { return e.ctx }

// Send sends a response.
func (e *Exchange) Send(response *Response) error {
	if e.stopped.Load() {
		return errStopped
	}
	return e.line.send(response)
}

var errStopped = errors.New("the client wants no more")

// AwaitRequest waits until the client asks for the next batch.
func (e *Exchange) AwaitRequest() error {
	request, err := e.receive()
	if err == nil && request.Stop {
		e.stopped.Store(true)
		return errStopped
	}
	return err
}

func (e *Exchange) receive() (*Request, error) {
	request := &Request{}
	err := e.line.receive(request)
	if err == nil && e.conn != nil {
		e.conn.Watch(e.cancel)
	}
	return request, err
}

// HandleExchanges has handle answer the requests on lines to the server, which is reached at address.
func (s *Server) HandleExchanges(address string, handle func(*Exchange, *Request) error) {
	s.address, s.handle = address, handle
	nearby.Store(address, s)
}

// accept serves a line until it closes.
func (s *Server) accept(e *Exchange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil || s.handle == nil {
		e.cancel()
		e.line.close()
		return
	}
	context.AfterFunc(e.ctx, e.line.close)
	s.exchanges.Go(func() {
		defer e.cancel()
		err := Recovering(s.log, func() error { return s.serve(e) })
		if e.ctx.Err() == nil { // otherwise the client has gone, or must try elsewhere
			_ = e.Send(&Response{Error: ErrorOf(err)}) // it learns of a failure from the close too
		}
		if e.conn != nil {
			e.conn.Unwatch()
		}
	})
}

func (s *Server) serve(e *Exchange) error {
	for {
		request, err := e.receive()
		if err != nil {
			return &Redirect{Cause: err}
		}
		if request.Addressee != "" {
			err = s.identity().admit(request.Addressee)
		}
		if err == nil {
			err = s.handle(e, request)
		}
		if !e.stopped.Swap(false) && err != nil {
			return err
		}
	}
}

// dialLine returns a new line to the server at address.
func dialLine(ctx context.Context, address string) (line, error) {
	if found, ok := nearby.Load(address); ok {
		s := found.(*Server)
		ours, theirs := newChannelLines(s.ctx)
		s.accept(&Exchange{ctx: theirs.ctx, cancel: theirs.cancel, line: theirs})
		return ours, nil
	}
	conn, err := (&net.Dialer{Timeout: connectTime}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, linePreface); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return newSocketLine(conn), nil
}

// sorter takes the connections that are lines away from gRPC.
type sorter struct {
	credentials.TransportCredentials
	server *Server
}

// ServerHandshake implements credentials.TransportCredentials.
func (s sorter) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	defer context.AfterFunc(s.server.ctx, func() { _ = raw.SetDeadline(time.Unix(1, 0)) })() // or a silent client would hold up Stop
	conn, info, err := s.TransportCredentials.ServerHandshake(raw)
	preface := make([]byte, len(linePreface))
	if err == nil {
		_, err = io.ReadFull(conn, preface)
	}
	if err != nil || string(preface) != linePreface {
		return &unread{conn, preface}, info, err
	}
	e := &Exchange{conn: &hangup.Conn{Conn: conn}}
	e.ctx, e.cancel = context.WithCancel(s.server.ctx)
	e.line = newSocketLine(e.conn)
	s.server.accept(e)
	return nil, nil, credentials.ErrConnDispatched
}

// unread is a connection with its first bytes put back.
type unread struct {
	net.Conn
	first []byte
}

func (u *unread) Read(p []byte) (int, error) {
	if len(u.first) == 0 {
		return u.Conn.Read(p)
	}
	n := copy(p, u.first)
	u.first = u.first[n:]
	return n, nil
}

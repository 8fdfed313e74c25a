package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/metadata"
)

// service answers other members.
type service struct {
	UnimplementedRaftServer
	t *Transport
}

func (s service) Identify(context.Context, *IdentifyRequest) (*Identity, error) {
	if s.t.ctx.Err() != nil {
		return nil, errClosed
	}
	return s.t.config.Member.Identity(), nil
}

func (s service) Exchange(stream Raft_ExchangeServer) error {
	return s.t.serve(stream.Context(), func(c *caller) error {
		for {
			request, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
			reply, err := c.answer(request)
			if err != nil {
				return err
			}
			reply.ShortOfSpace = s.t.config.Member.ShortOfSpace()
			if err := stream.Send(reply); err != nil {
				return err
			}
		}
	})
}

// caller is the member at the other end of an admitted stream.
type caller struct {
	t         *Transport
	header    raft.RPCHeader
	responses chan raft.RPCResponse
}

// serve admits a stream and runs handle on it. Only returning to gRPC can
// interrupt a Recv, so handle has its own goroutine.
func (t *Transport) serve(ctx context.Context, handle func(*caller) error) error {
	header := func(name string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, name), ",") }
	result := make(chan error, 1)
	if err := t.spawn(func() {
		if err := t.config.Member.Admit(header(groupHeader), raft.ServerID(header(toHeader))); err != nil {
			result <- err
			return
		}
		from := raft.ServerAddress(header(fromHeader))
		id, _ := Split(from)
		result <- handle(&caller{
			t:         t,
			header:    raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(id), Addr: []byte(from)},
			responses: make(chan raft.RPCResponse, 1),
		})
	}); err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-t.ctx.Done():
		return errClosed
	}
}

func (c *caller) answer(r *Request) (*Reply, error) {
	state, term := c.t.config.Member.State()
	switch r.Kind {
	case Request_PROBE:
		return &Reply{Term: term}, nil
	case Request_HEARTBEAT:
		// The fast path runs beside Raft's main loop, so that a slow disk does
		// not look like a dead member. It must not be the one to change state.
		if state == raft.Follower && term == r.Term {
			c.t.heartbeat(raft.RPC{Command: &raft.AppendEntriesRequest{RPCHeader: c.header, Term: r.Term}, RespChan: c.responses})
			return c.await()
		}
		return c.deliver(raft.RPC{Command: r.raftAppend(c.header)})
	case Request_APPEND:
		return c.deliver(raft.RPC{Command: r.raftAppend(c.header)})
	case Request_PRE_VOTE:
		return c.deliver(raft.RPC{Command: &raft.RequestPreVoteRequest{
			RPCHeader: c.header, Term: r.Term, LastLogIndex: r.LogIndex, LastLogTerm: r.LogTerm,
		}})
	case Request_VOTE:
		return c.deliver(raft.RPC{Command: &raft.RequestVoteRequest{
			RPCHeader: c.header, Term: r.Term, LastLogIndex: r.LogIndex, LastLogTerm: r.LogTerm, LeadershipTransfer: r.HandOver,
		}})
	case Request_TIMEOUT_NOW:
		// Raft would obey even a request that was delayed past its term.
		if state != raft.Follower || term != r.Term {
			return &Reply{Term: term}, nil
		}
		return c.deliver(raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: c.header}})
	}
	return nil, fmt.Errorf("unknown kind of request %d", r.Kind)
}

// deliver passes a request through Raft's main loop.
func (c *caller) deliver(rpc raft.RPC) (*Reply, error) {
	rpc.RespChan = c.responses
	select {
	case c.t.rpcs <- rpc:
		return c.await()
	case <-c.t.ctx.Done():
		return nil, errClosed
	}
}

func (c *caller) await() (*Reply, error) {
	var response raft.RPCResponse
	select {
	case response = <-c.responses:
	case <-c.t.ctx.Done():
		return nil, errClosed
	}
	switch r := response.Response.(type) {
	case *raft.AppendEntriesResponse:
		return &Reply{Term: r.Term, Ok: r.Success, LastIndex: r.LastLog, NoRetryBackoff: r.NoRetryBackoff}, response.Error
	case *raft.RequestPreVoteResponse:
		return &Reply{Term: r.Term, Ok: r.Granted}, response.Error
	case *raft.RequestVoteResponse:
		return &Reply{Term: r.Term, Ok: r.Granted}, response.Error
	case *raft.InstallSnapshotResponse:
		return &Reply{Term: r.Term, Ok: r.Success}, response.Error
	}
	return &Reply{}, response.Error
}

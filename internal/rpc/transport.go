// Package rpc is where the roles meet: the gRPC services, the lines that carry
// reads and writes, and clients that follow a Raft group's leader.
package rpc

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	sync "sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"

	"github.com/tranchedb/tranche/internal/dberr"
)

// maxMessage bounds a message. The largest are a client's batch of writes and
// one group's partial result.
const maxMessage = 1 << 30

const connectTime = 3 * time.Second

// Identity says which group of which cluster a server belongs to. The cluster
// is empty until a shard has been added to one.
type Identity struct {
	Cluster, Role, Name string
}

// The roles that hold data.
const (
	RoleConfig = "config"
	RoleShard  = "shard"
)

// addresseeHeader carries the Identity that the caller expects. Addresses get
// reused, and collection ids mean nothing in another cluster.
const addresseeHeader = "tranche-addressee"

func (id Identity) header() string { return id.Cluster + "/" + id.Role + "/" + id.Name }

// admit refuses a call that is meant for another server. What the caller
// leaves empty is not checked.
func (id Identity) admit(addressee string) error {
	have := []string{id.Cluster, id.Role, id.Name}
	for i, want := range strings.SplitN(addressee, "/", len(have)) {
		if want != "" && want != have[i] {
			return dberr.New(dberr.HostUnreachable, "the server at this address is %s, not %s", id.header(), addressee)
		}
	}
	return nil
}

// Server serves gRPC and lines on one port. It admits only calls meant for its
// identity, turns errors into ones that a Group understands, and survives a handler's panic.
type Server struct {
	*grpc.Server
	identity func() Identity
	log      *slog.Logger
	address  string
	handle   func(*Exchange, *Request) error // nil if it serves no lines

	mu        sync.Mutex // no exchange begins once ctx has ended
	ctx       context.Context
	cancel    context.CancelFunc
	exchanges sync.WaitGroup
}

// NewServer returns a server without services.
func NewServer(identity func() Identity, log *slog.Logger) *Server {
	s := &Server{identity: identity, log: log}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.Server = grpc.NewServer(
		grpc.Creds(sorter{insecure.NewCredentials(), s}),
		grpc.ForceServerCodecV2(codec{}),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
			err = s.guard(ctx, func() error {
				reply, err = handler(ctx, request)
				return err
			})
			return reply, err
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return s.guard(stream.Context(), func() error { return handler(server, stream) })
		}),
	)
	return s
}

func (s *Server) guard(ctx context.Context, handle func() error) error {
	return toStatus(Recovering(s.log, func() error {
		for _, addressee := range metadata.ValueFromIncomingContext(ctx, addresseeHeader) {
			if err := s.identity().admit(addressee); err != nil {
				return err
			}
		}
		return handle()
	}))
}

// Stop ends every call, and waits for their handlers.
func (s *Server) Stop() {
	nearby.CompareAndDelete(s.address, s)
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.Server.Stop()
	s.exchanges.Wait()
}

// Recovering runs f and turns a panic into an error, so that a bug which one
// request meets does not take the others down.
func Recovering(log *slog.Logger, f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			log.Error("a request panicked", "cause", cause, "stack", string(debug.Stack()))
			err = dberr.New(dberr.InternalError, "internal error: %v", cause)
		}
	}()
	return f()
}

// Dial returns a connection to a server, which is made when first used.
func Dial(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 20 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: connectTime,
		}),
	)
}

type message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVTUnsafe([]byte) error
}

// codec decodes a message so that its fields point into one buffer of its own.
// It has encoded a message when Send returns, so a sender may then reuse its buffers.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	m, ok := v.(message)
	if !ok {
		return nil, fmt.Errorf("cannot encode %T", v)
	}
	size := m.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		data := make([]byte, size)
		_, err := m.MarshalToSizedBufferVT(data)
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	}
	data := mem.DefaultBufferPool().Get(size)
	_, err := m.MarshalToSizedBufferVT(*data)
	return mem.BufferSlice{mem.NewBuffer(data, mem.DefaultBufferPool())}, err
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	m, ok := v.(message)
	if !ok {
		return fmt.Errorf("cannot decode %T", v)
	}
	return m.UnmarshalVTUnsafe(data.Materialize())
}

// Package configserver keeps the catalog as a Raft state machine. Its leader
// changes collections (change.go), moves chunks (move.go), runs the
// balancer (balance.go) and keeps the records of jobs (jobs.go).
//
// Everything that takes several steps is recorded before the first, and the
// next leader finishes or undoes it (recover.go).
package configserver

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/internal/rpc"
)

// Config describes one config server.
type Config struct {
	member.Config
	// ChunkSize applies until a client sets one. Zero means catalog.DefaultChunkSize.
	ChunkSize int64
}

// Server is a running config server.
type Server struct {
	rpc.UnsafeConfigServer
	log       *slog.Logger
	chunkSize int64
	member    *member.Member
	machine   *machine
	shards    rpc.Shards
	leading   atomic.Pointer[leader] // nil unless this member leads and has recovered its bearings
}

// Start opens a config server's directory and serves it.
func Start(c Config) (*Server, error) {
	s := &Server{log: c.Log, chunkSize: c.ChunkSize, machine: &machine{}}
	if s.chunkSize == 0 {
		s.chunkSize = catalog.DefaultChunkSize
	}
	var err error
	if s.member, err = member.Open(c.Config, rpc.RoleConfig, rpc.RoleConfig, member.Storage{MemTableSize: 4 << 20}, s.machine); err != nil {
		return nil, err
	}
	rpc.RegisterConfigServer(s.member.Server, s)
	s.member.Serve(s.lead)
	return s, nil
}

// Address returns where the server is reached.
func (s *Server) Address() string { return s.member.Address() }

// Close stops the server.
func (s *Server) Close() error {
	defer s.shards.Close()
	return s.member.Close()
}

// leader returns this member's leadership, proved after the call began.
func (s *Server) leader(ctx context.Context) (*leader, error) {
	for {
		term, err := s.member.Lead(ctx)
		if err != nil {
			return nil, err
		}
		if l := s.leading.Load(); l != nil && l.term == term {
			return l, s.member.Confirm(ctx, term)
		}
		if err := rpc.Sleep(ctx, time.Millisecond); err != nil {
			return nil, err
		}
	}
}

var errDeposed = &rpc.Redirect{Cause: errors.New("the config leader has changed")}

// detached runs an operation for as long as this member leads, whether or not
// the client stays: once a change has begun, it has to be finished.
func detached[T any](ctx context.Context, s *Server, operation func(*leader) (*T, error)) (*T, error) {
	l, err := s.leader(ctx)
	if err != nil {
		return nil, err
	}
	var reply *T
	done := make(chan error, 1)
	started := l.spawn(func() {
		done <- rpc.Recovering(s.log, func() (err error) {
			reply, err = operation(l)
			return err
		})
	})
	if !started {
		return nil, errDeposed
	}
	select {
	case err := <-done:
		if err != nil && l.ctx.Err() != nil {
			return nil, errDeposed
		}
		return reply, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// perform is detached for an operation that returns nothing.
func perform(ctx context.Context, s *Server, operation func(*leader) error) (*rpc.Empty, error) {
	return detached(ctx, s, func(l *leader) (*rpc.Empty, error) { return &rpc.Empty{}, operation(l) })
}

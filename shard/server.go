// Package shard keeps documents, indexes and chunks in Pebble, replicated by
// Raft, and serves reads, writes and tasks on the ranges that it owns.
//
// A write is evaluated by the leader (write.go, insert.go, statement.go,
// multi.go) into a draft (draft.go), and every member applies the result
// (machine.go, apply_write.go). A read takes a view (view.go), picks a path
// (path.go) and hands splits to the engine (task.go). Large results go
// from shard to shard (shuffle.go). Chunks split in split.go,
// and move in donate.go, receive.go and conclude.go.
package shard

import (
	"context"
	"log/slog"
	"os"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/internal/spill"
	"github.com/tranchedb/tranche/mrengine"
	"github.com/tranchedb/tranche/shard/internal/colcache"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// Config describes one member of a shard.
type Config struct {
	member.Config
	Name string
	// Memory is the budget in bytes for the caches of blocks and columns, and for sorts and groups.
	Memory int64
	// Workers is how many goroutines a job may keep busy. Zero is one for each core.
	Workers int
	// Interpret switches the JavaScript compiler off.
	Interpret bool
}

// Server is a running member of a shard.
type Server struct {
	rpc.UnsafeShardServer
	log     *slog.Logger
	member  *member.Member
	machine *machine
	latches *latches
	scripts *script.Host
	engine  *mrengine.Engine
	columns *colcache.Cache
	others  rpc.Shards
	tapes   tapes

	dispatching sync.Mutex
	dispatch    *dispatch.Cluster // nil until a job writes its output
}

// Storage returns the part of a member's memory that holds Pebble's cache and memtables.
func Storage(memory int64) int64 { return memory / 2 }

// Start opens a member's directory and serves it.
func Start(c Config) (*Server, error) {
	s := &Server{log: c.Log, machine: newMachine(), latches: newLatches(), tapes: tapes{byID: map[string]*mrengine.Tape{}}}
	s.columns = colcache.New(c.Memory / 8)
	cache := pebble.NewCache(Storage(c.Memory))
	defer cache.Unref()
	storage := member.Storage{
		Cache: cache, MemTableSize: uint64(min(c.Memory/16, 32<<20)), BlockSize: 32 << 10,
		Regions: s.machine.regions,
	}
	var err error
	if s.member, err = member.Open(c.Config, rpc.RoleShard, c.Name, storage, s.machine); err != nil {
		return nil, err
	}
	s.scripts = script.NewHost(script.Options{Interpret: c.Interpret})
	scratch := s.member.Path("spill")
	s.engine = mrengine.New(mrengine.Options{Scripts: s.scripts, Memory: c.Memory / 4, Workers: c.Workers, Spill: spill.Dir(scratch)})
	rpc.RegisterShardServer(s.member.Server, s)
	s.member.Server.HandleExchanges(s.Address(), s.exchange)
	s.member.Serve(s.lead)
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		_ = s.Close() // the first failure is the one to report
		return nil, err
	}
	return s, nil
}

// Address returns where the member is reached.
func (s *Server) Address() string { return s.member.Address() }

// HasJoined reports whether the shard has ever been added to a cluster.
func (s *Server) HasJoined() bool { return s.member.Cluster() != "" }

// Close stops the member.
func (s *Server) Close() error {
	err := s.member.Close()
	if s.others.Close(); s.dispatch != nil { // no request is running any more
		s.dispatch.Close()
	}
	s.scripts.Close()
	return err
}

// command replicates an entry that depends on nothing that the leader has read.
func (s *Server) command(ctx context.Context, entry *stored.Entry) error {
	term, err := s.member.Lead(ctx)
	if err != nil {
		return err
	}
	return s.member.Propose(term, entry)
}

// lead does the leader's housekeeping.
func (s *Server) lead(ctx context.Context, term replica.Term) {
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() { s.sweepGarbage(ctx) })
	s.expire(ctx, term)
}

// exchange answers a request that has come on a line.
func (s *Server) exchange(stream *rpc.Exchange, request *rpc.Request) error {
	switch {
	case request.Task.GetReduce() != nil:
		return s.reduce(stream, request.Task)
	case request.Task != nil:
		return s.runTask(stream, request.Task)
	case request.Fetch != nil:
		return s.fetch(stream, request.Fetch)
	case request.Apply != nil:
		return s.apply(stream, request.Apply)
	}
	written, err := s.write(stream.Context(), request.Write)
	if err != nil {
		return err
	}
	return stream.Send(&rpc.Response{Written: written})
}

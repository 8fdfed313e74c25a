// Package router speaks MongoDB's protocol to clients, presenting itself as a
// mongos. It keeps no data: it parses commands (commands.go), has package
// dispatch carry them to the shards, and holds the cursors and the jobs (job.go).
package router

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/internal/spill"
	"github.com/tranchedb/tranche/mrengine"
)

// Config describes a router.
type Config struct {
	// Listener is closed with the router.
	Listener      net.Listener
	ConfigServers []string
	// Memory is the budget in bytes for sorts and groups.
	Memory int64
	// Interpret switches the JavaScript compiler off.
	Interpret bool
	Log       *slog.Logger
}

// Server is a running router.
type Server struct {
	log      *slog.Logger
	listener net.Listener
	started  time.Time
	scripts  *script.Host
	engine   *mrengine.Engine
	spill    spill.Dir
	cluster  *dispatch.Cluster
	cursors  cursors
	jobs     jobs
	counters counters

	stop    context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex
	connections map[*connection]struct{} // nil once the router is closing
	lastOp      atomic.Int64
}

// Start serves clients. It does not wait for the config servers.
func Start(c Config) *Server {
	s := &Server{
		log: c.Log, listener: c.Listener, started: time.Now(), scripts: script.NewHost(script.Options{Interpret: c.Interpret}),
		connections: map[*connection]struct{}{}, cursors: cursors{open: map[int64]*cursor{}},
		jobs: jobs{wake: make(chan struct{}, 1), running: map[string]*job{}},
	}
	s.engine = mrengine.New(mrengine.Options{Scripts: s.scripts, Memory: c.Memory, Spill: s.spill})
	s.cluster = dispatch.New(c.ConfigServers, s.engine, s.scripts)
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.running.Go(func() { s.accept(ctx) })
	s.running.Go(func() { s.keepReporting(ctx) })
	s.running.Go(func() {
		for rpc.Sleep(ctx, time.Minute) == nil {
			s.cursors.closeIdle(time.Now().Add(-cursorLifetime))
		}
	})
	return s
}

// Address returns where clients reach the router.
func (s *Server) Address() string { return s.listener.Addr().String() }

// Close ends every job, operation and connection.
func (s *Server) Close() error {
	s.stop()
	err := s.listener.Close()
	s.endJobs()
	s.mu.Lock()
	for c := range s.connections {
		c.abort()
	}
	s.connections = nil
	s.mu.Unlock()
	s.cluster.Close()
	s.running.Wait()
	s.cursors.closeWhere(func(*cursor) bool { return true })
	s.scripts.Close()
	return err
}

func (s *Server) accept(ctx context.Context) {
	for {
		socket, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of file descriptors, most likely: the clients that are connected carry on
			s.log.Warn("cannot accept a connection", "error", err)
			if rpc.Sleep(ctx, 100*time.Millisecond) != nil {
				return
			}
			continue
		}
		c := newConnection(s, socket)
		s.mu.Lock()
		if s.connections == nil {
			c.abort()
		} else {
			s.connections[c] = struct{}{}
		}
		s.mu.Unlock()
		s.running.Go(func() {
			c.serve()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.connections, c)
		})
	}
}

// operations returns what the connections and the detached jobs are doing now.
func (s *Server) operations() []*operation {
	running := s.jobs.detachedOperations()
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.connections {
		if op := c.current.Load(); op != nil {
			running = append(running, op)
		}
	}
	return running
}

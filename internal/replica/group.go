// Package replica is a Raft group whose state is a Pebble database. Shards and
// config servers are each a Machine on top of it.
//
// A write costs one fsync on each member, that of the Raft log. The state has
// no write-ahead log: a crash takes it back to its last flush, and the entries
// since are applied again. So the log is never truncated past a flush.
package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/replica/raftlog"
	"github.com/tranchedb/tranche/internal/replica/transport"
)

// Group is one member's view of its group. It is safe for concurrent use.
type Group struct {
	config    Config
	identity  *identity
	log       *raftlog.Log
	store     atomic.Pointer[Store] // nil once closed
	raft      *raft.Raft
	transport *transport.Transport

	applier   applier
	truncator truncator
	snapshots snapshots
	space     spaceMonitor
	confirmer confirmer
	changing  sync.Mutex // held while the membership is changed

	tablesWritten atomic.Uint64 // flushes and compactions of the state
	unflushed     atomic.Uint64 // bytes of entries applied since the member last flushed for being idle

	tenure atomic.Pointer[tenure]
	// inFlight is held by whoever waits on a Raft future. Those can hang after
	// Raft shuts down, so Close takes all of it first.
	inFlight *semaphore.Weighted

	ctx       context.Context // ends when Close begins
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	retiring  sync.WaitGroup // replaced states that wait for their readers
	closeOnce func() error
	errClosed error
}

// Open starts a member. It waits neither for other members nor for a leader.
func Open(c Config, m Machine) (*Group, error) {
	if err := c.complete(); err != nil {
		return nil, err
	}
	g := &Group{
		config:    c,
		space:     spaceMonitor{fs: c.FS, dir: c.Dir, name: c.Name, logger: c.Logger},
		confirmer: confirmer{probes: map[raft.ServerAddress]*probe{}, news: make(chan struct{})},
		inFlight:  semaphore.NewWeighted(maxInFlight),
		errClosed: dberr.New(dberr.ShutdownInProgress, "this member of %s is shutting down", c.Name),
	}
	g.config.FS = vfs.OnDiskFull(c.FS, g.space.dropBallast)
	g.applier.g, g.applier.machine = g, m
	g.truncator.g, g.truncator.due = g, make(chan struct{}, 1)
	g.snapshots.g = g
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.closeOnce = sync.OnceValue(g.close)
	g.beginTenure(0)

	err := g.recover()
	if err == nil {
		err = g.start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open %s in %s: %w", c.Name, c.Dir, err), g.Close())
	}
	return g, nil
}

// recover opens what is on disk.
func (g *Group) recover() (err error) {
	if g.log, err = raftlog.Open(g.config.FS, g.path(logDir), newPebbleLogger(g.config.Logger)); err != nil {
		return err
	}
	s, err := g.recoverStore()
	if err != nil {
		return err
	}
	g.store.Store(s)
	if g.identity, err = loadIdentity(g.log); err != nil {
		return err
	}
	if err := g.applier.load(s.DB); err != nil {
		return err
	}
	g.space.measure()
	return g.truncator.resume()
}

func (g *Group) start() (err error) {
	c := &g.config
	g.transport = transport.New(transport.Config{
		Self: transport.Address(g.identity.member, c.Address), Member: host{g}, Dial: c.Dial, Timeout: c.tuning.timeout,
	})
	g.raft, err = raft.NewRaft(c.raftConfig(g.identity.member), &g.applier, g.log, g.log, &g.snapshots, g.transport)
	if err != nil {
		return err
	}
	g.transport.Start(c.Server)

	switch {
	case g.identity.groupID() != "":
		if g.soleVoter() {
			g.checkTimeout()
		}
	case c.Join || len(c.Peers) > 1 && c.Peers[0] != c.Address:
		c.Logger.Info("this member is empty and waits for its peers to start or to add it")
	case len(c.Peers) > 1:
		g.workers.Go(g.foundWithPeers)
	default:
		if err := g.found([]raft.Server{g.self()}); err != nil {
			return err
		}
	}
	g.workers.Go(g.watchLeadership)
	g.workers.Go(g.watchLeader)
	g.workers.Go(func() { g.WhileLeading(g.ctx, g.tendMembers) })
	g.workers.Go(g.truncator.run)
	if c.Cache != nil {
		g.workers.Go(g.warmCache)
	}
	g.workers.Go(func() { g.space.run(g.ctx) })
	return nil
}

// Close stops the member, handing leadership over first if it leads. It waits
// for proposals in flight and for every Store to be released.
func (g *Group) Close() error { return g.closeOnce() }

func (g *Group) close() error {
	g.cancel()
	var err error
	if g.raft != nil {
		err = g.stop()
	}
	if s := g.store.Swap(nil); s != nil {
		// The flush only spares the next start a replay.
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		err = errors.Join(err, s.flush(ctx), s.close())
	}
	g.retiring.Wait()
	if g.log != nil {
		err = errors.Join(err, g.log.Close())
	}
	return err
}

// stop ends everything that runs, once the group's context has ended.
func (g *Group) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), g.config.tuning.timeout)
	defer cancel()
	drained := g.inFlight.Acquire(ctx, maxInFlight) == nil
	if g.raft.State() == raft.Leader && !g.soleVoter() {
		if err := g.handOver(); err != nil {
			g.config.Logger.Warn("cannot hand leadership over", "error", err)
		}
	}
	err := g.transport.Close()
	if !drained {
		// Cut off, a leader steps down and so fails what is still in flight.
		err = errors.Join(err, g.inFlight.Acquire(context.Background(), maxInFlight))
	}
	g.workers.Wait()
	g.confirmer.wait()
	return errors.Join(err, g.raft.Shutdown().Error())
}

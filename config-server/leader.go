package configserver

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/config-server/internal/stored"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/internal/rpc"
)

// A leader is one term of leadership. Whatever it does ends with the term, and
// none of its edits can be applied in another.
type leader struct {
	*Server
	ctx  context.Context
	term replica.Term

	// state is the catalog as of this term's last edit. Work that outlives the
	// term never sees what later leaders have done, such as deleting its move.
	state   atomic.Pointer[state]
	editing sync.Mutex // an edit is decided on the state that it is applied to
	locks   locks
	rounds  rounds
	heard   heard

	spawning sync.Mutex
	spawned  sync.WaitGroup
}

func (s *Server) lead(ctx context.Context, term replica.Term) {
	l := &leader{Server: s, ctx: ctx, term: term, rounds: rounds{wake: make(chan struct{}, 1), indivisible: map[uint64]map[string]int64{}}}
	l.heard = heard{since: time.Now(), latest: map[string]*catalog.Job{}}
	if l.catchUp() != nil {
		return
	}
	if err := l.found(); err != nil {
		s.log.Error("cannot found the cluster", "error", err)
		return
	}
	l.recover()
	l.spawn(l.watchJobs)
	s.leading.Store(l)
	l.balance()
	s.leading.Store(nil)
	l.spawning.Lock() // with ctx ended, nothing is spawned after this
	defer l.spawning.Unlock()
	l.spawned.Wait()
}

// found gives a new cluster its id.
func (l *leader) found() error {
	if l.now().cluster == nil {
		err := l.edit(func(e *edit) error {
			e.Cluster = &stored.Cluster{Id: rand.Text()[:12], Settings: &catalog.Settings{}}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return l.member.RecordCluster()
}

// spawn runs f in the background, unless the term is over.
func (l *leader) spawn(f func()) bool {
	if l.ctx.Err() != nil {
		return false
	}
	l.spawning.Lock()
	defer l.spawning.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	l.spawned.Go(f)
	return true
}

func (l *leader) now() *state { return l.state.Load() }

// catchUp takes the machine's state, unless a later term may have changed it.
func (l *leader) catchUp() error {
	applied := l.machine.state.Load()
	if term, err := l.member.Lead(l.ctx); err != nil || term != l.term {
		return errDeposed
	}
	l.state.Store(applied)
	return nil
}

// An edit is a log entry in the making.
type edit struct {
	stored.Edit
	before *state
}

// edit replicates what decide puts into an edit, unless it returns an error.
func (l *leader) edit(decide func(*edit) error) error {
	l.editing.Lock()
	defer l.editing.Unlock()
	e := &edit{before: l.now()}
	if err := decide(e); err != nil || e.SizeVT() == 0 {
		return err
	}
	if err := l.member.Propose(l.term, &e.Edit); err != nil {
		return err
	}
	return l.catchUp()
}

func (e *edit) cluster() *stored.Cluster {
	if e.Cluster == nil {
		e.Cluster = e.before.cluster.CloneVT()
	}
	return e.Cluster
}

func (e *edit) newID() uint64 {
	e.cluster().LastId++
	return e.Cluster.LastId
}

// assign gives sorted chunks to a shard, in place of those that they overlap.
// An empty name leaves each with the shard that it names.
func (e *edit) assign(collection uint64, shard string, chunks []*catalog.Chunk) {
	version, list := e.newID(), make([]*catalog.Chunk, len(chunks))
	for i, c := range chunks {
		if list[i] = (&catalog.Chunk{Min: c.Min, Max: c.Max, Fixed: c.Fixed, Shard: shard, Version: version}); shard == "" {
			list[i].Shard = c.Shard
		}
	}
	e.Chunks = append(e.Chunks, &stored.Chunks{Collection: collection, List: list})
}

// note puts on record what was done to a run of chunks.
func (e *edit) note(collection uint64, chunks []*catalog.Chunk, event *catalog.Event) {
	event.Id, event.UnixMillis = e.newID(), time.Now().UnixMilli()
	event.Namespace = e.before.collections[collection].GetNamespace()
	event.Min, event.Max = chunks[0].Min.Doc, chunks[len(chunks)-1].Max.Doc
	e.Events = append(e.Events, event)
}

func (l *leader) group(shard *catalog.Shard) *rpc.Group {
	return l.shards.Get(l.now().cluster.Id, shard)
}

// client returns the client of a shard that is in the catalog.
func (l *leader) client(name string) (rpc.ShardClient, error) {
	shard, err := l.now().shard(name)
	if err != nil {
		return nil, err
	}
	return rpc.NewShardClient(l.group(shard)), nil
}

// onEach calls f for the named shards at once. The first error cancels the other calls.
func (l *leader) onEach(shards []string, f func(ctx context.Context, name string, shard rpc.ShardClient) error) error {
	calls, ctx := errgroup.WithContext(l.ctx)
	for _, name := range shards {
		calls.Go(func() error {
			shard, err := l.client(name)
			if err != nil {
				return err
			}
			return f(ctx, name, shard)
		})
	}
	return calls.Wait()
}

// persist calls a shard until the call succeeds or the term ends.
func (l *leader) persist(ctx context.Context, name, what string, call func(rpc.ShardClient) error) error {
	for {
		shard, err := l.client(name)
		if err == nil {
			err = call(shard)
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		l.log.Warn("cannot "+what+" yet, and will try again", "shard", name, "error", err)
		if err := rpc.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

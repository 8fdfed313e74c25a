package configserver

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tranchedb/tranche/balancer"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
)

const (
	roundInterval = 250 * time.Millisecond
	// failurePause keeps an action that fails at once from being tried in a loop.
	failurePause = time.Second
)

// rounds is what the balancer remembers between rounds.
type rounds struct {
	wake chan struct{}

	mu     sync.Mutex
	count  int64
	moving int             // moves and merges under way
	unfit  map[string]bool // shards that were down or full in the last round
	// indivisible holds the sizes at which chunks turned out to have one key value, by collection and lower bound.
	indivisible map[uint64]map[string]int64
}

// hasten starts the next round without waiting for its time.
func (r *rounds) hasten() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *rounds) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rounds) isUnfit(shard string) (unfit bool) {
	r.locked(func() { unfit = r.unfit[shard] })
	return unfit
}

func (r *rounds) indivisibleIn(id uint64) (sizes map[string]int64) {
	r.locked(func() { sizes = maps.Clone(r.indivisible[id]) })
	return sizes
}

// awaitQuiet returns once the balancer has no move or merge under way, except
// moves that are decided and only wait for a shard that is down.
func (l *leader) awaitQuiet(ctx context.Context) error {
	for {
		moving := 0
		l.rounds.locked(func() { moving = l.rounds.moving })
		for _, move := range l.now().moves {
			if move.State != catalog.Move_COPYING && move.Reason != byHand && (l.rounds.isUnfit(move.From) || l.rounds.isUnfit(move.To)) {
				moving--
			}
		}
		if moving <= 0 {
			return nil
		}
		if err := rpc.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

// balance runs rounds until the term ends. A round starts its actions and does not wait for them.
func (l *leader) balance() {
	var s *survey
	for {
		s = l.survey(l.ctx, s)
		start := time.Now()
		l.tidy(s)
		l.start(s, balancer.Plan(s.cluster))
		l.rounds.locked(func() {
			l.rounds.count++
			l.rounds.unfit = map[string]bool{}
			for _, shard := range s.cluster.Shards {
				l.rounds.unfit[shard.Name] = shard.Unavailable || shard.Full
			}
			maps.DeleteFunc(l.rounds.indivisible, func(id uint64, _ map[string]int64) bool { return s.state.collections[id] == nil })
		})
		select {
		case <-l.ctx.Done():
			return
		case <-l.rounds.wake:
		case <-time.After(roundInterval + 20*time.Since(start)): // a large cluster is surveyed less often
		}
	}
}

// attempt runs an action in the background if its locks are free.
func (l *leader) attempt(what string, wanted []lock, action func() (progress bool, err error)) {
	release := l.locks.try(wanted...)
	if release == nil {
		return
	}
	started := l.spawn(func() {
		var progress bool
		err := rpc.Recovering(l.log, func() (err error) {
			progress, err = action()
			return err
		})
		if err != nil && l.ctx.Err() == nil {
			l.log.Warn("the balancer could not "+what, "error", err)
			_ = rpc.Sleep(l.ctx, failurePause) // the end of the term only cuts it short
		}
		if release(); progress {
			l.rounds.hasten()
		}
	})
	if !started {
		release()
	}
}

// start begins the planned moves, and then each holding's splits and merges in turn.
func (l *leader) start(s *survey, actions []balancer.Action) {
	local := map[holding][]balancer.Action{}
	for _, action := range actions {
		c, from := s.state.collections[action.Collection], s.state.chunks[action.Collection][action.First].Shard
		if action.Kind == balancer.Move {
			l.attempt("move chunks of "+c.Namespace, moveLocks(c, from, action.To), func() (bool, error) { return l.act(s, action) })
		} else if action.Kind != balancer.Merge || !c.Staged() { // whose chunks are small only until their reducers fill them
			local[holding{c.Id, from}] = append(local[holding{c.Id, from}], action)
		}
	}
	for h, actions := range local {
		namespace := s.state.collections[h.collection].Namespace
		l.attempt("split or merge chunks of "+namespace, chunkLocks(namespace, h.shard), func() (progress bool, err error) {
			for _, action := range actions {
				done, err := l.act(s, action)
				if progress = progress || done; err != nil {
					return progress, err
				}
			}
			return progress, nil
		})
	}
}

// act carries out an action under its locks, unless the catalog has moved on from the survey.
func (l *leader) act(s *survey, action balancer.Action) (done bool, err error) {
	id := action.Collection
	chunks := s.state.chunks[id][action.First:][:action.Count]
	keys := keyspace.Range{Start: chunks[0].Min.Key, End: chunks[len(chunks)-1].Max.Key}
	if action.Kind != balancer.Split {
		l.rounds.locked(func() { l.rounds.moving++ }) // before the settings are read, so that a stop either waits or is seen
		defer l.rounds.locked(func() { l.rounds.moving-- })
	}
	now := l.now()
	if now.collections[id] != s.state.collections[id] || !slices.Equal(catalog.Overlapping(now.chunks[id], keys), []*catalog.Chunk(chunks)) ||
		now.cluster.Settings.GetBalancerStopped() != s.cluster.Stopped {
		return false, nil
	}
	switch action.Kind {
	case balancer.Move:
		if now.movedSince(s.state, id) {
			return false, nil // the sizes that called for it are out of date
		}
		if now.collections[id].Pinned() && len(chunks) != len(now.chunks[id]) {
			return false, nil
		}
		return true, l.move(id, chunks, action.To, action.Reason)
	case balancer.Merge:
		return true, l.merge(id, chunks, keys, action.Reason)
	}
	if done, err = l.split(id, chunks[0], nil, false, action.Reason); !done && err == nil {
		l.rounds.locked(func() {
			if l.rounds.indivisible[id] == nil {
				l.rounds.indivisible[id] = map[string]int64{}
			}
			l.rounds.indivisible[id][string(keys.Start)] = s.collection(id).Chunks[action.First].Bytes
		})
	}
	return done, err
}

// tidy mends the small differences that crashes and membership changes leave.
func (l *leader) tidy(s *survey) {
	for _, h := range s.unsettled {
		namespace := s.state.collections[h.collection].Namespace
		l.attempt("copy the boundaries of "+namespace, chunkLocks(namespace, h.shard), func() (bool, error) {
			if l.now().collections[h.collection].GetNamespace() != namespace {
				return false, nil
			}
			return true, l.adoptBoundaries(h.collection, h.shard)
		})
	}
	now := l.now()
	for name, report := range s.reports {
		if shard := now.shards[name]; shard != nil && shard == s.state.shards[name] && !slices.Equal(shard.Members, report.Members) {
			if err := l.noteMembers(name, report.Members); err != nil {
				return
			}
		}
		for _, c := range report.Collections {
			// A shard that owned no chunks of a collection is not told when it is dropped.
			if len(c.Chunks) == 0 && c.Id <= now.cluster.LastId && now.collections[c.Id] == nil && now.changes[c.Id] == nil {
				l.attempt("clear a dropped collection", []lock{{namespace: "$dropped", shard: name}}, func() (bool, error) {
					return true, l.onEach([]string{name}, func(ctx context.Context, _ string, shard rpc.ShardClient) error {
						_, err := shard.Retire(ctx, &rpc.CollectionID{Id: c.Id})
						return err
					})
				})
			}
		}
	}
	for id, c := range now.collections {
		if c.Staged() && c.RewriteOf == 0 && time.Now().Unix() > c.StagedUntil {
			l.attempt("drop the output of an abandoned job", []lock{{namespace: "$abandoned"}}, func() (bool, error) { return true, l.dropStaged(id) })
		}
	}
}

// BalancerStatus implements rpc.ConfigServer.
func (s *Server) BalancerStatus(ctx context.Context, c *rpc.CollectionID) (*rpc.BalancerReport, error) {
	l, err := s.leader(ctx)
	if err != nil {
		return nil, err
	}
	now := l.now()
	report := &rpc.BalancerReport{Stopped: now.cluster.Settings.GetBalancerStopped(), Moving: len(now.moves) > 0, ChunkSize: l.chunkSizeOf(now.collections[c.Id])}
	l.rounds.locked(func() { report.Rounds = l.rounds.count })
	if c.Id == 0 {
		return report, nil
	}
	// A collection is left out of a survey that catches it in the middle of a split or a move.
	for retry := (rpc.Backoff{}); ; {
		if _, err := l.now().collection(c.Id); err != nil {
			return nil, err
		}
		if fresh := l.survey(ctx, nil); fresh.collection(c.Id) != nil {
			report.Violation = string(balancer.Violation(fresh.cluster, c.Id))
			return report, nil
		}
		if err := retry.Wait(ctx); err != nil {
			return nil, err
		}
	}
}

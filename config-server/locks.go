package configserver

import (
	"context"
	"slices"
	"sync"

	"github.com/tranchedb/tranche/internal/catalog"
)

// A lock names something that the leader's operations take turns at.
type lock struct {
	namespace string
	shard     string
	shared    bool
}

// definitionLock excludes everything else from a namespace.
func definitionLock(namespace string) lock { return lock{namespace: namespace} }

// chunkLocks are for changing a collection's chunks on some shards.
func chunkLocks(namespace string, shards ...string) []lock {
	wanted := []lock{{namespace: namespace, shared: true}}
	for _, shard := range shards {
		wanted = append(wanted, lock{namespace: namespace, shard: shard})
	}
	return wanted
}

// transferLocks keep each shard to one move at a time.
func transferLocks(from, to string) []lock { return []lock{{shard: from}, {shard: to}} }

func (a lock) excludes(b lock) bool {
	return a.namespace == b.namespace && a.shard == b.shard && (!a.shared || !b.shared)
}

// locks grants sets of locks whole, so those who take one set cannot deadlock.
// The balancer gives way to whoever is waiting.
type locks struct {
	mu       sync.Mutex
	held     []*[]lock
	waiting  []*[]lock
	released chan struct{}
}

func conflict(sets []*[]lock, wanted []lock) bool {
	return slices.ContainsFunc(sets, func(set *[]lock) bool {
		return slices.ContainsFunc(*set, func(a lock) bool { return slices.ContainsFunc(wanted, a.excludes) })
	})
}

func without(sets []*[]lock, set *[]lock) []*[]lock {
	return slices.DeleteFunc(sets, func(other *[]lock) bool { return other == set })
}

// try takes the locks if nobody holds them or waits for them. Otherwise it returns nil.
func (ls *locks) try(wanted ...lock) (release func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if conflict(ls.held, wanted) || conflict(ls.waiting, wanted) {
		return nil
	}
	return ls.grant(&wanted)
}

func (ls *locks) isFree(wanted lock) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return !conflict(ls.held, []lock{wanted})
}

func (ls *locks) take(ctx context.Context, wanted ...lock) (release func(), err error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.waiting = append(ls.waiting, &wanted)
	defer func() {
		ls.waiting = without(ls.waiting, &wanted)
		ls.wake() // others may have been giving way
	}()
	for conflict(ls.held, wanted) || ls.givesWay(&wanted) {
		if ls.released == nil {
			ls.released = make(chan struct{})
		}
		released := ls.released
		ls.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
		}
		if ls.mu.Lock(); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return ls.grant(&wanted), nil
}

// givesWay reports whether an earlier waiter could have some of the same locks
// now. One that is still blocked has no claim, as it may be waiting for the
// very operation that asks.
func (ls *locks) givesWay(wanted *[]lock) bool {
	earlier := ls.waiting[:slices.Index(ls.waiting, wanted)]
	return slices.ContainsFunc(earlier, func(set *[]lock) bool { return conflict([]*[]lock{set}, *wanted) && !conflict(ls.held, *set) })
}

func (ls *locks) wake() {
	if ls.released != nil {
		close(ls.released)
		ls.released = nil
	}
}

func (ls *locks) grant(set *[]lock) (release func()) {
	ls.held = append(ls.held, set)
	return func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		ls.held = without(ls.held, set)
		ls.wake()
	}
}

// releaseShard gives up early the locks on a shard that came with its transfer
// lock, which the caller holds. The rest of their set stays held.
func (ls *locks) releaseShard(shard string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, set := range ls.held {
		if slices.Contains(*set, lock{shard: shard}) {
			*set = slices.DeleteFunc(slices.Clone(*set), func(l lock) bool { return l.shard == shard })
		}
	}
	ls.wake()
}

// locked runs f under the locks that a collection's present state calls for,
// which may have changed by the time that they are granted.
func (l *leader) locked(ctx context.Context, id uint64, needs func(*catalog.Collection, catalog.ChunkMap) []lock, f func(*catalog.Collection) error) error {
	var held []lock
	release := func() {}
	defer func() { release() }()
	for {
		now := l.now()
		c, err := now.collection(id)
		if err != nil {
			return err
		}
		wanted := needs(c, now.chunks[id])
		if slices.Equal(wanted, held) {
			return f(c)
		}
		release()
		if release, err = l.locks.take(ctx, wanted...); err != nil {
			release = func() {}
			return err
		}
		held = wanted
	}
}

// redefining runs f with sole use of a collection.
func (l *leader) redefining(ctx context.Context, id uint64, f func(*catalog.Collection) error) error {
	return l.locked(ctx, id, func(c *catalog.Collection, _ catalog.ChunkMap) []lock { return []lock{definitionLock(c.Namespace)} }, f)
}

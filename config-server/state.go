package configserver

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tranchedb/tranche/config-server/internal/stored"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
)

// maxEvents is how many events are kept.
const maxEvents = 2000

// A state is the whole catalog at one point of the log. It never changes.
type state struct {
	cluster     *stored.Cluster
	shards      map[string]*catalog.Shard
	collections map[uint64]*catalog.Collection
	names       map[string]uint64
	chunks      map[uint64]catalog.ChunkMap
	moves       map[uint64]*catalog.Move
	changes     map[uint64]*stored.Change
	events      []*catalog.Event // oldest first
	jobs        map[string]*catalog.Job
}

// edited returns the state after an edit. Maps that the edit leaves alone are shared.
func (s *state) edited(e *stored.Edit) *state {
	next := *s
	next.cluster = cmp.Or(e.Cluster, s.cluster)
	next.shards = editedMap(s.shards, e.Shards, (*catalog.Shard).GetName, e.DeletedShards)
	next.collections = editedMap(s.collections, e.Collections, (*catalog.Collection).GetId, e.DeletedCollections)
	next.moves = editedMap(s.moves, e.Moves, (*catalog.Move).GetId, e.DeletedMoves)
	next.changes = editedMap(s.changes, e.Changes, (*stored.Change).GetId, e.DeletedChanges)
	next.jobs = editedMap(s.jobs, e.Jobs, (*catalog.Job).GetId, e.DeletedJobs)
	if len(e.Collections)+len(e.DeletedCollections) > 0 {
		next.names = make(map[string]uint64, len(next.collections))
		for id, c := range next.collections {
			next.names[c.Namespace] = id
		}
	}
	if len(e.Chunks)+len(e.DeletedCollections) > 0 {
		next.chunks = make(map[uint64]catalog.ChunkMap, len(s.chunks))
		maps.Copy(next.chunks, s.chunks)
		for _, chunks := range e.Chunks {
			next.chunks[chunks.Collection] = catalog.Replace(next.chunks[chunks.Collection], chunks.List)
		}
		for _, id := range e.DeletedCollections {
			delete(next.chunks, id)
		}
	}
	if len(e.Events) > 0 {
		next.events = slices.Concat(s.events, e.Events)
		next.events = next.events[max(0, len(next.events)-maxEvents):]
	}
	return &next
}

func editedMap[K comparable, V any](old map[K]V, put []V, key func(V) K, deleted []K) map[K]V {
	if len(put)+len(deleted) == 0 {
		return old
	}
	next := make(map[K]V, len(old)+len(put))
	maps.Copy(next, old)
	for _, v := range put {
		next[key(v)] = v
	}
	for _, k := range deleted {
		delete(next, k)
	}
	return next
}

// named returns the collection with the given namespace, or nil.
func (s *state) named(namespace string) *catalog.Collection { return s.collections[s.names[namespace]] }

func (s *state) collection(id uint64) (*catalog.Collection, error) {
	if c := s.collections[id]; c != nil {
		return c, nil
	}
	return nil, dberr.New(dberr.NamespaceNotFound, "the collection has been dropped or replaced")
}

func (s *state) shard(name string) (*catalog.Shard, error) {
	if shard := s.shards[name]; shard != nil {
		return shard, nil
	}
	return nil, dberr.New(dberr.ShardNotFound, "there is no shard named %q", name)
}

// acceptsChunks returns why chunks cannot be placed on a shard, or nil.
func (s *state) acceptsChunks(name string) error {
	shard, err := s.shard(name)
	if shard.GetDraining() {
		return dberr.New(dberr.IllegalOperation, "shard %s is being removed and takes no chunks", name)
	}
	return err
}

// shardsNamed returns the records of the given shards.
func (s *state) shardsNamed(names []string) []*catalog.Shard {
	shards := make([]*catalog.Shard, len(names))
	for i, name := range names {
		shards[i] = s.shards[name]
	}
	return shards
}

func (s *state) shardNames() []string { return slices.Sorted(maps.Keys(s.shards)) }

// chunkCounts returns how many chunks each shard owns.
func (s *state) chunkCounts() map[string]int64 {
	counts := map[string]int64{}
	for _, chunks := range s.chunks {
		for _, c := range chunks {
			counts[c.Shard]++
		}
	}
	return counts
}

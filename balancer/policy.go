package balancer

import (
	"slices"

	"github.com/tranchedb/tranche/internal/keyspace"
)

// Cluster is all that the policy knows.
type Cluster struct {
	Shards      []Shard
	Collections []Collection
	// Stopped leaves only splitting and draining.
	Stopped bool
}

// Shard is a place for chunks.
type Shard struct {
	Name     string
	Zones    []string
	Draining bool
	// Unavailable shards cannot be reached, and their chunks are left alone.
	Unavailable bool
	// Full shards are nearly out of disk, and take nothing.
	Full bool
	// Busy shards are in a move now.
	Busy bool
}

// Collection is a collection's chunks and the rules for placing them.
type Collection struct {
	ID        uint64
	ChunkSize int64 // positive
	// Pinned collections move only whole, and only off a draining shard.
	Pinned bool
	// Disabled is Cluster.Stopped for one collection.
	Disabled bool
	// Zones do not overlap, and their boundaries are chunk boundaries.
	Zones []Zone
	// Chunks tile the key space, in key order.
	Chunks []Chunk
}

// Zone confines a range to the shards that list its name. While no shard that
// is staying lists it, it confines nothing, so that a drain can finish.
type Zone struct {
	Range keyspace.Range
	Name  string
}

// Chunk is a range of keys on one shard.
type Chunk struct {
	Range keyspace.Range
	Shard string
	Bytes int64
	// Fixed says that the lower boundary was made by hand or by pre-splitting,
	// and is never merged away.
	Fixed bool
	// Indivisible chunks are known to hold one key value.
	Indivisible bool
	// Growing chunks grew since the last round.
	Growing bool
}

// Kind is what an action does.
type Kind int

// The kinds of action.
const (
	Split Kind = iota
	Merge
	Move
)

func (k Kind) String() string { return [...]string{"split", "merge", "move"}[k] }

// Cause is the rule behind an action.
type Cause string

// The causes of moves, as balancerCollectionStatus spells them, and those of
// splits and merges.
const (
	Draining        Cause = "draining"
	ZoneViolation   Cause = "zoneViolation"
	ChunksImbalance Cause = "chunksImbalance"
	ChunkTooLarge   Cause = "chunkTooLarge"
	ChunksTooSmall  Cause = "chunksTooSmall"
)

// Action is one thing to do to neighbouring chunks of one shard.
type Action struct {
	Kind       Kind
	Collection uint64
	// First and Count select from the collection's Chunks. A split has one.
	First, Count int
	// To is the recipient of a move.
	To    string
	Cause Cause
	// Reason is a sentence with the figures, for the record.
	Reason string
}

// Plan returns one round of actions, moves first and the most urgent of them
// first. No chunk is in two actions and no shard in two moves, so they can all
// run at once.
func Plan(c Cluster) []Action {
	p := newPlanner(c)
	p.drain()
	if !c.Stopped {
		p.honourZones()
		p.evenOut()
		p.spreadSmall()
	}
	for _, col := range p.collections {
		p.split(col)
		if !c.Stopped && !col.Disabled {
			p.merge(col)
		}
	}
	return p.actions
}

// Violation returns the most urgent cause for moving chunks of a collection,
// or "" if there is none. It ignores Stopped and Busy, and counts a move that
// has to wait for a split, or for a shard to drain to.
func Violation(c Cluster, collection uint64) Cause {
	p := newPlanner(c)
	i := slices.IndexFunc(c.Collections, func(col Collection) bool { return col.ID == collection })
	if i < 0 {
		return ""
	}
	p.collections = p.collections[i : i+1]
	for _, s := range p.shards {
		s.Busy = false
	}
	col := p.collections[0]
	switch {
	case slices.ContainsFunc(col.owners, func(s *shard) bool { return s.Draining }):
		return Draining
	case !col.balanced():
		return ""
	case slices.ContainsFunc(col.parts, (*part).hasStrays):
		return ZoneViolation
	case slices.ContainsFunc(col.parts, p.awaitsSplit):
		return ChunksImbalance
	}
	p.evenOut()
	p.spreadSmall()
	if len(p.actions) > 0 {
		return ChunksImbalance
	}
	return ""
}

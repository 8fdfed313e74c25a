package catalog

import (
	"bytes"
	"slices"
	"sort"

	"github.com/tranchedb/tranche/internal/keyspace"
)

// The size in bytes at which chunks split: its default and its limits.
const (
	DefaultChunkSize = 64 << 20
	MinChunkSize     = 16 << 10
	MaxChunkSize     = 1 << 30
)

// Range returns the keys that c holds.
func (c *Chunk) Range() keyspace.Range { return keyspace.Range{Start: c.Min.Key, End: c.Max.Key} }

// Range returns the keys that z confines.
func (z *ZoneRange) Range() keyspace.Range { return keyspace.Range{Start: z.Min.Key, End: z.Max.Key} }

// Ranges returns the keys that m moves.
func (m *Move) Ranges() keyspace.Set {
	ranges := make([]keyspace.Range, len(m.Chunks))
	for i, c := range m.Chunks {
		ranges[i] = c.Range()
	}
	return keyspace.NewSet(ranges...)
}

// Plus returns the sum of two usages. Either may be nil.
func (u *Usage) Plus(o *Usage) *Usage {
	return &Usage{Docs: u.GetDocs() + o.GetDocs(), Bytes: u.GetBytes() + o.GetBytes()}
}

// Minus returns the difference of two usages. Either may be nil.
func (u *Usage) Minus(o *Usage) *Usage {
	return u.Plus(&Usage{Docs: -o.GetDocs(), Bytes: -o.GetBytes()})
}

// Ranged is anything that holds a range of keys, as each role's chunks do.
type Ranged interface{ Range() keyspace.Range }

// Find returns the position of the first of the sorted, disjoint chunks that
// ends after key. If the chunks tile the key space, it is the one that holds key.
func Find[C Ranged](chunks []C, key []byte) int {
	return sort.Search(len(chunks), func(i int) bool { return bytes.Compare(chunks[i].Range().End, key) > 0 })
}

// Overlapping returns the part of the sorted, disjoint chunks that shares keys with r.
func Overlapping[C Ranged](chunks []C, r keyspace.Range) []C {
	chunks = chunks[Find(chunks, r.Start):]
	return chunks[:sort.Search(len(chunks), func(i int) bool { return bytes.Compare(chunks[i].Range().Start, r.End) >= 0 })]
}

// Replace returns a new list in which the sorted chunks of fresh take the
// place of every chunk of old that they overlap.
func Replace[C Ranged](old, fresh []C) []C {
	merged := make([]C, 0, len(old)+len(fresh))
	for _, c := range fresh {
		before := Find(old, c.Range().Start)
		merged = append(append(merged, old[:before]...), c)
		old = old[before+len(Overlapping(old, c.Range())):]
	}
	return append(merged, old...)
}

// ChunkMap is all the chunks of a collection. They are in key order and tile the key space.
type ChunkMap []*Chunk

// At returns the chunk that holds key.
func (m ChunkMap) At(key []byte) *Chunk { return m[Find(m, key)] }

// Version returns the version of the last change to the map.
func (m ChunkMap) Version() uint64 {
	var version uint64
	for _, c := range m {
		version = max(version, c.Version)
	}
	return version
}

// Since returns the chunks that Replace needs to bring a map of the given version up to date.
func (m ChunkMap) Since(version uint64) []*Chunk {
	var changed []*Chunk
	for _, c := range m {
		if c.Version > version {
			changed = append(changed, c)
		}
	}
	return changed
}

// Owners returns the names of the shards that own a chunk, sorted.
func (m ChunkMap) Owners() []string {
	var names []string
	for _, c := range m {
		if i, found := slices.BinarySearch(names, c.Shard); !found {
			names = slices.Insert(names, i, c.Shard)
		}
	}
	return names
}

// On returns the chunks that a shard owns.
func (m ChunkMap) On(shard string) []*Chunk {
	return slices.DeleteFunc(slices.Clone(m), func(c *Chunk) bool { return c.Shard != shard })
}

// Tiles reports whether every key lies in exactly one chunk.
func (m ChunkMap) Tiles() bool {
	next := keyspace.Everything().Start
	for _, c := range m {
		if !bytes.Equal(c.Min.Key, next) || c.Range().IsEmpty() {
			return false
		}
		next = c.Max.Key
	}
	return bytes.Equal(next, keyspace.Everything().End)
}

// Share is the part of some ranges that one shard owns.
type Share struct {
	Shard  string
	Ranges keyspace.Set
}

// Divide sorts the keys of ranges by their owners.
func (m ChunkMap) Divide(ranges keyspace.Set) []Share {
	var shares []Share
	for _, r := range ranges {
		for _, c := range Overlapping(m, r) {
			i := slices.IndexFunc(shares, func(s Share) bool { return s.Shard == c.Shard })
			if i < 0 {
				i, shares = len(shares), append(shares, Share{Shard: c.Shard})
			}
			part, share := r.Intersect(c.Range()), &shares[i]
			if last := len(share.Ranges) - 1; last >= 0 && bytes.Equal(share.Ranges[last].End, part.Start) {
				share.Ranges[last].End = part.End
			} else {
				share.Ranges = append(share.Ranges, part)
			}
		}
	}
	return shares
}

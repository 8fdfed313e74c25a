// Package segment tells whether what was once derived from some documents still
// stands for them.
//
// A Map divides a collection's whole key space into segments. Whoever changes a
// document first stamps its segment with the change's log index, and only then
// lets snapshots see the change. So if, after taking a snapshot that holds the
// log up to index n, a reader finds a stamp of at most n, then the snapshot has
// the segment exactly as the entry of that stamp left it. That is a Version.
// Any two readers that find one Version see the same documents in it.
//
// Boundaries are drawn by readers, and live in memory only.
package segment

import (
	"bytes"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/tranchedb/tranche/internal/keyspace"
)

// A Segment keeps its keys for life.
type Segment struct {
	Keys  keyspace.Range
	stamp atomic.Uint64 // at least the index of the last change to its documents
}

// retired stamps a segment that has left its map, and so hears of no more changes.
const retired = math.MaxUint64

// A Version is the documents of a segment between two changes. It is comparable.
type Version struct {
	*Segment
	stamp uint64
}

// Version returns the latest version of s.
func (s *Segment) Version() Version { return Version{s, s.stamp.Load()} }

// In reports whether v is what a snapshot has that holds the log up to at least
// index. The snapshot must have been taken before v was.
func (v Version) In(index uint64) bool { return v.stamp <= index }

// IsLatest reports whether new snapshots may still have v.
func (v Version) IsLatest() bool { return v.stamp != retired && v == v.Version() }

// A Map is the segments of one collection. It is safe for concurrent use.
type Map struct {
	mu       sync.RWMutex
	segments []*Segment // in order, without gaps
}

// NewMap returns a map of one segment, which has not changed since before any snapshot.
func NewMap() *Map { return &Map{segments: []*Segment{{Keys: keyspace.Everything()}}} }

func (m *Map) find(key []byte) int {
	return sort.Search(len(m.segments)-1, func(i int) bool { return bytes.Compare(key, m.segments[i].Keys.End) < 0 })
}

// overlapping returns the positions of the segments that share keys with r, which is not empty.
func (m *Map) overlapping(r keyspace.Range) (from, to int) {
	from, to = m.find(r.Start), m.find(r.End)
	if to == from || !bytes.Equal(m.segments[to].Keys.Start, r.End) {
		to++
	}
	return from, to
}

// At returns the segment that holds key.
func (m *Map) At(key []byte) *Segment {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.segments[m.find(key)]
}

// Stamp records that the entry at index changes the document at key. It returns
// keys that the same entry need not stamp again.
func (m *Map) Stamp(key []byte, index uint64) keyspace.Range {
	m.mu.RLock()
	defer m.mu.RUnlock()
	s := m.segments[m.find(key)]
	s.stamp.Store(index)
	return s.Keys
}

// StampRange records that the entry at index may change any document in r.
func (m *Map) StampRange(r keyspace.Range, index uint64) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	from, to := m.overlapping(r)
	for _, s := range m.segments[from:to] {
		s.stamp.Store(index)
	}
}

// Retire ends every version, of a collection that will not be written to again.
func (m *Map) Retire() { m.StampRange(keyspace.Everything(), retired) }

// Carve returns the segment whose keys are r, which it keeps. If there is none,
// it makes one in place of those that it overlaps, whose versions end.
func (m *Map) Carve(r keyspace.Range) *Segment {
	m.mu.Lock()
	defer m.mu.Unlock()
	from, to := m.overlapping(r)
	old := m.segments[from:to]
	first, last := old[0], old[len(old)-1]
	if first.Keys.Equal(r) {
		return first
	}
	var parts []*Segment
	add := func(keys keyspace.Range, heirOf ...*Segment) *Segment {
		s := &Segment{Keys: keys}
		for _, parent := range heirOf {
			s.stamp.Store(max(s.stamp.Load(), parent.stamp.Load()))
		}
		if !keys.IsEmpty() {
			parts = append(parts, s)
		}
		return s
	}
	add(keyspace.Range{Start: first.Keys.Start, End: r.Start}, first)
	carved := add(r, old...)
	add(keyspace.Range{Start: r.End, End: last.Keys.End}, last)
	for _, s := range old {
		s.stamp.Store(retired)
	}
	m.segments = slices.Replace(m.segments, from, to, parts...)
	return carved
}

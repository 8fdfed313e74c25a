// Package colcache keeps the columns of segments within a memory budget.
//
// A full cache gives up a column for a new one only if the old one has gone
// unread since before the new one's field was last asked for. So a scan of more
// than fits keeps the part that it has, where evicting the least recently used
// would keep replacing just what is needed next; a scan that is never repeated
// evicts nothing; and a new workload takes over on its second run.
package colcache

import (
	"container/list"
	"hash/maphash"
	"sync"

	"github.com/tranchedb/tranche/internal/columnar"
	"github.com/tranchedb/tranche/shard/internal/segment"
)

// Cache is safe for concurrent use.
type Cache struct {
	limit int
	seed  maphash.Seed

	mu      sync.Mutex
	used    int
	entries map[name]*list.Element
	recency list.List // of *entry, the last read first
	clock   uint64    // counts scans
	// asked has when each field of each collection was last asked for. Those
	// that collide only seem more popular than they are.
	asked [4096]uint64
}

// A name is that of a column, or of a frame if it has no field.
type name struct {
	segment.Version
	field   string
	isFrame bool
}

type entry struct {
	name
	column *columnar.Column // nil if it is not worth keeping
	frame  *Frame
	size   int
	read   uint64
}

const entryOverhead = 384 // with its place in the map and the list, and a share of its segment

// New returns a cache of limit bytes.
func New(limit int64) *Cache {
	return &Cache{limit: int(limit), seed: maphash.MakeSeed(), entries: map[name]*list.Element{}}
}

// Used returns the number of bytes now held.
func (c *Cache) Used() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

// Frame returns the frame of v, or nil if the cache has none.
func (c *Cache) Frame(v segment.Version) *Frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[name{Version: v, isFrame: true}]; e != nil {
		return e.Value.(*entry).frame
	}
	return nil
}

// Rows returns, by field, how many documents of a collection have a column that is up to date.
func (c *Cache) Rows(segments *segment.Map) map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	rows := map[string]int{}
	for _, element := range c.entries {
		if e := element.Value.(*entry); e.column != nil && e.IsLatest() && segments.At(e.Keys.Start) == e.Segment {
			rows[e.field] += len(e.column.Codes)
		}
	}
	return rows
}

func (c *Cache) remove(element *list.Element) {
	e := c.recency.Remove(element).(*entry)
	delete(c.entries, e.name)
	c.used -= e.size
}

// A Scan is one task's use of the cache. It is safe for concurrent use.
type Scan struct {
	cache     *Cache
	Fields    []string
	now, last uint64 // last is when all of the fields had been asked for before
	swept     bool
}

// Scan begins a scan of some fields of a collection.
func (c *Cache) Scan(collection uint64, fields []string) *Scan {
	type subject struct {
		collection uint64
		field      string
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	s := &Scan{cache: c, Fields: fields, now: c.clock, last: c.clock}
	for _, field := range fields {
		asked := &c.asked[maphash.Comparable(c.seed, subject{collection, field})%uint64(len(c.asked))]
		s.last, *asked = min(s.last, *asked), c.clock
	}
	return s
}

// Repeats reports whether earlier scans have asked for all of the fields.
func (s *Scan) Repeats() bool { return s.last > 0 }

// Get sets columns to those of v, with nil for any that the cache lacks. It
// returns false if one of them has proved not worth keeping.
func (s *Scan) Get(v segment.Version, columns []*columnar.Column) bool {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	worthwhile, complete := true, true
	for i, field := range s.Fields {
		if element := s.cache.entries[name{Version: v, field: field}]; element == nil {
			columns[i], complete = nil, false
		} else if columns[i] = element.Value.(*entry).column; columns[i] == nil {
			worthwhile = false
		}
	}
	if complete { // or the columns of one field could fill the cache, and keep out the field that they need
		for _, field := range s.Fields {
			s.read(name{Version: v, field: field})
		}
		s.read(name{Version: v, isFrame: true}) // last, so that it outlives its columns
	}
	return worthwhile
}

func (s *Scan) read(n name) *entry {
	element := s.cache.entries[n]
	if element == nil {
		return nil
	}
	s.cache.recency.MoveToFront(element)
	e := element.Value.(*entry)
	e.read = max(e.read, s.now)
	return e
}

// HasRoom reports whether more columns are likely to be kept, and so worth building.
func (s *Scan) HasRoom() bool {
	const likelySize = 16 * columnar.MaxRows
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	return s.makeRoom(min(likelySize*len(s.Fields), s.cache.limit/2))
}

func (s *Scan) makeRoom(size int) bool {
	c := s.cache
	if c.used+size > c.limit && !s.swept {
		s.swept = true
		for _, element := range c.entries {
			if !element.Value.(*entry).IsLatest() {
				c.remove(element)
			}
		}
	}
	for c.used+size > c.limit {
		oldest := c.recency.Back()
		if oldest == nil || oldest.Value.(*entry).read >= s.last {
			return false
		}
		c.remove(oldest)
	}
	return true
}

// Put keeps the frame and the columns of v, if there is room.
func (s *Scan) Put(v segment.Version, frame *Frame, columns []*columnar.Column) {
	// Past this size a column is read no faster than its documents.
	const mostBytesPerRow, allowance = 256, 1024
	entries := make([]*entry, 0, len(columns)+1)
	for i, col := range columns {
		e := &entry{name: name{Version: v, field: s.Fields[i]}, size: len(s.Fields[i])}
		if col.Size() <= mostBytesPerRow*frame.Rows+allowance {
			e.column, e.size = col, e.size+col.Size()
		}
		entries = append(entries, e)
	}
	entries = append(entries, &entry{name: name{Version: v, isFrame: true}, frame: frame, size: frame.size() + len(v.Keys.End)})

	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	size := 0
	for _, e := range entries {
		if e.size += entryOverhead; s.read(e.name) == nil {
			size += e.size
		}
	}
	if !s.makeRoom(size) {
		return
	}
	for _, e := range entries {
		if s.read(e.name) == nil {
			e.read, c.used = s.now, c.used+e.size
			c.entries[e.name] = c.recency.PushFront(e)
		}
	}
}

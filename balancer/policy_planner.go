package balancer

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/dustin/go-humanize"
)

// A planner is a Cluster indexed for one round, with the actions chosen so far.
type planner struct {
	shards      []*shard
	collections []*collection
	// takers lists the shards that can take chunks, by zone. All are under "".
	// A zone has an entry, if only an empty one, as long as it confines anything.
	takers  map[string][]*shard
	actions []Action
	loads   []int64 // by shard index; see weigh
}

// A shard becomes Busy when the round gives it a move.
type shard struct {
	Shard
	index      int
	bytes      int64 // of all collections
	smallBytes int64 // of the small ones
}

func (s *shard) canGive() bool { return !s.Busy && !s.Unavailable }

type collection struct {
	*Collection
	bytes  int64
	owners []*shard // by chunk
	zones  []*Zone  // by chunk; nil outside any zone
	parts  []*part
	taken  []bool          // by chunk: it is in an action of this round
	donors map[*shard]bool // the shards that give some of it away in this round
}

// A part is the chunks of a collection that may live on the same shards: those
// of one zone, or those of none.
type part struct {
	*collection
	zone   string
	chunks []int // in key order
}

func newPlanner(c Cluster) *planner {
	p := &planner{takers: map[string][]*shard{}}
	byName := make(map[string]*shard, len(c.Shards))
	add := func(s Shard) *shard {
		added := &shard{Shard: s, index: len(p.shards)}
		p.shards, byName[s.Name] = append(p.shards, added), added
		return added
	}
	for _, s := range c.Shards {
		p.offer(add(s))
	}
	for i := range c.Collections {
		col := &collection{Collection: &c.Collections[i]}
		col.owners, col.taken = make([]*shard, len(col.Chunks)), make([]bool, len(col.Chunks))
		for j := range col.Chunks {
			chunk := &col.Chunks[j]
			owner := byName[chunk.Shard]
			if owner == nil {
				owner = add(Shard{Name: chunk.Shard, Unavailable: true})
			}
			col.owners[j] = owner
			owner.bytes += chunk.Bytes
			col.bytes += chunk.Bytes
		}
		if col.small() {
			col.owners[0].smallBytes += col.bytes
		}
		col.findZones()
		p.divide(col)
		p.collections = append(p.collections, col)
	}
	p.loads = make([]int64, len(p.shards))
	return p
}

// offer enters s in p.takers.
func (p *planner) offer(s *shard) {
	if s.Draining {
		return
	}
	for _, zone := range append([]string{""}, s.Zones...) {
		takers := p.takers[zone]
		if !s.Unavailable && !s.Full {
			takers = append(takers, s)
		}
		p.takers[zone] = takers
	}
}

func (c *collection) findZones() {
	c.zones = make([]*Zone, len(c.Chunks))
	for z := range c.Zones {
		zone := &c.Zones[z]
		i, _ := slices.BinarySearchFunc(c.Chunks, zone.Range.Start, func(chunk Chunk, key []byte) int {
			return bytes.Compare(chunk.Range.Start, key)
		})
		for ; i < len(c.Chunks) && zone.Range.Contains(c.Chunks[i].Range.Start); i++ {
			c.zones[i] = zone
		}
	}
}

// divide sorts a collection's chunks into parts.
func (p *planner) divide(c *collection) {
	byZone := map[string]*part{}
	var current *part
	for i, zone := range c.zones {
		if i == 0 || zone != c.zones[i-1] {
			name := ""
			if zone != nil && !c.Pinned {
				if _, confines := p.takers[zone.Name]; confines {
					name = zone.Name
				}
			}
			if current = byZone[name]; current == nil {
				current = &part{collection: c, zone: name}
				c.parts, byZone[name] = append(c.parts, current), current
			}
		}
		current.chunks = append(current.chunks, i)
	}
}

// balanced reports whether the collection moves for other causes than draining.
func (c *collection) balanced() bool { return !c.Pinned && !c.Disabled }

// gathered reports whether one shard has all the chunks.
func (c *collection) gathered() bool {
	return len(c.owners) > 0 && !slices.ContainsFunc(c.owners, func(s *shard) bool { return s != c.owners[0] })
}

// weigh sets p.loads to the bytes that a part is evened out against, and returns
// the highest among its owners. A zone counts only its own bytes. The chunks
// outside any zone count the whole collection's, and so fill in around the zones.
func (p *planner) weigh(pt *part) (heaviest int64) {
	clear(p.loads)
	for _, other := range pt.parts {
		if other == pt || pt.zone == "" {
			for _, i := range other.chunks {
				p.loads[pt.owners[i].index] += pt.Chunks[i].Bytes
			}
		}
	}
	for _, i := range pt.chunks {
		heaviest = max(heaviest, p.load(pt.owners[i]))
	}
	return heaviest
}

func (p *planner) load(s *shard) int64 { return p.loads[s.index] }

// lighter orders shards by load. Ties go by their bytes in all, which keeps
// every collection from favouring the same shard.
func (p *planner) lighter(a, b *shard) int {
	return cmp.Or(cmp.Compare(p.load(a), p.load(b)), cmp.Compare(a.bytes, b.bytes), cmp.Compare(a.index, b.index))
}

// idleTakers returns the shards of a zone that can take a move now and whose
// load is at most limit, in no order.
func (p *planner) idleTakers(zone string, limit int64) []*shard {
	var idle []*shard
	for _, s := range p.takers[zone] {
		if !s.Busy && p.load(s) <= limit {
			idle = append(idle, s)
		}
	}
	return idle
}

// A holding is the chunks of a part that are on one shard, in key order.
type holding struct {
	shard  *shard
	chunks []int
}

// holdings returns what the shards that satisfy gives hold of the part.
func (pt *part) holdings(gives func(*shard) bool) []holding {
	var all []holding
	position := map[*shard]int{}
	for _, i := range pt.chunks {
		s := pt.owners[i]
		if !gives(s) {
			continue
		}
		at, seen := position[s]
		if !seen {
			at, position[s] = len(all), len(all)
			all = append(all, holding{shard: s})
		}
		all[at].chunks = append(all[at].chunks, i)
	}
	return all
}

// A run is neighbouring chunks of one shard.
type run struct {
	first, count int
	bytes        int64
}

func (c *collection) whole() run { return run{0, len(c.Chunks), c.bytes} }

// runFrom returns chunk first and as many of those after it as share its shard
// and zone, satisfy joins, and keep the run within limit bytes.
func (c *collection) runFrom(first int, limit int64, joins func(i int) bool) run {
	r := run{first, 1, c.Chunks[first].Bytes}
	for i := first + 1; i < len(c.Chunks); i++ {
		if c.owners[i] != c.owners[first] || c.zones[i] != c.zones[first] || r.bytes+c.Chunks[i].Bytes > limit || !joins(i) {
			break
		}
		r.count++
		r.bytes += c.Chunks[i].Bytes
	}
	return r
}

// act completes a with the chunks that it is about, and adds it to the round.
func (p *planner) act(c *collection, r run, a Action) {
	a.Collection, a.First, a.Count = c.ID, r.first, r.count
	p.actions = append(p.actions, a)
	for i := range r.count {
		c.taken[r.first+i] = true
	}
}

func (p *planner) move(c *collection, r run, to *shard, cause Cause, reason string) {
	p.act(c, r, Action{Kind: Move, To: to.Name, Cause: cause, Reason: reason})
	from := c.owners[r.first]
	from.Busy, to.Busy = true, true
	if c.donors == nil {
		c.donors = map[*shard]bool{}
	}
	c.donors[from] = true
}

func inUnits(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

package balancer

import (
	"fmt"
	"math"
	"slices"
)

// drain moves chunks off draining shards, whatever is stopped or disabled.
func (p *planner) drain() {
	for _, c := range p.collections {
		// A pinned collection that is still being gathered has no one donor.
		if c.Pinned && !c.gathered() {
			continue
		}
		for _, pt := range c.parts {
			p.evict(pt, Draining, "is draining", func(s *shard) bool { return s.Draining })
		}
	}
}

// honourZones moves chunks off the shards that are not in their zone.
func (p *planner) honourZones() {
	for _, c := range p.collections {
		for _, pt := range c.parts {
			if c.balanced() && pt.zone != "" {
				p.evict(pt, ZoneViolation, "is not in zone "+pt.zone, pt.excludes)
			}
		}
	}
}

func (pt *part) excludes(s *shard) bool { return pt.zone != "" && !slices.Contains(s.Zones, pt.zone) }

func (pt *part) hasStrays() bool {
	return slices.ContainsFunc(pt.chunks, func(i int) bool { return pt.excludes(pt.owners[i]) })
}

// evict plans a move from each shard that must not hold the part, to the
// lightest shards that may.
func (p *planner) evict(pt *part, cause Cause, why string, mustLeave func(*shard) bool) {
	donors := pt.holdings(func(s *shard) bool { return s.canGive() && mustLeave(s) })
	if len(donors) == 0 {
		return
	}
	p.weigh(pt)
	takers := p.idleTakers(pt.zone, math.MaxInt64)
	slices.SortFunc(takers, p.lighter)
	for i, from := range donors[:min(len(donors), len(takers))] {
		r, to := pt.firstToLeave(from.chunks), takers[i]
		p.move(pt.collection, r, to, cause, fmt.Sprintf("shard %s %s: %s goes to shard %s, which holds %s of %s",
			from.shard.Name, why, inUnits(r.bytes), to.Name, inUnits(p.load(to)), pt.describe()))
	}
}

// firstToLeave picks from chunks that all have to go. Growing ones go first, or
// a rising key could refill the shard as fast as it empties. Oversized ones go
// last, which gives them time to split.
func (c *collection) firstToLeave(chunks []int) run {
	if c.Pinned {
		return c.whole()
	}
	at := slices.IndexFunc(chunks, func(i int) bool { return c.Chunks[i].Growing })
	if at < 0 {
		at = max(0, slices.IndexFunc(chunks, func(i int) bool { return !c.oversized(i) }))
	}
	return c.runFrom(chunks[at], c.ChunkSize, func(int) bool { return true })
}

// describe names what weigh counts for the part.
func (pt *part) describe() string {
	if pt.zone == "" {
		return "the collection"
	}
	return "zone " + pt.zone
}

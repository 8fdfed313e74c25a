package balancer

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
)

// small reports whether the collection is free to move whole and fits in one
// chunk. It is then even wherever it lies, so evenOut never touches it.
func (c *collection) small() bool {
	return c.bytes > 0 && c.bytes <= c.ChunkSize && c.balanced() && len(c.Zones) == 0 && c.gathered()
}

// spreadSmall moves small collections from the shards with the most bytes in
// all to those with the fewest. Without it, a new shard would get none of them.
func (p *planner) spreadSmall() {
	held := map[*shard][]*collection{}
	var donors []*shard
	for _, c := range p.collections {
		if c.small() && c.owners[0].canGive() {
			owner := c.owners[0]
			if held[owner] == nil {
				donors = append(donors, owner)
			}
			held[owner] = append(held[owner], c)
		}
	}
	for _, s := range p.shards {
		p.loads[s.index] = s.bytes
	}
	_, mean, _ := p.levels("")
	takers := p.idleTakers("", mean)
	slices.SortFunc(takers, p.lighter)
	slices.SortFunc(donors, func(a, b *shard) int { return p.lighter(b, a) })
	for _, from := range donors {
		p.giveSmall(from, held[from], takers)
	}
}

// giveSmall moves one of a shard's small collections to the first of takers
// that should have one.
//
// The move must narrow the gap in small collections' bytes as well as the gap
// in all bytes. The second swings by a chunk whenever a large collection grows
// or moves, and alone would send small ones back and forth.
func (p *planner) giveSmall(from *shard, held []*collection, takers []*shard) {
	slices.SortStableFunc(held, func(a, b *collection) int { return cmp.Compare(b.bytes, a.bytes) })
	leastGap := slices.MinFunc(held, func(a, b *collection) int { return cmp.Compare(a.ChunkSize, b.ChunkSize) }).ChunkSize
	for _, to := range takers {
		gap := from.bytes - to.bytes
		if from.Busy || gap <= leastGap {
			return
		}
		if to.Busy {
			continue
		}
		most := mostToMove(min(gap, from.smallBytes-to.smallBytes), true)
		fitting := held[sort.Search(len(held), func(i int) bool { return held[i].bytes <= most }):]
		if c := firstToSpread(fitting, gap); c != nil {
			p.move(c, c.whole(), to, ChunksImbalance, fmt.Sprintf(
				"shard %s holds %s in all and shard %s holds %s, more than the chunk size of %s apart: moving this whole collection of %s narrows the gap",
				from.Name, inUnits(from.bytes), to.Name, inUnits(to.bytes), inUnits(c.ChunkSize), inUnits(c.bytes)))
		}
	}
}

// firstToSpread returns the first collection for which the gap is wide enough,
// from those that are not growing if it can.
func firstToSpread(candidates []*collection, gap int64) *collection {
	for _, hot := range []bool{false, true} {
		for _, c := range candidates {
			if gap > c.ChunkSize && c.growing() == hot {
				return c
			}
		}
	}
	return nil
}

package balancer

import "fmt"

const (
	// A split waits while its shard gives away part of the same collection, but
	// only up to overdueFactor chunk sizes: a hot shard gives in every round.
	overdueFactor = 2
	// A merged chunk is at most 1/mergeDivisor of the chunk size, so it is no
	// nearer its next split than the halves of a split are.
	mergeDivisor = 2
)

// oversized reports whether chunk i needs a split.
func (c *collection) oversized(i int) bool {
	return c.Chunks[i].Bytes > c.ChunkSize && !c.Chunks[i].Indivisible
}

func (p *planner) split(c *collection) {
	for i, owner := range c.owners {
		if !c.oversized(i) || c.taken[i] || owner.Unavailable {
			continue
		}
		size := c.Chunks[i].Bytes
		if c.donors[owner] && size <= overdueFactor*c.ChunkSize {
			continue
		}
		p.act(c, run{i, 1, size}, Action{Kind: Split, Cause: ChunkTooLarge, Reason: fmt.Sprintf(
			"a chunk on shard %s holds %s, past the chunk size of %s", owner.Name, inUnits(size), inUnits(c.ChunkSize))})
	}
}

// merge joins small neighbours that have stopped growing, on shards that are in no move.
func (p *planner) merge(c *collection) {
	settled := func(i int) bool { return !c.taken[i] && !c.Chunks[i].Growing }
	joins := func(i int) bool { return settled(i) && !c.Chunks[i].Fixed }
	for i := 0; i < len(c.Chunks); i++ {
		if !c.owners[i].canGive() || !settled(i) {
			continue
		}
		if r := c.runFrom(i, c.ChunkSize/mergeDivisor, joins); r.count > 1 {
			p.act(c, r, Action{Kind: Merge, Cause: ChunksTooSmall, Reason: fmt.Sprintf(
				"%d neighbouring chunks on shard %s hold only %s, with a chunk size of %s",
				r.count, c.owners[i].Name, inUnits(r.bytes), inUnits(c.ChunkSize))})
			i += r.count - 1
		}
	}
}

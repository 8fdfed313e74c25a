package balancer

import (
	"cmp"
	"fmt"
	"slices"
)

// evenOut narrows the gaps within each part. The widest go first, so that one
// collection cannot keep the shards to itself.
func (p *planner) evenOut() {
	type uneven struct {
		part *part
		gap  float64 // in chunk sizes
	}
	var queue []uneven
	for _, c := range p.collections {
		if !c.balanced() || c.bytes <= c.ChunkSize {
			continue
		}
		for _, pt := range c.parts {
			if heaviest := p.weigh(pt); heaviest > c.ChunkSize {
				if lightest, _, ok := p.levels(pt.zone); ok && heaviest-lightest > c.ChunkSize {
					queue = append(queue, uneven{pt, float64(heaviest-lightest) / float64(c.ChunkSize)})
				}
			}
		}
	}
	slices.SortStableFunc(queue, func(a, b uneven) int { return cmp.Compare(b.gap, a.gap) })
	for _, next := range queue {
		p.even(next.part)
	}
}

// levels returns the lowest and the mean load of a zone's takers, if it has any.
func (p *planner) levels(zone string) (lightest, mean int64, ok bool) {
	takers := p.takers[zone]
	if len(takers) == 0 {
		return 0, 0, false
	}
	lightest = p.load(takers[0])
	var sum int64
	for _, s := range takers {
		lightest = min(lightest, p.load(s))
		sum += p.load(s)
	}
	return lightest, sum / int64(len(takers)), true
}

// even pairs the heaviest shards of a part with the lightest.
//
// Bytes should travel once, not by way of whichever shard happens to be idle.
// So a shard above the mean never takes, and one below it gives only when no
// heavier one does.
func (p *planner) even(pt *part) {
	p.weigh(pt)
	_, mean, _ := p.levels(pt.zone)
	takers := p.idleTakers(pt.zone, mean)
	if len(takers) == 0 {
		return
	}
	floor := p.load(slices.MinFunc(takers, p.lighter))
	donors := pt.holdings(func(s *shard) bool { return !s.Unavailable && p.load(s)-floor > pt.ChunkSize })
	if len(donors) == 0 {
		return
	}
	slices.SortFunc(takers, p.lighter)
	slices.SortFunc(donors, func(a, b holding) int { return p.lighter(b.shard, a.shard) })
	growing := pt.growing()
	heavierGives := false
	for _, from := range donors {
		if len(takers) == 0 || heavierGives && p.load(from.shard) < mean {
			return
		}
		if from.shard.Busy {
			heavierGives = true
			continue
		}
		to := takers[0]
		gap := p.load(from.shard) - p.load(to)
		if gap <= pt.ChunkSize {
			return
		}
		if r, ok := pt.bestRun(from.chunks, gap, growing); ok {
			p.move(pt.collection, r, to, ChunksImbalance, fmt.Sprintf(
				"shard %s holds %s of %s and shard %s holds %s, more than the chunk size of %s apart: moving %s narrows the gap",
				from.shard.Name, inUnits(p.load(from.shard)), pt.describe(), to.Name, inUnits(p.load(to)), inUnits(pt.ChunkSize), inUnits(r.bytes)))
			takers, heavierGives = takers[1:], true
		}
	}
}

func (c *collection) growing() bool {
	return slices.ContainsFunc(c.Chunks, func(chunk Chunk) bool { return chunk.Growing })
}

// mostToMove returns the most bytes that may cross a gap. Anything less than
// the gap narrows it. But a move that nearly reverses it would be undone after
// a little growth, so growing data may overshoot by only half the gap.
func mostToMove(gap int64, growing bool) int64 {
	if growing {
		return gap - (gap+3)/4
	}
	return gap - 1
}

// bestRun picks the run among a donor's chunks that comes nearest to closing a
// gap, from those that are not growing if it can.
func (pt *part) bestRun(chunks []int, gap int64, growing bool) (best run, ok bool) {
	ideal, most := gap/2, mostToMove(gap, growing)
	miss := func(r run) int64 { return max(r.bytes-ideal, ideal-r.bytes) }
	for _, hot := range []bool{false, true} {
		fits := func(i int) bool { return pt.Chunks[i].Growing == hot && !pt.oversized(i) && !pt.isFrontier(i) }
		end := 0
		for _, i := range chunks {
			if i < end || !fits(i) {
				continue
			}
			r := pt.runFrom(i, min(ideal, pt.ChunkSize), fits)
			end = i + r.count
			if r.bytes > 0 && r.bytes <= most && (!ok || miss(r) < miss(best)) {
				best, ok = r, true
			}
		}
		if ok {
			break
		}
	}
	return best, ok
}

// isFrontier reports whether chunk i is where a rising or falling key writes.
// Moving it would only move the imbalance; the chunks that it sheds go instead.
func (pt *part) isFrontier(i int) bool {
	return pt.Chunks[i].Growing && (i == pt.chunks[0] || i == pt.chunks[len(pt.chunks)-1])
}

// awaitsSplit reports whether a shard that should give has a chunk to split first.
func (p *planner) awaitsSplit(pt *part) bool {
	p.weigh(pt)
	lightest, _, ok := p.levels(pt.zone)
	return ok && slices.ContainsFunc(pt.chunks, func(i int) bool {
		return pt.oversized(i) && p.load(pt.owners[i])-lightest > pt.ChunkSize
	})
}

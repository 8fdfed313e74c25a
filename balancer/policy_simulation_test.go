package balancer

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// A simulation carries out each round that Plan returns, and checks its rules.
type simulation struct {
	Cluster
	t      testing.TB
	random *rand.Rand
	moved  int64 // bytes
}

func newSimulation(t testing.TB, seed uint64, shards int) *simulation {
	s := &simulation{t: t, random: rand.New(rand.NewPCG(seed, 0))}
	s.addShards(shards)
	return s
}

func (s *simulation) addShards(n int) {
	for range n {
		s.Shards = append(s.Shards, Shard{Name: fmt.Sprint("s", len(s.Shards))})
	}
}

// addCollection uses its position as its ID. The result is valid until the next call.
func (s *simulation) addCollection(chunks int, chunk func(i int) (shard int, bytes int64)) *Collection {
	c := Collection{ID: uint64(len(s.Collections)), ChunkSize: chunkSize, Chunks: make([]Chunk, chunks)}
	for i := range chunks {
		shard, bytes := chunk(i)
		c.Chunks[i] = Chunk{Range: span(uint64(i)<<40, uint64(i+1)<<40), Shard: s.Shards[shard].Name, Bytes: bytes}
	}
	s.Collections = append(s.Collections, c)
	return &s.Collections[c.ID]
}

func (s *simulation) round() []Action {
	actions := Plan(s.Cluster)
	shards := map[string]Shard{}
	for _, shard := range s.Shards {
		shards[shard.Name] = shard
	}
	// From the last chunk back, so that positions stay valid.
	slices.SortFunc(actions, func(a, b Action) int { return cmp.Or(cmp.Compare(a.Collection, b.Collection), b.First-a.First) })
	for i, a := range actions {
		if i > 0 && actions[i-1].Collection == a.Collection && a.First+a.Count > actions[i-1].First {
			s.t.Fatalf("%+v overlaps %+v", a, actions[i-1])
		}
		s.apply(a, shards)
	}
	for _, c := range s.Collections {
		for i := range c.Chunks {
			c.Chunks[i].Growing = false
		}
	}
	return actions
}

func (s *simulation) apply(a Action, shards map[string]Shard) {
	c := &s.Collections[a.Collection]
	chunks := c.Chunks[a.First : a.First+a.Count]
	all := chunks[0]
	for _, next := range chunks[1:] {
		if next.Shard != all.Shard {
			s.t.Fatalf("%+v spans shards", a)
		}
		all.Bytes, all.Range.End = all.Bytes+next.Bytes, next.Range.End
	}
	switch a.Kind {
	case Move:
		from, to := shards[all.Shard], shards[a.To]
		if from.Busy || to.Busy || from.Name == to.Name || to.Draining || to.Full || c.Pinned && a.Count != len(c.Chunks) {
			s.t.Fatalf("%+v is not allowed from %+v to %+v", a, from, to)
		}
		from.Busy, to.Busy = true, true
		shards[from.Name], shards[to.Name] = from, to
		for i := range chunks {
			chunks[i].Shard = a.To
		}
		s.moved += all.Bytes
	case Merge:
		c.Chunks = slices.Replace(c.Chunks, a.First, a.First+a.Count, all)
	case Split:
		// The lower half is given few keys, since rising keys split only the upper again.
		start, end := binary.BigEndian.Uint64(all.Range.Start), binary.BigEndian.Uint64(all.Range.End)
		middle := start + (end-start+63)/64
		c.Chunks = slices.Replace(c.Chunks, a.First, a.First+1,
			Chunk{Range: span(start, middle), Shard: all.Shard, Bytes: all.Bytes / 2, Fixed: all.Fixed},
			Chunk{Range: span(middle, end), Shard: all.Shard, Bytes: all.Bytes - all.Bytes/2})
	}
}

// settle runs rounds until one is empty, and returns how many were not.
func (s *simulation) settle(limit int) int {
	s.t.Helper()
	for n := range limit {
		if len(s.round()) == 0 {
			return n
		}
	}
	s.t.Fatalf("still planning after %d rounds: %+v", limit, Plan(s.Cluster)[0])
	return limit
}

func (c *Chunk) grow(bytes int64) { c.Bytes, c.Growing = c.Bytes+bytes, true }

// spread returns the bytes of some collections, and the widest gap between shards that stay.
func (s *simulation) spread(collections ...Collection) (total, gap int64) {
	loads := map[string]int64{}
	for _, shard := range s.Shards {
		if !shard.Draining {
			loads[shard.Name] = 0
		}
	}
	for _, c := range collections {
		for _, chunk := range c.Chunks {
			if _, stays := loads[chunk.Shard]; !stays {
				s.t.Fatalf("collection %d still has a chunk on %s", c.ID, chunk.Shard)
			}
			loads[chunk.Shard] += chunk.Bytes
			total += chunk.Bytes
		}
	}
	values := slices.Collect(maps.Values(loads))
	return total, slices.Max(values) - slices.Min(values)
}

func (s *simulation) requireEven(collections ...Collection) (total int64) {
	s.t.Helper()
	total, gap := s.spread(collections...)
	if gap > chunkSize {
		s.t.Fatalf("shards are %d bytes apart", gap)
	}
	return total
}

func TestAnyClusterSettles(t *testing.T) {
	zones := []string{"eu", "us"}
	for seed := range uint64(300) {
		s := newSimulation(t, seed, 2+int(seed%7))
		r := s.random
		for i := range s.Shards {
			s.Shards[i].Zones = [][]string{nil, zones[:1], zones[1:], zones}[r.IntN(4)]
			s.Shards[i].Draining = i > 0 && r.IntN(5) == 0
		}
		for range 1 + r.IntN(8) {
			kind, home := r.IntN(5), r.IntN(len(s.Shards))
			c := s.addCollection(1+r.IntN(1+r.IntN(40)), func(int) (int, int64) {
				if kind > 1 && r.IntN(4) == 0 {
					home = r.IntN(len(s.Shards))
				}
				return home, r.Int64N(1 + r.Int64N(3*chunkSize))
			})
			c.Pinned = kind == 0
			for i, chunk := range c.Chunks {
				c.Chunks[i].Indivisible = kind == 2 && r.IntN(3) == 0
				if kind == 3 && r.IntN(2) == 0 {
					c.Zones = append(c.Zones, Zone{chunk.Range, zones[r.IntN(2)]})
				}
			}
		}
		s.settle(500)
		s.spread(s.Collections...)
		for _, c := range s.Collections {
			if cause := Violation(s.Cluster, c.ID); cause != "" {
				t.Fatalf("seed %d: collection %d settled with %s", seed, c.ID, cause)
			}
			if !c.Pinned && c.Zones == nil && !slices.ContainsFunc(c.Chunks, func(c Chunk) bool { return c.Indivisible }) {
				s.requireEven(c)
			}
		}
	}
}

func TestGrowthDoesNotOscillate(t *testing.T) {
	for seed := range uint64(10) {
		s := newSimulation(t, seed, 4)
		for range 2 {
			s.addCollection(1, func(int) (int, int64) { return 0, 0 })
		}
		for range 40 {
			s.addCollection(1, func(int) (int, int64) { return s.random.IntN(4), 1 + s.random.Int64N(40) })
		}
		rising, hashed := &s.Collections[0], &s.Collections[1]
		moves := map[uint64]int{}
		for round := range 600 {
			switch round {
			case 200:
				s.addShards(2)
			case 400:
				s.Shards[1].Draining = true
			}
			last := len(rising.Chunks) - 1
			rising.Chunks[last].grow(s.random.Int64N(30))
			for range 10 {
				hashed.Chunks[s.random.IntN(len(hashed.Chunks))].grow(2)
			}
			for _, a := range s.round() {
				if a.Kind != Move {
					continue
				}
				moves[a.Collection]++
				if a.Collection == rising.ID && last > 0 && a.First+a.Count > last && a.Cause != Draining {
					t.Fatalf("seed %d: moved the growing last chunk: %+v", seed, a)
				}
			}
		}
		s.settle(100)
		total := s.requireEven(*rising) + s.requireEven(*hashed)
		// Most of the rising key's bytes must move, and a share of all for each change of shards.
		if s.moved > total*5/4 {
			t.Errorf("seed %d: moved %d bytes to place %d", seed, s.moved, total)
		}
		for _, c := range s.Collections[2:] {
			if moves[c.ID] > 4 {
				t.Errorf("seed %d: small collection %d moved %d times", seed, c.ID, moves[c.ID])
			}
		}
	}
}

func TestNewShardTakesOnlyItsShare(t *testing.T) {
	for name, shape := range map[string]struct{ collections, chunks int }{"one large": {1, 400}, "many small": {400, 1}} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(t, 1, 4)
			for c := range shape.collections {
				s.addCollection(shape.chunks, func(i int) (int, int64) { return (c + i) % 4, 51 + s.random.Int64N(49) })
			}
			s.settle(100)
			s.moved = 0
			s.addShards(1)
			s.settle(200)
			if share := s.requireEven(s.Collections...) / 5; s.moved > share*11/10 {
				t.Errorf("moved %d bytes for a share of %d", s.moved, share)
			}
		})
	}
}

// hugeCluster has a million chunks on a thousand shards, which differ by up to
// twenty chunks. A shard makes one move a round, so the rounds needed grow with
// that difference, and not with the size of the cluster.
func hugeCluster(t testing.TB, collections int) *simulation {
	const shards, chunks = 1000, 1_000_000
	s := newSimulation(t, 1, shards)
	for c := range collections {
		s.addCollection(chunks/collections, func(i int) (int, int64) {
			shard := (c + i) % shards
			if s.random.IntN(200) == 0 {
				shard = s.random.IntN(shards)
			}
			return shard, 70 + s.random.Int64N(20)
		})
	}
	return s
}

func TestHugeClusterSettles(t *testing.T) {
	s := hugeCluster(t, 1)
	_, gap := s.spread(s.Collections...)
	rounds := s.settle(30)
	s.requireEven(s.Collections...)
	t.Logf("closed a gap of %d chunk sizes in %d rounds", gap/chunkSize, rounds)
}

func BenchmarkPlan(b *testing.B) {
	for _, collections := range []int{1, 1000, 100_000} {
		b.Run(fmt.Sprint("collections=", collections), func(b *testing.B) {
			s := hugeCluster(b, collections)
			s.addShards(10)
			s.Shards[0].Draining = true
			for b.Loop() {
				Plan(s.Cluster)
			}
		})
	}
}

package configserver

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tranchedb/tranche/balancer"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/rpc"
)

// A survey is the catalog and the shards' reports, put as the balancer's policy wants them.
type survey struct {
	state   *state
	reports map[string]*rpc.ShardReport
	cluster balancer.Cluster
	// unsettled lists where a shard's boundaries are not the catalog's. Their collections are left out of cluster.
	unsettled []holding
}

// A holding is the chunks of one collection on one shard.
type holding struct {
	collection uint64
	shard      string
}

// survey asks the shards what they hold. Chunks are compared with those of the previous survey, if any.
func (l *leader) survey(ctx context.Context, previous *survey) *survey {
	const patience = time.Second
	s := &survey{state: l.now()}
	s.reports, _ = l.reports(ctx, s.state, &rpc.ReportRequest{}, patience)
	s.cluster.Stopped = s.state.cluster.Settings.GetBalancerStopped()
	for _, name := range s.state.shardNames() {
		shard, report := s.state.shards[name], s.reports[name]
		s.cluster.Shards = append(s.cluster.Shards, balancer.Shard{
			Name: name, Zones: shard.Zones, Draining: shard.Draining,
			Unavailable: report == nil, Full: report.GetDiskFull(), Busy: !l.locks.isFree(lock{shard: name}),
		})
	}
	for _, id := range slices.Sorted(maps.Keys(s.state.collections)) {
		if c := s.state.collections[id]; c.RewriteOf == 0 && !c.IsView() {
			s.add(c, l.chunkSizeOf(c), previous.collection(id), l.rounds.indivisibleIn(id))
		}
	}
	return s
}

// collection returns what the survey says of a collection, or nil.
func (s *survey) collection(id uint64) *balancer.Collection {
	if s == nil {
		return nil
	}
	all := s.cluster.Collections
	if i, found := slices.BinarySearchFunc(all, id, func(c balancer.Collection, id uint64) int { return int(int64(c.ID - id)) }); found {
		return &all[i]
	}
	return nil
}

func (s *survey) add(c *catalog.Collection, chunkSize int64, previous *balancer.Collection, indivisible map[string]int64) {
	chunks := s.state.chunks[c.Id]
	surveyed := balancer.Collection{
		ID: c.Id, ChunkSize: chunkSize, Pinned: c.Pinned(), Disabled: c.Balancing.GetDisabled(),
		Chunks: make([]balancer.Chunk, len(chunks)),
	}
	for _, zone := range c.Balancing.GetZones() {
		surveyed.Zones = append(surveyed.Zones, balancer.Zone{Range: zone.Range(), Name: zone.Zone})
	}
	var earlier []balancer.Chunk
	if previous != nil {
		earlier = previous.Chunks
	}
	unread := map[string][]*rpc.ChunkReport{} // both sides are in key order, so each report is read once
	for i, chunk := range chunks {
		keys := chunk.Range()
		for len(earlier) > 0 && bytes.Compare(earlier[0].Range.Start, keys.Start) < 0 {
			earlier = earlier[1:]
		}
		next := balancer.Chunk{Range: keys, Shard: chunk.Shard, Fixed: chunk.Fixed}
		same := len(earlier) > 0 && earlier[0].Range.Equal(keys)
		if same {
			next.Bytes = earlier[0].Bytes // the best that is known of a shard that does not answer
		}
		if report := s.reports[chunk.Shard]; report != nil {
			reported, begun := unread[chunk.Shard]
			if !begun {
				reported = reportOn(report, c.Id).Chunks
			}
			for len(reported) > 0 && bytes.Compare(reported[0].Chunk.Min.Key, keys.Start) < 0 {
				reported = reported[1:]
			}
			if len(reported) == 0 || !reported[0].Chunk.Range().Equal(keys) {
				s.unsettled = append(s.unsettled, holding{c.Id, chunk.Shard})
				return
			}
			size := reported[0].Usage.GetBytes()
			// A chunk that has just been made by a split is growing if it is the last.
			next.Growing = same && size > next.Bytes || !same && previous != nil && i == len(chunks)-1
			next.Bytes, unread[chunk.Shard] = size, reported[1:]
		}
		if tried, ok := indivisible[string(keys.Start)]; ok {
			next.Indivisible = max(next.Bytes-tried, tried-next.Bytes) < chunkSize/4
		}
		surveyed.Chunks[i] = next
	}
	s.cluster.Collections = append(s.cluster.Collections, surveyed)
}

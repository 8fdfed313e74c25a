package rpc

import (
	"sync"

	"github.com/tranchedb/tranche/internal/catalog"
)

// Shards keeps one client for each shard. The zero Shards is ready for use.
type Shards struct {
	mu     sync.Mutex
	groups map[Identity]*Group
	closed bool
}

// Get returns the client of a cluster's shard, told of the shard's present members.
func (s *Shards) Get(cluster string, shard *catalog.Shard) *Group {
	id := Identity{Cluster: cluster, Role: RoleShard, Name: shard.Name}
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.groups[id]; g != nil {
		g.SetMembers(shard.Members)
		return g
	}
	g := NewGroup(id, shard.Members)
	if s.closed {
		g.Close()
		return g
	}
	if s.groups == nil {
		s.groups = map[Identity]*Group{}
	}
	s.groups[id] = g
	return g
}

// Close closes every client.
func (s *Shards) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		g.Close()
	}
	s.groups, s.closed = nil, true
}

// Ping asks a shard's leader for a report on no collection.
func Ping() *ReportRequest { return &ReportRequest{Only: []uint64{0}} }

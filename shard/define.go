package shard

import (
	"context"
	"slices"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// Join implements rpc.ShardServer.
func (s *Server) Join(ctx context.Context, request *rpc.JoinRequest) (*rpc.JoinRequest, error) {
	if err := s.command(ctx, &stored.Entry{Command: &stored.Entry_Join{Join: request}}); err != nil {
		return nil, err
	}
	return s.machine.membership(), s.member.RecordCluster()
}

// Define implements rpc.ShardServer.
func (s *Server) Define(ctx context.Context, request *rpc.DefineRequest) (*rpc.Empty, error) {
	return &rpc.Empty{}, s.command(ctx, &stored.Entry{Collection: request.Collection.GetId(), Command: &stored.Entry_Define{Define: request}})
}

// Retire implements rpc.ShardServer.
func (s *Server) Retire(ctx context.Context, c *rpc.CollectionID) (*rpc.Empty, error) {
	return &rpc.Empty{}, s.command(ctx, &stored.Entry{Collection: c.Id, Command: &stored.Entry_Retire{Retire: &rpc.Empty{}}})
}

func (a application) define(request *rpc.DefineRequest) error {
	c := a.before
	if c.Retired || c.Definition.GetVersion() >= request.Collection.Version {
		return nil
	}
	chunks := c.chunks
	if c.Definition == nil {
		chunks = a.emptyChunks(request.Chunks)
	}
	return a.replace(a.redefined(request.Collection), chunks)
}

// redefined returns the collection's state under a newer definition, and
// deletes the entries of the indexes that it drops.
func (a application) redefined(definition *catalog.Collection) *stored.Collection {
	state := a.before.CloneVT()
	for _, old := range state.Definition.GetIndexes() {
		if !slices.ContainsFunc(definition.Indexes, func(index *catalog.Index) bool { return index.Id == old.Id }) {
			a.batch.RemoveRange(indexSpace(state.Id, old.Id).all())
		}
	}
	state.Definition = definition
	state.Shape++
	return state
}

func (a application) emptyChunks(bounds []*catalog.Chunk) []*chunk {
	chunks := make([]*chunk, len(bounds))
	for i, b := range bounds {
		chunks[i] = newChunk(&stored.Chunk{Bounds: &catalog.Chunk{Min: b.Min, Max: b.Max, Fixed: b.Fixed}, Since: a.entry.Index})
	}
	return chunks
}

func (a application) retire() error {
	c := a.before
	if usage, _ := c.usage(c.served); c.Retired {
		return nil
	} else if usage.Docs > 0 || c.Transfer != nil || len(c.Garbage) > 0 {
		a.removeDocuments(keyspace.Everything())
		a.batch.RemoveRange(c.entries.all())
	}
	return a.replace(&stored.Collection{Id: c.Id, Retired: true}, nil)
}

package configserver

import (
	"context"
	"errors"
	"slices"

	"github.com/tranchedb/tranche/config-server/internal/stored"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/rpc"
)

// CreateIndexes implements rpc.ConfigServer.
func (s *Server) CreateIndexes(ctx context.Context, request *rpc.CreateIndexesRequest) (*rpc.IndexCounts, error) {
	return s.editIndexes(ctx, request.Collection, func(l *leader, next *catalog.Collection) error {
		for _, spec := range request.Specs {
			index, err := next.CreateIndex(spec)
			if err != nil {
				return err
			}
			if index != nil {
				index.Building = true
			}
		}
		if !isBuilding(next) {
			return nil
		}
		if next.Pinned() {
			if err := l.gather(next.Id); err != nil {
				return err
			}
		}
		if err := l.redefine(next); err != nil {
			return err
		}
		return l.build(next)
	})
}

// DropIndexes implements rpc.ConfigServer.
func (s *Server) DropIndexes(ctx context.Context, request *rpc.DropIndexesRequest) (*rpc.IndexCounts, error) {
	return s.editIndexes(ctx, request.Collection, func(l *leader, next *catalog.Collection) error {
		before := slices.Clone(next.Indexes)
		for _, index := range before {
			if !slices.Contains(request.Indexes, index.Id) {
				continue
			}
			if err := next.Droppable(index); err != nil { // which depends on what is left
				return err
			}
			next.Indexes = slices.DeleteFunc(next.Indexes, func(x *catalog.Index) bool { return x == index })
		}
		if len(before) == len(next.Indexes) {
			return nil
		}
		return l.redefine(next)
	})
}

// editIndexes hands f a copy of a collection's definition, with sole use of the collection.
func (s *Server) editIndexes(ctx context.Context, id uint64, f func(*leader, *catalog.Collection) error) (*rpc.IndexCounts, error) {
	return detached(ctx, s, func(l *leader) (*rpc.IndexCounts, error) {
		counts := &rpc.IndexCounts{}
		return counts, l.redefining(ctx, id, func(c *catalog.Collection) error {
			next := c.CloneVT()
			err := f(l, next)
			counts.Before, counts.After = int32(len(c.Indexes)), int32(len(next.Indexes))
			return err
		})
	})
}

func isBuilding(c *catalog.Collection) bool {
	return slices.ContainsFunc(c.Indexes, (*catalog.Index).GetBuilding)
}

// build fills the indexes that writes have begun to maintain, and then makes
// them usable. If a shard cannot, it drops them.
func (l *leader) build(c *catalog.Collection) error {
	failure := l.onEach(l.now().chunks[c.Id].Owners(), func(ctx context.Context, _ string, shard rpc.ShardClient) error {
		_, err := shard.BuildIndexes(ctx, &rpc.CollectionID{Id: c.Id})
		return err
	})
	if l.ctx.Err() != nil { // the next leader builds them
		return failure
	}
	next := c.CloneVT()
	if failure != nil {
		next.Indexes = slices.DeleteFunc(next.Indexes, (*catalog.Index).GetBuilding)
	}
	for _, index := range next.Indexes {
		index.Building = false
	}
	return errors.Join(failure, l.forceChange(&stored.Change{Define: []*catalog.Collection{next}}))
}

// gather moves a collection's chunks to one shard. The caller holds its definition lock.
func (l *leader) gather(id uint64) error {
	now := l.now()
	chunks := now.chunks[id]
	owners, home := chunks.Owners(), ""
	if len(owners) == 1 {
		return nil
	}
	for _, name := range slices.Concat(owners, l.homes()) {
		if now.acceptsChunks(name) == nil && (home == "" || len(chunks.On(name)) > len(chunks.On(home))) {
			home = name
		}
	}
	for _, name := range owners {
		if name == home {
			continue
		}
		release, err := l.locks.take(l.ctx, transferLocks(name, home)...)
		if err != nil {
			return err
		}
		if err = l.adoptBoundaries(id, name); err == nil {
			err = l.move(id, l.now().chunks[id].On(name), home, "a unique index needs all chunks on one shard")
		}
		if release(); err != nil {
			return err
		}
	}
	return nil
}

package configserver

import (
	"context"
	"slices"

	"github.com/tranchedb/tranche/config-server/internal/stored"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/rpc"
)

// change creates, redefines and retires collections in one step. The caller
// holds their definition locks, so their owners stay the same throughout.
//
//  1. The change is recorded. From here on it will be finished, if need be by another leader.
//  2. Every owner applies it. Each then refuses what was meant for the old definition.
//  3. The catalog applies it, and only now do routers learn of it.
//
// The other order would let a stale router and a stale shard agree with each other.
//
// A definition without an id is new: it is given one here, and the chunks in FirstChunks.
func (l *leader) change(c *stored.Change) error {
	// A shard that is down would hold the change up, with the collection fenced on the others.
	err := l.onEach(l.now().ownersIn(c), func(ctx context.Context, _ string, shard rpc.ShardClient) error {
		_, err := shard.Report(ctx, rpc.Ping())
		return err
	})
	if err != nil {
		return err
	}
	return l.forceChange(c)
}

// forceChange is change for one that must happen however long its shards take.
func (l *leader) forceChange(c *stored.Change) error {
	err := l.edit(func(e *edit) error {
		for _, name := range catalog.ChunkMap(c.FirstChunks.GetList()).Owners() {
			if err := e.before.acceptsChunks(name); err != nil {
				return err
			}
		}
		c.Id = e.newID()
		for _, definition := range c.Define {
			if definition.Version++; definition.Id == 0 {
				definition.Id, c.FirstChunks.Collection = c.Id, c.Id
			}
		}
		e.Changes = append(e.Changes, c)
		return nil
	})
	if err != nil {
		return err
	}
	return l.finish(c)
}

// redefine is change for one existing collection.
func (l *leader) redefine(definition *catalog.Collection) error {
	return l.change(&stored.Change{Define: []*catalog.Collection{definition}})
}

func (l *leader) finish(c *stored.Change) error {
	now := l.now()
	err := l.onEach(now.ownersIn(c), func(ctx context.Context, name string, _ rpc.ShardClient) error {
		return l.persist(ctx, name, "change a collection", func(shard rpc.ShardClient) error {
			for _, id := range c.Retire {
				if _, err := shard.Retire(ctx, &rpc.CollectionID{Id: id}); err != nil {
					return err
				}
			}
			for _, definition := range c.Define {
				request := &rpc.DefineRequest{Collection: definition}
				if definition.Id == c.FirstChunks.GetCollection() {
					request.Chunks = catalog.ChunkMap(c.FirstChunks.List).On(name)
				} else if !slices.Contains(now.chunks[definition.Id].Owners(), name) {
					continue
				}
				if _, err := shard.Define(ctx, request); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	return l.edit(func(e *edit) error {
		e.Collections, e.DeletedCollections, e.DeletedChanges = c.Define, c.Retire, []uint64{c.Id}
		if first := c.FirstChunks; first != nil {
			e.assign(first.Collection, "", first.List)
		}
		return nil
	})
}

// ownersIn returns the shards that have to apply a change.
func (s *state) ownersIn(c *stored.Change) []string {
	owners := catalog.ChunkMap(c.FirstChunks.GetList()).Owners()
	for _, definition := range c.Define {
		owners = append(owners, s.chunks[definition.Id].Owners()...)
	}
	for _, id := range c.Retire {
		owners = append(owners, s.chunks[id].Owners()...)
	}
	slices.Sort(owners)
	return slices.Compact(owners)
}

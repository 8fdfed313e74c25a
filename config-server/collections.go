package configserver

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"slices"
	"time"

	"github.com/tranchedb/tranche/config-server/internal/stored"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
)

// stagingTime is how long a staged collection may take to fill before it is
// taken for the leftover of a router that died.
const stagingTime = 24 * time.Hour

// CreateCollection implements rpc.ConfigServer.
func (s *Server) CreateCollection(ctx context.Context, request *rpc.CreateRequest) (*rpc.CreateReply, error) {
	return detached(ctx, s, func(l *leader) (*rpc.CreateReply, error) {
		c := catalog.NewCollection(request.Namespace, request.Options)
		if like := l.now().collections[request.Like]; like != nil {
			c = unbornCopy(like)
		}
		if request.Staged {
			stage(c, request.Namespace)
		}
		release, err := l.locks.take(ctx, definitionLock(c.Namespace))
		if err != nil {
			return nil, err
		}
		defer release()
		if existing := l.now().named(c.Namespace); existing != nil {
			return &rpc.CreateReply{Collection: existing}, nil
		}
		bounds, err := boundsAt(c, request.DivideAt)
		if err != nil {
			return nil, err
		}
		return &rpc.CreateReply{Collection: c, Created: true}, l.create(c, bounds)
	})
}

// boundsAt returns those of the given {_id} at which c can be divided.
func boundsAt(c *catalog.Collection, ids [][]byte) ([]*catalog.Bound, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	schema, err := catalog.NewSchema(c)
	if err != nil || !schema.KeyedByID() || c.Pinned() {
		return nil, err
	}
	var bounds []*catalog.Bound
	last, highest := c.Lowest(), c.Highest()
	for _, id := range ids {
		if b, err := schema.ParseBound(id); err == nil && bytes.Compare(last.Key, b.Key) < 0 && bytes.Compare(b.Key, highest.Key) < 0 {
			bounds, last = append(bounds, b), b
		}
	}
	return bounds, nil
}

// unbornCopy returns the definition of an empty collection like c.
func unbornCopy(c *catalog.Collection) *catalog.Collection {
	c = c.CloneVT()
	c.Id, c.WritesWait = 0, false
	c.Indexes = slices.DeleteFunc(c.Indexes, (*catalog.Index).GetBuilding)
	return c
}

// stage hides a new collection under a name that no client can use.
func stage(c *catalog.Collection, beside string) {
	database, _ := catalog.SplitNamespace(beside)
	c.Namespace, c.StagedUntil = database+".$staged."+rand.Text(), time.Now().Add(stagingTime).Unix()
}

// create makes a new collection whose chunks are divided at the given bounds.
func (l *leader) create(c *catalog.Collection, bounds []*catalog.Bound) error {
	if c.IsView() {
		return l.change(&stored.Change{Define: []*catalog.Collection{c}, FirstChunks: &stored.Chunks{}})
	}
	isLeaving := func(shard string) bool { return l.now().acceptsChunks(shard) != nil }
	for {
		shards := l.homes()
		// Without an id it is not on record, and may choose again if a shard has begun to drain meanwhile.
		if err := l.createOn(shards, c, bounds); err == nil || c.Id != 0 || !slices.ContainsFunc(shards, isLeaving) {
			return err
		}
	}
}

func (l *leader) createOn(shards []string, c *catalog.Collection, bounds []*catalog.Bound) error {
	schema, err := catalog.NewSchema(c)
	if err != nil {
		return err
	}
	if len(shards) == 0 {
		return dberr.New(dberr.ShardNotFound, "the cluster has no shard to hold %s: add one with addShard", c.Namespace)
	}
	presplit := len(bounds) == 0 && schema.ShardKey.Fields()[0].Hashed
	if presplit {
		if bounds, err = hashBounds(schema, len(shards)); err != nil {
			return err
		}
	}
	bounds = slices.Concat([]*catalog.Bound{c.Lowest()}, bounds, []*catalog.Bound{c.Highest()})
	chunks := make([]*catalog.Chunk, len(bounds)-1)
	for i := range chunks {
		chunks[i] = &catalog.Chunk{Min: bounds[i], Max: bounds[i+1], Shard: shards[i*min(len(shards), len(chunks))/len(chunks)], Fixed: presplit}
	}
	if c.Uuid == nil {
		c.Uuid = make([]byte, 16)
		_, _ = rand.Read(c.Uuid)                                        // it never fails
		c.Uuid[6], c.Uuid[8] = c.Uuid[6]&0x0F|0x40, c.Uuid[8]&0x3F|0x80 // version 4
	}
	return l.change(&stored.Change{Define: []*catalog.Collection{c}, FirstChunks: &stored.Chunks{List: chunks}})
}

// hashBounds divides the hashes of the key's first field into equal parts.
func hashBounds(schema *catalog.Schema, parts int) ([]*catalog.Bound, error) {
	bounds := make([]*catalog.Bound, parts-1)
	for i := range bounds {
		var b document.Builder
		value := document.Int64(math.MinInt64 + int64(uint64(i+1)*(math.MaxUint64/uint64(parts))))
		for _, field := range schema.ShardKey.Fields() {
			b.Add(field.Path, value)
			value = document.MinKey
		}
		var err error
		if bounds[i], err = schema.ParseBound(b.Doc()); err != nil {
			return nil, err
		}
	}
	return bounds, nil
}

// homes returns the shards that new chunks may go to, those with the fewest
// first. Ones that are down or full are left out unless there are no others.
func (l *leader) homes() []string {
	now := l.now()
	names := slices.DeleteFunc(now.shardNames(), func(name string) bool { return now.shards[name].Draining })
	if fit := slices.DeleteFunc(slices.Clone(names), l.rounds.isUnfit); len(fit) > 0 {
		names = fit
	}
	counts := now.chunkCounts()
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
	return names
}

// DropCollection implements rpc.ConfigServer.
func (s *Server) DropCollection(ctx context.Context, c *rpc.CollectionID) (*rpc.Empty, error) {
	return perform(ctx, s, func(l *leader) error { return l.redefining(ctx, c.Id, l.drop) })
}

func (l *leader) drop(c *catalog.Collection) error {
	return l.change(&stored.Change{Retire: []uint64{c.Id}})
}

// DropStaged implements rpc.ConfigServer.
func (s *Server) DropStaged(ctx context.Context, c *rpc.CollectionID) (*rpc.Empty, error) {
	return perform(ctx, s, func(l *leader) error { return l.dropStaged(c.Id) })
}

// dropStaged drops a staged collection, unless its job publishes it first.
func (l *leader) dropStaged(id uint64) error {
	return l.redefining(l.ctx, id, func(c *catalog.Collection) error {
		if !c.Staged() {
			return nil
		}
		return l.drop(c)
	})
}

// ModifyCollection implements rpc.ConfigServer.
func (s *Server) ModifyCollection(ctx context.Context, request *rpc.ModifyRequest) (*rpc.Empty, error) {
	return perform(ctx, s, func(l *leader) error {
		return l.redefining(ctx, request.Collection, func(c *catalog.Collection) error {
			next, err := c.Modified(request.Changes)
			if err != nil {
				return err
			}
			return l.redefine(next)
		})
	})
}

// RenameCollection implements rpc.ConfigServer.
func (s *Server) RenameCollection(ctx context.Context, request *rpc.RenameRequest) (*rpc.Empty, error) {
	both := func(c *catalog.Collection, _ catalog.ChunkMap) []lock {
		return []lock{definitionLock(c.Namespace), definitionLock(request.To)}
	}
	return perform(ctx, s, func(l *leader) error {
		return l.locked(ctx, request.Collection, both, func(c *catalog.Collection) error {
			target := l.now().named(request.To)
			switch {
			case target.GetId() == c.Id:
				return nil
			case target != nil && (!request.DropTarget || target.IsView()):
				return dberr.New(dberr.NamespaceExists, "cannot rename %s: %s already exists", c.Namespace, request.To)
			}
			return l.change(replacement(c, request.To, target))
		})
	})
}

// replacement is the change that gives c a name, and retires the collection that has it now, if any.
func replacement(c *catalog.Collection, namespace string, holder *catalog.Collection) *stored.Change {
	c = c.CloneVT()
	c.Namespace, c.StagedUntil, c.RewriteOf = namespace, 0, 0
	change := &stored.Change{Define: []*catalog.Collection{c}}
	if holder != nil {
		change.Retire = []uint64{holder.Id}
	}
	return change
}

package configserver

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tranchedb/tranche/config-server/internal/stored"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
)

// ShardCollection implements rpc.ConfigServer.
func (s *Server) ShardCollection(ctx context.Context, request *rpc.ShardCollectionRequest) (*rpc.Empty, error) {
	return perform(ctx, s, func(l *leader) error {
		release, err := l.locks.take(ctx, definitionLock(request.Namespace))
		if err != nil {
			return err
		}
		defer release()
		c := l.now().named(request.Namespace)
		switch {
		case c == nil && request.Reshard:
			return dberr.New(dberr.NamespaceNotFound, "collection %s does not exist", request.Namespace)
		case c == nil:
			c = catalog.NewCollection(request.Namespace, nil)
		case c.Sharded && !request.Reshard && !catalog.SameKey(c.Key, request.Key):
			return dberr.New(dberr.AlreadyInitialized, "%s is already sharded on %s: use reshardCollection to change its key", c.Namespace, document.Doc(c.Key))
		}
		next, err := c.WithShardKey(request.Key, request.Unique)
		switch {
		case err != nil:
			return err
		case c.Id == 0:
			return l.create(next, nil)
		case !catalog.SameKey(c.Key, next.Key):
			return l.rewrite(c, next)
		case c.Sharded:
			return nil
		default:
			return l.redefine(next)
		}
	})
}

// rewrite copies a collection into a staged one with another key, and swaps
// them. Reads go on throughout. Writes wait, and then go to the new one.
func (l *leader) rewrite(source, target *catalog.Collection) error {
	waiting := source.CloneVT()
	waiting.WritesWait = true
	if err := l.redefine(waiting); err != nil {
		return err
	}
	target = unbornCopy(target)
	target.RewriteOf = source.Id
	if target.Balancing != nil {
		target.Balancing.Zones = nil // they were ranges of the old key
	}
	stage(target, source.Namespace)
	if err := l.fill(source, target); err != nil {
		if dberr.Is(err, dberr.ShardKeyNotFound) {
			err = dberr.New(dberr.InvalidOptions, "cannot shard %s on %s: %v", source.Namespace, document.Doc(target.Key), err)
		} else if dberr.Is(err, dberr.DuplicateKey) {
			err = dberr.New(dberr.DuplicateKey, "cannot shard %s on %s, since documents would collide: %v", source.Namespace, document.Doc(target.Key), err)
		}
		return errors.Join(err, l.abandonRewrite(source.Id))
	}
	return l.forceChange(replacement(target, source.Namespace, source))
}

func (l *leader) fill(source, target *catalog.Collection) error {
	release, err := l.locks.take(l.ctx, definitionLock(target.Namespace))
	if err != nil {
		return err
	}
	defer release()
	owners := l.now().chunks[source.Id].Owners()
	bounds, err := l.chooseBounds(source, target, owners)
	if err == nil {
		err = l.create(target, bounds)
	}
	if err != nil {
		return err
	}
	now := l.now()
	chunks := now.chunks[target.Id]
	request := &rpc.RewriteRequest{Source: source.Id, Target: target, Chunks: chunks, Shards: now.shardsNamed(chunks.Owners())}
	return l.onEach(owners, func(ctx context.Context, _ string, shard rpc.ShardClient) error {
		_, err := shard.Rewrite(ctx, request)
		return err
	})
}

// chooseBounds samples the source for bounds that leave the target's chunks half full.
func (l *leader) chooseBounds(source, target *catalog.Collection, owners []string) ([]*catalog.Bound, error) {
	const samplesPerChunk = 16
	request := &rpc.SampleRequest{Collection: source.Id, Target: target, EveryBytes: l.chunkSizeOf(source) / 2 / samplesPerChunk}
	var mu sync.Mutex
	var samples []*catalog.Bound
	err := l.onEach(owners, func(ctx context.Context, _ string, shard rpc.ShardClient) error {
		reply, err := shard.Sample(ctx, request)
		mu.Lock()
		defer mu.Unlock()
		samples = append(samples, reply.GetBounds()...)
		return err
	})
	slices.SortFunc(samples, func(a, b *catalog.Bound) int { return bytes.Compare(a.Key, b.Key) })
	var bounds []*catalog.Bound
	last := target.Lowest()
	for i := samplesPerChunk; i < len(samples); i += samplesPerChunk {
		if at := samples[i]; !bytes.Equal(at.Key, last.Key) && !bytes.Equal(at.Key, target.Highest().Key) {
			bounds, last = append(bounds, at), at
		}
	}
	return bounds, err
}

// abandonRewrite drops what has been copied of a collection, and lets writes to it go on.
func (l *leader) abandonRewrite(id uint64) error {
	now := l.now()
	source := now.collections[id].CloneVT()
	source.WritesWait = false
	change := &stored.Change{Define: []*catalog.Collection{source}}
	for _, c := range now.collections {
		if c.RewriteOf == id {
			change.Retire = append(change.Retire, c.Id)
		}
	}
	return l.forceChange(change)
}

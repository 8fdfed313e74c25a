package configserver

import (
	"bytes"
	"context"
	"slices"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
)

// The catalog decides who owns a key. Within what a shard owns, the shard
// decides where the boundaries are, since it keeps the counts, and the catalog
// copies them. If a crash comes between the two, the next round of the
// balancer sees the difference and copies them then.

const byHand = "requested by a client"

// rechunking runs f with sole use of the chunks of the shard that owns key.
func (l *leader) rechunking(ctx context.Context, id uint64, key []byte, f func(c *catalog.Collection, owner string) error) error {
	needs := func(c *catalog.Collection, chunks catalog.ChunkMap) []lock {
		return chunkLocks(c.Namespace, chunks.At(key).Shard)
	}
	return l.locked(ctx, id, needs, func(c *catalog.Collection) error {
		owner := l.now().chunks[id].At(key).Shard
		if err := l.adoptBoundaries(id, owner); err != nil {
			return err
		}
		return f(c, owner)
	})
}

// SplitChunk implements rpc.ConfigServer.
func (s *Server) SplitChunk(ctx context.Context, request *rpc.SplitChunkRequest) (*rpc.Empty, error) {
	id, key := request.Collection, request.Key
	if request.At != nil {
		key = request.At.Key
	}
	if request.At != nil && (len(key) == 0 || !keyspace.Everything().Contains(key)) {
		return nil, dberr.New(dberr.BadValue, "a chunk cannot be split at the lowest or the highest bound")
	}
	return perform(ctx, s, func(l *leader) error {
		return l.rechunking(ctx, id, key, func(*catalog.Collection, string) error {
			if request.At != nil {
				return l.splitAt(id, request.At, true, byHand)
			}
			chunk := l.now().chunks[id].At(key)
			if done, err := l.split(id, chunk, nil, true, byHand); done || err != nil {
				return err
			}
			return dberr.New(dberr.OperationFailed, "the chunk from %s cannot be split: it holds fewer than two shard key values", document.Doc(chunk.Min.Doc))
		})
	})
}

// splitAt makes a bound the boundary of a chunk, if it is not one yet.
func (l *leader) splitAt(id uint64, at *catalog.Bound, fixed bool, reason string) error {
	if !keyspace.Everything().Contains(at.Key) {
		return nil
	}
	chunk := l.now().chunks[id].At(at.Key)
	if bytes.Equal(chunk.Min.Key, at.Key) {
		return nil
	}
	_, err := l.split(id, chunk, at, fixed, reason)
	return err
}

// split splits a chunk at a bound, or at its median, and reports whether it could.
func (l *leader) split(id uint64, chunk *catalog.Chunk, at *catalog.Bound, fixed bool, reason string) (bool, error) {
	shard, err := l.client(chunk.Shard)
	if err != nil {
		return false, err
	}
	report, err := shard.Split(l.ctx, &rpc.SplitRequest{Collection: id, Chunk: rpc.RangeOf(chunk.Range()), At: at, Fixed: fixed})
	if err != nil {
		return false, err
	}
	return l.adopt(chunk.Shard, report, []*catalog.Chunk{chunk}, &catalog.Event{Kind: catalog.Event_SPLIT, From: chunk.Shard, Reason: reason})
}

// MergeChunks implements rpc.ConfigServer.
func (s *Server) MergeChunks(ctx context.Context, request *rpc.MergeChunksRequest) (*rpc.Empty, error) {
	id, keys := request.Collection, request.Range.Keys()
	if keys.IsEmpty() {
		return nil, dberr.New(dberr.BadValue, "the range to merge is empty")
	}
	return perform(ctx, s, func(l *leader) error {
		return l.rechunking(ctx, id, keys.Start, func(c *catalog.Collection, _ string) error {
			for _, zone := range c.Balancing.GetZones() {
				if zone.Range().Overlaps(keys) && !zone.Range().Covers(keys) {
					return dberr.New(dberr.IllegalOperation, "the range to merge crosses a boundary of zone %s", zone.Zone)
				}
			}
			return l.merge(id, catalog.Overlapping(l.now().chunks[id], keys), keys, byHand)
		})
	})
}

func (l *leader) merge(id uint64, chunks []*catalog.Chunk, keys keyspace.Range, reason string) error {
	owner := chunks[0].Shard
	shard, err := l.client(owner)
	if err != nil {
		return err
	}
	report, err := shard.Merge(l.ctx, &rpc.MergeRequest{Collection: id, Range: rpc.RangeOf(keys)})
	if err == nil {
		_, err = l.adopt(owner, report, chunks, &catalog.Event{Kind: catalog.Event_MERGE, From: owner, Reason: reason})
	}
	return err
}

// adoptBoundaries makes the catalog's boundaries on a shard the shard's own.
func (l *leader) adoptBoundaries(id uint64, owner string) error {
	shard, err := l.client(owner)
	if err != nil {
		return err
	}
	report, err := shard.Report(l.ctx, &rpc.ReportRequest{Only: []uint64{id}})
	if err != nil {
		return err
	}
	_, err = l.adopt(owner, reportOn(report, id), nil, nil)
	return err
}

// reportOn returns a shard's report on one collection, which is empty if the shard does not know it.
func reportOn(report *rpc.ShardReport, id uint64) *rpc.CollectionReport {
	i, found := slices.BinarySearchFunc(report.GetCollections(), id, func(c *rpc.CollectionReport, id uint64) int { return int(int64(c.Id - id)) })
	if !found {
		return &rpc.CollectionReport{Id: id}
	}
	return report.Collections[i]
}

// adopt copies the boundaries of a report, and reports whether any differed.
// If so, the event goes on record as having happened to the given chunks.
func (l *leader) adopt(owner string, report *rpc.CollectionReport, chunks []*catalog.Chunk, event *catalog.Event) (changed bool, err error) {
	err = l.edit(func(e *edit) error {
		known := e.before.chunks[report.Id]
		var differing []*catalog.Chunk
		var theirs, ours []keyspace.Range
		for _, c := range report.Chunks {
			if theirs = append(theirs, c.Chunk.Range()); !known.At(c.Chunk.Min.Key).Range().Equal(c.Chunk.Range()) {
				differing = append(differing, c.Chunk)
			}
		}
		for _, c := range known.On(owner) {
			ours = append(ours, c.Range())
		}
		if !slices.EqualFunc(keyspace.NewSet(theirs...), keyspace.NewSet(ours...), keyspace.Range.Equal) {
			return dberr.New(dberr.InternalError, "shard %s and the catalog disagree on which ranges of %s it owns", owner, e.before.collections[report.Id].GetNamespace())
		}
		if changed = len(differing) > 0; changed {
			if e.assign(report.Id, owner, differing); event != nil {
				e.note(report.Id, chunks, event)
			}
		}
		return nil
	})
	return changed, err
}

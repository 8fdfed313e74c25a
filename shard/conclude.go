package shard

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// Conclude implements rpc.ShardServer.
func (s *Server) Conclude(ctx context.Context, move *catalog.Move) (*rpc.Empty, error) {
	decision := &catalog.Move{Id: move.Id, State: move.State}
	return &rpc.Empty{}, s.command(ctx, &stored.Entry{Collection: move.Collection, Command: &stored.Entry_Conclude{Conclude: decision}})
}

// conclude ends a move. The side that is left without the ranges stops seeing
// them at once. If they have index entries, which only their documents can
// name, both stay as garbage until the sweeper has deleted them together.
func (a application) conclude(move *catalog.Move) error {
	c := a.before
	if c.Retired || move.Id <= c.LastMove {
		return nil
	}
	state := c.CloneVT()
	state.LastMove = move.Id
	if c.Transfer.GetMove() != move.Id {
		return a.replace(state, c.chunks)
	}
	state.Transfer = nil
	if donor := c.Transfer.State == stored.Transfer_FROZEN; donor != (move.State == catalog.Move_COMMITTED) {
		return a.replace(state, c.chunks)
	}
	lost := c.moving()
	if len(c.schema.Secondary) > 0 {
		state.Garbage = rpc.RangesOf(lost.Union(rpc.SetOf(c.Garbage)))
	} else {
		for _, r := range lost {
			a.removeDocuments(r)
		}
	}
	return a.replace(state, slices.DeleteFunc(slices.Clone(c.chunks), func(ch *chunk) bool { return lost.Contains(ch.keys.Start) }))
}

// sweepGarbage deletes garbage as it appears, until ctx ends.
func (s *Server) sweepGarbage(ctx context.Context) {
	for ctx.Err() == nil {
		collections, changed := s.machine.all()
		i := slices.IndexFunc(collections, func(c *collection) bool { return len(c.Garbage) > 0 })
		if i < 0 {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		} else if err := s.sweepOnce(ctx, collections[i].Id); err != nil && rpc.Sleep(ctx, 100*time.Millisecond) == nil {
			s.log.Warn("cannot delete a range that has moved away", "collection", collections[i].Definition.Namespace, "error", err)
		}
	}
}

func (s *Server) sweepOnce(ctx context.Context, id uint64) error {
	d, err := s.draft(ctx, id)
	if err != nil {
		return err
	}
	defer d.close()
	if len(d.Garbage) == 0 {
		return nil
	}
	stretch := d.Garbage[0].Keys()
	err = untilEnough(d.scanPrimary(ctx, d.reader, keyspace.Set{stretch}, false, func(key []byte, doc document.Doc) error {
		if len(d.mutations) >= entryBatchBytes {
			stretch.End = bytes.Clone(key)
			return errEnough
		}
		c, err := d.derive(key, doc, nil)
		d.stageEntries(c)
		return err
	}))
	if err != nil {
		return err
	}
	sweep := &stored.Sweep{Range: rpc.RangeOf(stretch), Mutations: d.mutations.sorted()}
	return s.member.Propose(d.term, &stored.Entry{Collection: id, Command: &stored.Entry_Sweep{Sweep: sweep}})
}

func (a application) sweep(sweep *stored.Sweep) error {
	c, stretch := a.before, keyspace.Set{sweep.Range.Keys()}
	garbage := rpc.SetOf(c.Garbage)
	if !garbage.Covers(stretch) {
		return errStale
	}
	for m := range mutations(sweep.Mutations).all() {
		member.Must(m.writeTo(a.batch.Batch, c))
	}
	a.removeDocuments(stretch[0])
	state := c.CloneVT()
	state.Garbage = rpc.RangesOf(garbage.Subtract(stretch))
	after, err := a.store(state, c.chunks)
	if err == nil {
		a.commit() // nobody reads garbage, so this large commit need not hold readers up
		a.publish(func() { a.collections[c.Id] = after })
	}
	return err
}

package configserver

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tranchedb/tranche/balancer"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
)

// MoveChunk implements rpc.ConfigServer.
func (s *Server) MoveChunk(ctx context.Context, request *rpc.MoveChunkRequest) (*rpc.Empty, error) {
	id := request.Collection
	needs := func(c *catalog.Collection, chunks catalog.ChunkMap) []lock {
		return moveLocks(c, chunkToMove(request, chunks).Shard, request.To)
	}
	if request.Min != nil && request.Max != nil && bytes.Compare(request.Min.Key, request.Max.Key) >= 0 ||
		request.Min != nil && !keyspace.Everything().Contains(request.Min.Key) || request.Max != nil && len(request.Max.Key) == 0 {
		return nil, dberr.New(dberr.BadValue, "the range to move is empty")
	}
	return perform(ctx, s, func(l *leader) error {
		if _, err := l.now().shard(request.To); err != nil {
			return err
		}
		return l.locked(ctx, id, needs, func(c *catalog.Collection) error {
			from := chunkToMove(request, l.now().chunks[id]).Shard
			if from == request.To {
				return nil
			}
			if err := l.adoptBoundaries(id, from); err != nil {
				return err
			}
			chunks, err := l.cutOut(c, request)
			if err == nil {
				err = l.move(id, chunks, request.To, byHand)
			}
			if err != nil || !request.WaitForDelete {
				return err
			}
			return l.awaitSweep(ctx, id, from)
		})
	})
}

func (l *leader) awaitSweep(ctx context.Context, id uint64, donor string) error {
	shard, err := l.client(donor)
	for err == nil {
		var report *rpc.ShardReport
		if report, err = shard.Report(ctx, &rpc.ReportRequest{Only: []uint64{id}}); err != nil || !reportOn(report, id).Sweeping {
			break
		}
		err = rpc.Sleep(ctx, 5*time.Millisecond)
	}
	return err
}

func moveLocks(c *catalog.Collection, from, to string) []lock {
	return slices.Concat(chunkLocks(c.Namespace, from, to), transferLocks(from, to))
}

func chunkToMove(request *rpc.MoveChunkRequest, chunks catalog.ChunkMap) *catalog.Chunk {
	switch {
	case request.Min != nil:
		return chunks.At(request.Min.Key)
	case request.Max != nil:
		below := catalog.Overlapping(chunks, keyspace.Range{End: request.Max.Key})
		return below[len(below)-1]
	default:
		return chunks.At(request.Key)
	}
}

// cutOut returns the chunks that a request means, splitting at its bounds first.
func (l *leader) cutOut(c *catalog.Collection, request *rpc.MoveChunkRequest) ([]*catalog.Chunk, error) {
	if c.Pinned() {
		return l.now().chunks[c.Id], nil
	}
	chunk := chunkToMove(request, l.now().chunks[c.Id])
	keys := chunk.Range()
	if request.Min != nil {
		keys.Start = request.Min.Key
	}
	if request.Max != nil {
		keys.End = request.Max.Key
	}
	if len(l.now().chunks[c.Id].Divide(keyspace.Set{keys})) > 1 {
		return nil, dberr.New(dberr.IllegalOperation, "the range to move lies on more than one shard")
	}
	for _, at := range []*catalog.Bound{request.Min, request.Max} {
		if at != nil {
			if err := l.splitAt(c.Id, at, true, byHand); err != nil {
				return nil, err
			}
		}
	}
	return catalog.Overlapping(l.now().chunks[c.Id], keys), nil
}

// move moves chunks of one shard to another. The caller holds the locks for that.
func (l *leader) move(id uint64, chunks []*catalog.Chunk, to, reason string) error {
	move := &catalog.Move{Collection: id, Chunks: chunks, From: chunks[0].Shard, To: to, Reason: reason}
	err := l.edit(func(e *edit) error {
		move.Id = e.newID()
		e.Moves = append(e.Moves, move)
		return e.before.acceptsChunks(to)
	})
	if err != nil {
		return err
	}
	if err := balancer.Carry(l.ctx, move, mover{l}, lockedSides{mover{l}}); err != nil {
		return fmt.Errorf("moving chunks from %s to %s: %w", move.From, to, err)
	}
	return nil
}

// mover is the balancer.Ledger and the balancer.Sides of a leader's moves.
type mover struct{ *leader }

func (m mover) Copy(ctx context.Context, move *catalog.Move) error {
	now := m.now()
	recipient, err := m.client(move.To)
	if err != nil {
		return err
	}
	_, err = recipient.Receive(ctx, &rpc.ReceiveRequest{
		Move: move, Collection: now.collections[move.Collection], Donor: now.shards[move.From],
		BytesPerSecond: now.cluster.Settings.GetMoveBytesPerSecond(),
	})
	return err
}

func (m mover) Decide(id uint64, failure error) (decided *catalog.Move, err error) {
	err = m.edit(func(e *edit) error {
		if decided = e.before.moves[id]; decided.State != catalog.Move_COPYING {
			return nil
		}
		decided = decided.CloneVT()
		event := &catalog.Event{Kind: catalog.Event_MOVE, From: decided.From, To: decided.To, Reason: decided.Reason}
		if failure != nil {
			decided.State, event.Failure = catalog.Move_ABORTED, failure.Error()
		} else {
			decided.State = catalog.Move_COMMITTED
			e.assign(decided.Collection, decided.To, decided.Chunks)
		}
		e.Moves = append(e.Moves, decided)
		e.note(decided.Collection, decided.Chunks, event)
		return nil
	})
	return decided, err
}

func (m mover) Conclude(ctx context.Context, name string, move *catalog.Move) error {
	return m.persist(ctx, name, "conclude a move", func(shard rpc.ShardClient) error {
		_, err := shard.Conclude(ctx, move)
		return err
	})
}

func (m mover) Forget(id uint64) error {
	return m.edit(func(e *edit) error {
		e.DeletedMoves = []uint64{id}
		return nil
	})
}

// lockedSides frees each side for other moves as soon as it has concluded, so
// that a shard which has died does not hold up its partner.
type lockedSides struct{ mover }

func (s lockedSides) Conclude(ctx context.Context, name string, move *catalog.Move) error {
	err := s.mover.Conclude(ctx, name, move)
	if err == nil {
		s.locks.releaseShard(name)
	}
	return err
}

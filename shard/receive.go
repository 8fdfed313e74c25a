package shard

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

const (
	// A round that takes less than quickRound shows that the next, for which
	// writes are frozen, will be short too.
	quickRound = 20 * time.Millisecond
	// After maxRounds the range is frozen all the same, or a busy one would never move.
	maxRounds       = 12
	entriesInFlight = 3
)

// Receive implements rpc.ShardServer.
func (s *Server) Receive(ctx context.Context, request *rpc.ReceiveRequest) (*rpc.Empty, error) {
	move := request.Move
	if c, _ := s.machine.collection(move.GetCollection()); c != nil && c.Transfer.GetMove() == move.Id && c.Transfer.State == stored.Transfer_RECEIVED {
		return &rpc.Empty{}, nil // the answer to an earlier call was lost
	}
	if err := s.member.CheckSpace(); err != nil {
		return nil, err
	}
	if err := s.await(ctx, move.Collection, func(c *collection) bool { return len(c.Garbage) > 0 }); err != nil {
		return nil, err
	}
	if err := s.command(ctx, &stored.Entry{Collection: move.Collection, Command: &stored.Entry_Receive{Receive: request}}); err != nil {
		return nil, err
	}
	d, err := s.draft(ctx, move.Collection)
	if err != nil {
		return nil, err
	}
	defer d.close()
	d.move = move.Id
	r := &receipt{draft: d, request: request}
	if err := r.copyFrom(ctx, s.others.Get(s.machine.Cluster(), request.Donor)); err != nil {
		// Whatever went wrong, calling again cannot help: the move has to be aborted.
		return nil, dberr.New(dberr.OperationFailed, "copying from shard %s: %v", move.From, err)
	}
	seal := &stored.Transfer{Move: move.Id, State: stored.Transfer_RECEIVED}
	return &rpc.Empty{}, s.member.Propose(d.term, &stored.Entry{Collection: move.Collection, Command: &stored.Entry_Seal{Seal: seal}})
}

// A receipt is the recipient's side of a move. Nobody else writes to its
// ranges, so it takes no latches.
type receipt struct {
	*draft
	request *rpc.ReceiveRequest
	stream  rpc.Shard_DonateClient
	// deferred holds index entries of the first round, which are written in
	// large batches of their own. Nothing reads them until the round is over,
	// and an abort deletes whatever the documents call for.
	deferred mutations
	// A round has each key once, so its entries can be in flight together:
	// one is prepared while another is synced and a third applied.
	inFlight errgroup.Group
	stop     context.CancelFunc // ends the copy, once one of them has failed
	// donated is what the donor said that the ranges hold.
	donated *catalog.Usage
}

func (r *receipt) copyFrom(ctx context.Context, donor *rpc.Group) error {
	ctx, r.stop = context.WithCancel(ctx)
	defer r.stop()
	r.inFlight.SetLimit(entriesInFlight)
	// A unary call finds the donor's leader, which opening a stream would not.
	_, err := rpc.NewShardClient(donor).Report(ctx, rpc.Ping())
	if err == nil {
		r.stream, err = rpc.NewShardClient(donor).Donate(ctx)
	}
	if err != nil {
		return err
	}
	defer donor.Watch()()
	next := &rpc.DonateRequest{Move: r.request.Move}
	for round := 0; ; round++ {
		start := time.Now()
		if err := r.round(ctx, next); err != nil {
			return err
		}
		if next.Last {
			break
		}
		next = &rpc.DonateRequest{Last: time.Since(start) < quickRound || round == maxRounds}
	}
	now, _ := r.server.machine.collection(r.Id)
	if have, _ := now.usage(r.request.Move.Ranges()); have.Docs != r.donated.GetDocs() || have.Bytes != r.donated.GetBytes() {
		return dberr.New(dberr.InternalError, "the copy holds %v, but the donor counts %v", have, r.donated)
	}
	return nil
}

func (r *receipt) round(ctx context.Context, request *rpc.DonateRequest) (err error) {
	defer func() { err = cmp.Or(r.inFlight.Wait(), err) }()
	_ = r.stream.Send(request) // if the stream has broken, Recv says why
	first, start, copied := request.Move != nil, time.Now(), int64(0)
	for {
		donation, err := r.stream.Recv()
		if err != nil {
			return rpc.FromStatus(err)
		}
		if err := r.store(ctx, donation, first); err != nil {
			return err
		}
		if copied += int64(len(donation.Rows)); first && r.request.BytesPerSecond > 0 {
			due := start.Add(time.Duration(float64(copied) / float64(r.request.BytesPerSecond) * float64(time.Second)))
			if err := rpc.Sleep(ctx, time.Until(due)); err != nil {
				return err
			}
		}
		if donation.EndOfRound {
			r.donated = donation.Usage
			return nil
		}
	}
}

// store replicates a part of a round, in which each key comes once.
func (r *receipt) store(ctx context.Context, donation *rpc.Donation, first bool) error {
	if err := cmp.Or(ctx.Err(), r.server.member.CheckSpace()); err != nil {
		return err
	}
	for rows := donation.Rows; len(rows) > 0; {
		var key []byte
		var old, doc document.Doc
		var err error
		if key, doc, rows = rpc.CutRow(rows); len(doc) == 0 {
			doc = nil
		}
		if !first {
			if old, err = r.document(r.reader, key); err != nil {
				return err
			}
		}
		c, err := r.derive(key, old, doc)
		if first {
			for _, e := range c.added {
				r.deferred.putEntry(e)
			}
			c.added = nil
		}
		if err == nil {
			err = r.stage(c)
		}
		if err == nil && (len(r.mutations) > entryBatchBytes || len(r.deferred) > entryBatchBytes) {
			err = r.submit(true)
		}
		if err != nil {
			return err
		}
	}
	if err := r.adopt(ctx, donation.Records); err != nil {
		return err
	}
	return r.submit(donation.EndOfRound)
}

// submit starts replicating what has been staged, and perhaps what was deferred.
func (r *receipt) submit(withDeferred bool) error {
	if withDeferred && len(r.deferred) > 0 {
		// Entries in flight may be applied in any order. Index entries must not
		// outrun their documents, or an abort could not find them.
		if err := r.inFlight.Wait(); err != nil {
			return err
		}
		r.mutations, r.deferred = append(r.mutations, r.deferred...), r.deferred[:0]
	}
	if len(r.mutations) == 0 && len(r.records) == 0 {
		return nil
	}
	data, err := r.take().MarshalVT()
	if err == nil {
		r.inFlight.Go(func() error {
			err := r.server.member.ProposeEncoded(r.term, data)
			if err != nil {
				r.stop()
			}
			return err
		})
	}
	return err
}

// receive begins a move on the recipient, with empty chunks that nobody can see.
func (a application) receive(request *rpc.ReceiveRequest) error {
	c, move := a.before, request.Move
	if err := c.canBegin(move.Id); err != nil {
		return err
	}
	if len(c.Garbage) > 0 || len(c.served.Intersect(move.Ranges())) > 0 {
		return dberr.New(dberr.OperationFailed, "the recipient of move %d still holds data in its ranges", move.Id)
	}
	state := c.CloneVT()
	if c.Definition.GetVersion() < request.Collection.Version {
		state = a.redefined(request.Collection)
	}
	state.Transfer = &stored.Transfer{Move: move.Id, State: stored.Transfer_INCOMING, Ranges: rpc.RangesOf(move.Ranges())}
	return a.replace(state, catalog.Replace(c.chunks, a.emptyChunks(move.Chunks)))
}

func (c *collection) canBegin(move uint64) error {
	switch {
	case c.Retired || move <= c.LastMove:
		return dberr.New(dberr.OperationFailed, "move %d is over", move)
	case c.Transfer != nil:
		return dberr.New(dberr.OperationFailed, "move %d was interrupted or is still under way", c.Transfer.Move)
	}
	return nil
}

// seal makes requests for a move's ranges wait, on either side, until the catalog's decision arrives.
func (a application) seal(seal *stored.Transfer) error {
	c, state := a.before, a.before.CloneVT()
	if seal.State == stored.Transfer_RECEIVED {
		if c.Transfer.GetMove() != seal.Move {
			return dberr.New(dberr.OperationFailed, "move %d is over", seal.Move)
		}
		state.Transfer.State = seal.State
		return a.replace(state, c.chunks)
	}
	if err := c.canBegin(seal.Move); err != nil {
		return err
	}
	ranges := rpc.SetOf(seal.Ranges)
	if _, exact := c.usage(ranges); !exact || !c.served.Covers(ranges) {
		return dberr.New(dberr.OperationFailed, "the ranges of move %d are not whole chunks of the donor", seal.Move)
	}
	state.Transfer = seal
	return a.replace(state, c.chunks)
}

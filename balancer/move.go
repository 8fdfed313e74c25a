package balancer

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/catalog"
)

// Ledger is the catalog, as a move needs it.
type Ledger interface {
	// Decide records the outcome of a move that is still copying: committed
	// if failure is nil, else aborted. A commit gives the chunks to the
	// recipient in the same step. It returns the record that stands.
	Decide(move uint64, failure error) (*catalog.Move, error)
	// Forget deletes the record of a move that both sides have concluded.
	Forget(move uint64) error
}

// Sides are the donor and the recipient of a move.
type Sides interface {
	// Copy has the recipient copy the move's chunks. Success means that the
	// donor is durably frozen and the recipient durably has everything.
	Copy(ctx context.Context, move *catalog.Move) error
	// Conclude tells a shard the decision. It keeps trying until ctx ends.
	Conclude(ctx context.Context, shard string, move *catalog.Move) error
}

// Carry carries out a move that has been recorded, and returns why it failed if it did.
//
// At no time do both sides serve the chunks. The donor stops, durably, before
// the move can commit, and resumes only on a recorded abort. The recipient
// starts only on a recorded commit. The record is decided once, so it does not
// matter who dies when: whoever leads the catalog next calls Settle.
func Carry(ctx context.Context, move *catalog.Move, ledger Ledger, sides Sides) error {
	failure := sides.Copy(ctx, move)
	return errors.Join(failure, finish(ctx, move, failure, ledger, sides))
}

// ErrInterrupted is why Settle aborts a move.
var ErrInterrupted = errors.New("the config leader changed during the move")

// Settle ends a move that an earlier leader left unfinished.
func Settle(ctx context.Context, move *catalog.Move, ledger Ledger, sides Sides) error {
	return finish(ctx, move, ErrInterrupted, ledger, sides)
}

func finish(ctx context.Context, move *catalog.Move, failure error, ledger Ledger, sides Sides) error {
	decided, err := ledger.Decide(move.Id, failure)
	if err != nil {
		return err
	}
	var telling errgroup.Group // neither side waits for the other
	for _, shard := range []string{decided.To, decided.From} {
		telling.Go(func() error { return sides.Conclude(ctx, shard, decided) })
	}
	if err := telling.Wait(); err != nil {
		return err
	}
	return ledger.Forget(move.Id)
}

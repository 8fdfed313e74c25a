package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tranchedb/tranche/internal/dberr"
)

// MaxProposalSize is the most data that one entry holds.
const MaxProposalSize = 64 << 20

const (
	// proposalOverhead makes the bound on bytes in flight a bound on entries too.
	proposalOverhead = 1 << 10
	maxInFlight      = MaxProposalSize + 2*proposalOverhead
)

// Propose replicates a copy of data, which was evaluated in term t, and
// returns once this member has applied it. It waits while too many bytes are
// in flight. It takes no context, because the caller must hold its latches
// until the outcome is settled.
//
// ErrUnknownOutcome means that data may yet be applied, though not in term t.
// Any other error, be it a *NotLeaderError or the machine's refusal, means
// that it never will.
func (g *Group) Propose(t Term, data []byte) error {
	if len(data) > MaxProposalSize {
		return dberr.New(dberr.BSONObjectTooLarge, "a write of %d bytes to %s is over the limit of %d", len(data), g.config.Name, MaxProposalSize)
	}
	for g.leadsIn(t) {
		err := g.submit(command{kind: kindData, term: t, data: data})
		if _, turnedAway := errors.AsType[*NotLeaderError](err); !turnedAway {
			return err
		}
		// A hand-over turns entries away, but may fail. The term then goes
		// on, and no successor would finish what the caller has begun.
		sleep(g.ctx, 2*time.Millisecond)
	}
	return g.notLeader()
}

func (g *Group) submit(c command) error {
	weight := int64(len(c.data) + proposalOverhead)
	if g.inFlight.Acquire(g.ctx, weight) != nil {
		return g.notLeader()
	}
	defer g.inFlight.Release(weight)

	c.seconds = uint32(time.Now().Unix())
	future := g.raft.Apply(c.encode(), 0)
	if err := future.Error(); err != nil {
		return g.outcome(err)
	}
	refusal, _ := future.Response().(error)
	if errors.Is(refusal, errFenced) {
		return g.notLeader()
	}
	return refusal
}

// outcome translates the error of a Raft future.
func (g *Group) outcome(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return g.notLeader()
	case errors.Is(err, raft.ErrLeadershipLost):
		return ErrUnknownOutcome
	}
	return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
}

package replica

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
)

// tenure is a stretch of time in which this member either leads in one term,
// with all earlier terms applied, or does not lead.
type tenure struct {
	term Term            // zero if it does not lead
	ctx  context.Context // ends once the next tenure is published, or the group closes
	end  context.CancelFunc
}

func (g *Group) beginTenure(t Term) {
	next := &tenure{term: t}
	next.ctx, next.end = context.WithCancel(g.ctx)
	if last := g.tenure.Swap(next); last != nil {
		last.end()
	}
}

// watchLeadership turns Raft's elections into tenures.
func (g *Group) watchLeadership() {
	for {
		select {
		case <-g.raft.LeaderCh():
		case <-g.ctx.Done():
			return
		}
		if last := g.tenure.Load().term; last != 0 {
			if g.elected(last) {
				continue
			}
			g.config.Logger.Info("no longer leading", "term", last)
		}
		g.beginTenure(0)
		// Only a hand-over that is under way makes the barrier fail within the term.
		for t := Term(g.raft.CurrentTerm()); g.elected(t); {
			if g.submit(command{kind: kindBarrier, term: t}) == nil {
				g.beginTenure(t)
				if !g.alone() {
					g.config.Logger.Info("leading", "term", t)
				}
				break
			}
			if !sleep(g.ctx, 10*time.Millisecond) {
				return
			}
		}
	}
}

// elected reports whether Raft takes this member for the leader of term t.
func (g *Group) elected(t Term) bool {
	return g.raft.State() == raft.Leader && Term(g.raft.CurrentTerm()) == t
}

func (g *Group) leadsIn(t Term) bool {
	return g.tenure.Load().term == t && g.elected(t) && g.ctx.Err() == nil
}

// alone reports whether the group has no other member, not even one without a
// vote. It goes by the applied membership, which is at most one change behind
// on the leader, and one change cannot add a voter to a member that is alone.
func (g *Group) alone() bool {
	servers := g.applier.membership.Load().Servers
	return len(servers) == 1 && servers[0].ID == g.identity.member
}

// soleVoter reports whether this member wins elections by itself.
func (g *Group) soleVoter() bool {
	voters := g.voters()
	return len(voters) == 1 && voters[0].ID == g.identity.member
}

// Lead returns the term in which this member leads, having applied all earlier
// terms. It waits if that is about to be so, as it always is in a group of
// one, and otherwise returns a *NotLeaderError. A deposed leader may not know
// it yet: reads need Confirm.
func (g *Group) Lead(ctx context.Context) (Term, error) {
	for {
		now := g.tenure.Load()
		if g.leadsIn(now.term) {
			return now.term, nil
		}
		if g.ctx.Err() != nil || g.raft.State() != raft.Leader && !g.soleVoter() {
			return 0, g.notLeader()
		}
		select {
		case <-now.ctx.Done():
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// WhileLeading calls run once for each term that this member leads, until ctx
// ends or the group closes. The context of a call ends with its term, and the
// call must return before the next is made.
func (g *Group) WhileLeading(ctx context.Context, run func(ctx context.Context, t Term)) {
	for ctx.Err() == nil && g.ctx.Err() == nil {
		now := g.tenure.Load()
		during, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(now.ctx, cancel)
		if now.term != 0 {
			run(during, now.term)
		}
		<-during.Done()
		stop()
		cancel()
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

package replica

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/tranchedb/tranche/internal/dberr"
)

// tendMembers is the leader's care for the membership. Each step follows from
// the membership and from who answers, so the next leader carries on from any.
// A server that returns with an empty disk is added without a vote, its former
// self is removed, and it gets the vote once it has caught up.
func (g *Group) tendMembers(ctx context.Context, t Term) {
	defer g.space.elsewhere.Store(nil)
	troubles := map[raft.ServerID]string{} // as last logged
	for {
		goal := g.raft.CommitIndex()
		if !sleep(ctx, g.config.tuning.timeout/4) {
			return
		}
		g.checkMembersSpace()
		for _, s := range g.servers() {
			err := g.tend(ctx, t, s, goal)
			switch {
			case ctx.Err() != nil:
				return
			case err != nil && err.Error() != troubles[s.ID]:
				troubles[s.ID] = err.Error()
				g.config.Logger.Warn("a member is unavailable", "address", hostPort(s), "reason", err)
			case err == nil && troubles[s.ID] != "":
				delete(troubles, s.ID)
				g.config.Logger.Info("a member is back", "address", hostPort(s))
			}
		}
	}
}

// tend takes the next step for one member, if there is any. A member has
// caught up when it holds the entry at goal.
func (g *Group) tend(ctx context.Context, t Term, s raft.Server, goal uint64) error {
	step := func(change func() error) error {
		return g.changeMembers(t, func(servers []raft.Server) error {
			if !slices.Contains(servers, s) {
				return nil // it was changed meanwhile
			}
			return change()
		})
	}
	if s.ID == g.identity.member {
		if s == g.self() {
			return nil
		}
		return step(func() error { return g.outcome(g.raft.AddVoter(s.ID, g.self().Address, 0, 0).Error()) })
	}
	if c := g.transport.Contact(s.Address); c.Reachable {
		if s.Suffrage == raft.Voter || c.Matched < goal {
			return nil
		}
		return step(func() error {
			g.config.Logger.Info("a member has caught up and gets a vote", "address", hostPort(s))
			return g.outcome(g.raft.AddVoter(s.ID, s.Address, 0, 0).Error())
		})
	}
	successor, err := g.candidate(ctx, hostPort(s))
	if err != nil || successor == s.ID {
		return err
	}
	return step(func() error {
		if err := g.addNonvoter(successor, hostPort(s)); err != nil {
			return err
		}
		return g.remove(s)
	})
}

// checkMembersSpace refuses writes that no majority has room for.
func (g *Group) checkMembersSpace() {
	voters := g.voters()
	short := func(s raft.Server) bool { return g.transport.Contact(s.Address).ShortOfSpace }
	n := count(voters, short)
	if len(voters)-n > len(voters)/2 {
		g.space.elsewhere.Store(nil)
		return
	}
	err := dberr.New(dberr.OutOfDiskSpace, "%s is nearly out of disk space on %d of %d members; free some space or delete data",
		g.config.Name, n, len(voters))
	g.space.elsewhere.Store(&err)
}

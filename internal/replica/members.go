package replica

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/replica/transport"
)

const maxMembers = 7

// AddMember adds the running server at address, which must be empty or a
// former member, or records that a member has moved there. It returns once the
// member has caught up and has a vote. If ctx ends first, that goes on.
func (g *Group) AddMember(ctx context.Context, address string) error {
	t, err := g.Lead(ctx)
	if err != nil {
		return err
	}
	id, err := g.candidate(ctx, address)
	if err != nil || id == g.identity.member {
		return err
	}
	if err := g.changeMembers(t, func(servers []raft.Server) error {
		known := slices.ContainsFunc(servers, withID(id)) || slices.ContainsFunc(servers, withAddress(address))
		if !known && len(servers) >= maxMembers {
			return dberr.New(dberr.IllegalOperation, "%s has %d members, which is the limit", g.config.Name, maxMembers)
		}
		return g.addNonvoter(id, address)
	}); err != nil {
		return err
	}
	for {
		servers := g.applier.membership.Load().Servers
		switch i := slices.IndexFunc(servers, withID(id)); {
		case i >= 0 && servers[i].Suffrage == raft.Voter:
			return nil
		case !g.leadsIn(t):
			return g.notLeader()
		case i < 0:
			return dberr.New(dberr.ConflictingOperationInProgress, "%s was removed from %s before it had caught up", address, g.config.Name)
		case !sleep(ctx, g.config.tuning.timeout/20):
			return ctx.Err()
		}
	}
}

// RemoveMember removes the member at address, dead or alive, unless that would
// leave no reachable majority. A leader that is asked to remove itself hands
// over and returns a *NotLeaderError, so that the caller asks its heir.
func (g *Group) RemoveMember(ctx context.Context, address string) error {
	t, err := g.Lead(ctx)
	if err != nil {
		return err
	}
	return g.changeMembers(t, func(servers []raft.Server) error {
		leaving := func(s raft.Server) bool {
			return hostPort(s) == address || s.ID == g.identity.member && address == g.config.Address
		}
		if !slices.ContainsFunc(servers, leaving) {
			return dberr.New(dberr.BadValue, "%s is not a member of %s", address, g.config.Name)
		}
		rest := slices.DeleteFunc(g.voters(), leaving)
		if reachable := count(rest, g.reachable); reachable <= len(rest)/2 {
			return dberr.New(dberr.IllegalOperation, "without %s, %s would have no majority: %d of %d members reachable",
				address, g.config.Name, reachable, len(rest))
		}
		if address == g.config.Address {
			if err := g.handOver(); err != nil {
				return dberr.New(dberr.OperationFailed, "%s leads %s and cannot hand over: %v", address, g.config.Name, err)
			}
			return g.notLeader()
		}
		for _, s := range servers {
			if leaving(s) {
				if err := g.remove(s); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// changeMembers runs change, which may wait on Raft, with a membership that
// nothing else changes meanwhile.
func (g *Group) changeMembers(t Term, change func(servers []raft.Server) error) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	if !g.leadsIn(t) || g.inFlight.Acquire(g.ctx, 1) != nil {
		return g.notLeader()
	}
	defer g.inFlight.Release(1)
	return change(g.servers())
}

// addNonvoter changes only the address of a member that has a vote already.
func (g *Group) addNonvoter(id raft.ServerID, address string) error {
	g.config.Logger.Info("adding a member", "address", address, "id", id)
	return g.outcome(g.raft.AddNonvoter(id, transport.Address(id, address), 0, 0).Error())
}

func (g *Group) remove(s raft.Server) error {
	g.config.Logger.Info("removing a member", "address", hostPort(s), "id", s.ID)
	return g.outcome(g.raft.RemoveServer(s.ID, 0, 0).Error())
}

// identify asks the server at address who it is, and checks its name.
func (g *Group) identify(ctx context.Context, address string) (*transport.Identity, error) {
	id, err := g.transport.Identify(ctx, address)
	if err != nil {
		return nil, dberr.New(dberr.HostUnreachable, "%s cannot reach %s: %v", g.config.Name, address, err)
	}
	if id.Name != g.config.Name {
		return nil, dberr.New(dberr.IllegalOperation, "%s is %s, not %s", address, id.Name, g.config.Name)
	}
	return id, nil
}

// candidate returns the id of the server at address if it may be a member.
func (g *Group) candidate(ctx context.Context, address string) (raft.ServerID, error) {
	id, err := g.identify(ctx, address)
	if err != nil {
		return "", err
	}
	if id.Group != "" && id.Group != g.identity.groupID() {
		return "", dberr.New(dberr.IllegalOperation, "%s belongs to another group named %s; start it on an empty directory, set to join",
			address, g.config.Name)
	}
	return raft.ServerID(id.Member), nil
}

package replica

import (
	"slices"

	"github.com/hashicorp/raft"

	"github.com/tranchedb/tranche/internal/replica/transport"
)

// Status is what one member knows of its group.
type Status struct {
	Members []Member // none while this member waits to be added
	Leader  string   // the leader's address, or empty if none is known
	Term    Term
	Applied uint64 // the index of the last entry applied here
}

// Member is a member of a group.
type Member struct {
	Address string
	Voter   bool // false while it catches up
	// Reachable is whether it is known to answer. A follower knows that only of
	// itself and its leader.
	Reachable bool
}

// Status returns what this member knows of its group.
func (g *Group) Status() Status {
	status := Status{Leader: g.leaderAddress(), Term: Term(g.raft.CurrentTerm()), Applied: g.applier.applied.Load()}
	for _, s := range g.servers() {
		m := Member{Address: hostPort(s), Voter: s.Suffrage == raft.Voter, Reachable: g.reachable(s)}
		if s.ID == g.identity.member {
			m.Address = g.config.Address
		}
		// A member and the one that replaces it are listed as one: the newer.
		status.Members = slices.DeleteFunc(status.Members, func(old Member) bool { return old.Address == m.Address })
		status.Members = append(status.Members, m)
	}
	return status
}

func (g *Group) notLeader() error {
	err := &NotLeaderError{Group: g.config.Name, Leader: g.leaderAddress()}
	if err.Leader == g.config.Address && g.ctx.Err() != nil {
		err.Leader = ""
	}
	voters := g.voters()
	err.Members, err.Reachable = len(voters), count(voters, g.reachable)
	return err
}

func (g *Group) leaderAddress() string {
	leader, _ := g.raft.LeaderWithID()
	_, address := transport.Split(leader)
	return address
}

// servers returns the latest membership, committed or not. It is read-only.
func (g *Group) servers() []raft.Server { return g.raft.GetConfiguration().Configuration().Servers }

func (g *Group) voters() []raft.Server {
	return slices.DeleteFunc(slices.Clone(g.servers()), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

func (g *Group) reachable(s raft.Server) bool {
	_, leader := g.raft.LeaderWithID()
	return s.ID == g.identity.member || s.ID == leader || g.transport.Contact(s.Address).Reachable
}

func hostPort(s raft.Server) string {
	_, address := transport.Split(s.Address)
	return address
}

func withID(id raft.ServerID) func(raft.Server) bool {
	return func(s raft.Server) bool { return s.ID == id }
}

func withAddress(address string) func(raft.Server) bool {
	return func(s raft.Server) bool { return hostPort(s) == address }
}

func count(servers []raft.Server, holds func(raft.Server) bool) (n int) {
	for _, s := range servers {
		if holds(s) {
			n++
		}
	}
	return n
}

package replica

import (
	"errors"
	"io"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/tranchedb/tranche/internal/replica/transport"
)

// host is the group's side of the transport: a transport.Member.
type host struct{ g *Group }

func (h host) Identity() *transport.Identity {
	g := h.g
	return &transport.Identity{Name: g.config.Name, Member: string(g.identity.member), Group: g.identity.groupID(), Peers: g.config.Peers}
}

func (h host) Admit(group string, member raft.ServerID) error {
	if member != h.g.identity.member || group == "" {
		return errors.New("the message is meant for another member")
	}
	return h.g.identity.enter(group)
}

func (h host) State() (raft.RaftState, uint64) { return h.g.raft.State(), h.g.raft.CurrentTerm() }

func (h host) Replicates(term uint64, peer raft.ServerID) bool {
	return h.g.elected(Term(term)) && slices.ContainsFunc(h.g.servers(), withID(peer))
}

func (h host) ShortOfSpace() bool { return h.g.space.local() != nil }

func (h host) Receive(index, term uint64, data io.Reader, install func() error) (bool, error) {
	return h.g.snapshots.receive(index, term, data, install)
}

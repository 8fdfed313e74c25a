package replica

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
)

const maxMembers = 7

// Status is what one member knows of its group.
type Status struct {
	Members []Member
	Leader  string // the leader's address, or empty if none is known
	Term    Term
	Applied uint64 // the index of the last entry applied here
}

// Member is a member of a group.
type Member struct {
	Address   string
	Voter     bool // false while it catches up
	Reachable bool
}

// Status returns what this member knows of its group.
func (g *Group) Status() Status {
	s := Status{Term: Term(g.raft.CurrentTerm()), Applied: g.applier.applied.Load()}
	if g.raft.State() == raft.Leader {
		s.Leader = g.config.Address
	}
	for _, m := range g.servers() {
		_, address, _ := strings.Cut(string(m.Address), "@")
		s.Members = append(s.Members, Member{Address: address, Voter: true, Reachable: true})
	}
	return s
}

func (g *Group) servers() []raft.Server { return g.raft.GetConfiguration().Configuration().Servers }

func (g *Group) voters() []raft.Server {
	return slices.DeleteFunc(slices.Clone(g.servers()), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

func (g *Group) notLeader() error {
	return &NotLeaderError{Group: g.config.Name, Reachable: 1, Members: 1}
}

// Confirm proves that this member still leads in term t.
func (g *Group) Confirm(_ context.Context, t Term) error {
	if !g.leadsIn(t) {
		return g.notLeader()
	}
	return nil
}

func (g *Group) found(servers []raft.Server) error {
	if err := g.identity.enter(string(g.identity.member)); err != nil {
		return err
	}
	if err := g.raft.BootstrapCluster(raft.Configuration{Servers: servers}).Error(); err != nil {
		return err
	}
	g.checkTimeout()
	return nil
}

func (g *Group) checkTimeout() {
	usual := g.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	if err := errors.Join(g.raft.ReloadConfig(longer), g.raft.ReloadConfig(usual)); err != nil {
		g.config.Logger.Error("cannot hasten the election", "error", err)
	}
}

var errAlone = errors.New("a group of one exchanges no snapshots")

type snapshots struct{ g *Group }

func (s *snapshots) neededFrom() uint64 { return math.MaxUint64 }

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	at, err := readPosition(s.g.store.Load().DB)
	if err != nil || at.index == 0 {
		return nil, err
	}
	return []*raft.SnapshotMeta{at.snapshotMeta("state")}, nil
}

func (s *snapshots) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errAlone
}
func (s *snapshots) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	return nil, nil, errAlone
}
func (a *applier) Snapshot() (raft.FSMSnapshot, error) { return nil, errAlone }
func (a *applier) Restore(io.ReadCloser) error         { return errAlone }

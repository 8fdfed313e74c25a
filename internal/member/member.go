// Package member is what a shard and a config server have in common: one
// member of a Raft group, with its data directory and its gRPC server.
package member

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tranchedb/tranche/internal/datadir"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/internal/rpc"
)

// Config describes a member.
type Config struct {
	Dir string
	// Listener is closed with the member, or if it cannot be opened.
	Listener net.Listener
	// Address is where others reach Listener. Empty means its own address.
	Address string
	// Peers lists all members of a new group, this one included. Join makes a
	// new member wait to be added to an existing group instead.
	Peers []string
	Join  bool
	Log   *slog.Logger
	// FS holds the log and the store. Nil means the disk.
	FS vfs.FS
}

// Storage sizes a member's store. Zero values are defaults.
type Storage struct {
	Cache        *pebble.Cache
	MemTableSize uint64
	BlockSize    int
	Regions      func() [][]byte // as in replica.Config
}

// Machine is a role's state machine.
type Machine interface {
	replica.Machine
	// Cluster returns the id of the cluster that the group belongs to, if it is known yet.
	Cluster() string
	// Digests returns what the machine tells when a log entry asks for a digest.
	Digests() *Digests
}

// Member is an open member. Its errors tell callers to try the group's leader.
type Member struct {
	rpc.UnsafeMemberServer
	// Server takes the role's services between Open and Serve.
	Server *rpc.Server

	config  Config
	machine Machine
	dir     *datadir.Dir
	group   *replica.Group

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open opens a member's directory and starts its part in the group.
func Open(c Config, role, name string, storage Storage, machine Machine) (_ *Member, err error) {
	if c.Address == "" {
		c.Address = c.Listener.Addr().String()
	}
	m := &Member{config: c, machine: machine, stop: func() {}}
	if m.dir, err = datadir.Open(c.Dir, role, name); err != nil {
		return nil, errors.Join(err, c.Listener.Close())
	}
	m.Server = rpc.NewServer(m.identity, c.Log)
	rpc.RegisterMemberServer(m.Server, m)
	groupName := "shard " + name
	if role == rpc.RoleConfig {
		groupName = "the config group"
	}
	m.group, err = replica.Open(replica.Config{
		Name: groupName, Dir: m.dir.Path("replica"), FS: c.FS,
		Address: c.Address, Peers: c.Peers, Join: c.Join,
		Cache: storage.Cache, MemTableSize: storage.MemTableSize, BlockSize: storage.BlockSize, Regions: storage.Regions,
		Server: m.Server.Server, Dial: rpc.Dial, Logger: c.Log,
	}, machine)
	if err == nil {
		if err = m.RecordCluster(); err != nil {
			err = errors.Join(err, m.group.Close())
		}
	}
	if err != nil {
		return nil, errors.Join(err, m.dir.Close(), c.Listener.Close())
	}
	return m, nil
}

// Serve starts answering calls, and runs lead during each term that this member leads.
func (m *Member) Serve(lead func(ctx context.Context, term replica.Term)) {
	ctx, stop := context.WithCancel(context.Background())
	m.stop = stop
	m.machine.Digests().attach(m.group)
	m.running.Go(func() {
		if err := m.Server.Serve(m.config.Listener); err != nil && ctx.Err() == nil {
			m.config.Log.Error("cannot accept connections", "error", err)
		}
	})
	m.running.Go(func() { m.group.WhileLeading(ctx, lead) })
	m.running.Go(func() { // a follower learns its cluster from the log
		for m.dir.Owner().Cluster == "" && rpc.Sleep(ctx, time.Second) == nil {
			if err := m.RecordCluster(); err != nil {
				m.config.Log.Error("cannot record the cluster in the data directory", "error", err)
			}
		}
	})
}

// Close hands leadership over, ends every call and closes the directory.
func (m *Member) Close() error {
	const handOver = 2 * time.Second
	m.stop()
	m.machine.Digests().detach()
	alone := len(m.Members()) <= 1
	closed := make(chan error, 1)
	go func() { closed <- m.group.Close() }()
	// The hand-over needs the server, and the group cannot close until the server's calls let go of it.
	for start := time.Now(); !alone && len(closed) == 0 && m.group.Status().Leader == m.config.Address && time.Since(start) < handOver; {
		time.Sleep(5 * time.Millisecond)
	}
	m.Server.Stop()
	err := <-closed
	m.running.Wait()
	return errors.Join(err, m.dir.Close())
}

// Address returns where the member is reached.
func (m *Member) Address() string { return m.config.Address }

// Path returns the name of a file in the member's directory.
func (m *Member) Path(name string) string { return m.dir.Path(name) }

func (m *Member) identity() rpc.Identity {
	owner := m.dir.Owner()
	if owner.Cluster == "" {
		owner.Cluster = m.machine.Cluster()
	}
	return rpc.Identity(owner)
}

// Cluster returns the id of the member's cluster, if it has one.
func (m *Member) Cluster() string { return m.identity().Cluster }

// RecordCluster writes the machine's cluster into the data directory, which refuses a second one.
func (m *Member) RecordCluster() error {
	if cluster := m.machine.Cluster(); cluster != "" {
		return m.dir.Join(cluster)
	}
	return nil
}

func redirecting(err error) error {
	if notLeader, ok := errors.AsType[*replica.NotLeaderError](err); ok {
		return &rpc.Redirect{Cause: err, Leader: notLeader.Leader}
	}
	if errors.Is(err, replica.ErrUnknownOutcome) || dberr.Is(err, dberr.ShutdownInProgress) {
		return &rpc.Redirect{Cause: err}
	}
	return err
}

// Lead is replica.Group.Lead.
func (m *Member) Lead(ctx context.Context) (replica.Term, error) {
	term, err := m.group.Lead(ctx)
	return term, redirecting(err)
}

// Confirm is replica.Group.Confirm.
func (m *Member) Confirm(ctx context.Context, term replica.Term) error {
	return redirecting(m.group.Confirm(ctx, term))
}

// Propose encodes an entry for replica.Group.Propose.
func (m *Member) Propose(term replica.Term, entry Record) error {
	data, err := entry.MarshalVT()
	if err != nil {
		return err
	}
	return m.ProposeEncoded(term, data)
}

// ProposeEncoded is Propose for an entry that the caller has encoded.
func (m *Member) ProposeEncoded(term replica.Term, data []byte) error {
	return redirecting(m.group.Propose(term, data))
}

// Acquire is replica.Group.Acquire.
func (m *Member) Acquire() (*replica.Store, error) {
	store, err := m.group.Acquire()
	return store, redirecting(err)
}

// CheckSpace is replica.Group.CheckSpace.
func (m *Member) CheckSpace() error { return m.group.CheckSpace() }

// Members returns the addresses of the group's members.
func (m *Member) Members() []string {
	var addresses []string
	for _, member := range m.group.Status().Members {
		addresses = append(addresses, member.Address)
	}
	return addresses
}

// Status implements rpc.MemberServer.
func (m *Member) Status(context.Context, *rpc.Empty) (*rpc.MemberStatus, error) {
	id, status := m.identity(), m.group.Status()
	var voters int32
	for _, member := range status.Members {
		if member.Voter && member.Reachable {
			voters++
		}
	}
	return &rpc.MemberStatus{
		Cluster: id.Cluster, Role: id.Role, Name: id.Name, Members: m.Members(),
		Leading: status.Leader == m.config.Address, Term: uint64(status.Term), Voters: voters,
	}, nil
}

// AddMember implements rpc.MemberServer.
func (m *Member) AddMember(ctx context.Context, member *rpc.MemberAddress) (*rpc.Empty, error) {
	return &rpc.Empty{}, redirecting(m.group.AddMember(ctx, member.Address))
}

// RemoveMember implements rpc.MemberServer.
func (m *Member) RemoveMember(ctx context.Context, member *rpc.MemberAddress) (*rpc.Empty, error) {
	return &rpc.Empty{}, redirecting(m.group.RemoveMember(ctx, member.Address))
}

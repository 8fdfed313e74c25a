// Package transport carries Raft's messages between members over gRPC.
//
// Heartbeats and votes, entries, and snapshots each have their own connection
// to a peer, so that the small and urgent never queue behind the large. Calls
// reuse long-lived streams. A message is addressed to a member's id within a
// group, and whoever else now listens at the address refuses it.
package transport

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
)

const (
	controlTimeout = 2 * time.Second // heartbeats, votes and probes
	appendTimeout  = 20 * time.Second
)

var errClosed = errors.New("this member is shutting down")

// Member is the local member, as the transport needs it.
type Member interface {
	Identity() *Identity
	// Admit refuses a stream that is meant for another member or group.
	Admit(group string, member raft.ServerID) error
	// State returns Raft's state and term.
	State() (raft.RaftState, uint64)
	// Replicates reports whether the member leads in term and has peer to feed.
	Replicates(term uint64, peer raft.ServerID) bool
	ShortOfSpace() bool
	// Receive stores a snapshot's data, unless the member is past it, and then
	// calls install, which has Raft restore it.
	Receive(index, term uint64, data io.Reader, install func() error) (needed bool, err error)
}

// Address returns Raft's address for a member. It includes the id, as Raft
// wants addresses to be unique, and a member may share its host and port with
// the one that it is replacing.
func Address(id raft.ServerID, hostPort string) raft.ServerAddress {
	return raft.ServerAddress(string(id) + "@" + hostPort)
}

// Split is the inverse of Address.
func Split(address raft.ServerAddress) (id raft.ServerID, hostPort string) {
	member, hostPort, _ := strings.Cut(string(address), "@")
	return raft.ServerID(member), hostPort
}

// Config configures a Transport.
type Config struct {
	Self   raft.ServerAddress
	Member Member
	Dial   func(hostPort string) (*grpc.ClientConn, error)
	// Timeout is Raft's election timeout, which paces retries.
	Timeout time.Duration
}

// Transport is a raft.Transport with pre-vote and pipelining.
type Transport struct {
	config    Config
	rpcs      chan raft.RPC
	heartbeat func(raft.RPC)
	started   chan struct{}

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu            sync.Mutex
	peers         map[raft.ServerAddress]*peer
	stopReceiving context.CancelFunc // of the latest snapshot to arrive
}

var _ interface {
	raft.Transport
	raft.WithPreVote
} = (*Transport)(nil)

// New returns a transport that leaves its Member alone until Start.
func New(c Config) *Transport {
	t := &Transport{
		config:        c,
		rpcs:          make(chan raft.RPC),
		started:       make(chan struct{}),
		peers:         map[raft.ServerAddress]*peer{},
		stopReceiving: func() {},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Start lets calls out, and registers the service on server if there is one.
func (t *Transport) Start(server *grpc.Server) {
	if server != nil {
		RegisterRaftServer(server, service{t: t})
	}
	close(t.started)
}

// Close fails all calls in both directions. It may be called again.
func (t *Transport) Close() error {
	t.mu.Lock()
	t.cancel()
	for _, p := range t.peers {
		p.disconnect()
	}
	t.mu.Unlock()
	t.workers.Wait()
	return nil
}

// spawn starts a goroutine that Close waits for.
func (t *Transport) spawn(f func()) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return errClosed
	}
	t.workers.Go(f)
	return nil
}

// pause reports whether d passed before Close.
func (t *Transport) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-t.ctx.Done():
		return false
	}
}

// Consumer implements raft.Transport.
func (t *Transport) Consumer() <-chan raft.RPC { return t.rpcs }

// LocalAddr implements raft.Transport.
func (t *Transport) LocalAddr() raft.ServerAddress { return t.config.Self }

// EncodePeer implements raft.Transport.
func (t *Transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

// DecodePeer implements raft.Transport.
func (t *Transport) DecodePeer(address []byte) raft.ServerAddress { return raft.ServerAddress(address) }

// SetHeartbeatHandler implements raft.Transport.
func (t *Transport) SetHeartbeatHandler(handle func(raft.RPC)) { t.heartbeat = handle }

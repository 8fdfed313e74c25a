package rpc

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/tranchedb/tranche/internal/dberr"
)

const (
	// Patience is how long a call keeps looking for a leader.
	Patience = 20 * time.Second
	// watchInterval is how long a leader may be silent before the other members are asked about it.
	watchInterval = 300 * time.Millisecond
	// askAfterFailures attempts take a third of a second at first, and then half of one.
	askAfterFailures = 12
)

// Group calls the leader of a Raft group, following it from member to member.
type Group struct {
	identity Identity
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	watcher  sync.WaitGroup

	// The watcher looks for another leader when calls are waiting and none has been answered.
	waiting  atomic.Int64
	answered atomic.Bool

	mu        sync.Mutex
	addresses []string
	peers     map[string]*peer
	leader    string // the best guess
}

// A peer is the connection to one member.
type peer struct {
	address string
	conn    *grpc.ClientConn
	ctx     context.Context // carries the addressee; ends when the member is given up on
	cancel  context.CancelFunc

	mu   sync.Mutex
	idle []*Stream
}

// NewGroup returns a client of the group with the given members, at least one.
func NewGroup(identity Identity, addresses []string) *Group {
	g := &Group{identity: identity, addresses: slices.Clone(addresses), leader: addresses[0], peers: map[string]*peer{}}
	g.ctx, g.cancel = context.WithCancel(g.addressed(context.Background()))
	g.watcher.Go(g.watch)
	return g
}

// Close ends every call and connection.
func (g *Group) Close() {
	g.cancel()
	g.watcher.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	for address := range g.peers {
		g.dropLocked(address)
	}
}

// SetMembers replaces the list of members.
func (g *Group) SetMembers(addresses []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(addresses) > 0 && !slices.Equal(g.addresses, addresses) {
		if g.addresses = slices.Clone(addresses); !slices.Contains(addresses, g.leader) {
			g.leader = addresses[0]
		}
	}
}

// Members returns the members as they are known now.
func (g *Group) Members() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.addresses
}

func (g *Group) addressed(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, addresseeHeader, g.identity.header())
}

func (g *Group) peerAt(address string) (*peer, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if address == "" {
		address = g.leader
	}
	if p := g.peers[address]; p != nil {
		return p, nil
	}
	if g.ctx.Err() != nil {
		return nil, dberr.New(dberr.ShutdownInProgress, "the connection to %s is closed", g.name())
	}
	conn, err := Dial(address)
	if err != nil {
		return nil, err
	}
	p := &peer{address: address, conn: conn}
	p.ctx, p.cancel = context.WithCancel(g.ctx)
	g.peers[address] = p
	return p, nil
}

func (g *Group) dropLocked(address string) {
	if p := g.peers[address]; p != nil {
		p.cancel()
		_ = p.conn.Close() // it fails only if already closed
		delete(g.peers, address)
	}
}

func (g *Group) name() string {
	if g.identity.Role == RoleConfig {
		return "the config servers"
	}
	return "shard " + g.identity.Name
}

// Call runs f against the leader, and again wherever the leader has gone
// until it gets an answer. So f must be safe to repeat.
func (g *Group) Call(ctx context.Context, f func(ctx context.Context, conn *grpc.ClientConn) error) error {
	ctx = g.addressed(ctx)
	return g.follow(ctx, nil, func(p *peer) error { return f(ctx, p.conn) })
}

// CallMember runs f once against the given member.
func (g *Group) CallMember(ctx context.Context, address string, f func(ctx context.Context, conn *grpc.ClientConn) error) error {
	p, err := g.peerAt(address)
	if err != nil {
		return err
	}
	return FromStatus(f(g.addressed(ctx), p.conn))
}

// ErrObsolete ends a call whose caller has found out that it no longer needs this group.
var ErrObsolete = errors.New("the request is no longer meant for this shard")

// follow makes attempts until one reaches the leader. While none does, it asks obsolete, if there is one, now and then.
func (g *Group) follow(ctx context.Context, obsolete func() bool, attempt func(*peer) error) error {
	g.waiting.Add(1)
	defer g.waiting.Add(-1)
	var retry Backoff
	for failures := 1; ; failures++ {
		p, err := g.peerAt("")
		if err != nil {
			return err
		}
		err = FromStatus(attempt(p))
		redirect, ok := errors.AsType[*Redirect](err)
		if !ok && dberr.Is(err, dberr.HostUnreachable) && (g.hasOthers() || obsolete != nil) { // something else has that address now
			redirect, ok = &Redirect{Cause: err}, true
		}
		if !ok {
			g.answered.Store(true)
			return err
		}
		g.moveOn(p.address, redirect.Leader)
		if failures%askAfterFailures == 0 && obsolete != nil && obsolete() {
			return ErrObsolete
		}
		if err := retry.Wait(ctx); errors.Is(err, ErrOutOfPatience) {
			return dberr.New(dberr.HostUnreachable, "cannot reach %s at %s: %v", g.name(), p.address, redirect)
		} else if err != nil {
			return err
		}
	}
}

func (g *Group) hasOthers() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.addresses) > 1
}

// moveOn changes the guess from a member that did not serve to its hint, or else to the next member.
func (g *Group) moveOn(from, hint string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.leader != from: // another call has moved on already
	case hint != "":
		g.leader = hint
	default:
		g.leader = g.addresses[(slices.Index(g.addresses, from)+1)%len(g.addresses)]
	}
}

// Watch has the streams that NewStream opened ended if their member falls
// silent and is replaced, until the returned function is called.
func (g *Group) Watch() (stop func()) {
	g.waiting.Add(1)
	return func() { g.waiting.Add(-1) }
}

// watch rescues calls from a member that is paused or cut off. Such a member
// gives no error, so it is found out by asking who leads now.
func (g *Group) watch() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for heard, ticks := time.Now(), 0; ; ticks++ {
		select {
		case <-g.ctx.Done():
			return
		case <-ticker.C:
		}
		answered, waiting := g.answered.Swap(false), g.waiting.Load() > 0
		if answered || !waiting {
			heard = time.Now()
		}
		// While the leader answers, a long task may still be waiting for its predecessor.
		const ticksPerSurvey = 16
		if !waiting || answered && ticks%ticksPerSurvey != 0 {
			continue
		}
		ctx, cancel := context.WithTimeout(g.ctx, watchInterval)
		if g.abandonSilent(g.Survey(ctx), time.Since(heard) > Patience) {
			heard = time.Now()
		}
		cancel()
	}
}

// abandonSilent ends the calls to members that did not answer, if another leads
// or if they are overdue. It reports whether it has settled where calls stand.
func (g *Group) abandonSilent(statuses map[string]*MemberStatus, overdue bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	var leader *MemberStatus
	for address, status := range statuses {
		if status.GetLeading() && status.Term >= leader.GetTerm() {
			leader, g.leader = status, address
		}
	}
	if leader == nil && !overdue {
		return false
	}
	if len(g.addresses) > 1 && leader != nil {
		g.addresses = leader.Members
	}
	for address, status := range statuses {
		if status == nil {
			g.dropLocked(address)
		}
	}
	return true
}

// Survey asks every member for its status. One that does not answer has nil.
func (g *Group) Survey(ctx context.Context) map[string]*MemberStatus {
	addresses := g.Members()
	answers := make([]*MemberStatus, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			_ = g.CallMember(ctx, address, func(ctx context.Context, conn *grpc.ClientConn) (err error) { // no answer is the result
				answers[i], err = NewMemberClient(conn).Status(ctx, &Empty{})
				return err
			})
		})
	}
	asking.Wait()
	statuses := make(map[string]*MemberStatus, len(addresses))
	for i, address := range addresses {
		statuses[address] = answers[i]
	}
	return statuses
}

// Invoke makes a Group a connection on which generated clients call the leader.
func (g *Group) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return g.Call(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		return conn.Invoke(ctx, method, request, reply, options...)
	})
}

// NewStream opens a stream to the member that is believed to lead. Its errors need FromStatus.
func (g *Group) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (stream grpc.ClientStream, err error) {
	err = g.Call(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err = conn.NewStream(ctx, desc, method, options...)
		return err
	})
	return stream, err
}

package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// cluster is a group in this process. Members have fixed names, which their
// dialer resolves to the loopback ports that they listen on at present.
type cluster struct {
	t      *testing.T
	peers  []string
	tuning tuning
	ids    atomic.Uint64

	mu           sync.Mutex
	nodes        map[string]*node // those that run
	cut          map[[2]string]bool
	acknowledged []uint64
}

type node struct {
	*Group
	name     string
	fs       vfs.FS
	listener net.Listener
	stop     func()
}

func newCluster(t *testing.T, size int) *cluster {
	t.Parallel()
	c := &cluster{t: t, nodes: map[string]*node{}, cut: map[[2]string]bool{}, tuning: tuning{timeout: 200 * time.Millisecond}}
	for i := range size {
		c.peers = append(c.peers, fmt.Sprintf("%c:1", 'a'+i))
	}
	t.Cleanup(func() {
		var stopping sync.WaitGroup
		for _, n := range c.running() {
			stopping.Go(n.stop)
		}
		stopping.Wait()
	})
	return c
}

func (c *cluster) startAll() *node {
	for _, name := range c.peers {
		c.start(name, vfs.NewCrashableMem())
	}
	c.converge()
	return c.leader()
}

func (c *cluster) start(name string, fs vfs.FS, adjust ...func(*Config)) *node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	config := testConfig(fs)
	config.Logger = config.Logger.With("member", name)
	config.Address, config.Peers, config.tuning = name, c.peers, c.tuning
	config.Server = grpc.NewServer(grpc.MaxRecvMsgSize(16<<20), grpc.WaitForHandlers(true))
	config.Dial = func(to string) (*grpc.ClientConn, error) {
		return grpc.NewClient("passthrough:///"+to, grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return c.dial(ctx, name, to) }))
	}
	for _, f := range adjust {
		f(&config)
	}
	g, err := Open(config, &ledger{})
	must(c.t, err)
	var serving sync.WaitGroup
	serving.Go(func() { _ = config.Server.Serve(listener) })
	n := &node{Group: g, name: name, fs: fs, listener: listener}
	n.stop = func() {
		if err := g.Close(); err != nil {
			c.t.Error(err)
		}
		c.mu.Lock()
		delete(c.nodes, name)
		c.mu.Unlock()
		config.Server.Stop()
		serving.Wait()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes[name] = n
	return n
}

func joining(c *Config) { c.Peers, c.Join = nil, true }

func (c *cluster) dial(ctx context.Context, from, to string) (net.Conn, error) {
	c.mu.Lock()
	n := c.nodes[to]
	c.mu.Unlock()
	isCut := func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.cut[[2]string{from, to}]
	}
	if n == nil || isCut() {
		return nil, errors.New("no route")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.listener.Addr().String())
	if err != nil {
		return nil, err
	}
	return cuttableConn{conn, isCut}, nil
}

type cuttableConn struct {
	net.Conn
	isCut func() bool
}

func (c cuttableConn) Write(p []byte) (int, error) {
	if c.isCut() {
		c.Close()
		return 0, io.ErrClosedPipe
	}
	return c.Conn.Write(p)
}

// isolate cuts a member off from all others, or joins it to them again.
func (c *cluster) isolate(n *node, cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.peers {
		c.cut[[2]string{n.name, other}], c.cut[[2]string{other, n.name}] = cut, cut
	}
}

// powerCycle restarts members, all at once, on only what they had synced.
func (c *cluster) powerCycle(nodes ...*node) {
	for _, n := range nodes {
		c.isolate(n, true)
	}
	var stopping sync.WaitGroup
	for _, n := range nodes {
		n.fs = n.fs.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{})
		stopping.Go(n.stop)
	}
	stopping.Wait()
	for _, n := range nodes {
		c.isolate(n, false)
		c.start(n.name, n.fs)
	}
}

// running returns the members that run, but for the given ones.
func (c *cluster) running(except ...*node) (nodes []*node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.nodes {
		if !slices.Contains(except, n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// onLeader offers a request to the members until a confirmed leader takes it.
func (c *cluster) onLeader(request func(*node, Term) error) (err error) {
	eventually(c.t, "a leader takes the request", func() bool {
		for _, n := range c.running() {
			term, leadErr := n.Lead(c.t.Context())
			if leadErr != nil || n.Confirm(c.t.Context(), term) != nil {
				continue
			}
			err = request(n, term)
			if _, again := errors.AsType[*NotLeaderError](err); !again && !errors.Is(err, ErrUnknownOutcome) {
				return true
			}
		}
		return false
	})
	return err
}

func (c *cluster) leader() (leader *node) {
	must(c.t, c.onLeader(func(n *node, _ Term) error { leader = n; return nil }))
	return leader
}

// propose records what it is told. A proposal that is said not to be applied
// may be repeated, so its id shows if that was untrue.
func (c *cluster) propose(n *node, term Term, id uint64, padding int) error {
	err := n.Propose(term, proposal(id, padding))
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.acknowledged = append(c.acknowledged, id)
	}
	return err
}

func (c *cluster) write(proposals, padding int) {
	for range proposals {
		id := c.ids.Add(1)
		must(c.t, c.onLeader(func(n *node, term Term) error {
			err := c.propose(n, term, id, padding)
			if errors.Is(err, ErrUnknownOutcome) {
				id = c.ids.Add(1)
			}
			return err
		}))
	}
}

// converge checks that all running members come to hold the same proposals,
// among them every acknowledged one, and that they are the group's voters.
func (c *cluster) converge() {
	c.t.Helper()
	c.write(1, 0)
	last := c.acknowledged[len(c.acknowledged)-1]
	var size int
	for _, n := range c.running() {
		eventually(c.t, n.name+" has caught up and votes", func() bool {
			return appliedIDs(c.t, n.Group)[last] && count(n.voters(), withID(n.identity.member)) == 1
		})
		ids := appliedIDs(c.t, n.Group)
		for _, id := range c.acknowledged {
			if !ids[id] {
				c.t.Fatalf("%s lacks acknowledged proposal %d", n.name, id)
			}
		}
		if size != 0 && len(ids) != size {
			c.t.Fatalf("members hold %d and %d proposals", size, len(ids))
		}
		size = len(ids)
	}
}

// staysLeaderless checks that no member leads, for several election timeouts.
func (c *cluster) staysLeaderless() {
	c.t.Helper()
	for end := time.Now().Add(5 * c.tuning.timeout); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		for _, n := range c.running() {
			if _, err := n.Lead(c.t.Context()); err == nil {
				c.t.Fatalf("%s leads", n.name)
			}
		}
	}
}

// outrunLog writes until no running member's log reaches back to index.
func (c *cluster) outrunLog(index uint64, except ...*node) {
	eventually(c.t, "the logs are truncated", func() bool {
		c.write(10, 1<<10)
		for _, n := range c.running(except...) {
			if first, _ := n.log.Bounds(); first <= index+1 {
				return false
			}
		}
		return true
	})
}

package powerloss

import (
	"context"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	configserver "github.com/tranchedb/tranche/config-server"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/router"
	"github.com/tranchedb/tranche/shard"
)

const (
	memory = 32 << 20
	// patience only ends a test that would hang.
	patience = 2 * time.Minute
)

// A cluster is a config server, the shards a and b, and two routers. Operations
// go through the console, which can lose its power. Reads and writes go through
// the front, which never does, and so is left with stale routes.
type cluster struct {
	t        *testing.T
	log      *slog.Logger
	client   *mongo.Client // of the front
	operator *mongo.Client // of the console
	lastTxn  atomic.Int64

	front, console, config, a, b *node

	// mu makes a cut one instant for all its victims: no sync runs beside it.
	mu      sync.Mutex
	planned *cut
	// beforeSync, if set, is called before each sync of a log, and holds it up.
	beforeSync atomic.Pointer[func(*node)]
}

// A node is a machine that runs one role, at one address.
type node struct {
	name  string
	dir   string
	peers []string
	port  *net.TCPListener
	full  atomic.Bool

	fs     *vfs.MemFS // what the next start reads
	socket *socket
	server io.Closer // nil while stopped
}

func (n *node) address() string { return n.port.Addr().String() }

// newCluster starts a cluster whose balancer is stopped.
func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))}
	c.config, c.a, c.b = c.newNode("config"), c.newNode("a"), c.newNode("b")
	c.front, c.console = c.newNode("front"), c.newNode("console")
	c.start(c.config, c.a, c.b, c.front, c.console)
	c.client, c.operator = c.connect(c.front), c.connect(c.console)
	t.Cleanup(func() {
		hangUp(c.client)
		hangUp(c.operator)
	})
	c.admin("balancerStop", 1)
	return c
}

func (c *cluster) connect(router *node) *mongo.Client {
	client, err := mongo.Connect(options.Client().SetHosts([]string{router.address()}).SetServerSelectionTimeout(patience))
	c.must(err)
	return client
}

// hangUp disconnects without taking leave of a router that may be gone.
func hangUp(client *mongo.Client) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = client.Disconnect(ctx) // which reports the cancellation at most
}

func (c *cluster) newNode(name string) *node {
	port, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	c.must(err)
	n := &node{name: name, dir: c.t.TempDir(), port: port, fs: vfs.NewCrashableMem()}
	c.t.Cleanup(func() {
		c.stop(n)
		c.must(port.Close())
	})
	return n
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) start(nodes ...*node) {
	for _, n := range nodes {
		c.must(c.boot(n))
	}
}

func (c *cluster) boot(n *node) error {
	socket, err := plugInto(n.port)
	if err != nil {
		return err
	}
	fs, log := n.fs, c.log.With("role", n.name)
	m := member.Config{Dir: n.dir, Listener: socket, Peers: n.peers, Log: log, FS: disk{fs, &n.full, func(sync func() error) error {
		if hook := c.beforeSync.Load(); hook != nil {
			(*hook)(n)
		}
		powered, err := c.sync(n, fs, sync)
		if !powered {
			<-socket.closed
		}
		return err
	}}}
	var server io.Closer
	switch n {
	case c.front, c.console:
		server = router.Start(router.Config{Listener: socket, ConfigServers: []string{c.config.address()}, Memory: memory, Log: log})
	case c.config:
		server, err = configserver.Start(configserver.Config{Config: m})
	default:
		server, err = shard.Start(shard.Config{Config: m, Name: n.name, Memory: memory})
	}
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		n.socket, n.server = socket, server
	}
	return err
}

func (c *cluster) stop(n *node) {
	if n.server == nil {
		return
	}
	if err := n.server.Close(); err != nil {
		c.t.Errorf("closing %s: %v", n.name, err)
	}
	n.server = nil
}

// A cut is a loss of power that waits for one sync of one node.
//
// The victims' disks are cloned at that instant, without what was not synced.
// The victims run on until they are closed, but they answer nobody, and none of
// their syncs returns until they have stopped making calls. So they tell nobody
// of anything that the clones lack.
type cut struct {
	trigger *node
	// syncs is how many of the trigger's syncs are left, the fatal one included.
	syncs int
	// after lets the fatal sync reach the disk.
	after bool
	// victims has the console last, if at all.
	victims []*node
	struck  chan struct{}
}

func (c *cluster) plan(planned *cut) {
	c.mu.Lock()
	defer c.mu.Unlock()
	planned.struck = make(chan struct{})
	c.planned = planned
}

// sync runs a sync on fs, and reports whether the node still has power afterwards.
func (c *cluster) sync(n *node, fs *vfs.MemFS, sync func() error) (powered bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fatal := false
	if p := c.planned; p != nil && p.trigger == n {
		p.syncs--
		fatal = p.syncs == 0
	}
	if fatal && !c.planned.after {
		c.strikeLocked()
	}
	if err = sync(); fatal {
		c.strikeLocked()
	}
	return n.fs == fs, err
}

// strike carries out the planned cut now, unless that has happened.
func (c *cluster) strike() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.strikeLocked()
}

func (c *cluster) strikeLocked() {
	if c.planned == nil {
		return
	}
	for _, n := range c.planned.victims {
		n.socket.unplug()
		n.fs = n.fs.CrashClone(vfs.CrashCloneCfg{})
	}
	close(c.planned.struck)
	c.planned = nil
}

// restorePower restarts the victims of a cut from what their disks kept. They
// close at once, since one may be waiting for another.
func (c *cluster) restorePower(victims []*node) {
	closed := make([]chan struct{}, len(victims))
	for i, n := range victims {
		closed[i] = make(chan struct{})
		go func() {
			defer close(closed[i])
			c.stop(n)
		}()
	}
	if i := slices.Index(victims, c.console); i >= 0 {
		select {
		case <-closed[i]: // so it cannot ask the restarted members again
		case <-time.After(time.Second): // it needs them, to drop the output of a job
		}
	}
	for i, n := range victims {
		<-closed[i]
		c.start(n)
	}
}

// addShard adds the group of the given members, unless it is in the cluster.
func (c *cluster) addShard(members ...*node) {
	var addresses []string
	for _, n := range members {
		addresses = append(addresses, n.address())
	}
	c.admin("addShard", members[0].name+"/"+strings.Join(addresses, ","))
}

package testbed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Layout describes a cluster. Counts of zero mean one.
type Layout struct {
	Binary, Dir                    string
	Shards, Members, ConfigServers int
	Routers                        int
	// ShardFlags and RouterFlags are added to the command lines of those roles.
	ShardFlags, RouterFlags []string
	// Advertise, if set, returns the address at which others are to reach a
	// member that listens on the given one, such as that of a proxy.
	Advertise func(listen string) (string, error)
}

// Cluster is a running cluster.
type Cluster struct {
	Layout
	Config  []*Process
	Shard   map[string][]*Process
	Router  []*Process
	Client  *mongo.Client // connected to the first router
	started int
}

// Start starts a cluster and adds its shards, which are named shard0, shard1 and so on.
func Start(ctx context.Context, layout Layout) (_ *Cluster, err error) {
	c := &Cluster{Layout: layout, Shard: map[string][]*Process{}}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()
	if c.Config, err = c.startGroup("config", max(layout.ConfigServers, 1), "config"); err != nil {
		return nil, err
	}
	for range max(layout.Routers, 1) {
		address := FreeAddress()
		router := c.process("router", address, append([]string{"router", "--listen", address, "--config", Addresses(c.Config)}, layout.RouterFlags...)...)
		if c.Router = append(c.Router, router); router.Start() != nil {
			return nil, fmt.Errorf("the router did not start: see %s", router.Log)
		}
	}
	if c.Client, err = mongo.Connect(options.Client().ApplyURI(c.URI())); err != nil {
		return nil, err
	}
	var hosts []string
	for i := range max(layout.Shards, 1) {
		host, err := c.StartShard(fmt.Sprintf("shard%d", i))
		if hosts = append(hosts, host); err != nil {
			return nil, err
		}
	}
	for _, host := range hosts {
		if err := c.Client.Database("admin").RunCommand(ctx, bson.D{{Key: "addShard", Value: host}}).Err(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// URI returns the connection string of the first router.
func (c *Cluster) URI() string { return "mongodb://" + c.Router[0].Address }

// StartShard starts a shard's members, and returns what addShard takes.
func (c *Cluster) StartShard(name string) (host string, err error) {
	c.Shard[name], err = c.startGroup(name, max(c.Members, 1), append([]string{"shard", "--name", name}, c.ShardFlags...)...)
	return name + "/" + Addresses(c.Shard[name]), err
}

// NewMember returns a member that is not running yet. The arguments start with its role.
func (c *Cluster) NewMember(name string, args ...string) (*Process, error) {
	listen := FreeAddress()
	p := c.process(name, listen, slices.Concat(args, []string{"--listen", listen})...)
	if p.Args = append(p.Args, "--dir", p.Dir()); c.Advertise == nil {
		return p, nil
	}
	var err error
	p.Address, err = c.Advertise(listen)
	p.Args = append(p.Args, "--advertise", p.Address)
	return p, err
}

// Dir returns the data directory of a member that a Cluster made.
func (p *Process) Dir() string { return strings.TrimSuffix(p.Log, ".log") }

func (c *Cluster) process(name, address string, args ...string) *Process {
	c.started++
	return &Process{Binary: c.Binary, Args: args, Address: address, Log: filepath.Join(c.Dir, fmt.Sprintf("%s-%d.log", name, c.started))}
}

func (c *Cluster) startGroup(name string, size int, args ...string) (members []*Process, err error) {
	for range size {
		p, err := c.NewMember(name, args...)
		if err != nil {
			return nil, err
		}
		members = append(members, p)
	}
	for _, p := range members {
		if size > 1 {
			p.Args = append(p.Args, "--peers", Addresses(members))
		}
		err = errors.Join(err, p.Start())
	}
	return members, err
}

// Processes returns every process of the cluster.
func (c *Cluster) Processes() []*Process {
	all := slices.Concat(c.Router, c.Config)
	for _, members := range c.Shard {
		all = append(all, members...)
	}
	return all
}

// Close kills every process.
func (c *Cluster) Close() (err error) {
	for _, p := range c.Processes() {
		err = errors.Join(err, p.Kill())
	}
	if c.Client != nil {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = c.Client.Disconnect(ended) // there is nobody left to say goodbye to
	}
	return err
}

// Addresses returns the processes' addresses as A,B,C.
func Addresses(processes []*Process) string {
	addresses := make([]string, len(processes))
	for i, p := range processes {
		addresses[i] = p.Address
	}
	return strings.Join(addresses, ",")
}

var handedOut sync.Map

// FreeAddress returns a loopback address that nothing listens on. Its port is
// below the range of outgoing connections, so it stays free across a restart.
func FreeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(17000))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		if l, err := net.Listen("tcp", address); err == nil && l.Close() == nil {
			return address
		}
	}
}

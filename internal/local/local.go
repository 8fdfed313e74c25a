// Package local runs a whole cluster in one process, for `tranche dev`, the
// demo and tests. The roles are the ones that a real cluster runs, and they
// talk over loopback.
package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"

	configserver "github.com/tranchedb/tranche/config-server"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/datadir"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/router"
	"github.com/tranchedb/tranche/shard"
)

// Config describes a local cluster.
type Config struct {
	Dir string
	// Listen is where clients connect. Port 0 picks a free one.
	Listen string
	// Shards is how many shards to run, at least: any others that Dir holds are run too.
	Shards int
	// ChunkSize and Memory are in bytes. Memory is shared out among the roles.
	ChunkSize, Memory int64
	// Workers is as in shard.Config.
	Workers int
	// Interpret switches the JavaScript compiler off.
	Interpret bool
	Log       *slog.Logger
}

// Cluster is a running local cluster.
type Cluster struct {
	config Config
	dir    *datadir.Dir
	server *configserver.Server
	shards []*shard.Server
	router *router.Server
}

// Start opens or creates a cluster, and returns once clients can use it.
func Start(ctx context.Context, config Config) (_ *Cluster, err error) {
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return nil, err
	}
	c := &Cluster{config: config}
	if err := c.startMembers(ctx); err != nil {
		return nil, errors.Join(err, listener.Close(), c.Close())
	}
	c.router = router.Start(router.Config{
		Listener: listener, ConfigServers: []string{c.server.Address()}, Memory: config.Memory / 8,
		Interpret: config.Interpret, Log: config.Log.With("role", "router"),
	})
	return c, nil
}

func (c *Cluster) startMembers(ctx context.Context) (err error) {
	if c.dir, err = datadir.Open(c.config.Dir, "dev", "dev"); err != nil {
		return err
	}
	m, err := c.member("config")
	if err != nil {
		return err
	}
	if c.server, err = configserver.Start(configserver.Config{Config: m, ChunkSize: c.config.ChunkSize}); err != nil {
		return err
	}
	group := rpc.NewGroup(rpc.Identity{Role: rpc.RoleConfig}, []string{c.server.Address()})
	defer group.Close()
	known, err := rpc.NewConfigClient(group).Describe(ctx, &rpc.DescribeRequest{Scope: "config"})
	if err != nil {
		return err
	}
	if err := c.dir.Join(known.Cluster); err != nil {
		return err
	}
	for {
		name := shardName(len(c.shards))
		if _, err := os.Stat(c.dir.Path(name)); err != nil && len(c.shards) >= c.config.Shards {
			return nil
		}
		address, err := c.StartShard()
		if err != nil {
			return err
		}
		// Ports change from run to run, so a shard is added again, unless someone has removed it.
		inCatalog := slices.ContainsFunc(known.Shards, func(s *catalog.Shard) bool { return s.Name == name })
		if inCatalog || !c.shards[len(c.shards)-1].HasJoined() {
			if _, err := rpc.NewConfigClient(group).AddShard(ctx, &catalog.Shard{Name: name, Members: []string{address}}); err != nil {
				return err
			}
		}
	}
}

func shardName(i int) string { return fmt.Sprintf("shard%d", i) }

func (c *Cluster) member(name string) (member.Config, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	return member.Config{Dir: c.dir.Path(name), Listener: listener, Log: c.config.Log.With("role", name)}, err
}

// StartShard starts one more shard and returns its address, for addShard.
func (c *Cluster) StartShard() (address string, err error) {
	name := shardName(len(c.shards))
	m, err := c.member(name)
	if err != nil {
		return "", err
	}
	s, err := shard.Start(shard.Config{
		Config: m, Name: name, Workers: c.config.Workers,
		Memory: c.config.Memory * 7 / 8 / int64(max(c.config.Shards, 1)), Interpret: c.config.Interpret,
	})
	if err != nil {
		return "", err
	}
	c.shards = append(c.shards, s)
	return s.Address(), nil
}

// URI returns the connection string for drivers.
func (c *Cluster) URI() string { return "mongodb://" + c.router.Address() }

// Close stops every role.
func (c *Cluster) Close() (err error) {
	if c.router != nil {
		err = c.router.Close()
	}
	if c.server != nil {
		err = errors.Join(err, c.server.Close())
	}
	for _, s := range c.shards {
		err = errors.Join(err, s.Close())
	}
	if c.dir != nil {
		err = errors.Join(err, c.dir.Close())
	}
	return err
}

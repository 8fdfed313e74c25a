//go:build faults && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/testbed"
)

const (
	chunkMebibytes = 1.0 / 32
	// spareShard comes and goes. The other shards stay.
	spareShard = "shard2"
)

var shardNames = []string{"shard0", "shard1", spareShard}

// A cluster is three config servers, three shards of three members, and two routers.
type cluster struct {
	*testbed.Cluster
	network *network
	groups  map[string]*group
	// steady talks to the router that stays up, fickle to the one that gets killed, and either to both.
	steady, fickle, either *mongo.Client
	spareRemoved           atomic.Bool
}

// A group is the config servers, or the members of a shard.
type group struct {
	name    string
	members []*testbed.Process
	listens []string
	direct  *rpc.Group // bypasses the proxies
	// forgetful is the one member that may lose its disk. If a second did
	// before the first had its vote back, the group would rightly stop for good.
	forgetful *testbed.Process
}

func startCluster(ctx context.Context, dir string) (_ *cluster, err error) {
	c := &cluster{network: newNetwork(), groups: map[string]*group{}}
	c.Cluster, err = testbed.Start(ctx, testbed.Layout{
		Binary: *binary, Dir: dir, ConfigServers: 3, Shards: len(shardNames), Members: 3, Routers: 2,
		ShardFlags: []string{"--memory", "128MiB"}, Advertise: c.network.advertise,
	})
	if err != nil {
		c.network.close()
		return nil, err
	}
	for _, p := range c.Processes() {
		c.network.census.introduce(p)
	}
	c.addGroup("config", c.Config)
	for name, members := range c.Shard {
		c.addGroup(name, members)
	}
	connect := func(routers []*testbed.Process) *mongo.Client {
		client, failure := mongo.Connect(options.Client().ApplyURI("mongodb://" + testbed.Addresses(routers)).
			SetLocalThreshold(time.Minute).SetHeartbeatInterval(500 * time.Millisecond))
		err = errors.Join(err, failure)
		return client
	}
	c.steady, c.fickle, c.either = connect(c.Router[:1]), connect(c.Router[1:]), connect(c.Router)
	if err == nil {
		_, err = c.steady.Database("config").Collection("settings").UpdateByID(ctx, "chunksize", bson.M{"$set": bson.M{"value": chunkMebibytes}})
	}
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *cluster) addGroup(name string, members []*testbed.Process) {
	g := &group{name: name, members: members}
	for _, p := range members {
		g.listens = append(g.listens, c.network.behind[p.Address])
	}
	g.direct = rpc.NewGroup(rpc.Identity{}, g.listens)
	c.groups[name] = g
}

func (c *cluster) close() error {
	err := c.Close()
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, client := range []*mongo.Client{c.steady, c.fickle, c.either} {
		if client != nil {
			_ = client.Disconnect(ended) // there is nobody left to say goodbye to
		}
	}
	for _, g := range c.groups {
		g.direct.Close()
	}
	c.network.close()
	return err
}

// start starts processes that have been stopped.
func (c *cluster) start(processes ...*testbed.Process) error {
	for _, p := range processes {
		if err := p.Start(); err != nil {
			return err
		}
		c.network.census.introduce(p)
	}
	return nil
}

// leader waits until exactly one member takes itself for the leader, and it is not the one given.
func (g *group) leader(ctx context.Context, not *testbed.Process) (*testbed.Process, error) {
	for {
		var leaders []*testbed.Process
		for address, status := range g.direct.Survey(ctx) {
			if status.GetLeading() {
				leaders = append(leaders, g.members[slices.Index(g.listens, address)])
			}
		}
		if len(leaders) == 1 && leaders[0] != not {
			return leaders[0], nil
		}
		if rpc.Sleep(ctx, 25*time.Millisecond) != nil {
			return nil, fmt.Errorf("%s elects no leader", g.name)
		}
	}
}

func (g *group) awaitVoters(ctx context.Context) error {
	for {
		for _, status := range g.direct.Survey(ctx) {
			if status.GetLeading() && int(status.Voters) == len(g.members) {
				return nil
			}
		}
		if rpc.Sleep(ctx, 25*time.Millisecond) != nil {
			return fmt.Errorf("%s does not get all its voters back", g.name)
		}
	}
}

func (g *group) others(than ...*testbed.Process) []*testbed.Process {
	return slices.DeleteFunc(slices.Clone(g.members), func(p *testbed.Process) bool { return slices.Contains(than, p) })
}

func nameOf(p *testbed.Process) string { return filepath.Base(p.Dir()) }

// check runs checkCluster, until it has reached every member.
func (c *cluster) check(ctx context.Context) error {
	for {
		var reply struct{ Problems []string }
		err := admin(ctx, c.steady, "checkCluster", 1).Decode(&reply)
		if err != nil && !isTransient(err) {
			return fmt.Errorf("checkCluster: %w", err)
		}
		if err == nil && len(reply.Problems) == 0 {
			return nil
		}
		isFinal := func(problem string) bool { return !strings.Contains(problem, "could not be checked") }
		if slices.ContainsFunc(reply.Problems, isFinal) || rpc.Sleep(ctx, 100*time.Millisecond) != nil {
			return errors.Join(fmt.Errorf("checkCluster reports %q", reply.Problems), err)
		}
	}
}

var alarming = regexp.MustCompile(`(?m)^.*(panic|fatal error|DATA RACE).*$`)

// checkProcesses finds servers that have died or logged a panic.
func (c *cluster) checkProcesses() (err error) {
	for _, p := range c.Processes() {
		log, failure := os.ReadFile(p.Log)
		if line := alarming.Find(log); line != nil {
			failure = fmt.Errorf("%s logged: %.500s", nameOf(p), line)
		}
		if !p.Alive() {
			failure = errors.Join(failure, fmt.Errorf("%s is not running", nameOf(p)))
		}
		err = errors.Join(err, failure)
	}
	return err
}

// ordered makes a document of names and values in turn.
func ordered(pairs ...any) (doc bson.D) {
	for pair := range slices.Chunk(pairs, 2) {
		doc = append(doc, bson.E{Key: pair[0].(string), Value: pair[1]})
	}
	return doc
}

func admin(ctx context.Context, client *mongo.Client, pairs ...any) *mongo.SingleResult {
	return client.Database("admin").RunCommand(ctx, ordered(pairs...))
}

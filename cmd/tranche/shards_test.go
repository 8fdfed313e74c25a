package main

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/client"
	configserver "github.com/tranchedb/tranche/config-server"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/shard"
)

const documents = 300

func (s shell) fill() {
	docs := make([]string, documents)
	for i := range docs {
		docs[i] = fmt.Sprintf(`{"_id": %d, "text": "%s"}`, i, strings.Repeat("x", 300))
	}
	s.insert("c", docs...)
}

func (s shell) status() (status client.Status) {
	must(s.T, json.Unmarshal([]byte(s.tranche("status", "--json").is(0).stdout), &status))
	return status
}

func (s shell) newMember(join bool) member.Config {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(s.T, err)
	return member.Config{Dir: s.TempDir(), Listener: listener, Join: join, Log: quiet}
}

func (s shell) startShard(name string, join bool) (address string, stop func()) {
	server, err := shard.Start(shard.Config{Config: s.newMember(join), Name: name, Memory: 64 << 20})
	must(s.T, err)
	stop = sync.OnceFunc(func() { must(s.T, server.Close()) })
	s.Cleanup(stop)
	return server.Address(), stop
}

func TestShards(t *testing.T) {
	t.Parallel()
	s := newShell(t, 1, 16<<10)
	s.fill()
	s.tranche("shards", "remove", "shard0").is(1, "last shard")
	s.tranche("shards", "remove", "nobody").is(1, "nobody")

	address, _ := s.startShard("east", false)
	s.tranche("shards", "add", address).is(0, "Added shard east", "The cluster is balanced")
	if status := s.status(); status.ByShard()["east"].Docs < documents/4 || status.Total().Docs != documents {
		t.Errorf("after adding a shard: %+v", status)
	}
	s.tranche("shards", "list").is(0, `east +up .* `+address)
	s.tranche("shards", "list", "--json").is(0, `^\[\{"name":"east"`)

	must(t, s.client.Driver().Database("admin").RunCommand(t.Context(), bson.D{{Key: "balancerStop", Value: 1}}).Err())
	s.tranche("shards", "remove", "shard0", "--no-wait").is(0, "Not removed yet")
	s.tranche("status").is(0, `Balancer +stopped`, `shard0 +draining`)
	s.tranche("shards", "remove", "shard0").is(0, `east +\d+ +300 `, "Removed shard shard0")
	s.tranche("check").prints("Checked 300 documents and found no problems.\n")

	address, _ = s.startShard("west", false)
	s.tranche("shards", "add", address, "--no-wait").prints("Added shard west.\n")
	s.tranche("shards", "add", address).is(0, "The balancer is stopped")
}

func TestRemovingAnUnreachableShardFailsRatherThanWaits(t *testing.T) {
	t.Parallel()
	s := newShell(t, 1, 16<<10)
	s.fill()
	address, stop := s.startShard("east", false)
	s.tranche("shards", "add", address).is(0)
	stop()
	s.tranche("shards", "remove", "east").is(1, "shard east is unreachable")
}

func TestMembers(t *testing.T) {
	t.Parallel()
	s := newShell(t, 1, 1<<20)
	s.fill()
	first := s.status().Shards[0].Members[0]
	second, _ := s.startShard("shard0", true)
	third, _ := s.startShard("shard0", true)
	fourth, stopFourth := s.startShard("shard0", true)
	s.tranche("members", "add", second).is(1, "either --shard NAME or --config")
	s.tranche("members", "replace", third, second, "--shard=shard0").is(1, "is not a member of shard shard0")
	s.tranche("members", "replace", first, second, "--shard=shard0").prints("Members of shard shard0: " + second + "\n")
	s.tranche("members", "add", third, "--shard=shard0").is(0, third)
	s.tranche("members", "add", fourth, "--shard=shard0").is(0, fourth)

	stopFourth()
	s.tranche("check").is(1, "member "+fourth+" could not be checked", "found 1 problem in checking 300 documents")
	s.tranche("members", "remove", fourth, "--shard=shard0").is(0)
	s.tranche("check").is(0, "Checked 300 documents")

	server, err := configserver.Start(configserver.Config{Config: s.newMember(true)})
	must(t, err)
	defer func() { must(t, server.Close()) }()
	s.tranche("members", "add", server.Address(), "--config").is(0, "Members of the config servers")
	if members := s.status().ConfigServers; len(members) != 2 || !slices.Contains(members, server.Address()) {
		t.Errorf("the config servers are %v", members)
	}
}

package integration

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tranchedb/tranche/internal/testbed"
)

func startDev(t *testing.T, flags ...string) (*testbed.Process, *cluster) {
	t.Helper()
	dir, address := t.TempDir(), testbed.FreeAddress()
	dev := &testbed.Process{
		Binary: executable(t), Log: filepath.Join(dir, "log"),
		Args: append([]string{"dev", "--dir", filepath.Join(dir, "data"), "--listen", address}, flags...),
	}
	must(t, dev.Start())
	t.Cleanup(func() { must(t, dev.Kill()) })
	return dev, connect(t, "mongodb://"+address+"/?retryWrites=false")
}

func TestDevKeepsAcknowledgedWritesThroughKillAndStop(t *testing.T) {
	dev, c := startDev(t, "--chunk-size", "32KiB")
	const batch = 100
	var acknowledged atomic.Int64
	for round, end := range []func() error{dev.Kill, dev.Stop, dev.Kill} {
		collection := []string{"a", "b", "c"}[round]
		acknowledged.Store(0)
		writer := connect(t, c.uri+"&serverSelectionTimeoutMS=2000")
		writing := make(chan struct{})
		go func() {
			defer close(writing)
			for from := 0; writer.insertRange(collection, from, from+batch) == nil; from += batch {
				acknowledged.Add(batch)
			}
		}()
		c.await("chunks are moving", func() bool { return len(c.chunks(collection)) > 1 })
		must(t, end())
		<-writing
		must(t, dev.Start())
		c = connect(t, c.uri)
		n := acknowledged.Load()
		c.equal("the acknowledged documents", c.run(`{"count": %q, "query": {"_id": {"$lt": %d}}}`, collection, n).Get("n").Int(), n)
		c.run(`{"delete": %q, "deletes": [{"q": {"_id": {"$gte": %d}}, "limit": 0}]}`, collection, n)
		c.countPerGroup(collection, plainMap, "compiled", n)
		c.check()
	}
}

func startProcesses(t *testing.T, layout testbed.Layout) (*testbed.Cluster, *cluster) {
	t.Helper()
	layout.Binary, layout.Dir = executable(t), t.TempDir()
	processes, err := testbed.Start(t.Context(), layout)
	must(t, err)
	t.Cleanup(func() { must(t, processes.Close()) })
	return processes, connect(t, processes.URI())
}

func TestRolesRestartInAnyOrderAndDataFlowsWithoutConfigServers(t *testing.T) {
	processes, c := startProcesses(t, testbed.Layout{Shards: 3})
	c.spread("c", "k", 300, 600)
	c.fill("c", 1000)

	must(t, processes.Config[0].Kill())
	must(t, c.insertRange("c", 1000, 1100))
	c.countPerGroup("c", plainMap, "compiled", 1100)

	for _, p := range processes.Processes() {
		must(t, p.Kill())
	}
	for _, p := range processes.Processes() { // the router comes first
		must(t, p.Start())
	}
	c = connect(t, c.uri)
	c.countPerGroup("c", plainMap, "compiled", 1100)
	c.check()
}

func TestMembersAreReplacedUnderLoad(t *testing.T) {
	processes, c := startProcesses(t, testbed.Layout{Members: 3})
	stop := c.meanwhile(func(i int) error { return c.insertRange("c", 10*i, 10*i+10) })
	for _, old := range processes.Shard["shard0"] { // one of them leads
		fresh, err := processes.NewMember("shard0", "shard", "--name", "shard0", "--join")
		must(t, err)
		must(t, fresh.Start())
		processes.Shard["shard0"] = append(processes.Shard["shard0"], fresh)
		c.admin(`{"addMember": %q, "shard": "shard0"}`, fresh.Address)
		c.admin(`{"removeMember": %q, "shard": "shard0"}`, old.Address)
		c.await("the catalog has the new members", func() bool {
			hosts := c.admin(`{"listShards": 1}`).Get("shards").String()
			return strings.Contains(hosts, fresh.Address) && !strings.Contains(hosts, old.Address)
		})
		must(t, old.Stop())
	}
	c.equal("the count", int64(10*stop()), c.count("c", `{}`))
	c.check()
}

func TestServersRefuseWhatIsUnsafe(t *testing.T) {
	processes, c := startProcesses(t, testbed.Layout{})
	shard, config := processes.Shard["shard0"][0], processes.Config[0]
	refused := func(words string, args ...string) {
		t.Helper()
		output, err := exec.CommandContext(t.Context(), executable(t), args...).CombinedOutput()
		if _, failed := errors.AsType[*exec.ExitError](err); !failed || !strings.Contains(string(output), words) {
			t.Errorf("tranche %v ended with %v and said %q, want a failure with %q", args, err, output, words)
		}
	}
	free, dir := testbed.FreeAddress(), t.TempDir()
	refused("only to loopback", "dev", "--dir", dir, "--listen", "0.0.0.0:0")
	refused("only to loopback", "router", "--config", config.Address, "--listen", ":0")
	refused("only to loopback", "shard", "--name", "s", "--dir", dir, "--listen", "[::]:0")
	refused("only to loopback", "config", "--dir", dir, "--listen", "0.0.0.0:0")
	refused("in use", "shard", "--name", "shard0", "--dir", shard.Dir(), "--listen", free)

	other, _ := startProcesses(t, testbed.Layout{})
	c.refuses("admin", `{"addShard": "`+other.Shard["shard0"][0].Address+`"}`, 20, "belongs to cluster")

	must(t, shard.Stop())
	refused("shard0", "shard", "--name", "another", "--dir", shard.Dir(), "--listen", free)
	refused("shard0", "config", "--dir", shard.Dir(), "--listen", free)
	refused("shard0", "dev", "--dir", shard.Dir(), "--listen", free)
	must(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("not a database"), 0o600))
	refused("choose an empty directory", "config", "--dir", dir, "--listen", free)
}

func TestAShardThatDiesInAMoveDoesNotHoldUpItsPartner(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits until the config server gives the shard up")
	}
	processes, c := startProcesses(t, testbed.Layout{Shards: 3})
	c.spread("c", "k", 500)
	c.fill("c", 1000)
	throttle := func(mebibytes float64) {
		_, err := c.try("config", `{"update": "settings", "updates": [{"q": {"_id": "throttle"}, "u": {"value": %g}}]}`, mebibytes)
		must(t, err)
	}
	throttle(0.001) // a minute for the chunk
	doomed := make(chan error)
	go func() {
		_, err := c.try("admin", `{"moveChunk": "test.c", "find": {"k": 0}, "to": "shard2"}`)
		doomed <- err
	}()
	c.await("the move is under way", func() bool { return !c.admin(`{"clusterStatus": 1}`).Get("moves").Doc().IsEmpty() })
	recipient := processes.Shard["shard2"][0]
	must(t, recipient.Kill())
	throttle(0)

	c.move("c", "k", 0, 1)
	c.equal("the documents on shard1", c.run(`{"collStats": "c"}`).Lookup("shards", "shard1", "count").Int(), 1000)
	must(t, recipient.Start())
	if err := <-doomed; err == nil {
		t.Error("the move to the dead shard succeeded")
	}
	c.check()
}

func TestARouterThatMissedAShardsRemovalCarriesOn(t *testing.T) {
	processes, c := startProcesses(t, testbed.Layout{Shards: 3, Routers: 2})
	stale := connect(t, "mongodb://"+processes.Router[1].Address+"/?retryWrites=false")
	for _, collection := range []string{"read", "written"} {
		c.spread(collection, "k", 300, 600)
		stale.fill(collection, 1000)
	}
	c.await("shard1 is drained", func() bool { return c.admin(`{"removeShard": "shard1"}`).Get("state").Str() == "completed" })
	must(t, processes.Shard["shard1"][0].Stop())
	stale.countPerGroup("read", plainMap, "compiled", 1000)
	c.equal("the documents modified", stale.run(`{"update": "written", "updates": [{"q": {}, "u": {"$inc": {"n": 1}}, "multi": true}]}`).Get("nModified").Int(), 1000)
}

package replica

import (
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/replica/transport"
)

func TestGroupFormsOnceAllPeersHaveStarted(t *testing.T) {
	c := newCluster(t, 3)
	c.start("c:1", vfs.NewMem())
	c.start("a:1", vfs.NewMem())
	c.staysLeaderless()
	c.start("b:1", vfs.NewMem())
	c.converge()
}

func TestNothingAcknowledgedIsLostUnderFaults(t *testing.T) {
	for name, size := range map[string]int{"three": 3, "five": 5} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, size)
			c.startAll()
			var writers sync.WaitGroup
			var done atomic.Bool
			defer writers.Wait()
			defer done.Store(true)
			for range 3 {
				writers.Go(func() {
					for ; !done.Load(); time.Sleep(2 * time.Millisecond) {
						c.write(1, 100)
					}
				})
			}
			for _, fault := range rand.New(rand.NewPCG(uint64(size), 0)).Perm(5) {
				leader := c.leader()
				switch fault {
				case 0:
					c.powerCycle(leader)
				case 1:
					c.powerCycle(c.running(leader)[0])
				case 2:
					c.isolate(leader, true)
					c.write(3, 0)
					c.isolate(leader, false)
				case 3:
					leader.stop()
					c.start(leader.name, leader.fs)
				case 4:
					c.powerCycle(c.running()...)
				}
				c.write(10, 0)
			}
			done.Store(true)
			writers.Wait()
			c.converge()
		})
	}
}

func TestDeposedLeaderIsFenced(t *testing.T) {
	c := newCluster(t, 3)
	c.startAll()
	var old *node
	var oldTerm Term
	must(t, c.onLeader(func(n *node, term Term) error { old, oldTerm = n, term; return nil }))
	c.isolate(old, true)
	wantNotLeader(t, old.Confirm(t.Context(), oldTerm))
	eventually(t, "it says why it has no leader", func() bool {
		_, err := old.Lead(t.Context())
		return err != nil && err.Error() == "shard s2 has no leader: 1 of 3 members reachable"
	})
	c.write(1, 0)
	c.isolate(old, false)

	// It leads again, and a write evaluated in its old term reaches the log.
	must(t, c.onLeader(func(n *node, _ Term) error {
		if n != old {
			_ = n.raft.LeadershipTransferToServer(old.self().ID, old.self().Address).Error()
			return &NotLeaderError{}
		}
		return nil
	}))
	const stale = 1 << 40
	wantNotLeader(t, old.Propose(oldTerm, proposal(stale, 0)))
	if err := old.submit(command{term: oldTerm, data: proposal(stale, 0)}); err == nil {
		t.Error("a write from an earlier term was acknowledged")
	}
	c.converge()
	if appliedIDs(t, old.Group)[stale] {
		t.Error("a write from an earlier term was applied")
	}
}

func TestCloseHandsOver(t *testing.T) {
	c := newCluster(t, 3)
	c.tuning.timeout = 5 * time.Second // so that no election starts by itself
	c.start("b:1", vfs.NewMem())
	c.start("c:1", vfs.NewMem())
	c.start("a:1", vfs.NewMem())
	c.converge()
	leader := c.leader()
	c.running(leader)[0].stop()
	eventually(t, "the leader misses a member", func() bool { return count(leader.voters(), leader.reachable) == 2 })
	heir := c.running(leader)[0]
	leader.stop()
	if got := heir.Status().Leader; got != heir.name {
		t.Errorf("the leader is %q, want %s", got, heir.name)
	}
	eventually(t, "the heir misses both", func() bool { return count(heir.voters(), heir.reachable) == 1 })
}

func TestLargeEntriesAreSplitAndCaughtUpFromTheLog(t *testing.T) {
	c := newCluster(t, 3)
	c.tuning.timeout = 500 * time.Millisecond
	for _, name := range c.peers {
		c.start(name, vfs.NewMem())
	}
	c.converge()
	away := c.running(c.leader())[0]
	away.stop()
	c.write(5, 3<<20) // together with the next, more than a message holds
	c.write(1, 5<<20)
	back := c.start(away.name, away.fs)
	c.converge()
	if dir := back.store.Load().dir; dir != statePrefix+"0" {
		t.Errorf("it needed the snapshot in %s", dir)
	}
}

func TestSnapshotReplacesADivergedMember(t *testing.T) {
	c := newCluster(t, 3)
	c.tuning.spanEntries = 10
	c.startAll()
	var old *node
	var term Term
	must(t, c.onLeader(func(n *node, led Term) error { old, term = n, led; return nil }))
	pinned, err := old.Acquire()
	must(t, err)
	release := sync.OnceFunc(pinned.Release)
	defer release()
	behind := old.raft.LastIndex()

	// Its log gets a tail that never commits and that reaches past the snapshot.
	c.isolate(old, true)
	var proposers sync.WaitGroup
	for range 500 {
		proposers.Go(func() {
			if err := c.propose(old, term, c.ids.Add(1), 0); err == nil {
				t.Error("an isolated leader acknowledged a write")
			}
		})
	}
	proposers.Wait()
	before := len(idsIn(t, pinned.DB))
	c.outrunLog(behind, old)
	c.isolate(old, false)
	c.converge()

	if old.store.Load() == pinned || len(idsIn(t, pinned.DB)) != before {
		t.Error("the old state was not set aside as it was")
	}
	release()
	eventually(t, "only the present states are left", func() bool {
		for _, n := range c.running() {
			if others, _ := n.foldersBeside(n.store.Load().dir); len(others) > 0 {
				return false
			}
		}
		return true
	})
}

func TestPowerLossWhileInstallingASnapshot(t *testing.T) {
	c := newCluster(t, 3)
	c.tuning.spanEntries = 20
	away := c.running(c.startAll())[0]
	away.stop()
	c.outrunLog(away.raft.LastIndex())
	fs, images := crashPoints(away.fs.(*vfs.MemFS))
	back := c.start(away.name, fs)
	c.converge()
	back.stop()

	// No crash leaves a state that the log does not continue.
	var firstInstalled *vfs.MemFS
	for _, image := range images() {
		g, err := Open(testConfig(image.CrashClone(vfs.CrashCloneCfg{})), &ledger{})
		must(t, err)
		at, err := readPosition(g.store.Load().DB)
		must(t, err)
		if has, _ := g.log.Has(at.index, at.term); !has {
			t.Errorf("the log lacks entry %d, at which the state is", at.index)
		}
		if firstInstalled == nil && g.store.Load().dir != statePrefix+"0" {
			firstInstalled = image
		}
		appliedIDs(t, g)
		must(t, g.Close())
	}
	if firstInstalled == nil {
		t.Fatal("no snapshot was installed")
	}
	// A new term, since a leader trusts a member to keep what it has confirmed.
	for _, n := range c.running() {
		n.stop()
		c.start(n.name, n.fs)
	}
	c.start(away.name, firstInstalled)
	c.converge()
}

func TestLogIsKeptDuringATransfer(t *testing.T) {
	c := newCluster(t, 3)
	c.tuning.spanEntries = 10
	n := c.startAll()
	state := n.store.Load()
	meta, data, err := n.snapshots.Open(presentID)
	must(t, err)
	c.write(60, 0)
	// On a busy machine it may be deposed, fall behind and get a snapshot itself.
	if has, _ := n.log.Has(meta.Index, meta.Term); !has && n.store.Load() == state {
		t.Error("the log was truncated past a snapshot in transit")
	}
	must(t, data.Close())
	c.outrunLog(meta.Index)
}

func TestEmptyMemberCannotVoteAwayCommittedData(t *testing.T) {
	c := newCluster(t, 3)
	c.startAll()
	stale := c.running(c.leader())[0]
	stale.stop()
	c.write(5, 0)
	holders := c.running()
	holders[0].stop()
	holders[1].stop()

	// Of the two copies one is lost and one is away. The rest must wait for it.
	c.start(stale.name, stale.fs)
	c.start(holders[0].name, vfs.NewMem())
	c.staysLeaderless()
	c.start(holders[1].name, holders[1].fs)
	c.converge()
	eventually(t, "the lost member is out", func() bool { return len(c.leader().servers()) == 3 })
}

func TestEmptyMajorityFoundsNoNewGroup(t *testing.T) {
	c := newCluster(t, 3)
	c.startAll()
	var survivor *node
	for _, n := range c.running() {
		if n.stop(); n.name == "c:1" {
			survivor = n
		}
	}
	c.start("a:1", vfs.NewMem())
	c.start("b:1", vfs.NewMem())
	c.staysLeaderless()
	c.start(survivor.name, survivor.fs)
	c.staysLeaderless()
}

func TestGrowAndShrink(t *testing.T) {
	c := newCluster(t, 1)
	c.tuning.spanEntries = 10
	first := c.startAll()
	c.outrunLog(1)
	first.stop()
	first = c.start("moved:1", first.fs, func(c *Config) { c.Peers = nil })
	add := func(name string) error {
		return c.onLeader(func(n *node, _ Term) error { return n.AddMember(t.Context(), name) })
	}
	remove := func(name string) error {
		return c.onLeader(func(n *node, _ Term) error { return n.RemoveMember(t.Context(), name) })
	}
	wantCode(t, remove(first.name), dberr.IllegalOperation)
	wantCode(t, remove("nobody:1"), dberr.BadValue)
	wantCode(t, add("nobody:1"), dberr.HostUnreachable)
	for _, name := range []string{"b:1", "c:1"} {
		c.start(name, vfs.NewMem(), joining)
		must(t, add(name))
		must(t, add(name))
	}
	c.converge()

	leader := c.leader()
	eventually(t, "the leader is removed", func() bool {
		err := remove(leader.name)
		return err == nil || dberr.Is(err, dberr.BadValue) // after an unknown outcome
	})
	leader.stop()
	c.converge()
	for _, m := range c.leader().Status().Members {
		if m.Address == leader.name || !m.Voter {
			t.Errorf("unexpected member %+v", m)
		}
	}
}

func wantCode(t *testing.T, err error, code dberr.Code) {
	t.Helper()
	if !dberr.Is(err, code) {
		t.Errorf("got %v, want %v", err, code)
	}
}

func TestOtherGroupsAreRefused(t *testing.T) {
	c := newCluster(t, 1)
	ours := c.startAll()
	namesake := c.start("b:1", vfs.NewMem(), func(c *Config) { c.Peers = nil })
	c.start("c:1", vfs.NewMem(), joining, func(c *Config) { c.Name = "shard s3" })
	wantCode(t, ours.AddMember(t.Context(), "b:1"), dberr.IllegalOperation)
	wantCode(t, ours.AddMember(t.Context(), "c:1"), dberr.IllegalOperation)
	for id, want := range map[raft.ServerID]string{namesake.identity.member: "another group", "SOMEONE": "another member"} {
		if _, err := ours.transport.Probe(transport.Address(id, "b:1")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWritesAreRefusedWhenNoMajorityHasRoom(t *testing.T) {
	c := newCluster(t, 3)
	followers := c.running(c.startAll())
	for _, free := range []uint64{1, 1 << 20} {
		for _, n := range followers {
			n.fs.(*vfs.MemFS).TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 20, AvailBytes: free})
		}
		eventually(t, "the leader knows", func() bool { return dberr.Is(c.leader().CheckSpace(), dberr.OutOfDiskSpace) == (free == 1) })
	}
}

func TestBadPeersAreRefused(t *testing.T) {
	for want, peers := range map[string][]string{
		"own address": {"x:1", "y:1"},
		"repeated":    {"here:1", "here:1"},
		"no means":    {"here:1", "x:1"},
		"limit":       append(strings.Fields("1 2 3 4 5 6 7"), "here:1"),
	} {
		c := testConfig(vfs.NewMem())
		c.Peers = peers
		if _, err := Open(c, &ledger{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("peers %v: got %v, want %q", peers, err, want)
		}
	}
}

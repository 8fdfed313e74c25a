package replica

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tranchedb/tranche/internal/dberr"
)

func TestPowerLossKeepsAcknowledgedProposals(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	fs := vfs.NewCrashableMem()
	var ids atomic.Uint64
	var durable []uint64
	for round := range 12 {
		c := testConfig(fs)
		c.tuning.spanBytes = 40 << 10
		g, term := openAlone(t, c)
		found := appliedIDs(t, g)
		for _, id := range durable {
			if !found[id] {
				t.Fatalf("round %d: acknowledged proposal %d is lost", round, id)
			}
		}

		var writers sync.WaitGroup
		acknowledged, crashed := make(chan uint64), make(chan struct{})
		for range 4 {
			writers.Go(func() {
				for id := ids.Add(1); g.Propose(term, proposal(id, 500)) == nil; id = ids.Add(1) {
					select {
					case acknowledged <- id:
					case <-crashed:
						return
					}
				}
			})
		}
		for range rng.IntN(300) {
			durable = append(durable, <-acknowledged)
		}
		fs = fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * (round % 3), RNG: rng})
		close(crashed)
		writers.Wait()
		must(t, g.Close())
	}
}

// crashPoints returns a file system that keeps, before each of its syncs, what
// a power loss at that moment would leave.
func crashPoints(mem *vfs.MemFS) (fs vfs.FS, images func() []*vfs.MemFS) {
	var mu sync.Mutex
	var taken []*vfs.MemFS
	fs = errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
			mu.Lock()
			defer mu.Unlock()
			taken = append(taken, mem.CrashClone(vfs.CrashCloneCfg{}))
		}
		return nil
	}))
	return fs, func() []*vfs.MemFS {
		mu.Lock()
		defer mu.Unlock()
		return taken
	}
}

func TestPowerLossWhileFounding(t *testing.T) {
	fs, images := crashPoints(vfs.NewCrashableMem())
	openAlone(t, testConfig(fs))
	for _, image := range images() {
		g, term := openAlone(t, testConfig(image))
		must(t, g.Propose(term, proposal(1, 0)))
		must(t, g.Close())
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	g, term := openAlone(t, testConfig(vfs.NewMem()))
	if err := g.Propose(term, proposal(refusedID, 0)); !errors.Is(err, errRefused) {
		t.Errorf("a refused proposal returned %v", err)
	}
	if err := g.Propose(term, make([]byte, MaxProposalSize+1)); !dberr.Is(err, dberr.BSONObjectTooLarge) {
		t.Errorf("an oversized proposal returned %v", err)
	}
	// This is what reaches the log when the term ends just after Propose checks it.
	wantNotLeader(t, g.submit(command{term: term - 1, data: proposal(1, 0)}))
	wantNotLeader(t, g.Propose(term+1, proposal(2, 0)))
	wantNotLeader(t, g.Confirm(t.Context(), term-1))
	must(t, g.Propose(term, proposal(3, 0)))
	if got := appliedIDs(t, g); len(got) != 1 || !got[3] {
		t.Errorf("applied %v, want only 3", got)
	}
}

func wantNotLeader(t *testing.T, err error) {
	t.Helper()
	if _, ok := errors.AsType[*NotLeaderError](err); !ok {
		t.Errorf("got %v, want a NotLeaderError", err)
	}
}

func TestLogIsTruncated(t *testing.T) {
	for name, limits := range map[string]tuning{"bytes": {spanBytes: 10 << 10}, "entries": {spanEntries: 10}} {
		t.Run(name, func(t *testing.T) {
			c := testConfig(vfs.NewMem())
			c.tuning = limits
			// No single run fills a span.
			for run := range uint64(10) {
				g, term := openAlone(t, c)
				for i := range uint64(4) {
					must(t, g.Propose(term, proposal(4*run+i, 1<<10)))
				}
				eventually(t, "the log is short", func() bool {
					first, last := g.log.Bounds()
					return last-first < 25
				})
				must(t, g.Close())
			}
			if g, _ := openAlone(t, c); len(appliedIDs(t, g)) != 40 {
				t.Errorf("%d of 40 proposals are left", len(appliedIDs(t, g)))
			}
		})
	}
}

func TestHalfADirectoryIsRefused(t *testing.T) {
	for lost, want := range map[string]string{logDir: "log is lost", statePrefix + "0": "state cannot be opened"} {
		c := testConfig(vfs.NewMem())
		g, _ := openAlone(t, c)
		must(t, g.Close())
		must(t, c.FS.RemoveAll(g.path(lost)))
		for range 2 {
			if _, err := Open(c, &ledger{}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("without %s: got %v, want %q", lost, err, want)
			}
		}
	}
}

func TestCloseEndsLeadingAndWaitsForReaders(t *testing.T) {
	g, term := openAlone(t, testConfig(vfs.NewMem()))
	must(t, g.Propose(term, proposal(1, 0)))
	s, err := g.Acquire()
	must(t, err)
	closed := make(chan error, 1)
	g.WhileLeading(t.Context(), func(ctx context.Context, led Term) {
		if led != term {
			t.Errorf("led term %d, want %d", led, term)
		}
		go func() { closed <- g.Close() }()
		<-ctx.Done()
	})
	wantNotLeader(t, g.Propose(term, proposal(2, 0)))
	eventually(t, "Acquire fails", func() bool {
		other, err := g.Acquire()
		if err == nil {
			other.Release()
		}
		return dberr.Is(err, dberr.ShutdownInProgress)
	})
	if !idsIn(t, s.DB)[1] {
		t.Error("the pinned store lost its data")
	}
	s.Release()
	must(t, <-closed)
}

func TestReadPathDoesNotAllocate(t *testing.T) {
	g, _ := openAlone(t, testConfig(vfs.NewMem()))
	ctx := t.Context()
	if n := testing.AllocsPerRun(10_000, func() {
		term, _ := g.Lead(ctx)
		s, _ := g.Acquire()
		s.Release()
		if g.Confirm(ctx, term) != nil || g.CheckSpace() != nil {
			t.Error("the group is not serving")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestNearlyFullDisk(t *testing.T) {
	fs := vfs.NewMem()
	free := func(bytes uint64) { fs.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 10 << 20, AvailBytes: bytes}) }
	free(100 << 10)
	g, term := openAlone(t, testConfig(fs))
	if err := g.CheckSpace(); !dberr.Is(err, dberr.OutOfDiskSpace) {
		t.Errorf("CheckSpace returned %v", err)
	}
	must(t, g.Propose(term, proposal(1, 0)))

	free(5 << 20)
	hasBallast := func() bool {
		info, err := fs.Stat(g.path(ballastFile))
		return err == nil && info.Size() > 0
	}
	eventually(t, "space has returned", func() bool { return g.CheckSpace() == nil && hasBallast() })
	free(0)
	g.space.dropBallast()
	if hasBallast() || g.CheckSpace() == nil {
		t.Error("a full disk kept its ballast or accepts writes")
	}
}

func TestCommandEncoding(t *testing.T) {
	c := command{term: 7, seconds: 0x01020304, data: []byte{0xff}}
	encoded := c.encode()
	if got, want := fmt.Sprintf("%x", encoded), "0100"+"0000000000000007"+"01020304"+"ff"; got != want {
		t.Errorf("encoded as %s, want %s", got, want)
	}
	encoded[0]++
	if _, err := decodeCommand(encoded); err == nil {
		t.Error("decoded an unknown version")
	}
	if got := c.after(5).Wall(); !got.Equal(time.Unix(0x01020304, 0)) {
		t.Errorf("the clock reads %v", got)
	}
	if ahead := Timestamp(1 << 60); c.after(ahead) != ahead+1 {
		t.Error("the clock went back")
	}
}

func BenchmarkPropose(b *testing.B) {
	for _, size := range []int{200, 100 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := testConfig(nil)
			c.Dir, c.MemTableSize = b.TempDir(), 0
			g, term := openAlone(b, c)
			data := proposal(refusedID, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				if err := g.Propose(term, data); !errors.Is(err, errRefused) {
					b.Fatal(err)
				}
			}
		})
	}
}

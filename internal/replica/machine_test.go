package replica

import (
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"
)

var showLogs = flag.Bool("logs", false, "show the members' logs")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// ledger is a machine that counts how often each proposal was applied. A
// proposal is an id and padding.
type ledger struct{ last Timestamp }

var errRefused = errors.New("refused")

const refusedID = 1<<64 - 1

func proposal(id uint64, padding int) []byte {
	return append(binary.BigEndian.AppendUint64(nil, id), make([]byte, padding)...)
}

func (*ledger) Load(pebble.Reader) error { return nil }

func (l *ledger) Apply(e Entry, db pebble.Reader, b *pebble.Batch, commit func()) error {
	if e.Time <= l.last {
		panic(fmt.Sprintf("timestamp %d follows %d", e.Time, l.last))
	}
	l.last = e.Time
	key, times := append([]byte{'k'}, e.Data[:8]...), byte(1)
	if old, closer, err := db.Get(key); err == nil {
		times += old[0]
		closer.Close()
	}
	if err := b.Set(key, append([]byte{times}, e.Data[8:]...), nil); err != nil {
		panic(err)
	}
	if binary.BigEndian.Uint64(e.Data) == refusedID {
		return errRefused
	}
	commit()
	return nil
}

// idsIn returns the proposals in db, and fails the test if one was applied twice.
func idsIn(t testing.TB, db pebble.Reader) map[uint64]bool {
	t.Helper()
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: []byte{'k'}})
	must(t, err)
	defer it.Close()
	ids := map[uint64]bool{}
	for it.First(); it.Valid(); it.Next() {
		id := binary.BigEndian.Uint64(it.Key()[1:])
		if times := it.Value()[0]; times != 1 {
			t.Errorf("proposal %d was applied %d times", id, times)
		}
		ids[id] = true
	}
	must(t, it.Error())
	return ids
}

func appliedIDs(t testing.TB, g *Group) map[uint64]bool {
	t.Helper()
	s, err := g.Acquire()
	must(t, err)
	defer s.Release()
	return idsIn(t, s.DB)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for a condition, for far longer than it should take.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func testConfig(fs vfs.FS) Config {
	logger := slog.New(slog.DiscardHandler)
	if *showLogs {
		logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	return Config{Name: "shard s2", Dir: "/data/member", FS: fs, Address: "here:1", MemTableSize: 1 << 20, Logger: logger}
}

// openAlone opens a group of one and waits until it leads.
func openAlone(t testing.TB, c Config) (*Group, Term) {
	t.Helper()
	g, err := Open(c, &ledger{})
	must(t, err)
	t.Cleanup(func() { must(t, g.Close()) })
	term, err := g.Lead(t.Context())
	must(t, err)
	return g, term
}

package raftlog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"pgregory.net/rapid"
)

type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func open(fs vfs.FS) (*Log, error) { return Open(fs, "log", quietLogger{pebble.DefaultLogger}) }

// TestLogMatchesModel checks, among the rest, that every write survives a
// power loss that directly follows it.
func TestLogMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		fs := vfs.NewCrashableMem()
		l, err := open(fs)
		must(err)
		defer func() { must(l.Close()) }()
		model := map[uint64]raft.Log{}
		var first, last, term uint64
		drop := func(from, to uint64) {
			maps.DeleteFunc(model, func(i uint64, _ raft.Log) bool { return from <= i && i <= to })
		}
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				term++
				var logs []*raft.Log
				for i := range rapid.Uint64Range(1, 5).Draw(t, "entries") {
					e := raft.Log{Index: last + 1 + i, Term: term, Data: fmt.Append(nil, term, i)}
					logs, model[e.Index] = append(logs, &e), e
				}
				must(l.StoreLogs(logs))
			},
			"truncate": func(t *rapid.T) {
				index := rapid.Uint64Range(0, last).Draw(t, "before")
				must(l.TruncateBefore(index))
				drop(0, max(index, 1)-1)
			},
			"conflict": func(t *rapid.T) {
				if last == 0 {
					t.Skip()
				}
				index := rapid.Uint64Range(first, last).Draw(t, "from")
				must(l.DeleteRange(index, last))
				drop(index, last)
			},
			"anchor": func(t *rapid.T) {
				index := rapid.Uint64Range(max(first, 1), last+5).Draw(t, "at")
				if e, ok := model[index]; ok && rapid.Bool().Draw(t, "matching") {
					must(l.Anchor(index, e.Term))
					return
				}
				term++
				must(l.Anchor(index, term))
				drop(0, index)
				model[index] = raft.Log{Index: index, Term: term, Type: raft.LogNoop}
			},
			"power loss": func(*rapid.T) {
				fs = fs.CrashClone(vfs.CrashCloneCfg{})
				must(l.Close())
				l, err = open(fs)
				must(err)
			},
			"": func(t *rapid.T) {
				first, last = 0, 0
				if indexes := slices.Sorted(maps.Keys(model)); len(indexes) > 0 {
					first, last = indexes[0], indexes[len(indexes)-1]
				}
				if gotFirst, gotLast := l.Bounds(); gotFirst != first || gotLast != last {
					t.Fatalf("bounds are %d to %d, want %d to %d", gotFirst, gotLast, first, last)
				}
				for i := range last + 3 {
					var got raft.Log
					err := l.GetLog(i, &got)
					if want, ok := model[i]; errors.Is(err, raft.ErrLogNotFound) == ok || fmt.Sprint(got) != fmt.Sprint(want) {
						t.Fatalf("entry %d is %v (%v), want %v", i, got, err, want)
					}
				}
			},
		})
	})
}

func TestTruncatedEntriesAreNeverCompacted(t *testing.T) {
	l, err := open(vfs.NewMem())
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	for i := uint64(1); i <= 200; i++ {
		err := errors.Join(l.StoreLog(&raft.Log{Index: i, Data: make([]byte, 1<<10)}), l.disk.db.Flush())
		if i%10 == 0 {
			err = errors.Join(err, l.TruncateBefore(i))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if total := l.disk.db.Metrics().Total(); total.TableBytesRead > 0 || total.TablesCount > 1 {
		t.Errorf("compactions read %d bytes, and %d tables are left", total.TableBytesRead, total.TablesCount)
	}
}

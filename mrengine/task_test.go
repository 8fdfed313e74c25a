package mrengine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

func discard(Row) error { return nil }

// endless is a split that only its visitor can end.
var endless = splitFunc(func(_ context.Context, visit func([]byte, document.Doc) error) error {
	for d := parse(`{a: 1}`).Doc(); ; {
		if err := visit([]byte{1}, d); err != nil {
			return err
		}
	}
})

func TestLimitEndsTheScan(t *testing.T) {
	for _, stages := range []string{`{$skip: 1}, {$limit: 2}`, `{$sort: {a: 1}}, {$limit: 3}`} {
		sent, err := runTask(t.Context(), New(Options{}), aggregate(stages), Input{Splits: []Split{endless, endless}, Sorted: true})
		if err != nil || len(sent) != 3 {
			t.Errorf("%s: got %d rows and %v, want 3 rows", stages, len(sent), err)
		}
	}
}

func TestSortedInputMergesWithUnsorted(t *testing.T) {
	q, e := aggregate(`{$sort: {a: -1}}`), New(Options{})
	var tasks []Rows
	for _, in := range []Input{
		{Splits: []Split{memorySplit{0, docs(`{a: 4}, {a: 2}`)}}, Sorted: true},
		{Splits: []Split{memorySplit{2, docs(`{a: 1}, {a: 3}`)}}},
	} {
		sent, err := runTask(t.Context(), e, q, in)
		if err != nil {
			t.Fatal(err)
		}
		tasks = append(tasks, replay(sent))
	}
	got, err := readAll(plan(t, q).Merge(t.Context(), tasks))
	if err != nil {
		t.Fatal(err)
	}
	checkSame(t, "merged", got, docs(`{a: 4}, {a: 3}, {a: 2}, {a: 1}`))
}

func TestCountUsesTheKnownNumber(t *testing.T) {
	for _, c := range []struct {
		stages document.Doc
		known  int64
		want   string
	}{
		{Count(nil, 0, 0), 70, `{n: 140}`},
		{Count(nil, 0, 0), 0, ``},
		{Count(nil, 100, 50), 70, `{n: 40}`},
		{list(`{$match: {}}, {$group: {_id: 1, n: {$sum: 1}}}`), 70, `{_id: 1, n: 140}`},
		{list(`{$group: {_id: 1, n: {$sum: 2}}}`), 70, `{_id: 1, n: 4}`},
		{list(`{$match: {a: 1}}, {$count: 'n'}`), 70, `{n: 2}`},
	} {
		q := Query{Pipeline: c.stages}
		in := Input{Splits: []Split{memorySplit{0, docs(`{a: 1}`)}}, Count: func() (int64, bool) { return c.known, true }}
		sent, err := runTask(t.Context(), New(Options{}), q, in)
		if err != nil {
			t.Fatal(err)
		}
		got, err := readAll(plan(t, q).Merge(t.Context(), []Rows{replay(sent), replay(sent)}))
		if err != nil {
			t.Fatal(err)
		}
		checkSame(t, c.stages.String(), got, docs(c.want))
	}
}

func TestOneFailureEndsEveryWorker(t *testing.T) {
	broken := errors.New("broken split")
	for want, fail := range map[string]func() error{
		broken.Error():   func() error { return broken },
		"internal fault": func() error { panic("a test's own panic") },
	} {
		failing := splitFunc(func(context.Context, func([]byte, document.Doc) error) error { return fail() })
		for _, splits := range [][]Split{{failing}, {failing, endless}, {endless, failing}} {
			_, err := runTask(t.Context(), New(Options{Workers: 2}), aggregate(`{$count: 'n'}`), Input{Splits: splits})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestEndlessTaskStarvesNoOtherAndCancels(t *testing.T) {
	e := New(Options{Workers: 2})
	ctx, cancel := context.WithCancel(t.Context())
	var hogs sync.WaitGroup
	for _, stages := range []string{`{$count: 'n'}`, `{$match: {a: 2}}`} {
		started := make(chan struct{})
		start := sync.OnceFunc(func() { close(started) })
		hogs.Go(func() {
			in := Input{Splits: []Split{endless, endless}, Progress: func(int64) { start() }}
			if _, err := runTask(ctx, e, aggregate(stages), in); !errors.Is(err, context.Canceled) {
				t.Errorf("%s: got %v, want cancellation", stages, err)
			}
		})
		<-started
	}
	var scanned atomic.Int64
	split := memorySplit{0, slices.Repeat(docs(`{}`), 5000)}
	_, err := runTask(t.Context(), e, aggregate(`{$count: 'n'}`), Input{Splits: []Split{split, split, split}, Progress: func(n int64) { scanned.Add(n) }})
	if err != nil || scanned.Load() != 15000 {
		t.Errorf("scanned %d documents with error %v, want 15000", scanned.Load(), err)
	}
	cancel()
	hogs.Wait()
}

func TestCursorOutlivesThePlanningContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p, err := New(Options{}).Plan(ctx, aggregate(`{$project: {n: {$size: {$range: [0, '$n']}}}}`))
	if cancel(); err != nil {
		t.Fatal(err)
	}
	got, err := readAll(p.Over(t.Context(), docs(`{n: 100000}`)))
	if err != nil {
		t.Fatal(err)
	}
	checkSame(t, "after cancel", got, docs(`{n: 100000}`))
}

func TestBudgetWithoutSpillStore(t *testing.T) {
	e, in := New(Options{Memory: 16 << 10}), Input{Splits: []Split{memorySplit{0, randomDocs(rand.New(rand.NewPCG(1, 0)), 2000)}}}
	for stages, fits := range map[string]bool{`{$sort: {n: 1}}`: false, `{$group: {_id: '$_id'}}`: false, `{$sort: {_id: -1}}, {$limit: 3}`: true, `{$count: 'n'}`: true} {
		_, err := runTask(t.Context(), e, aggregate(stages), in)
		if fits && err != nil || !fits && !dberr.Is(err, dberr.ExceededMemoryLimit) || e.budget.Used() != 0 {
			t.Errorf("%s: got %v with %d bytes held", stages, err, e.budget.Used())
		}
	}
}

// keyedSplit returns n documents with the given number of keys. It shows them without copying.
func keyedSplit(n, keys int) Split {
	var all []byte
	for i := range n {
		all = append(all, document.Build().Int("_id", int64(i)).Str("k", fmt.Sprint("k", i*7919%keys)).Int("n", int64(i%50)).Doc()...)
	}
	key := []byte{1}
	return splitFunc(func(_ context.Context, visit func([]byte, document.Doc) error) (err error) {
		for rest := all; len(rest) > 0 && err == nil; {
			var d document.Doc
			d, rest = document.Cut(rest)
			err = visit(key, d)
		}
		return err
	})
}

func TestGroupAllocatesOnlyForNewKeys(t *testing.T) {
	const n = 20000
	p := plan(t, aggregate(`{$group: {_id: '$k', n: {$sum: '$n'}}}`))
	for _, keys := range []int{10, n} {
		in := Input{Splits: []Split{keyedSplit(n, keys)}}
		got := testing.AllocsPerRun(2, func() {
			if err := p.RunTask(t.Context(), in, discard); err != nil {
				t.Fatal(err)
			}
		})
		if most := keys + 200; got > float64(most) {
			t.Errorf("%d keys took %.0f allocations, want at most %d", keys, got, most)
		}
	}
}

func pointFind(t testing.TB) func() {
	e, ctx := New(Options{}), context.Background()
	q := Query{Pipeline: Find{Filter: parse(`{_id: 0}`).Doc(), Limit: 1}.Pipeline()}
	in, tasks := Input{Splits: []Split{keyedSplit(1, 1)}}, []Rows{rows.Of()}
	return func() {
		shard, err := e.Plan(ctx, q)
		if err != nil || shard.RunTask(ctx, in, discard) != nil {
			t.Fatal("the task failed")
		}
		router, _ := e.Plan(ctx, q)
		merged, _ := router.Merge(ctx, tasks)
		merged.Close()
	}
}

func TestPointFindIsCheap(t *testing.T) {
	if got := testing.AllocsPerRun(10, pointFind(t)); got > 16 {
		t.Errorf("a point find took %.0f allocations", got)
	}
}

func BenchmarkPointFind(b *testing.B) {
	for find := pointFind(b); b.Loop(); {
		find()
	}
}

func BenchmarkTask(b *testing.B) {
	const n = 1 << 20
	counting := MapReduce{Job: script.Job{Map: "function() { emit(this.k, 1) }", Reduce: "function(k, v) { return Array.sum(v) }"}}
	for _, c := range []struct {
		name   string
		stages document.Doc
		keys   int
	}{
		{"group", list(`{$group: {_id: '$k', n: {$sum: 1}}}`), 200},
		{"group-distinct", list(`{$group: {_id: '$k', n: {$sum: 1}}}`), n},
		{"mapReduce", counting.Pipeline(), 200},
		{"sort", list(`{$sort: {k: 1}}`), n},
		{"top", list(`{$sort: {n: 1}}, {$limit: 10}`), 200},
	} {
		b.Run(c.name, func(b *testing.B) {
			p, in := plan(b, Query{Pipeline: c.stages}), Input{Splits: []Split{keyedSplit(n, c.keys)}}
			for b.Loop() {
				if err := p.RunTask(b.Context(), in, discard); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/n, "ns/doc")
		})
	}
}

package mrengine

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

var scripts *script.Host

func TestMain(m *testing.M) {
	script.ServeIfChild()
	scripts = script.NewHost(script.Options{})
	code := m.Run()
	scripts.Close()
	if err := goleak.Find(); err != nil && code == 0 {
		panic(err)
	}
	os.Exit(code)
}

// memorySplit is neighbouring documents, keyed by their positions in the
// collection. Like a real scan, it reuses the memory that it shows them in.
type memorySplit struct {
	first int
	docs  []document.Doc
}

func (s memorySplit) Scan(_ context.Context, visit func([]byte, document.Doc) error) error {
	var key, doc []byte
	for i, d := range s.docs {
		key, doc = binary.BigEndian.AppendUint32(key[:0], uint32(s.first+i)), append(doc[:0], d...)
		if err := visit(key, doc); err != nil {
			return err
		}
	}
	return nil
}

type splitFunc func(ctx context.Context, visit func([]byte, document.Doc) error) error

func (f splitFunc) Scan(ctx context.Context, visit func([]byte, document.Doc) error) error {
	return f(ctx, visit)
}

type memoryStore struct{ created, open atomic.Int64 }

type memoryFile struct {
	bytes.Buffer
	store *memoryStore
}

func (s *memoryStore) Create() (SpillFile, error) {
	s.created.Add(1)
	s.open.Add(1)
	return &memoryFile{store: s}, nil
}

func (f *memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(f.Bytes()).ReadAt(p, offset)
}

func (f *memoryFile) Close() error {
	f.store.open.Add(-1)
	return nil
}

// A layout says how a cluster spreads and runs its collections.
type layout struct {
	tasks, splits, workers int
	memory                 int64
	seed                   uint64
	partitionBytes         int64 // zero for no shuffle
}

var (
	oneSplit  = layout{tasks: 1, splits: 1, workers: 1}
	scattered = layout{tasks: 3, splits: 7, workers: 3}
	spilling  = layout{tasks: 2, splits: 5, workers: 2, memory: 16 << 10}
)

// A cluster plays router and shards over collections in memory.
type cluster struct {
	layout
	engine                      *Engine
	store                       memoryStore
	collections                 map[string][]document.Doc
	reads, broadcasts, reducers int
}

func newCluster(t testing.TB, l layout, collections map[string][]document.Doc) *cluster {
	c := &cluster{layout: l, collections: collections}
	c.engine = New(Options{Scripts: scripts, Memory: l.memory, Workers: l.workers, Spill: &c.store})
	t.Cleanup(func() {
		if held, files := c.engine.budget.Used(), c.store.open.Load(); held != 0 || files != 0 {
			t.Errorf("%d bytes and %d spill files are still held", held, files)
		}
	})
	return c
}

// inputs cuts docs into splits, and deals those to tasks at random.
func (c *cluster) inputs(docs []document.Doc) []Input {
	inputs, random := make([]Input, c.tasks), rand.New(rand.NewPCG(c.seed, 1))
	for i := range c.splits {
		lo, hi, in := i*len(docs)/c.splits, (i+1)*len(docs)/c.splits, &inputs[random.IntN(c.tasks)]
		in.Splits = append(in.Splits, memorySplit{lo, docs[lo:hi]})
		in.Adjoins = func(i int) bool {
			before := in.Splits[i-1].(memorySplit)
			return before.first+len(before.docs) == in.Splits[i].(memorySplit).first
		}
	}
	return inputs
}

func (c *cluster) Read(ctx context.Context, collection string, q Query) (Rows, error) {
	c.reads++
	q.Collections = c
	router, err := c.engine.Plan(ctx, q)
	if err != nil {
		return nil, err
	}
	if router, err = router.WithBroadcast(ctx, collection); err != nil {
		return nil, err
	}
	q.Collections, q.Broadcast = nil, NewBroadcast(router.Broadcast())
	defer q.Broadcast.Close()
	if q.Broadcast != nil {
		c.broadcasts++
	}
	var results [][]Row
	for _, in := range c.inputs(c.collections[collection]) {
		sent, err := runTask(ctx, c.engine, q, in)
		if err != nil {
			return nil, err
		}
		results = append(results, sent)
	}
	for router.Groups() && c.partitionBytes > 0 && err == nil {
		if router, err = router.NextRound(ctx); err == nil {
			q.Round = router.Round()
			results, err = c.shuffle(ctx, q, results)
		}
	}
	if err != nil {
		return nil, err
	}
	var tasks []Rows
	for _, sent := range results {
		tasks = append(tasks, replay(sent))
	}
	return router.Merge(ctx, tasks)
}

// Indexed has _id alone indexed.
func (c *cluster) Indexed(_ context.Context, _, path string) (bool, error) { return path == "_id", nil }

func (c *cluster) shuffle(ctx context.Context, q Query, partials [][]Row) (results [][]Row, err error) {
	var tapes []*Tape
	var samples []Row
	for _, sent := range partials {
		tape := c.engine.NewTape()
		defer tape.Close()
		err := rows.Each(ctx, replay(sent), tape.Add)
		if err == nil {
			err = Samples(tape, func(row Row) { samples = append(samples, cloneRow(row)) })
		}
		if tapes = append(tapes, tape); err != nil {
			return nil, err
		}
	}
	for i, p := range partition(samples, c.partitionBytes) {
		var sources []Rows
		for _, tape := range tapes {
			sources = append(sources, tape.Within(p.Keys))
		}
		reducer, err := c.engine.Plan(ctx, q)
		if err != nil {
			return nil, err
		}
		var sent []Row
		if err := reducer.Reduce(ctx, i, sources, keepIn(&sent)); err != nil {
			return nil, err
		}
		results, c.reducers = append(results, sent), c.reducers+1
	}
	return results, nil
}

func cloneRow(row Row) Row { return Row{Key: bytes.Clone(row.Key), Doc: row.Doc.Clone()} }

func keepIn(sent *[]Row) func(Row) error {
	return func(row Row) error {
		if n := len(*sent); n > 0 && bytes.Compare((*sent)[n-1].Key, row.Key) > 0 {
			return errors.New("a task's keys fell")
		}
		*sent = append(*sent, cloneRow(row))
		return nil
	}
}

func runTask(ctx context.Context, e *Engine, q Query, in Input) (sent []Row, err error) {
	shard, err := e.Plan(ctx, q)
	if err != nil {
		return nil, err
	}
	err = shard.RunTask(ctx, in, keepIn(&sent))
	return sent, err
}

// replay yields sent through one buffer, as a connection would.
func replay(sent []Row) Rows {
	var row Row
	return rows.New(func() (Row, error) {
		if len(sent) == 0 {
			return Row{}, io.EOF
		}
		row, sent = Row{Key: append(row.Key[:0], sent[0].Key...), Doc: append(row.Doc[:0], sent[0].Doc...)}, sent[1:]
		return row, nil
	}, func() {})
}

// run returns the result of q over the collection "c".
func (c *cluster) run(q Query) ([]document.Doc, error) {
	return readAll(c.Read(context.Background(), "c", q))
}

func readAll(in Rows, err error) (docs []document.Doc, _ error) {
	if err != nil {
		return nil, err
	}
	defer in.Close()
	err = rows.Each(context.Background(), in, func(row Row) error {
		docs = append(docs, row.Doc.Clone())
		return nil
	})
	return docs, err
}

// parse reads JSON in which ' stands for ", and names need no quotes.
func parse(text string) document.Value { return document.MustParseJSON(strictJSON(text)).Get("v") }

func strictJSON(text string) string {
	return `{"v":` + bareName.ReplaceAllString(strings.ReplaceAll(text, "'", `"`), `$1"$2":`) + `}`
}

var bareName = regexp.MustCompile(`([{,]\s*)([$\w.]+):`)

func list(text string) document.Doc { return parse("[" + text + "]").Doc() }

func docs(text string) (all []document.Doc) {
	for v := range list(text).Values() {
		all = append(all, v.Doc())
	}
	return all
}

func aggregate(stages string) Query { return Query{Pipeline: list(stages)} }

func checkSame(t testing.TB, what string, got, want []document.Doc) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(got[i], want[i]) {
			t.Fatalf("%s: row %d is %s, want %s", what, i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: got %d rows, want %d", what, len(got), len(want))
	}
}

package shard

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/internal/spill"
	"github.com/tranchedb/tranche/mrengine"
	"github.com/tranchedb/tranche/shard/internal/colcache"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

var columnSeeds = flag.Uint64("seeds", 6, "how many random histories columns are tried on")

func TestMain(m *testing.M) {
	script.ServeIfChild()
	os.Exit(m.Run())
}

// A columnRig runs queries on the views of a rig, with and without columns.
type columnRig struct {
	*rig
	engine *mrengine.Engine
	cache  *colcache.Cache
	sizes  inputSizes
	// How many documents tasks were given as columns, and how many one by one.
	asColumns, asDocuments atomic.Int64
}

func newColumnRig(t *testing.T, cache int64, o mrengine.Options) *columnRig {
	o.Scripts, o.Spill = script.NewHost(script.Options{}), spill.Dir(t.TempDir())
	t.Cleanup(o.Scripts.Close)
	return &columnRig{rig: newRig(t), engine: mrengine.New(o), cache: colcache.New(cache), sizes: inputSizes{splitBytes: 4 << 10, segmentDocs: 32, segmentBytes: 3 << 10}}
}

func (r *columnRig) open() *view {
	v := r.view(rigCollection, r.db)
	v.store, v.columns = &replica.Store{DB: r.db}, r.cache
	r.Cleanup(func() { _ = v.snapshot.Close() })
	return v
}

// put writes documents from the id first on, and deletes where one is nil.
func (r *columnRig) put(first int32, docs ...document.Doc) {
	var m mutations
	for i, d := range docs {
		old, err := r.now().document(r.db, keyOf(first+int32(i)))
		r.ok(err)
		m.document(keyOf(first+int32(i)), old, d)
	}
	entry := r.evaluate()
	entry.GetWrite().Mutations = m
	if t := r.now().Transfer; t != nil {
		entry.GetWrite().Move = t.Move
	}
	r.ok(r.apply(entry))
}

type countingSplit struct {
	mrengine.ColumnSplit
	rig *columnRig
}

func (s countingSplit) ScanColumns(ctx context.Context, segment func(*mrengine.Segment) error, visit visitor) error {
	return s.ColumnSplit.ScanColumns(ctx, func(seg *mrengine.Segment) error {
		s.rig.asColumns.Add(int64(seg.Rows))
		return segment(seg)
	}, func(key []byte, d document.Doc) error {
		s.rig.asDocuments.Add(1)
		return visit(key, d)
	})
}

type taskRows []mrengine.Row

func (t *taskRows) Next() (row mrengine.Row, err error) {
	if len(*t) == 0 {
		return row, io.EOF
	}
	row, *t = (*t)[0], (*t)[1:]
	return row, nil
}

func (*taskRows) Close() {}

// answer returns the result of q, or its error, with a task for each of ranges.
func (r *columnRig) answer(v *view, q mrengine.Query, ranges keyspace.Set, columns bool) string {
	plan := func() *mrengine.Plan {
		p, err := r.engine.Plan(r.Context(), q)
		if err != nil {
			r.Fatalf("%s: %v", q.Pipeline, err)
		}
		return p
	}
	var tasks []mrengine.Rows
	for _, keys := range ranges {
		p, rows := plan(), &taskRows{}
		input := mrengine.Input{Splits: []mrengine.Split{pathSplit{v, &path{ranges: keyspace.Set{keys}}}}}
		if columns {
			var err error
			input, err = v.inputOf(p, &path{ranges: keyspace.Set{keys}}, newBatcher(nil, 0), r.sizes)
			r.ok(err)
			input.Progress, input.Count = nil, nil // counts are of the present, and a view may be old
			for i, s := range input.Splits {
				if s, ok := s.(mrengine.ColumnSplit); ok {
					input.Splits[i] = countingSplit{s, r}
				}
			}
		}
		if err := p.RunTask(r.Context(), input, func(row mrengine.Row) error {
			*rows = append(*rows, mrengine.Row{Key: bytes.Clone(row.Key), Doc: row.Doc.Clone()})
			return nil
		}); err != nil {
			return err.Error()
		}
		tasks = append(tasks, rows)
	}
	merged, err := plan().Merge(r.Context(), tasks)
	r.ok(err)
	defer merged.Close()
	var text strings.Builder
	for {
		row, err := merged.Next()
		if err != nil {
			return text.String() + err.Error()
		}
		fmt.Fprintf(&text, "%s %x\n", row.Doc, document.Hash(document.Binary(0, row.Doc), nil)) // the hash tells types apart
	}
}

func (r *columnRig) compare(v *view, q mrengine.Query, ranges keyspace.Set) {
	r.Helper()
	if got, want := r.answer(v, q, ranges, true), r.answer(v, q, ranges, false); got != want {
		r.Fatalf("%s with collation %s\nfrom columns:\n%s\nfrom documents:\n%s", q.Pipeline, q.Collation, got, want)
	}
}

func stages(text string) document.Doc {
	return document.MustParseJSON(`{"v": [` + strings.ReplaceAll(text, "'", `"`) + `]}`).Get("v").Doc()
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

var oddValues = slices.Collect(stages(`null, {'$undefined': true}, {'$minKey': 1}, {'$maxKey': 1}, true, '', 'a', 'A', 'a\u0000', {'$symbol': 'a'},
	'seven77', 'eight888', 'a string of more than sixteen bytes', {'$numberDecimal': '1.0'}, {'$numberDecimal': '2.5'}, 2.5, {'$numberDouble': '-0.0'},
	{'$date': '2001-01-01T00:00:00Z'}, {'$regularExpression': {'pattern': 'a', 'options': ''}}, [], [[1]], {}, {'x': 1}, {'x': [1, 'a']}, [{'x': 2}, {'x': 1.0}]`).Values())

func messyValue(r *rand.Rand) document.Value {
	switch n := r.Int32N(4); r.IntN(12) {
	case 0, 1, 2:
		return document.Int32(n)
	case 3:
		return pick(r, document.Int64(int64(n)), document.Double(float64(n)), document.Double(math.NaN()))
	case 4:
		return document.Missing
	case 5:
		return document.ArrayOf(messyValue(r), messyValue(r), messyValue(r))
	default:
		return pick(r, oddValues...)
	}
}

// messyDoc has a field that rises with its id, one of few values, and some of any, of which one may come twice.
func messyDoc(r *rand.Rand, id int32) document.Doc {
	b := document.Build().Add("_id", document.Int32(id)).Add("a", messyValue(r)).Add("rising", pick(r, document.Int32(id), document.Double(float64(id))))
	b.Add("n", document.Int32(r.Int32N(3))).Add("a_long_name", messyValue(r)).Add("b", messyValue(r))
	if r.IntN(8) == 0 {
		b.Add(pick(r, "a", "b"), messyValue(r))
	}
	return b.Doc()
}

func messyQuery(r *rand.Rand) mrengine.Query {
	field := func() string { return pick(r, "a", "a", "b", "n", "a.x", "a.0", "a_long_name", "absent") }
	// Each F is a field, each P one that an expression can read, V a value and N a number.
	fill := func(choices ...string) string {
		var text strings.Builder
		for _, part := range strings.Split(pick(r, choices...), "#") {
			switch part {
			case "F":
				part = field()
			case "P":
				part = strings.TrimSuffix(field(), ".0")
			case "V":
				part = pick(r, "1", "2.5", "null", "'a'", "'A'", "true", "[]", "{'x': 1}", "{'$minKey': 1}", "{'$numberDouble': 'NaN'}")
			case "N":
				part = fmt.Sprint(r.IntN(300))
			}
			text.WriteString(part)
		}
		return text.String()
	}
	filter := fill(`{}`, `{}`, `{'#F#': #V#}`, `{'#F#': {'$gte': #V#}}`, `{'#F#': {'$lt': #V#}, 'rising': {'$gt': #N#}}`, `{'rising': {'$lte': #N#, '$ne': #V#}}`,
		`{'#F#': {'$nin': [#V#, #V#]}}`, `{'$or': [{'#F#': #V#}, {'#F#': {'$exists': false}}], 'n': {'$lt': 2}}`, `{'#F#': {'$not': {'$gt': #V#}}}`,
		`{'#F#': {'$type': 'double'}}`, `{'#F#': {'$elemMatch': {'$gt': 0}}}`, `{'#F#': {'$size': 3}}`, `{'#F#': {'$regex': '^a'}}`, `{'rising': #N#}`,
		`{'n': 1, '$expr': {'$gt': ['$#P#', '$#P#']}}`, `{'n': {'$gt': 0}, '$expr': {'$divide': [1, '$n']}}`, `{'n': 2, '$where': 'this.rising > #N#'}`)
	q := mrengine.Query{Collation: pick(r, nil, nil, nil, document.MustParseJSON(`{"locale": "en", "strength": 2}`))}
	switch spec := stages(filter).At(0).Doc(); r.IntN(8) {
	case 0:
		q.Pipeline = mrengine.Distinct(spec, field())
	case 1:
		sort := fill(`{}`, `{'#F#': 1}`, `{'rising': -1}`, `{'n': -1, 'b': 1}`, `{'a': 1, 'b': 1}`)
		q.Pipeline = mrengine.Find{Filter: spec, Sort: stages(sort).At(0).Doc(), Limit: pick[int64](r, 0, 1, 5)}.Pipeline()
	case 2:
		q.Pipeline = mrengine.MapReduce{Filter: spec, Job: script.Job{
			Map:    fill(`function() { emit(this.n, typeof this.a + this.rising) }`, `function() { emit(1, this.b.x) }`, `function() { emit(this.n, this.a_long_name === null) }`),
			Reduce: `function(key, values) { return values.join() }`,
		}}.Pipeline()
	default:
		step := func() string {
			return fill(``, ``, ``, ``, `{'$unwind': '$a'},`, `{'$unwind': {'path': '$b', 'includeArrayIndex': 'i', 'preserveNullAndEmptyArrays': true}},`,
				`{'$set': {'b': {'$type': '$#P#'}}},`, `{'$project': {'a.x': 1, 'n': 1}},`, `{'$project': {'a': '$b', 'n': 1}},`, `{'$unset': 'b'},`, `{'$match': {'#F#': {'$ne': #V#}}},`)
		}
		accumulator := func() string {
			return fill(`{'$sum': 1}`, `{'$sum': '$#P#'}`, `{'$avg': '$rising'}`, `{'$min': '$#P#'}`, `{'$push': '$#P#'}`, `{'$last': {'$ifNull': ['$#P#', '$#P#']}}`, `{'$first': '$i'}`,
				`{'$push': {'v': '$#P#', 'w': '$n'}}`, `{'$sum': {'$divide': [6, '$n']}}`, `{'$top': {'output': '$rising', 'sortBy': {'b': 1, '_id': 1}}}`, `{'$last': '$$ROOT'}`)
		}
		id := fill(`null`, `'$#P#'`, `'$#P#'`, `{'k': '$#P#', 'l': '$n'}`, `{'$type': '$#P#'}`, `['$a', '$b', '$n']`, `{'$mod': [7, '$n']}`)
		outputs := fmt.Sprintf(`'s': %s, 't': %s`, accumulator(), accumulator())
		group := pick(r, `{'$group': {'_id': `+id+`, `+outputs+`}}`, `{'$group': {'_id': `+id+`, `+outputs+`}}`, `{'$count': 'n'}`,
			`{'$bucket': {'groupBy': '$a', 'boundaries': [0, 2, 4], 'default': 'other', 'output': {`+outputs+`}}}`)
		q.Pipeline = stages(`{'$match': ` + filter + `},` + step() + step() + group)
	}
	return q
}

func TestColumnsEqualDocuments(t *testing.T) {
	const ids = 300
	for seed := range *columnSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			limit := []int64{1 << 20, 1 << 20, 24 << 10}[seed%3]
			r := newColumnRig(t, limit, mrengine.Options{Workers: 1, Memory: []int64{0, 8 << 10}[seed%2]})
			write := func(first, n int32) {
				docs := make([]document.Doc, n)
				for i := range docs {
					if random.IntN(5) > 0 {
						docs[i] = messyDoc(random, first+int32(i))
					}
				}
				r.put(first, docs...)
			}
			write(0, ids)
			views, move := []*view{r.open()}, uint64(0)
			for range 200 {
				switch n := random.IntN(100); {
				case n < 25:
					write(random.Int32N(ids), 1+random.Int32N(3))
				case n > 92: // a new file, where the next splits will begin
					r.ok(r.db.Flush())
				case n == 25: // away, and back with other documents
					r.ok(r.freeze(move + 1))
					r.decide(move+1, catalog.Move_COMMITTED)
					move += 2
					r.ok(r.begin(move))
					write(ids/2, ids/2)
					r.ok(r.apply(&stored.Entry{Command: &stored.Entry_Seal{Seal: &stored.Transfer{Move: move, State: stored.Transfer_RECEIVED}}}))
					r.decide(move, catalog.Move_COMMITTED)
				case n == 26: // as a snapshot from the leader would, change the data behind the machine's back
					id := random.Int32N(ids)
					r.ok(r.db.Set(r.now().documents.key(keyOf(id)), messyDoc(random, id), nil))
					r.ok(r.Load(r.db))
				}
				views = append(views, r.open())
				cut := keyOf(random.Int32N(ids))
				halves := keyspace.Set{{End: cut}, {Start: cut, End: keyspace.Everything().End}}
				q := messyQuery(random)
				for range 2 {
					v := views[max(0, len(views)-1-pick(random, 0, 0, 0, 1, 5, 30))]
					r.compare(v, q, pick(random, keyspace.All(), keyspace.All(), keyspace.All(), halves, halves[1:]))
				}
				if used := r.cache.Used(); int64(used) > limit {
					t.Fatalf("the cache holds %d bytes of %d", used, limit)
				}
			}
			if r.asColumns.Load() < 10*ids {
				t.Errorf("only %d rows were read from columns", r.asColumns.Load())
			}
		})
	}
}

// fill writes n plain documents.
func (r *columnRig) fill(n int32) {
	var docs []document.Doc
	for id := range n {
		docs = append(docs, document.Build().Add("_id", document.Int32(id)).Int("a", int64(id%7)).Int("b", int64(id%5)).Doc())
	}
	r.put(0, docs...)
}

// decoded returns how many documents a search in some fields read for want of their columns.
func (r *columnRig) decoded(fields ...string) int64 {
	r.asDocuments.Store(0)
	r.compare(r.open(), mrengine.Query{Pipeline: stages(`{'$match': {'` + strings.Join(fields, `': 3, '`) + `': 3}}`)}, keyspace.All())
	return r.asDocuments.Load()
}

func TestAWriteCostsOnlyItsSegment(t *testing.T) {
	r := newColumnRig(t, 1<<20, mrengine.Options{})
	r.fill(320)
	if r.decoded("a"); r.cache.Used() > 0 {
		t.Fatal("a search that may never be repeated made columns")
	}
	if first, second := r.decoded("a"), r.decoded("a"); first != 320 || second != 0 {
		t.Fatalf("two searches decoded %d and %d documents", first, second)
	}
	r.put(100, nil)
	if first, second := r.decoded("a"), r.decoded("a"); first != 31 || second != 0 {
		t.Fatalf("after a delete, two searches decoded %d and %d documents", first, second)
	}
}

func TestALargeScanKeepsWhatFits(t *testing.T) {
	const docs = 6400
	r := newColumnRig(t, 64<<10, mrengine.Options{})
	r.fill(docs)
	r.decoded("a")
	r.decoded("a")
	missed := r.decoded("a")
	if missed == docs || missed < docs/2 {
		t.Fatalf("a repeated search decoded %d of %d documents", missed, docs)
	}
	r.decoded("b")
	if again := r.decoded("a"); again != missed {
		t.Errorf("after one other search it decoded %d documents, not %d", again, missed)
	}
	r.decoded("b")
	r.decoded("b")
	if other := r.decoded("b"); other == docs {
		t.Error("a new workload never got columns")
	}
	for range 3 {
		missed = r.decoded("a", "b")
	}
	if missed == docs {
		t.Error("the columns of one field kept out those of a second")
	}
}

func TestColumnsDrawRandomNumbersForEachRow(t *testing.T) {
	r := newColumnRig(t, 1<<20, mrengine.Options{})
	r.fill(320)
	for _, pipeline := range []string{
		`{'$group': {'_id': {'$rand': {}}}}`,
		`{'$set': {'x': {'$rand': {}}}}, {'$group': {'_id': '$x'}}`,
		`{'$group': {'_id': '$a', 'x': {'$push': {'$rand': {}}}}}, {'$unwind': '$x'}, {'$group': {'_id': '$x'}}`,
	} {
		q := mrengine.Query{Pipeline: stages(pipeline + `, {'$count': 'n'}`)}
		for range 3 {
			r.compare(r.open(), q, keyspace.All())
		}
	}
}

func TestColumnsSurviveASpillWithinARow(t *testing.T) {
	r := newColumnRig(t, 1<<20, mrengine.Options{Memory: 8 << 10})
	var docs []document.Doc
	for id := range int32(1000) {
		tags := stages(`1, 2, 3, 4, 5, 6, 7, 8, 9, ` + fmt.Sprint(id%2))
		docs = append(docs, document.Build().Add("_id", document.Int32(id)).Add("tags", document.Array(tags)).Doc())
	}
	r.put(0, docs...)
	r.compare(r.open(), mrengine.Query{Pipeline: stages(`{'$unwind': '$tags'}, {'$group': {'_id': '$tags', 'ids': {'$push': '$_id'}}}`)}, keyspace.All())
	if n := r.asColumns.Load(); n != 1000 {
		t.Errorf("%d rows were read from columns", n)
	}
}

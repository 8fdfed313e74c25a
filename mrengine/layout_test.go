package mrengine

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script"
)

// Stages over the documents of randomDocs. Most leave the fields k, n, s and a for the next.
var (
	streamingStages = []string{
		`{$match: {n: {$gte: 20}}}`,
		`{$match: {$or: [{s: {$lt: 'w5'}}, {a: 1}]}}`,
		`{$match: {$expr: {$ne: ['$k', '$n']}}}`,
		`{$set: {n: {$add: ['$n', 7]}}}`,
		`{$project: {k: 1, n: 1, a: 1}}`,
		`{$project: {k: '$s', s: 1, n: 1}}`,
		`{$unset: 's'}`,
		`{$unwind: '$a'}`,
		`{$unwind: {path: '$a', includeArrayIndex: 'n', preserveNullAndEmptyArrays: true}}`,
		`{$skip: 9}`,
		`{$limit: 150}`,
		`{$limit: 12}`,
		`{$lookup: {from: 'other', localField: 'a', foreignField: 'k', pipeline: [{$limit: 2}, {$project: {n: 1}}], as: 's'}}`,
		`{$lookup: {from: 'other', let: {k: '$k'}, pipeline: [{$match: {$expr: {$eq: ['$$k', '$k']}}}, {$count: 'n'}], as: 's'}}`,
	}
	blockingStages = []string{
		`{$sort: {k: 1}}`,
		`{$sort: {n: -1, s: 1}}`,
		`{$group: {_id: '$k', n: {$sum: '$n'}, k: {$max: '$s'}}}`,
		`{$group: {_id: '$s', n: {$avg: '$n'}}}`,
		`{$group: {_id: {k: '$k', s: '$s'}, k: {$first: '$n'}, s: {$last: '$_id'}, a: {$push: '$n'}}}`,
		`{$group: {_id: '$k', a: {$push: '$_id'}, s: {$last: '$$ROOT'}}}`,
		`{$sortByCount: '$a'}`,
		`{$bucket: {groupBy: '$n', boundaries: [0, 10, 50], default: -1, output: {a: {$push: '$k'}}}}`,
		`{$bucketAuto: {groupBy: '$n', buckets: 4, output: {a: {$push: '$k'}}}}`,
		`{$facet: {a: [{$sort: {n: 1}}, {$limit: 5}], s: [{$sortByCount: '$s'}]}}`,
		`{$setWindowFields: {partitionBy: {$isNumber: '$k'}, sortBy: {n: 1}, output: {n: {$sum: '$n', window: {documents: [-30, 2]}}, k: {$rank: {}}}}}`,
		`{$unionWith: {coll: 'other', pipeline: [{$limit: 30}]}}`,
	}
)

func randomDocs(r *rand.Rand, n int) (all []document.Doc) {
	// Equal keys of different types show which document gave a group its _id.
	key := func() document.Value {
		i := r.Int32N(12)
		return []document.Value{
			document.Int32(i), document.Int64(int64(i)), document.Double(float64(i)), document.String(fmt.Sprint("k\x00", i)), document.Null, document.Missing,
		}[r.IntN(6)]
	}
	for i := range n {
		b := document.Build().Int("_id", int64(i)).Add("k", key()).Int("n", r.Int64N(100)).Str("s", fmt.Sprint("wW"[r.IntN(2):][:1], r.IntN(90)))
		b.OpenArray("a")
		for range r.IntN(3) {
			b.Push(key())
		}
		all = append(all, b.Doc())
	}
	return all
}

func randomLayout(r *rand.Rand) layout {
	return layout{
		tasks: 1 + r.IntN(4), splits: 1 + r.IntN(12), workers: 1 + r.IntN(4), memory: []int64{0, 2 << 10, 32 << 10}[r.IntN(3)], seed: r.Uint64(),
		partitionBytes: []int64{0, 1, 1 << 10}[r.IntN(3)],
	}
}

// stageByStage runs each stage as a plan of its own, so nothing is optimized, cut or spilled.
func stageByStage(t *testing.T, collections map[string][]document.Doc, q Query) []document.Doc {
	c, all := newCluster(t, oneSplit, collections), collections["c"]
	for s := range q.Pipeline.Values() {
		p, err := c.engine.Plan(t.Context(), Query{Pipeline: document.ArrayOf(s).Doc(), Collation: q.Collation, Collections: c})
		if err == nil {
			all, err = readAll(p.Over(t.Context(), all))
		}
		if err != nil {
			t.Fatalf("%s: %v", q.Pipeline, err)
		}
	}
	return all
}

func TestResultsDoNotDependOnLayout(t *testing.T) {
	spills, broadcasts, reducers := int64(0), 0, 0
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		collections := map[string][]document.Doc{"c": randomDocs(r, r.IntN(300)), "other": randomDocs(r, 60)}
		var stages []string
		for range 1 + r.IntN(5) {
			from := [][]string{streamingStages, blockingStages}[r.IntN(5)/3]
			stages = append(stages, from[r.IntN(len(from))])
		}
		q := aggregate(strings.Join(stages, ","))
		if r.IntN(4) == 0 {
			q.Collation = parse(`{locale: 'en', strength: 2}`).Doc()
		}
		c := newCluster(t, randomLayout(r), collections)
		got, err := c.run(q)
		if err != nil {
			t.Fatalf("seed %d, %s: %v", seed, stages, err)
		}
		checkSame(t, fmt.Sprintf("seed %d, %+v, %s", seed, c.layout, stages), got, stageByStage(t, collections, q))
		spills, broadcasts, reducers = spills+c.store.created.Load(), broadcasts+c.broadcasts, reducers+c.reducers
	}
	if spills == 0 || broadcasts == 0 || reducers == 0 {
		t.Errorf("there were %d spills, %d broadcasts and %d reducers", spills, broadcasts, reducers)
	}
}

func TestMapReduceDoesNotDependOnLayout(t *testing.T) {
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 0))
		collections := map[string][]document.Doc{"c": randomDocs(r, 400)}
		q := Query{Pipeline: MapReduce{Job: script.Job{
			Map:       "function() { emit(this.k, this.n); emit(this.s, 1) }",
			Reduce:    []string{"function(k, v) { return Array.sum(v) }", "function(k, v) { return v.join() }", "function(k, v) { return v.length }"}[seed%3],
			Interpret: seed%2 == 0,
		}}.Pipeline()}
		got, err := newCluster(t, randomLayout(r), collections).run(q)
		if err != nil {
			t.Fatal(err)
		}
		checkSame(t, fmt.Sprint("seed ", seed), got, stageByStage(t, collections, q))
	}
}

func TestSlidingWindowsEqualPlainOnes(t *testing.T) {
	const n = 200
	r := rand.New(rand.NewPCG(1, 0))
	c := newCluster(t, spilling, map[string][]document.Doc{"c": randomDocs(r, n)})
	for range 20 {
		lo := r.IntN(2*n) - n
		hi := lo + r.IntN(n)
		var want []document.Doc
		for i := range n {
			b := document.Build().OpenArray("w")
			for j := max(i+lo, 0); j <= min(i+hi, n-1); j++ {
				b.Int("", int64(j))
			}
			want = append(want, b.Doc())
		}
		for _, kind := range []string{"documents", "range"} {
			stages := fmt.Sprintf(`{$setWindowFields: {sortBy: {_id: 1}, output: {w: {$push: '$_id', window: {%s: [%d, %d]}}}}}, {$project: {_id: 0, w: 1}}`, kind, lo, hi)
			got, err := c.run(aggregate(stages))
			if err != nil {
				t.Fatal(err)
			}
			checkSame(t, stages, got, want)
		}
	}
}

func TestLookupReadsSeldom(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	c := newCluster(t, scattered, map[string][]document.Doc{"c": randomDocs(r, 5000)})
	got, err := c.run(aggregate(`{$lookup: {from: 'c', localField: '_id', foreignField: '_id', as: 'same'}}, {$unwind: '$same'}, {$count: 'n'}`))
	if err != nil {
		t.Fatal(err)
	}
	checkSame(t, "self-join", got, docs(`{n: 5000}`))
	if c.reads > 6 {
		t.Errorf("the join took %d reads", c.reads)
	}
}

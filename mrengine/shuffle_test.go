package mrengine

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script"
)

func TestAHeavyKeyGetsAPartitionToItself(t *testing.T) {
	var samples []Row
	for i := range 100 {
		key := []byte{1, byte(i)}
		if 40 <= i && i < 90 {
			key[1] = 40
		}
		samples = append(samples, Row{Key: key, Doc: document.Build().Int("bytes", 1<<20).Doc()})
	}
	var sizes []int64
	for _, p := range Partitions(samples, 4) {
		sizes = append(sizes, p.Bytes>>20)
	}
	if got := fmt.Sprint(sizes); got != "[25 15 50 10]" {
		t.Errorf("the partitions have %s MiB", got)
	}
}

func TestGroupsWithLongKeysAreShuffledWhole(t *testing.T) {
	var all []document.Doc
	for i := range 600 {
		all = append(all, document.Build().Str("k", fmt.Sprint(i%7, strings.Repeat("x", 300), i%50)).Doc())
	}
	collections, q := map[string][]document.Doc{"c": all}, aggregate(`{$group: {_id: '$k', n: {$sum: 1}}}`)
	c := newCluster(t, layout{tasks: 3, splits: 9, workers: 2, memory: 64 << 10, partitionBytes: 1}, collections)
	got, err := c.run(q)
	if err != nil || c.reducers < 7 {
		t.Fatalf("%d reducers, and the error %v", c.reducers, err)
	}
	checkSame(t, "long keys", got, stageByStage(t, collections, q))
}

func TestAKeyThatOutgrowsMemoryIsReducedInBatches(t *testing.T) {
	const n = 400
	c := newCluster(t, layout{tasks: 2, splits: 20, workers: 1, memory: 1 << 20, partitionBytes: 1 << 20},
		map[string][]document.Doc{"c": randomDocs(rand.New(rand.NewPCG(1, 1)), n)})
	for reduce, want := range map[string]string{
		"v.sort((a, b) => b - a); return v[0]":               "399999.0",
		"var s = 0; while (v.length) s += v.pop(); return s": "79999800000.0",
		"return v.length":                "",
		"return Array.sum(v) / v.length": "",
		"return new Set(v).size":         "",
	} {
		got, err := c.run(Query{Pipeline: MapReduce{Job: script.Job{
			Map:      "function() { for (var i = 0; i < 1000; i++) emit('hot', this._id * 1000 + i); if (!this._id) emit('tail', 0) }",
			Reduce:   "function(k, v) {" + reduce + "}",
			Finalize: "function(k, v) { return {v: v} }",
		}}.Pipeline()})
		switch {
		case want == "" && (!dberr.Is(err, dberr.ExceededMemoryLimit) || !strings.Contains(err.Error(), `"hot"`)):
			t.Errorf("%s: got %v and the error %v", reduce, got, err)
		case want != "" && err != nil:
			t.Errorf("%s: %v", reduce, err)
		case want != "":
			checkSame(t, reduce, got, docs(`{_id: 'hot', value: {v: `+want+`}}, {_id: 'tail', value: {v: 0.0}}`))
		}
	}
}

func TestLargeJoinsReadEachSideOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	collections := map[string][]document.Doc{"c": randomDocs(r, 1500), "other": randomDocs(r, 700)}
	for _, fields := range []string{`localField: 'n', foreignField: 'n'`, `localField: 'a', foreignField: 'a.0'`, `localField: 'k', foreignField: 'a'`} {
		q := aggregate(`{$lookup: {from: 'other', ` + fields + `, as: 'm'}}, {$project: {m: '$m._id'}}`)
		c := newCluster(t, layout{tasks: 2, splits: 3, workers: 1, memory: 64 << 10}, collections)
		got, err := c.run(q)
		if err != nil || c.reads > 6 {
			t.Fatalf("%s: %d reads, and the error %v", fields, c.reads, err)
		}
		checkSame(t, fields, got, stageByStage(t, collections, q))
	}
}

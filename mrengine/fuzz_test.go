package mrengine

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

func samplePipelines() []string {
	all := slices.Concat(streamingStages, blockingStages, []string{
		`{$out: {db: 'd', coll: 'o'}}`,
		`{$merge: {into: {db: 'd', coll: 'o'}, on: ['a'], let: {v: 1}, whenMatched: [{$set: {a: '$$v'}}], whenNotMatched: 'fail'}}`,
		`{$set: {t: {$toDate: {$toLong: '$_id'}}}}, {$setWindowFields: {sortBy: {t: 1}, output: {i: {$integral: {input: '$_id', unit: 'day'}, window: {range: [-1, 0], unit: 'year'}}}}}`,
	})
	for _, c := range examples {
		all = append(all, c.stages)
	}
	return all
}

// checkHarmless checks that a pipeline ends with a client's error or with good BSON.
func checkHarmless(t *testing.T, c *cluster, stages document.Doc) {
	if _, err := UserPipeline(stages); err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	got, err := readAll(c.Read(ctx, "c", Query{Pipeline: stages}))
	if err != nil && dberr.From(err).Code == dberr.InternalError {
		t.Fatalf("%s: %v", stages, err)
	}
	for _, d := range got {
		if err := document.Validate(d, 1000); err != nil {
			t.Fatalf("%s: %v", stages, err)
		}
	}
}

// mutants returns v with each value in it, in turn, replaced by odd.
func mutants(v, odd document.Value) (all []document.Value) {
	if v.Type() != document.TypeObject && v.Type() != document.TypeArray {
		return nil
	}
	for target, inner := range v.Doc().All() {
		for _, replacement := range append(mutants(inner, odd), odd) {
			b := document.Build()
			open(b, "", v.Type())
			for name, kept := range v.Doc().All() {
				if name == target {
					kept = replacement
				}
				b.Add(name, kept)
			}
			all = append(all, b.Doc().At(0))
		}
	}
	return all
}

func TestOddSpecificationsAreHarmless(t *testing.T) {
	c := newCluster(t, oneSplit, garden)
	odd := slices.Collect(list(`null, '', '$', '$$', '$tags', 'a..b', 'a\u0000', -1, 1e300, {$numberLong: '9223372036854775807'},
		{$numberDouble: 'NaN'}, {$numberDouble: '-Infinity'}, {$numberDecimal: '2'}, {}, [], [[]], {a: 1}, true`).Values())
	for _, stages := range samplePipelines() {
		for _, v := range append(odd, document.Missing) {
			for _, mutant := range mutants(document.Array(list(stages)), v) {
				checkHarmless(t, c, mutant.Doc())
			}
		}
	}
}

func FuzzPipeline(f *testing.F) {
	for _, stages := range samplePipelines() {
		f.Add(stages)
	}
	f.Fuzz(func(t *testing.T, stages string) {
		d, err := document.ParseJSON(strictJSON("[" + stages + "]"))
		if err == nil && document.Validate(d, document.MaxStoredDepth) == nil {
			checkHarmless(t, newCluster(t, scattered, garden), d.Get("v").Doc())
		}
	})
}

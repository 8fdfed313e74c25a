package accum

import (
	"context"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/internal/query/number"
)

func parse(json string) document.Value {
	return document.MustParseJSON(`{"v":` + json + `}`).Get("v")
}

// adder runs every function as one that adds up its arguments.
type adder struct{}

func (adder) Function(context.Context, string) (function, error) {
	return func(_ document.Value, args ...document.Value) (document.Value, error) {
		var sum number.Sum
		for _, v := range args {
			sum.Add(v)
		}
		return sum.Total(), nil
	}, nil
}

var (
	groupKey = parse(`{"size": 2}`)
	rows     = parse(`[
		{"k": 2, "v": 4, "o": {"a": 1, "b": 1}, "l": [1, 2]},
		{"k": 5},
		{"k": 1, "v": "x", "o": null, "l": [2.0, 3]},
		{"k": 4, "v": null},
		{"k": 3, "v": 8, "o": {"c": 2, "a": 2}},
		{"k": 0, "v": 4.0}]`)
	// results holds what each spec makes of rows.
	results = map[string]string{
		`{"$sum": "$v"}`:          `16.0`,
		`{"$count": {}}`:          `6`,
		`{"$avg": "$k"}`:          `2.5`,
		`{"$avg": "$none"}`:       `null`,
		`{"$stdDevPop": "$o.a"}`:  `0.5`,
		`{"$stdDevSamp": "$o.c"}`: `null`,
		`{"$min": "$v"}`:          `4`,
		`{"$max": "$v"}`:          `"x"`,
		`{"$first": "$v"}`:        `4`,
		`{"$last": "$o"}`:         `null`,
		`{"$push": "$v"}`:         `[4, "x", null, 8, 4.0]`,
		`{"$addToSet": "$v"}`:     `[4, "x", null, 8]`,
		`{"$concatArrays": "$l"}`: `[1, 2, 2.0, 3]`,
		`{"$setUnion": "$l"}`:     `[1, 2, 3]`,
		`{"$mergeObjects": "$o"}`: `{"a": 2, "b": 1, "c": 2}`,

		`{"$firstN": {"n": "$size", "input": "$v"}}`:                 `[4, null]`,
		`{"$lastN": {"n": 3, "input": "$v"}}`:                        `[null, 8, 4.0]`,
		`{"$minN": {"n": 3, "input": "$v"}}`:                         `[4, 4.0, 8]`,
		`{"$maxN": {"n": 2, "input": "$v"}}`:                         `["x", 8]`,
		`{"$top": {"output": "$v", "sortBy": {"k": -1}}}`:            `null`,
		`{"$bottom": {"output": "$k", "sortBy": {"v": 1}}}`:          `1`,
		`{"$topN": {"n": 2, "output": "$v", "sortBy": {"k": 1}}}`:    `[4.0, "x"]`,
		`{"$bottomN": {"n": 2, "output": "$k", "sortBy": {"k": 1}}}`: `[4, 5]`,

		`{"$accumulator": {"init": "", "accumulate": "", "accumulateArgs": ["$k", 1], "merge": "", "finalize": "", "lang": "js"}}`: `21`,
	}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func compile(spec string) *Accumulator {
	return must(Compile(parse(spec), &expr.Env{Scripts: adder{}}))
}

// feed adds each document from memory that is then overwritten, as a scan's is.
func feed(a *Accumulator, docs []document.Doc) State {
	s := must(a.New(groupKey))
	for _, d := range docs {
		d = d.Clone()
		must(0, s.Add(must(a.Input(d))))
		clear(d)
	}
	return s
}

func TestResults(t *testing.T) {
	var docs []document.Doc
	for row := range rows.Doc().Values() {
		docs = append(docs, row.Doc())
	}
	untested := map[string]bool{}
	for name := range accumulators {
		untested[name] = name != "$median" && name != "$percentile"
	}
	for spec, want := range results {
		if got := must(feed(compile(spec), docs).Result()); !got.Identical(parse(want)) {
			t.Errorf("%s = %v, want %s", spec, got, want)
		}
		name, _ := parse(spec).Doc().First()
		untested[name] = false
	}
	for name, missing := range untested {
		if missing {
			t.Errorf("%s has no example", name)
		}
	}
}

func choice(jsons ...string) *rapid.Generator[document.Value] {
	values := []document.Value{document.Missing}
	for _, json := range jsons {
		values = append(values, parse(json))
	}
	return rapid.SampledFrom(values)
}

// The numbers add up without rounding, so that results must be identical.
var (
	scalars = choice(`null`, `1`, `1.0`, `-2.25`, `2147483647`, `{"$numberLong": "1"}`, `{"$numberLong": "9223372036854775807"}`,
		`{"$numberDecimal": "1.00"}`, `{"$numberDouble": "Infinity"}`, `"a"`, `"b"`, `[1]`, `{"a": 1}`)
	objects   = choice(`null`, `{}`, `{"a": 1}`, `{"c": 7, "a": 2.5}`, `{"b": "text", "c": -3}`)
	lists     = choice(`[]`, `[1, 2]`, `[2.0, null, [1]]`)
	documents = rapid.Custom(func(t *rapid.T) document.Doc {
		return document.Build().Int("k", rapid.Int64Range(0, 4).Draw(t, "k")).
			Add("v", scalars.Draw(t, "v")).Add("o", objects.Draw(t, "o")).Add("l", lists.Draw(t, "l")).Doc()
	})
)

// inPieces accumulates docs along a random tree of merges, with more added after a merge.
func inPieces(t *rapid.T, a *Accumulator, docs []document.Doc, depth int) State {
	if depth == 0 {
		return feed(a, docs)
	}
	cut := rapid.IntRange(0, len(docs)).Draw(t, "cut")
	end := max(cut, len(docs)-rapid.IntRange(0, 1).Draw(t, "tail"))
	s := inPieces(t, a, docs[:cut], depth-1)
	shipped := document.ArrayOf(inPieces(t, a, docs[cut:end], depth-1).Partial()).Doc()
	must(0, document.Validate(shipped, 20))
	must(0, s.Merge(shipped.At(0)))
	clear(shipped)
	for _, d := range docs[end:] {
		must(0, s.Add(must(a.Input(d))))
	}
	return s
}

func TestResultsDoNotDependOnCuts(t *testing.T) {
	for spec := range results {
		a := compile(spec)
		rapid.Check(t, func(t *rapid.T) {
			docs := rapid.SliceOfN(documents, 0, 30).Draw(t, "docs")
			want, got := must(feed(a, docs).Result()), must(inPieces(t, a, docs, 3).Result())
			rounded := strings.Contains(spec, "stdDev") && got.Type() == want.Type() && math.Abs(got.Double()-want.Double()) < 1e-12
			if !got.Identical(want) && !rounded {
				t.Fatalf("%s gave %v in pieces and %v whole", spec, got, want)
			}
		})
	}
}

func TestBadSpecs(t *testing.T) {
	for spec, code := range map[string]dberr.Code{
		`1`:                                      40234,
		`{}`:                                     40234,
		`{"$sum": 1, "$avg": 1}`:                 40238,
		`{"$total": 1}`:                          15952,
		`{"$sum": [1]}`:                          40237,
		`{"$count": 1}`:                          dberr.TypeMismatch,
		`{"$firstN": {"n": 0, "input": 1}}`:      5787908,
		`{"$top": {"output": 1, "sortBy": 1}}`:   5788604,
		`{"$topN": {"output": 1, "sortBy": {}}}`: dberr.FailedToParse,
		`{"$median": {}}`:                        dberr.CommandNotSupported,
	} {
		if _, err := Compile(parse(spec), nil); !dberr.Is(err, code) {
			t.Errorf("%s: got error %v, want code %d", spec, err, code)
		}
	}
}

func TestGatheringIsBounded(t *testing.T) {
	const size = 10 << 20
	row := document.Build().Str("v", strings.Repeat("x", size)).Doc()
	for spec, fails := range map[string]bool{`{"$push": "$v"}`: true, `{"$lastN": {"n": 2, "input": "$v"}}`: false} {
		a := compile(spec)
		s := must(a.New(groupKey))
		var err error
		for i := 0; i <= monoid.MaxSize/size && err == nil; i++ {
			err = s.Add(must(a.Input(row)))
		}
		if dberr.Is(err, dberr.ExceededMemoryLimit) != fails || s.Size() < 2*size {
			t.Errorf("%s: error %v while holding %d bytes", spec, err, s.Size())
		}
	}
}

func TestSteadyAddDoesNotAllocate(t *testing.T) {
	row := rows.Doc().At(0).Doc()
	for _, spec := range []string{
		`{"$sum": "$v"}`, `{"$avg": "$v"}`, `{"$stdDevPop": "$v"}`, `{"$max": "$o"}`, `{"$last": "$o"}`, `{"$addToSet": "$o"}`,
		`{"$top": {"output": "$v", "sortBy": {"k": 1}}}`,
	} {
		a := compile(spec)
		s := feed(a, []document.Doc{row, row})
		if n := testing.AllocsPerRun(10, func() { must(0, s.Add(must(a.Input(row)))) }); n != 0 {
			t.Errorf("%s: %v allocations for each document", spec, n)
		}
	}
}

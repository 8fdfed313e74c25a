package query_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/document/doctest"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

const nan = `{"$numberDouble":"NaN"}`

func TestMatch(t *testing.T) {
	// Each row has a filter, then values of the field a that match it and values that do not.
	for _, c := range [][3]string{
		{`{"a":1}`, `1, 1.0, {"$numberDecimal":"1.00"}, [0,1]`, `"1", true, [[1]], null, []`},
		{`{"a":[1]}`, `[1], [[1],2]`, `1, [1,1], [[[1]]]`},
		{`{"a":null}`, `null, [null]`, `[], 0, {"$undefined":true}`},
		{`{"a.b":null}`, `1, {}, {"b":null}, [{"b":1},{}]`, `[], [1], {"b":[]}, [[{}]]`},
		{`{"a.0":7}`, `[7], {"0":7}, [{"0":7}]`, `[1,7], [[7]]`},
		{`{"a.0.b":7}`, `[{"b":7}], [[{"b":7}]]`, `[1,{"b":7}]`},
		{`{"a":{"x":1,"y":2}}`, `{"x":1.0,"y":2}`, `{"y":2,"x":1}`},
		{`{"a":{"$lt":5}}`, `4, [9,4], {"$numberDouble":"-Infinity"}`, `5, null, "4", ` + nan},
		{`{"a":{"$gte":` + nan + `}}`, nan + `, {"$numberDecimal":"NaN"}`, `1`},
		{`{"a":{"$gt":1,"$lt":3}}`, `2, [0,4]`, `3, [3,4]`},
		{`{"b":{"$gt":{"$minKey":1}}}`, `1`, ``},
		{`{"a":{"$ne":1}}`, `2, [], null`, `1, [1,2]`},
		{`{"a":{"$in":[1,2,3,4,5,6,7,8,null,{"$regularExpression":{"pattern":"^x","options":""}}]}}`, `8.0, null, "xy", [0,3]`, `9, "yx", []`},
		{`{"a":{"$nin":[]}}`, `1, null`, ``},
		{`{"a":{"$all":[1,2]}}`, `[2,3,1]`, `[1], 1`},
		{`{"a":{"$all":[]}}`, ``, `[], 1`},
		{`{"a":{"$all":[{"$elemMatch":{"b":1}},{"$elemMatch":{"b":2}}]}}`, `[{"b":1},{"b":2}]`, `[{"b":1}]`},
		{`{"a":{"$elemMatch":{"$gt":1,"$lt":3}}}`, `[0,2]`, `2, [0,4], [[2]]`},
		{`{"a":{"$elemMatch":{"b":1,"c":1}}}`, `[{"b":1,"c":1}]`, `[{"b":1},{"c":1}], {"b":1,"c":1}`},
		{`{"a":{"$not":{"$gt":1}}}`, `1, "z", []`, `2, [0,2]`},
		{`{"a.b":{"$exists":false}}`, `1, [], [{}]`, `{"b":null}, [{},{"b":1}]`},
		{`{"a":{"$type":["array",16]}}`, `[], 1`, `1.0`},
		{`{"a":{"$size":1}}`, `[[1,2]]`, `1, [[1],2]`},
		{`{"a":{"$mod":[4.9,-1]}}`, `-5, -5.9, {"$numberDecimal":"-1.5"}`, `3, 1e300, "x"`},
		{`{"a":{"$regex":"^A","$options":"i"}}`, `"ab", {"$regularExpression":{"pattern":"^A","options":"i"}}`, `"ba", 1`},
		{`{"a":{"$bitsAllSet":[0,200]}}`, `-1`, `1, -2, -1.5`},
		{`{"a":{"$bitsAnySet":6}}`, `2, 4.0, {"$binary":{"base64":"BA==","subType":"00"}}`, `9`},
		{`{"a":{"$bitsAllClear":6}}`, `9`, `2, "x"`},
		{`{"a":{"$bitsAnyClear":{"$binary":{"base64":"AAE=","subType":"00"}}}}`, `255`, `256`},
		{`{"$or":[{"a":1},{"a":[2]}],"$comment":"x"}`, `1, [2]`, `2`},
		{`{"$nor":[{"a":1},{"a.b":1}]}`, `2`, `1, {"b":1}`},
		{`{"$expr":{"$gt":[{"$divide":[1,"$a"]},0]},"a":{"$ne":0}}`, `1`, `0, -1`},
		{`{"$sampleRate":1}`, `1`, ``},
		{`{"$sampleRate":0}`, ``, `1`},
	} {
		checkMatches(t, c[0], c[1], c[2])
	}
}

func checkMatches(t *testing.T, spec, matching, others string) {
	t.Helper()
	f := compileFilter(t, json(spec), nil)
	for i, values := range []string{matching, others} {
		for _, v := range doctest.Values(values) {
			if got := matches(t, f, document.Build().Add("a", v).Doc()); got != (i == 0) {
				t.Errorf("%s on a = %s: got %t", spec, v, got)
			}
		}
	}
}

func TestJSONSchema(t *testing.T) {
	for _, c := range [][3]string{
		{`{"type":["string","boolean"]}`, `"x", true`, `1, ["x"]`},
		{`{"bsonType":"long"}`, `{"$numberLong":"1"}`, `1`},
		{`{"enum":[1,{"x":1,"y":2}]}`, `1.0, {"y":2,"x":1}`, `2, [1]`},
		{`{"minimum":1,"maximum":3,"exclusiveMaximum":true}`, `1, 2.9, "x"`, `0, 3, ` + nan},
		{`{"multipleOf":0.1}`, `0.3, 7, 1e300`, `0.35`},
		{`{"minLength":2,"maxLength":2,"pattern":"^é"}`, `"éé", 1`, `"é", "ab"`},
		{`{"items":{"type":"number"},"minItems":1,"uniqueItems":true}`, `[1,2], "x"`, `[], [1,1.0], [1,"x"]`},
		{`{"items":[{"type":"string"}],"additionalItems":false}`, `[], ["x"]`, `[1], ["x","y"]`},
		{`{"required":["x"],"maxProperties":1}`, `{"x":null}, 1`, `{}, {"x":1,"y":1}`},
		{`{"properties":{"x":{}},"patternProperties":{"^n":{"type":"number"}},"additionalProperties":false}`, `{"x":"s","n1":1}`, `{"n":"s"}, {"y":1}`},
		{`{"dependencies":{"x":["y"],"z":{"minProperties":3}}}`, `{}, {"x":1,"y":1}`, `{"x":1}, {"z":1}`},
		{`{"oneOf":[{"type":"number"},{"minimum":5}]}`, `1, "x"`, `6`},
		{`{"not":{"anyOf":[{"type":"null"},{"allOf":[{"type":"number"},{"minimum":5}]}]}}`, `1, "x"`, `null, 6`},
	} {
		checkMatches(t, `{"$jsonSchema":{"properties":{"a":`+c[0]+`}}}`, c[1], c[2])
	}
}

func TestBadFiltersAreRefused(t *testing.T) {
	for code, specs := range map[dberr.Code]string{
		dberr.BadValue: `{"$x":1}, {"a":{"$x":1}}, {"a":{"$gt":1,"b":1}}, {"$or":[]}, {"$and":[1]}, {"a":{"$in":1}}, {"a":{"$in":[{"$gt":1}]}},
			{"a":{"$not":{}}}, {"a":{"$size":-1}}, {"a":{"$mod":[0,1]}}, {"a":{"$type":0}}, {"a":{"$options":"i"}}, {"a":{"$bitsAllSet":-1}},
			{"a":{"$undefined":true}}, {"a":{"$elemMatch":{"$expr":true}}}, {"a":{"$all":[1,{"$elemMatch":{}}]}}, {"$sampleRate":2},
			{"$where":"true"}, {"$jsonSchema":{"required":[]}}`,
		dberr.FailedToParse:       `{"$jsonSchema":{"format":"email"}}`,
		dberr.CommandNotSupported: `{"$text":{"$search":"x"}}, {"a":{"$near":[0,0]}}, {"a":{"$geoWithin":{}}}`,
		dberr.ExceededMemoryLimit: `{"$or":[` + strings.Repeat(`{"a":{"$regex":"(?:abcdefghijklmnopqrstuvwxyz){1000}"}},`, 100) + `{}]}`,
	} {
		for _, spec := range doctest.Values(specs) {
			if _, err := query.CompileFilter(spec.Doc(), &expr.Env{}); !dberr.Is(err, code) {
				t.Errorf("%.100s: got %v, want code %d", spec, err, code)
			}
		}
	}
}

func TestMatchUsesTheCollation(t *testing.T) {
	for spec, want := range map[string]bool{
		`{"a":"X"}`: true, `{"a":{"$gt":"X"}}`: false, `{"a":{"$in":[1,2,3,4,5,6,7,"X"]}}`: true, `{"a":{"$regex":"X"}}`: false,
	} {
		if got := matches(t, compileFilter(t, json(spec), ignoringCase(t)), json(`{"a":"x"}`)); got != want {
			t.Errorf("%s: got %t", spec, got)
		}
	}
}

func TestOneLongMatchCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	f, err := query.CompileFilter(json(`{"a":{"$ne":1}}`), &expr.Env{Ctx: ctx})
	check(t, err)
	if matched, err := f.Match(json(`{"a":[0` + strings.Repeat(",0", 10000) + `]}`)); matched || !errors.Is(err, context.Canceled) {
		t.Errorf("got %t, %v", matched, err)
	}
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	d := json(`{"_id":5,"a":{"b":7,"c":[1,2,3]},"s":"text","n":2.5}`)
	f := compileFilter(t, json(`{"a.b":{"$gte":7,"$in":[1,2,3,4,5,6,7,8,9]},"a.c":3,"s":"text","n":{"$ne":null}}`), nil)
	p := parsePattern(t, json(`{"a.b":-1,"s":"hashed","n":1}`), nil)
	id, byID, env := parsePattern(t, json(`{"_id":1}`), nil), json(`{"_id":5}`), &expr.Env{}
	s, err := query.CompileSort(json(`{"a.c":-1,"n":1}`), env)
	check(t, err)
	projection, err := query.CompileProject(json(`{"a.b":1,"x":"$n"}`), env)
	check(t, err)
	var keys query.Keys
	var key []byte
	for name, c := range map[string]struct {
		most float64
		run  func()
	}{
		"Match":      {0, func() { _, err = f.Match(d) }},
		"AppendKey":  {0, func() { key, err = p.AppendKey(key[:0], d) }},
		"IndexKeys":  {0, func() { err = p.IndexKeys(d, &keys) }},
		"Sort":       {0, func() { key, err = s.AppendKey(key[:0], d) }},
		"Projection": {0, func() { _, err = projection.Apply(d) }},
		"point read": {7, func() {
			var f *query.Filter
			f, err = query.CompileFilter(byID, env)
			key = f.Bounds(id, false).Ranges[0].Start
		}},
	} {
		if got := testing.AllocsPerRun(10, c.run); got > c.most || err != nil {
			t.Errorf("%s: %v allocations, want at most %v; error %v", name, got, c.most, err)
		}
	}
}

func TestDistinctValues(t *testing.T) {
	d := json(`{"a":[{"b":[1,[2]]},{"b":null},{},[{"b":3}],4]}`)
	for path, want := range map[string]string{"a.b": "[1 [2] null]", "a.0.b": "[1 [2]]", "a.4": "[4]", "z": "[]"} {
		var got []document.Value
		query.DistinctValues(d, path, func(v document.Value) { got = append(got, v) })
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

// FuzzCompile checks that no spec makes a compiler, or what it compiled, panic.
func FuzzCompile(f *testing.F) {
	d := json(`{"a":[1,{"b":[2,"x"]}],"b":{"a":null}}`)
	for _, seed := range doctest.Values(`{"a":{"$elemMatch":{"b":{"$in":[2]}}}}, {"$or":[{"a.1.b":{"$not":{"$lt":"x"}}},{"b":{"$mod":[2,1]}}]},
		{"a":{"$slice":[1,1]},"b.a":1}, {"a.$":1}, {"a.b":-1}, {"$jsonSchema":{"items":[{}],"enum":[{"a":1}]}},
		{"a":{"$all":[1],"$size":2,"$type":"array"},"b.a":{"$exists":true,"$nin":[null],"$bitsAllSet":[0]}},
		{"$nor":[{"a.b":{"$regex":"^x","$options":"i"}},{"$expr":{"$gte":["$a",{"$numberDecimal":"1.5"}]}}]}`) {
		f.Add(seed.Doc().String())
	}
	p, env := parsePattern(f, json(`{"a":1,"b.a":-1}`), nil), &expr.Env{}
	positional := compileFilter(f, json(`{"a":1}`), nil)
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := document.ParseJSON(text) // few mutations of BSON are BSON, and many of JSON are JSON
		if err != nil || document.Validate(spec, document.MaxDepth) != nil {
			return
		}
		if filter, err := query.CompileFilter(spec, env); err == nil {
			_, _ = filter.Match(d)
			filter.Bounds(p, true)
			filter.Bounds(p, false)
			filter.Implies(filter)
		}
		if s, err := query.CompileSort(spec, env); err == nil {
			_, _ = s.AppendKey(nil, d)
		}
		if projection, err := query.CompileFindProjection(spec, positional, env); err == nil {
			if out, err := projection.Apply(d); err == nil {
				check(t, document.Validate(out, 2*document.MaxDepth))
			}
		}
	})
}

func BenchmarkMatch(b *testing.B) {
	d := json(`{"_id":1,"date":{"$date":"2001-01-01T00:00:00Z"},"delay":33,"distance":2176,"origin":"LAS","destination":"PHL"}`)
	f := compileFilter(b, json(`{"delay":{"$gt":30},"origin":"LAS"}`), nil)
	for b.Loop() {
		if matched, _ := f.Match(d); !matched {
			b.Fatal("no match")
		}
	}
}

// fieldScripts stands in for JavaScript: a function's source is the field that it returns.
type fieldScripts struct{}

func (fieldScripts) Function(_ context.Context, source string) (func(document.Value, ...document.Value) (document.Value, error), error) {
	return func(this document.Value, _ ...document.Value) (document.Value, error) {
		return this.Doc().Get(source), nil
	}, nil
}

func TestWhereFollowsJavaScriptsTruth(t *testing.T) {
	f, err := query.CompileFilter(json(`{"$where":"a"}`), &expr.Env{Scripts: fieldScripts{}})
	check(t, err)
	for value, want := range map[string]bool{`true`: true, `"x"`: true, `[]`: true, `0`: false, `""`: false, nan: false} {
		if got := matches(t, f, json(`{"a":`+value+`}`)); got != want {
			t.Errorf("%s: got %t", value, got)
		}
	}
}

package query_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/document/doctest"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/query"
)

// population returns documents that are drawn once, so that each filter meets many.
func population() []document.Doc {
	flat := shape
	flat.Arrays = false
	generator := rapid.Custom(func(t *rapid.T) document.Doc {
		return doctest.Pick(t, shape, shape, flat).Doc(t, doctest.Pick(t, 2, 1, 3, 0))
	})
	docs := []document.Doc{json(`{"a":[{"0":1}]}`), json(`{"a":{"0":{"a":1}}}`), json(`{"a":{"$undefined":true}}`)}
	for seed := range 400 {
		docs = append(docs, generator.Example(seed))
	}
	return docs
}

func drawPattern(t *rapid.T) (spec document.Doc, used []string) {
	used = rapid.SliceOfNDistinct(rapid.SampledFrom(paths), 1, 3, rapid.ID).Draw(t, "paths")
	hashed := doctest.Pick(t, -1, -1, -1, 0, 1)
	b := document.Build()
	for i, path := range used {
		if i == hashed {
			b.Str(path, "hashed")
		} else {
			b.Int(path, doctest.Pick[int64](t, 1, -1))
		}
	}
	return b.Doc(), used
}

func TestBoundsHoldAKeyOfEveryMatch(t *testing.T) {
	docs := population()
	var keys query.Keys
	rapid.Check(t, func(t *rapid.T) {
		patternSpec, used := drawPattern(t)
		spec := drawFilter(t, slices.Concat(used, used, []string{"a"}), 2)
		p, f := parsePattern(t, patternSpec, drawCollation(t)), compileFilter(t, spec, drawCollation(t))
		plain, multikey, requiresAny := f.Bounds(p, false), f.Bounds(p, true), f.RequiresAny(p)
		for _, d := range docs {
			if !matches(t, f, d) || p.IndexKeys(d, &keys) != nil {
				continue
			}
			holdsKey := func(b query.Bounds) bool {
				return slices.ContainsFunc(keys.List, func(key []byte) bool {
					return len(keyspace.Set{keyspace.Prefix(key)}.Subtract(b.Ranges)) == 0
				})
			}
			if !holdsKey(multikey) || !keys.Multikey && !holdsKey(plain) {
				t.Fatalf("the bounds of %s on %s lose %s", spec, patternSpec, d)
			}
			if requiresAny && keys.AllMissing {
				t.Fatalf("%s matches %s, which a sparse index on %s lacks", spec, d, patternSpec)
			}
		}
	})
}

func TestImpliesIsSound(t *testing.T) {
	docs := population()
	rapid.Check(t, func(t *rapid.T) {
		on := []string{doctest.Pick(t, paths...)}
		premise, conclusion := drawFilter(t, on, 1), drawFilter(t, on, doctest.Pick(t, 0, 1))
		f, partial := compileFilter(t, premise, drawCollation(t)), compileFilter(t, conclusion, drawCollation(t))
		if !f.Implies(partial) {
			return
		}
		for _, d := range docs {
			if matches(t, f, d) && !matches(t, partial, d) {
				t.Fatalf("%s does not imply %s: see %s", premise, conclusion, d)
			}
		}
	})
}

func TestImpliesFindsCommonCases(t *testing.T) {
	for _, c := range [][2]string{
		{`{"a":7,"b":1}`, `{"a":{"$gt":5}}`},
		{`{"a":{"$gte":6}}`, `{"a":{"$gt":5}}`},
		{`{"a":{"$in":[1,2]}}`, `{"a":{"$exists":true}}`},
		{`{"a":{"$ne":null}}`, `{"a":{"$exists":true}}`},
		{`{"a":{"$gt":1}}`, `{"a":{"$type":"number"}}`},
		{`{"$or":[{"a":1},{"b":1}]}`, `{"$or":[{"b":{"$lt":2}},{"a":{"$in":[1,3]}}]}`},
	} {
		if !compileFilter(t, json(c[0]), nil).Implies(compileFilter(t, json(c[1]), nil)) {
			t.Errorf("%s should imply %s", c[0], c[1])
		}
	}
}

func TestBoundsAreNarrow(t *testing.T) {
	for _, c := range []struct {
		pattern, filter string
		multikey        bool
		want            string // ranges, equalities, fields, point
		outside         string
	}{
		{`{"a":1}`, `{"a":1}`, false, "1 1 1 true", `{"a":2}`},
		{`{"a":1}`, `{"a":1}`, true, "1 1 1 true", `{"a":2}`},
		{`{"a":"hashed"}`, `{"a":{"$in":[1,2,2.0]}}`, false, "2 1 1 false", `{"a":3}`},
		{`{"a":1,"b":-1}`, `{"a":{"$in":[1,2]},"b":{"$gt":5,"$lte":9}}`, false, "2 1 2 false", `{"a":1,"b":5}`},
		{`{"a":1,"b":1}`, `{"$or":[{"a":1,"b":1},{"a":2,"b":2}]}`, false, "2 2 2 false", `{"a":1,"b":2}`},
		{`{"a":1}`, `{"a":{"$regex":"^ab"}}`, false, "2 0 1 false", `{"a":"ac"}`},
		{`{"a":1}`, `{"a":{"$ne":1}}`, true, "2 0 1 false", `{"a":1}`},
		{`{"a":1}`, `{"a":{"$exists":false}}`, false, "1 0 1 false", `{"a":1}`},
		{`{"a":1}`, `{"a":{"$elemMatch":{"$gt":1,"$lt":3}}}`, true, "1 0 1 false", `{"a":3}`},
		{`{"a.b":1}`, `{"a":{"$elemMatch":{"b":1}}}`, true, "1 1 1 true", `{"a":{"b":2}}`},
		{`{"a":1}`, `{"$expr":{"$and":[{"$eq":[{"$add":[1,1]},"$a"]}]}}`, false, "1 1 1 true", `{"a":1}`},
		{`{"a":1}`, `{"a":{"$gt":2,"$lt":1}}`, false, "0 1 1 false", `{"a":1}`},
	} {
		p := parsePattern(t, json(c.pattern), nil)
		b := compileFilter(t, json(c.filter), nil).Bounds(p, c.multikey)
		key, err := p.AppendKey(nil, json(c.outside))
		check(t, err)
		if got := fmt.Sprint(len(b.Ranges), b.Equalities, b.Fields, b.Point); got != c.want || b.Ranges.Contains(key) {
			t.Errorf("%s on %s: got %s, want %s without %s", c.filter, c.pattern, got, c.want, c.outside)
		}
	}
}

func TestConditionsMayBeMetByDifferentElements(t *testing.T) {
	p, d := parsePattern(t, json(`{"a.x":1,"a.y":1}`), nil), json(`{"a":[{"x":1,"y":1},{"x":5,"y":5}]}`)
	var keys query.Keys
	check(t, p.IndexKeys(d, &keys))
	for _, spec := range doctest.Values(`{"a.x":1,"a.y":5}, {"a.x":{"$gt":2,"$lt":3}}, {"a.x":{"$all":[1,5]}}`) {
		f := compileFilter(t, spec.Doc(), nil)
		if !matches(t, f, d) || !slices.ContainsFunc(keys.List, f.Bounds(p, true).Ranges.Contains) {
			t.Errorf("%s loses %s", spec, d)
		}
	}
}

func TestLargeProductsAreCutShort(t *testing.T) {
	var numbers, branches []string
	for i := range 1000 {
		numbers, branches = append(numbers, fmt.Sprint(i)), append(branches, fmt.Sprintf(`{"a":%d,"b":%[1]d}`, i))
	}
	p := parsePattern(t, json(`{"a":1,"b":1,"c":1}`), nil)
	d := json(`{"a":7,"b":7,"c":7}`)
	key, err := p.AppendKey(nil, d)
	check(t, err)
	for _, spec := range []string{
		fmt.Sprintf(`{"a":{"$in":[%s]},"b":{"$in":[%[1]s]},"c":{"$in":[%[1]s]}}`, strings.Join(numbers, ",")),
		fmt.Sprintf(`{"$and":[{"$or":[%s]},{"$or":[%[1]s]},{"$or":[%[1]s]}]}`, strings.Join(branches, ",")),
	} {
		f := compileFilter(t, json(spec), nil)
		if b := f.Bounds(p, false); len(b.Ranges) != 1000 || !b.Ranges.Contains(key) || !matches(t, f, d) {
			t.Errorf("%.30s: got %d ranges, want 1000 that hold %s", spec, len(b.Ranges), d)
		}
	}
}

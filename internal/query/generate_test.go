package query_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/document/doctest"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

func TestMain(m *testing.M) { doctest.Main(m, 2000) }

var (
	json  = document.MustParseJSON
	paths = []string{"a", "b", "a.a", "a.b", "a.0", "a.b.a", "a.0.a", "a.1.0"}
	shape = doctest.Shape{Leaf: doctest.Common, Names: []string{"a", "b"}, Arrays: true}
)

type fatal interface {
	Helper()
	Fatal(args ...any)
}

func check(t fatal, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func compileFilter(t fatal, spec document.Doc, c document.Collation) *query.Filter {
	t.Helper()
	f, err := query.CompileFilter(spec, &expr.Env{Collation: c})
	check(t, err)
	return f
}

func matches(t fatal, f *query.Filter, d document.Doc) bool {
	t.Helper()
	matched, err := f.Match(d)
	check(t, err)
	return matched
}

func parsePattern(t fatal, spec document.Doc, c document.Collation) *query.Pattern {
	t.Helper()
	p, err := query.ParsePattern(spec, c)
	check(t, err)
	return p
}

func ignoringCase(t fatal) document.Collation {
	c, err := collation.Parse(json(`{"locale":"en","strength":2}`))
	check(t, err)
	return c
}

func drawCollation(t *rapid.T) document.Collation { return doctest.Pick(t, nil, nil, ignoringCase(t)) }

func drawFilter(t *rapid.T, paths []string, depth int) document.Doc {
	b := document.Build()
	for range doctest.Pick(t, 1, 2, 1, 3) {
		path := doctest.Pick(t, paths...)
		switch kind := doctest.Pick(t, "operators", "operators", "literal", "$or", "$and", "operators", "$nor"); {
		case kind == "literal":
			b.Add(path, drawOperand(t))
		case kind == "operators" || depth == 0:
			b.Object(path, drawOperators(t, depth))
		default:
			b.OpenArray(kind)
			for range doctest.Pick(t, 2, 1, 3) {
				b.Push(document.Object(drawFilter(t, paths, depth-1)))
			}
			b.End()
		}
	}
	return b.Doc()
}

func drawOperand(t *rapid.T) document.Value {
	if doctest.Pick(t, true, true, true, true, true, false) {
		return shape.Value(t, doctest.Pick(t, 0, 0, 1))
	}
	return drawRegex(t)
}

func drawRegex(t *rapid.T) document.Value {
	return document.Regex(doctest.Pick(t, "^a", "^ab?", "^ab", "b", "^a|b", "^$"), doctest.Pick(t, "", "", "i"))
}

var fixedOperators = doctest.Values(`{"$exists":true}, {"$exists":false}, {"$type":"number"}, {"$type":"array"}, {"$type":["string","null"]},
	{"$type":"object"}, {"$type":"int"}, {"$size":0}, {"$size":2}, {"$mod":[2,0]}, {"$bitsAllSet":2}, {"$bitsAnyClear":[0,70]}`)

func drawOperators(t *rapid.T, depth int) document.Doc {
	b := document.Build()
	for range doctest.Pick(t, 1, 1, 2) {
		switch name := doctest.Pick(t, "$in", "$gt", "$lte", "$ne", "$elemMatch", "fixed", "$not", "$eq", "$lt", "$gte", "$nin", "$all", "fixed"); {
		case name == "$in" || name == "$nin" || name == "$all":
			b.OpenArray(name)
			for range doctest.Pick(t, 2, 1, 3, 9, 0) {
				b.Push(drawOperand(t))
			}
			b.End()
		case name == "fixed" || depth == 0 && (name == "$not" || name == "$elemMatch"):
			b.Concat(doctest.Pick(t, fixedOperators...).Doc())
		case name == "$elemMatch" && doctest.Pick(t, true, false):
			b.Object(name, drawFilter(t, []string{"a", "b", "0", "b.a"}, depth-1))
		case name == "$elemMatch" || name == "$not":
			b.Object(name, drawOperators(t, depth-1))
		default:
			b.Add(name, shape.Value(t, doctest.Pick(t, 0, 0, 1)))
		}
	}
	return b.Doc()
}

package expr

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

func parse(json string) value { return document.MustParseJSON(`{"v":` + json + `}`).Get("v") }

func evaluate(spec value, root document.Doc, env *Env) (value, error) {
	e, err := Compile(spec, env)
	if err != nil {
		return value{}, err
	}
	return e.Eval(root)
}

// An example is a line "expression => result" of a file in testdata. The result
// is Extended JSON, "missing" or "error". A line "doc {...}" sets the document.
type example struct {
	where, spec, want string
	root              document.Doc
}

func examples(t testing.TB) (all []example) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("no examples:", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		root := document.Empty()
		for i, line := range strings.Split(string(text), "\n") {
			if json, ok := strings.CutPrefix(line, "doc "); ok {
				root = document.MustParseJSON(json)
			} else if spec, want, ok := strings.Cut(line, " => "); ok {
				all = append(all, example{file + ":" + strconv.Itoa(i+1), spec, want, root})
			}
		}
	}
	return all
}

func (x example) check(t *testing.T, got value, err error) {
	t.Helper()
	var ok bool
	switch x.want {
	case "error":
		ok = err != nil && dberr.From(err).Code != dberr.InternalError
	case "missing":
		ok = err == nil && got.IsMissing()
	default:
		want := parse(x.want)
		ok = err == nil && (got.Identical(want) || nearlyEqual(got, want))
	}
	if !ok {
		t.Errorf("%s: %s = %s %v (error %v), want %s", x.where, x.spec, got.Type(), got, err, x.want)
	}
}

// nearlyEqual allows for the last bits of a transcendental function, which vary by processor.
func nearlyEqual(a, b value) bool {
	if a.Type() != document.TypeDouble || b.Type() != document.TypeDouble {
		return false
	}
	ratio := a.Double() / b.Double()
	return a.IsNaN() && b.IsNaN() || b.Double() != float64(int64(b.Double())) && 1-1e-14 < ratio && ratio < 1+1e-14
}

func TestExamples(t *testing.T) {
	for _, x := range examples(t) {
		e, err := Compile(parse(x.spec), nil)
		if err != nil {
			x.check(t, value{}, err)
			continue
		}
		for range 2 { // the second run reuses the buffers
			got, err := e.Eval(x.root)
			x.check(t, got, err)
		}
	}
}

func TestEveryOperatorHasAnExample(t *testing.T) {
	var specs strings.Builder
	for _, x := range examples(t) {
		specs.WriteString(x.spec)
	}
	for name := range operators {
		if !strings.Contains(specs.String(), strconv.Quote(name)) {
			t.Errorf("testdata has no example of %s", name)
		}
	}
}

func TestConstantsFold(t *testing.T) {
	env := &Env{Now: time.UnixMilli(5), Vars: document.MustParseJSON(`{"v": {"a": 2}}`)}
	for spec, want := range map[string]value{
		`{"$multiply": [{"$add": [1, "$$v.a"]}, 2]}`: document.Int32(6),
		`{"$toLong": "$$NOW"}`:                       document.Int64(5),
		`{"$and": ["$x", false]}`:                    no,
		`{"$add": [1, "$x"]}`:                        document.Missing,
		`{"$rand": {}}`:                              document.Missing,
	} {
		e, err := Compile(parse(spec), env)
		if err != nil {
			t.Fatal(err)
		}
		if got, ok := e.Constant(); ok == want.IsMissing() || !got.Identical(want) {
			t.Errorf("%s folded to %v, %v; want %v", spec, got, ok, want)
		}
	}
}

func TestEvalLet(t *testing.T) {
	vars, err := EvalLet(document.MustParseJSON(`{"a": 2, "b": {"$add": ["$$a", 1]}, "gone": "$$REMOVE"}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := evaluate(parse(`["$$a", "$$b", {"$type": "$$gone"}]`), nil, &Env{Vars: vars})
	if err != nil || !got.Identical(parse(`[2, 3, "missing"]`)) {
		t.Errorf("variables read as %v, %v", got, err)
	}
	for _, let := range []string{`{"a": "$x"}`, `{"A": 1}`, `{"a": "$$b", "b": 1}`} {
		if _, err := EvalLet(document.MustParseJSON(let), nil); err == nil {
			t.Errorf("let %s was accepted", let)
		}
	}
}

type caseless struct{}

func (caseless) Compare(a, b string) int {
	return strings.Compare(strings.ToLower(a), strings.ToLower(b))
}
func (caseless) AppendKey(dst []byte, s string) []byte { return append(dst, strings.ToLower(s)...) }

func TestCollation(t *testing.T) {
	for spec, want := range map[string]string{
		`{"$eq": [{"k": "a"}, {"k": "A"}]}`:                  `true`,
		`{"$in": ["a", ["A"]]}`:                              `true`,
		`{"$setUnion": [["B", "a"], ["A"]]}`:                 `["a", "B"]`,
		`{"$max": ["a", "B"]}`:                               `"B"`,
		`{"$minN": {"n": 1, "input": ["B", "a"]}}`:           `["a"]`,
		`{"$sortArray": {"input": ["B", "a"], "sortBy": 1}}`: `["a", "B"]`,
	} {
		got, err := evaluate(parse(spec), nil, &Env{Collation: caseless{}})
		example{spec: spec, want: want}.check(t, got, err)
	}
}

// echo runs every function as one that returns its source and its arguments.
type echo struct{}

func (echo) Function(_ context.Context, source string) (func(value, ...value) (value, error), error) {
	return func(_ value, args ...value) (value, error) {
		return document.ArrayOf(append([]value{document.String(source)}, args...)...), nil
	}, nil
}

func TestFunction(t *testing.T) {
	spec := parse(`{"$function": {"body": "f", "args": ["$x", 2], "lang": "js"}}`)
	got, err := evaluate(spec, document.MustParseJSON(`{"x": 1}`), &Env{Scripts: echo{}})
	example{want: `["f", 1, 2]`}.check(t, got, err)
}

func TestLimits(t *testing.T) {
	repeat := func(times int, initial, step string) string {
		return fmt.Sprintf(`{"$reduce": {"input": {"$range": [0, %d]}, "initialValue": %s, "in": %s}}`, times, initial, step)
	}
	const doubled = `{"$concat": ["$$value", "$$value"]}`
	megabyte := repeat(20, `"x"`, doubled)
	withBig := func(in string) string { return `{"$let": {"vars": {"big": ` + megabyte + `}, "in": ` + in + `}}` }
	for name, test := range map[string]struct {
		spec string
		code dberr.Code
	}{
		"range":          {`{"$range": [0, 2000000000]}`, dberr.ExceededMemoryLimit},
		"doubled string": {repeat(60, `"x"`, doubled), dberr.ExceededMemoryLimit},
		"doubled array":  {repeat(60, megabyte, `["$$value", "$$value"]`), dberr.ExceededMemoryLimit},
		"map":            {withBig(`{"$map": {"input": {"$range": [0, 9999]}, "in": "$$big"}}`), dberr.ExceededMemoryLimit},
		"replace":        {withBig(`{"$replaceAll": {"input": "$$big", "find": "x", "replacement": "$$big"}}`), dberr.ExceededMemoryLimit},
		"many parts":     {withBig(`{"$max": [` + strings.Repeat(`{"$concat": ["$$big"]},`, 300) + `1]}`), dberr.ExceededMemoryLimit},
		"many operators": {`[` + strings.Repeat(`["$x"],`, 70_000) + `1]`, dberr.ExceededMemoryLimit},
		"deep result":    {repeat(1000, `1`, `{"a": "$$value"}`), dberr.Overflow},
		"long path":      {`"$a` + strings.Repeat(".a", maxDepth) + `"`, dberr.Overflow},
	} {
		if _, err := evaluate(parse(test.spec), nil, nil); !dberr.Is(err, test.code) {
			t.Errorf("%s: got error %v, want %v", name, err, test.code)
		}
	}
	deep := document.Null
	for range maxDepth {
		deep = document.ArrayOf(deep)
	}
	if _, err := Compile(deep, nil); !dberr.Is(err, dberr.Overflow) {
		t.Errorf("deep expression: got error %v", err)
	}
}

func TestCancellationEndsEvaluation(t *testing.T) {
	for _, spec := range []string{
		`{"$map": {"input": "$a", "in": 1}}`,
		`{"$filter": {"input": "$a", "cond": 1}}`,
		`{"$reduce": {"input": "$a", "initialValue": 0, "in": 1}}`,
		`{"$sortArray": {"input": "$a", "sortBy": 1}}`,
		`{"$add": [` + strings.Repeat(`{"$size": "$a"},`, unpolledNodes) + `1]}`,
	} {
		ctx, cancel := context.WithCancel(t.Context())
		e, err := Compile(parse(spec), &Env{Ctx: ctx})
		cancel()
		if err == nil {
			_, err = e.Eval(document.MustParseJSON(`{"a": [2, 1]}`))
		}
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%.60s: got error %v", spec, err)
		}
	}
}

var (
	commonRoot = document.MustParseJSON(`{"i": 7, "f": 2.5, "s": "Text", "o": {"p": 1}, "a": [1, 2, 3], "d": {"$date": "2020-05-06T00:00:00Z"}}`)
	common     = []string{
		`"$o.p"`,
		`{"$and": [{"$gt": ["$i", 3]}, {"$ne": ["$s", "x"]}]}`,
		`{"$multiply": ["$f", {"$subtract": [1, {"$divide": ["$i", 4]}]}]}`,
		`{"$cond": [{"$in": [2, "$a"]}, {"$round": ["$f", 2]}, 0]}`,
		`{"k": {"$concat": [{"$toLower": "$s"}, "!"]}, "y": {"$year": "$d"}}`,
		`{"$sum": {"$map": {"input": "$a", "in": {"$mod": ["$$this", 2]}}}}`,
		`{"$dateToString": {"date": {"$dateTrunc": {"date": "$d", "unit": "week"}}, "timezone": "Asia/Tokyo"}}`,
	}
)

func TestCommonExpressionsDoNotAllocate(t *testing.T) {
	for _, spec := range common {
		e, err := Compile(parse(spec), &Env{Ctx: t.Context()})
		if err != nil {
			t.Fatal(err)
		}
		if n := testing.AllocsPerRun(10, func() { _, err = e.Eval(commonRoot) }); n != 0 || err != nil {
			t.Errorf("%s: %v allocations, error %v", spec, n, err)
		}
	}
}

func BenchmarkEval(b *testing.B) {
	for i, spec := range common {
		b.Run(strconv.Itoa(i), func(b *testing.B) {
			e, err := Compile(parse(spec), nil)
			for err == nil && b.Loop() {
				_, err = e.Eval(commonRoot)
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}

// FuzzEval checks that any expression gives well-formed BSON or a coded error.
func FuzzEval(f *testing.F) {
	for _, x := range examples(f) {
		f.Add(x.spec, []byte(x.root))
	}
	f.Fuzz(func(t *testing.T, json string, root []byte) {
		spec, err := document.ParseJSON(`{"v":` + json + `}`)
		if err != nil || document.Validate(spec, maxDepth) != nil || document.Validate(root, maxDepth) != nil {
			t.Skip()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		got, err := evaluate(spec.Get("v"), root, &Env{Ctx: ctx})
		if err == nil {
			err = document.Validate(document.ArrayOf(got).Doc(), 10*maxDepth)
		} else if dberr.From(err).Code != dberr.InternalError {
			return
		}
		if err != nil {
			t.Errorf("%s: %v", json, err)
		}
	})
}

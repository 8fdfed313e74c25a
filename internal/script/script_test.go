package script

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

func wantError(t *testing.T, err error, code dberr.Code, parts ...string) {
	t.Helper()
	if !dberr.Is(err, code) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Errorf("got the error %.300v; want code %d and %q", err, code, parts)
	}
}

func TestValuesCrossBetweenBSONAndJavaScript(t *testing.T) {
	input := docs(`{"_id": 1, "i": 3, "l": {"$numberLong": "42"}, "d": {"$numberDecimal": "1.50"}, "a": [1, {"b": 2}], "o": {"z": 1, "5": 2},
		"id": {"$oid": "650000000000000000000001"}, "ts": {"$timestamp": {"t": 7, "i": 8}}, "re": {"$regularExpression": {"pattern": "^a", "options": "i"}}}`)
	inBothTiers(t, Options{}, func(t *testing.T, h *Host) {
		for expression, want := range map[string]string{
			`this.i`:        `3.0`,
			`this.a`:        `[1.0,{"b":2}]`,
			`this.o`:        `{"z":1,"5":2}`,
			`({...this.o})`: `{"5":2.0,"z":1.0}`,
			`(this.o.z++, this.o[5] += .5, this.o.n = 1, this.o)`:         `{"z":2,"5":2.5,"n":1.0}`,
			`[this.l + 1, this.l == 42, this.l === 42]`:                   `[43.0,true,false]`,
			`[this.d + 1, isNaN(this.d * 1)]`:                             `["NumberDecimal(\"1.50\")1",true]`,
			`[this.a === this.a, this.id.str, this.ts.t]`:                 `[true,"650000000000000000000001",7.0]`,
			`[this.re.test("Ab"), this.re]`:                               `[true,{"$regularExpression":{"pattern":"^a","options":"i"}}]`,
			`({n: NumberInt(2.9), u: undefined})`:                         `{"n":2,"u":{"$undefined":true}}`,
			`"a! é!b ".repeat(20).split(" ").map(w => w.length).join("")`: `"` + strings.Repeat("23", 20) + `0"`,
			`undefined`: `null`,
			`["😀".length, "\ud83d", Math.log10(1000)]`:                                        `[2.0,"` + "\ufffd" + `",3.0]`,
			`[new Date(0).getHours(), tojson({a: [this.l]})]`:                                 `[0.0,"{ \"a\" : [ NumberLong(42) ] }"]`,
			`[2, 1, 2.0].map((n, i) => [n, i]).sort((a, b) => -(b[0] - a[0])).map(p => p[1])`: `[1.0,0.0,2.0]`,
			`[typeof db, typeof require, typeof process, typeof setTimeout].join()`:           `"undefined,undefined,undefined,undefined"`,
		} {
			p, err := h.Compile(t.Context(), Job{Map: "function() { emit(null, " + expression + "); }", Reduce: firstValue})
			if err != nil {
				t.Fatal(err)
			}
			if got, _, err := emits(t.Context(), p, input); err != nil || got[0] != "null "+want {
				t.Errorf("%s = %s, %v; want %s", expression, got, err, want)
			}
		}
	})
}

var numbered = docs(`{"_id": 1, "k": "a"}`, `{"_id": 2, "k": "b"}`, `{"_id": 3, "k": "a"}`)

func TestFormsOfFunctions(t *testing.T) {
	inBothTiers(t, Options{}, func(t *testing.T, h *Host) {
		for _, source := range []string{
			`function() { emit(this.k, this._id); }`,
			"// comment\nfunction named() { emit(this.k, this._id) }; // more",
			`() => emit(this.k, this._id)`,
			`({k, _id}) => { emit(k, _id); }`,
			`emit(this.k, this._id)`,
			`function() { emit(key(this), this._id * one); }`,
		} {
			job := Job{Map: source, Reduce: `(k, vs) => Array.sum(vs)`, Finalize: `(k, n) => ({n, _id: k})`,
				Scope: document.Build().Int("one", 1).Add("key", document.Code(`function(d) { return d.k; }`)).Doc()}
			got, err := run(t.Context(), h, job, numbered)
			if want := `"a" {"_id":"a","n":4.0}; "b" {"_id":"b","n":2.0}`; got != want || err != nil {
				t.Errorf("%s: got %s, %v", source, got, err)
			}
		}
	})
}

func TestErrorsSayWhere(t *testing.T) {
	const emitting = `function() { emit(this.k, 1); }`
	inBothTiers(t, Options{}, func(t *testing.T, h *Host) {
		for _, test := range []struct {
			job  Job
			code dberr.Code
			text string
		}{
			{Job{Map: "function() {\n\n if (this._id == 2) this.a.b; }"}, 139, "map failed at line 3 on the document with _id 2: TypeError"},
			{Job{Map: emitting, Reduce: "function() {\n throw 'no'; }"}, 8, `reduce failed at line 2 for the key "a": no`},
			{Job{Map: emitting, Finalize: "function() { Array.sum(1); }"}, 139, `finalize failed at line 1 for the key "a"`},
			{Job{Map: "function() {\n emit(1, +); }"}, 139, "map has a SyntaxError at line 2"},
			{Job{Map: "function() { let a;\n let a; }"}, 139, "map has a SyntaxError at line 2"},
			{Job{Map: "}, function() {"}, 139, "SyntaxError"},
			{Job{Map: "const map = 5; map"}, 139, "map is not a function"},
			{Job{Map: `function() { emit(1); }`}, 31220, "emit takes 2 arguments"},
			{Job{Map: emitting, Reduce: emitting}, 9712400, "only by map"},
			{Job{Map: `function() { var a = {}; a.a = a; emit(1, a); }`}, 17279, "contains itself"},
			{Job{Map: `function() { emit(1, {"a\0": 1}); }`}, 16985, "NUL"},
			{Job{Map: `function() { emit(1, ["x".repeat(9e6), "y".repeat(9e6)]); }`}, 10334, "larger than"},
			{Job{Map: `function() { NumberLong(0.5); }`}, 2, "whole number"},
			{Job{Map: `function() { throw {toString() { throw 1; }}; }`}, 139, "uncaught exception"},
			{Job{Map: `function() { "use strict"; undeclared = 1; }`}, 139, "ReferenceError"},
		} {
			_, err := run(t.Context(), h, test.job, numbered)
			wantError(t, err, test.code, test.text)
		}
	})
}

func TestTierNamesWhatWasDeclined(t *testing.T) {
	h := newHost(t, Options{})
	for _, test := range []struct {
		job    Job
		reason string
	}{
		{Job{Map: `function() { for (i = 0; i < 2; i++) emit(i, 1); }`}, ""},
		{Job{Map: "function() {\n class A {} }"}, "a class at line 2 of map"},
		{Job{Reduce: "function(k, vs) {\n\n return k.localeCompare(1); }"}, "the method localeCompare at line 3 of reduce"},
		{Job{Finalize: `function(k, v) { return /(a)\1/.test(k); }`}, `a regular expression with the escape \1 at line 1 of finalize`},
		{Job{Map: `function() { if (this.a) last = 1; emit(last, 1); }`}, "the global last, which may keep its value between calls, at line 1 of map"},
		{Job{Map: `function() { n++; }`, Scope: document.MustParseJSON(`{"n": 0}`)}, "assigning to n, which keeps its value between calls, at line 1 of map"},
		{Job{Interpret: true}, "the compiler is switched off"},
	} {
		p, err := h.Compile(t.Context(), test.job)
		if err != nil {
			t.Fatal(err)
		}
		if want := (Tier{test.reason == "", test.reason}); p.Tier() != want {
			t.Errorf("got %+v, want %+v", p.Tier(), want)
		}
	}
}

func TestCallsThatGiveUpKeepTheirPlace(t *testing.T) {
	var input []document.Doc
	var want []string
	for i := range 3000 {
		input = append(input, document.Build().Int("_id", int64(i)).Bool("rare", i%700 == 5 || i > 2000 && i < 2100).Doc())
		want = append(want, fmt.Sprintf(`%d.0 "before"`, i), fmt.Sprintf(`%d.0 "after"`, i))
	}
	p, err := newHost(t, Options{}).Compile(t.Context(), Job{Map: `function() {
		emit(this._id, "before");
		try { if (this.rare) this.missing.field; } catch (e) {}
		emit(this._id, "after");
	}`})
	if err != nil {
		t.Fatal(err)
	}
	got, interpreted, err := emits(t.Context(), p, input)
	if err != nil || !slices.Equal(got, want) || interpreted < 100 || interpreted > 500 {
		t.Errorf("%d emits, %d calls interpreted, error %v", len(got), interpreted, err)
	}
}

func TestMoreJobsThanInterpreters(t *testing.T) {
	h := newHost(t, Options{Interpreters: 2, Interpret: true})
	var jobs errgroup.Group
	for i := range 12 {
		jobs.Go(func() error {
			job := Job{Map: `emit(1, n)`, Reduce: sumValues, Scope: document.Build().Int("n", int64(i)).Doc()}
			if got, err := run(t.Context(), h, job, numbered); got != fmt.Sprintf("1.0 %d.0", 3*i) {
				return errors.Join(fmt.Errorf("job %d gave %s", i, got), err)
			}
			return nil
		})
	}
	if err := jobs.Wait(); err != nil {
		t.Error(err)
	}
}

func TestFunction(t *testing.T) {
	this := document.Object(document.MustParseJSON(`{"_id": 9, "a": 2}`))
	inBothTiers(t, Options{}, func(t *testing.T, h *Host) {
		for source, want := range map[string]string{
			`this.a > 1`:                          `true`,
			`obj.a * 2;`:                          `4.0`,
			`var b = this.a; b`:                   `2.0`,
			`if (this.a) return "yes"; return 0;`: `"yes"`,
			`function(x, y) { return [x + y]; }`:  `["1b"]`,
			`(x, y) => y.localeCompare("a")`:      `1.0`,
			`function() {}`:                       `null`,
		} {
			f, err := h.Function(t.Context(), source)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := f(this, document.Int32(1), document.String("b")); err != nil || got.String() != want {
				t.Errorf("%s = %v, %v; want %s", source, got, err, want)
			}
		}
		f, err := h.Function(t.Context(), `this.b.c`)
		if err == nil {
			_, err = f(this)
		}
		wantError(t, err, dberr.JSInterpreterFailure, "line 1 on the document with _id 9")
	})
}

func TestHelpersBelongToTheirCall(t *testing.T) {
	h := newHost(t, Options{Interpret: true})
	for body, want := range map[string]string{
		`function f(d) { return d._id; } function* g(d) { yield f(d); } emit(0, ...g(this));`: "1,2,3",
		`function f() { return n; } var n = this._id; emit(0, f());`:                          "1,2,3",
		`var n = this._id; function f(m = n) { var n; return m; } emit(0, f());`:              "1,2,3",
		`function f() { return g(); } function g() { return n; } let n = 7; emit(0, f());`:    "7,7,7",
		`function f() { return f.n = (f.n || 0) + 1; } emit(0, f());`:                         "1,1,1",
		`function f() { return arguments.callee.n = -~arguments.callee.n; } emit(0, f());`:    "1,1,1",
		`"use strict"; function f() { return typeof this; } emit(0, f().length);`:             "9,9,9",
		`function f() { const e = emit; emit = (k, v) => e(k, v + 1); } f(); emit(0, 0);`:     "1,2,3",
		`async function f(n) { emit(0, await n); } f(this._id); emit(0, 0);`:                  "0,1,0,2,0,3",
	} {
		got, err := run(t.Context(), h, Job{Map: "function() { " + body + " }", Reduce: `(k, vs) => vs.join()`}, numbered)
		if got != `0.0 "`+want+`"` || err != nil {
			t.Errorf("%s: got %s, %v; want %s", body, got, err, want)
		}
	}
}

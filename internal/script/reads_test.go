package script

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tranchedb/tranche/internal/document"
)

func TestMapReads(t *testing.T) {
	const unknown = "?"
	h := newHost(t, Options{})
	scope := document.Build().Str("field", "f").Add("label", document.Code(`function(of) { return of.l; }`)).Doc()
	for source, want := range map[string]string{
		`function() { emit(1, 1); }`:                                                     "",
		`function() { emit(this.b.c, this["a"] + this?.d); }`:                            "a b d",
		`function() { const {a, b: {c}, d = this.e} = this; }`:                           "a b d e",
		`function() { var doc = this, self = doc; [1].map(function() { self.a; }); }`:    "a",
		`doc => emit(doc.a, this.b)`:                                                     "a b",
		`({a, b}) => emit(a, b)`:                                                         "a b",
		`function() { if ("a" in this && this.hasOwnProperty("b")) delete this.c; }`:     "a b c hasOwnProperty",
		`function() { function* f(n, e) { yield e.a; } for (const x of f(1, this)); }`:   "a",
		`const key = d => d && d.a; function map() { emit(key(this), 1); }; map`:         "a",
		`function() { this.a.forEach(function() { this.b; }, this); }`:                   "a b",
		`function() { this.a.forEach(function() { this.b; }.bind(this)); }`:              "a b",
		`function() { class C { f(k) { return this[k]; } } emit(new C().f(this.a), 1) }`: "a",
		`function() { emit(this[field], label(this)); }`:                                 "f l",

		`function() { emit(1, this); }`:                                            unknown,
		`function() { for (var k in this) emit(k, 1); }`:                           unknown,
		`function() { emit(this[this.a], 1); }`:                                    unknown,
		`function() { field = this.a; emit(this[field], 1); }`:                     unknown,
		`function() { const {a, ...others} = this; }`:                              unknown,
		`function() { const doc = this; emit(1, {doc}); }`:                         unknown,
		`function() { doc = this; }`:                                               unknown,
		`function() { emit(1, (() => this)()); }`:                                  unknown,
		`function() { emit(1, this.valueOf()); }`:                                  unknown,
		`function() { emit(1, (this?.valueOf)?.()); }`:                             unknown,
		"function() { emit(1, this.valueOf``); }":                                  unknown,
		`function() { emit(1, eval("this")); }`:                                    unknown,
		`function() { with (this) emit(a, 1); }`:                                   unknown,
		`function() { function f() { emit(1, arguments[0]); } f(this); }`:          unknown,
		`function() { function f(d) {} [f] = [Object.keys]; f(this); }`:            unknown,
		`function() { function f(a, b) { emit(1, a); } f(...[], this); }`:          unknown,
		`function() { (function() { function emit() {} })(); emit(1, this); }`:     unknown,
		`function() { ({forEach: emit}).forEach(function() {}, this); }`:           unknown,
		`function() { Object.prototype.__defineGetter__("me", valueOf); this.me }`: unknown,
		`(...all) => emit(1, all)`:                                                 unknown,
		`var map = [function() { emit(this.a, 1); }][0]; map`:                      unknown,
	} {
		p, err := h.Compile(t.Context(), Job{Map: source, Reduce: firstValue, Scope: scope})
		if err != nil {
			t.Fatal(err)
		}
		got := unknown
		if fields, known := p.MapReads(); known {
			got = strings.Join(fields, " ")
		}
		if got != want {
			t.Errorf("%s reads %q, want %q", source, got, want)
		}
	}
}

func TestGeneratedProgramsReadOnlyTheirFields(t *testing.T) {
	inBothTiers(t, Options{CallTime: time.Second}, func(t *testing.T, h *Host) {
		id := regexp.MustCompile(` on the document with _id [^ ]+}`)
		analyzed := uint64(0)
		for seed := range *programs / 5 {
			p, err := h.Compile(t.Context(), Job{Map: generateMap(seed), Reduce: firstValue})
			if err != nil || !p.readsKnown {
				continue
			}
			analyzed++
			p.readsKnown = false // or the mapper would cut documents itself
			outcome := func(d document.Doc) string {
				lines, _, err := emits(t.Context(), p, []document.Doc{d})
				return id.ReplaceAllString(fmt.Sprint(lines, err), "")
			}
			whole, cut := variedDocs[seed%3], document.Build()
			for _, name := range slices.Backward(p.reads) {
				cut.Add(name, whole.Get(name))
			}
			if got, want := outcome(cut.Doc()), outcome(whole); got != want {
				t.Errorf("seed %d reads %q\n%s\n  cut: %.300s\nwhole: %.300s", seed, p.reads, p.job.Map, got, want)
			}
		}
		if analyzed < *programs/10 {
			t.Errorf("the fields of only %d programs are known", analyzed)
		}
	})
}

package script

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tranchedb/tranche/internal/document"
)

var programs = flag.Uint64("programs", 500, "how many generated programs to run in both tiers")

var variedDocs = docs(
	`{"_id": {"$oid": "650000000000000000000001"}, "n": 3, "x": 2.5, "v": 7, "s": "foo bar, Baz  ok.", "t": "a", "long": {"$numberLong": "42"},
	  "when": {"$date": {"$numberLong": "1700000000123"}}, "list": [3, 10, 2], "words": ["b", "a", "b"], "sub": {"z": 1, "10": 2, "a": [5, {"b": 6}]}}`,
	`{"_id": {"$oid": "650000000000000000000002"}, "n": -4, "x": -0.0, "v": "12", "s": "naïve 😀 book\nA\u00a0b", "t": "", "long": {"$numberLong": "9007199254740993"},
	  "when": {"$date": {"$numberLong": "-14252277000"}}, "list": [], "words": [null, [1, [2]]], "sub": {}}`,
	`{"_id": {"$oid": "650000000000000000000003"}, "n": 0, "x": 1e300, "v": {"$numberDecimal": "1.10"}, "s": "ab\r\nabab 12", "t": " 3.5kg", "long": {"$numberLong": "-1"},
	  "when": {"$date": {"$numberLong": "0"}}, "list": [true, "x", 1.5], "words": ["one"], "sub": {"a": 1, "b": [2]}}`,
)

func TestGeneratedProgramsAgreeInBothTiers(t *testing.T) {
	h := newHost(t, Options{})
	calls, compiledCalls, failures := 0, 0, 0
	for seed := range *programs {
		job := Job{Map: generateMap(seed), Reduce: firstValue}
		compiled, err := h.Compile(t.Context(), job)
		if err != nil {
			if strings.Contains(err.Error(), "already been declared") {
				continue // nested labels
			}
			t.Fatalf("seed %d: %v\n%s", seed, err, job.Map)
		}
		if strings.Contains(compiled.Tier().Reason, "internal error") {
			t.Errorf("seed %d: %s\n%s", seed, compiled.Tier().Reason, job.Map)
		}
		job.Interpret = true
		interpreted, err := h.Compile(t.Context(), job)
		if err != nil {
			t.Fatal(err)
		}
		// One machine serves every document, as in a job, but only its own answers need checking.
		var finished []document.Doc
		var got []string
		machine := compiled.machine(t.Context(), "map")
		for _, d := range slices.Concat(variedDocs, variedDocs[:1]) {
			if calls++; machine == nil {
				continue
			}
			emitted, err := machine.Map(d)
			if err != nil {
				if !gaveUp(err) || strings.Contains(err.Error(), "internal error") {
					t.Errorf("seed %d: %v\n%s", seed, err, job.Map)
				}
				continue
			}
			finished = append(finished, d)
			for _, pair := range emitted {
				got = append(got, fmt.Sprintf("%v %v", pair.Key, pair.Value))
			}
		}
		compiledCalls += len(finished)
		if want, _, err := emits(t.Context(), interpreted, finished); err != nil || !slices.Equal(got, want) {
			i := 0
			for i < min(len(got), len(want)) && got[i] == want[i] {
				i++
			}
			t.Errorf("seed %d, emit %d: %v\n%s\n   compiled: %.300s\ninterpreted: %.300s", seed, i, err, job.Map, fmt.Sprint(got[i:]), fmt.Sprint(want[i:]))
			if failures++; failures == 25 {
				t.FailNow()
			}
		}
	}
	if compiledCalls < calls/2 {
		t.Errorf("only %d of %d calls ran compiled", compiledCalls, calls)
	}
}

func FuzzCompile(f *testing.F) {
	for seed := range uint64(10) {
		f.Add(generateMap(seed))
	}
	f.Add(`function() { emit(this.s.split(/(?<x>[^\s,-]+?|\x41{2,3})\b/gi), {n: 1}); }`)
	for _, test := range reduces {
		f.Add("function(k, vs = [1, 2]) { " + test.body + " }")
	}
	h := newHost(f, Options{CallTime: 100 * time.Millisecond})
	f.Fuzz(func(t *testing.T, source string) {
		p, err := h.Compile(t.Context(), Job{Map: source, Reduce: source})
		if err != nil {
			return
		}
		problem := p.Tier().Reason
		if machine := p.machine(t.Context(), "map"); machine != nil {
			_, err := machine.Map(variedDocs[0])
			problem = fmt.Sprint(err)
		}
		if strings.Contains(problem, "an internal error") {
			t.Error(problem)
		}
	})
}

func TestInheritedPropertiesAreNeverTakenForMissing(t *testing.T) {
	const list = `emit(0, [String, Number, Boolean, Array, Object].flatMap(c => Object.getOwnPropertyNames(c.prototype)).join())`
	h := newHost(t, Options{})
	names, err := run(t.Context(), h, Job{Map: list, Reduce: firstValue}, numbered[:1])
	if err != nil {
		t.Fatal(err)
	}
	p, err := h.Compile(t.Context(), Job{Map: `emit(0, typeof [][this.name])`})
	if err != nil {
		t.Fatal(err)
	}
	machine := p.machine(t.Context(), "map")
	for name := range strings.SplitSeq(strings.Trim(strings.TrimPrefix(names, "0.0 "), `"`), ",") {
		if emitted, err := machine.Map(document.Build().Str("name", name).Doc()); err == nil && emitted[0].Value.Str() == "undefined" {
			t.Errorf("compiled code does not know that %s may be inherited", name)
		}
	}
}

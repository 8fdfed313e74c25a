package script

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

func TestStateLastsForOneUseOnly(t *testing.T) {
	inBothTiers(t, Options{Interpreters: 1}, func(t *testing.T, h *Host) {
		for _, source := range []string{
			`function() { emit(0, ++counts.n); }`,
			`function() { if (this._id == 1) try { null.a; } catch (e) { counts.n = 1; } emit(0, counts.n * this._id); }`,
			`function() { Object.prototype.n = (({}).n || 0) + 1; emit(0, ({}).n); }`,
			`const next = (() => { let n = 0; return () => ++n; })(); function map() { emit(0, next()); }; map`,
		} {
			for range 2 {
				got, err := run(t.Context(), h, Job{Map: source, Reduce: `(k, vs) => vs.join()`, Scope: document.MustParseJSON(`{"counts": {"n": 0}}`)}, numbered)
				if want := `0.0 "1,2,3"`; got != want || err != nil {
					t.Errorf("%s: got %s, %v", source, got, err)
				}
			}
		}
	})
}

func TestRunawayScriptsEnd(t *testing.T) {
	const slow, large, deep = "one call ran for more than", "out of memory", "stack overflow"
	for _, test := range []struct{ name, body, want string }{
		{"loop", `for (;;) {}`, slow},
		{"loop of built-ins", `var s = "x".repeat(1e6); while (true) s.indexOf("y");`, slow},
		{"loop in a built-in", `Array.prototype.indexOf.call({length: 2 ** 50}, 1);`, slow},
		{"backtracking", `/^(a+)+$/.test("a".repeat(60) + "b");`, slow},
		{"recursion", `(function f() { f(); })();`, deep},
		{"recursion in a built-in", `var a = []; a[0] = a; a.flat(Infinity);`, deep},
		{"one allocation", `"x".repeat(2 ** 36);`, ""},
		{"many allocations", `for (var a = []; ;) a.push("x".repeat(1e6) + a.length);`, large},
		{"array", `new Array(2e9).fill(0);`, large},
	} {
		t.Run(test.name, func(t *testing.T) {
			options := Options{Memory: 48 << 20}
			if test.want == slow {
				options.CallTime = 100 * time.Millisecond
			}
			inBothTiers(t, options, func(t *testing.T, h *Host) {
				_, err := run(t.Context(), h, Job{Map: "function() { " + test.body + " }"}, numbered)
				if err == nil || !strings.Contains(err.Error(), "map failed") || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want %q", err, test.want)
				}
				if options.CallTime > 0 {
					return // a busy machine could time anything out
				}
				if got, err := run(t.Context(), h, Job{Map: `emit(1, 1)`, Reduce: sumValues}, numbered); got != "1.0 3.0" {
					t.Errorf("the next job gave %s, %v", got, err)
				}
			})
		})
	}
}

func TestEndingTheContextEndsTheScript(t *testing.T) {
	inBothTiers(t, Options{CallTime: time.Hour}, func(t *testing.T, h *Host) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if _, err := run(ctx, h, Job{Map: `function() { for (;;) {} }`}, numbered); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestSourceIsBounded(t *testing.T) {
	h := newHost(t, Options{CallTime: time.Second})
	for name, source := range map[string]string{
		"size":          strings.Repeat(" ", 2<<20),
		"nesting":       strings.Repeat("[", 3000) + strings.Repeat("]", 3000),
		"parentheses":   strings.Repeat("(", 200000),
		"chain":         "a" + strings.Repeat("+a", 100000),
		"nested arrows": strings.Repeat("(a=", 60) + "1" + strings.Repeat(")=>1", 60),
	} {
		if _, err := h.Compile(t.Context(), Job{Map: source}); err == nil || dberr.From(err).Code == dberr.InternalError {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestSourceMapsAreNotRead(t *testing.T) {
	// Reading this file would fail the parse, since it is no source map.
	path := filepath.Join(t.TempDir(), "a.map")
	if err := os.WriteFile(path, []byte("private"), 0o600); err != nil {
		t.Fatal(err)
	}
	comment := "\n//# sourceMappingURL=file://" + filepath.ToSlash(path)
	source := fmt.Sprintf("function() { emit(1, eval(%q)); }%s", "2"+comment, comment)
	if got, err := run(t.Context(), newHost(t, Options{}), Job{Map: source, Reduce: firstValue}, numbered); got != "1.0 2.0" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestRunawayErrorsSayWhere(t *testing.T) {
	const emitting, loop = `function() { emit(this.k, 1); }`, "function() {\n for (let i = 0; Math.abs(++i);); }"
	inBothTiers(t, Options{CallTime: 200 * time.Millisecond}, func(t *testing.T, h *Host) {
		for want, job := range map[string]Job{
			"map failed at line 2 on the document with _id 2: one call ran":   {Map: "function() {\n while (this.k == 'b'); }"},
			"map failed at line 2 on the document with _id 1: stack overflow": {Map: "function f() {\n f(); }"},
			`reduce failed at line 2 for the key "a": one call ran`:           {Map: emitting, Reduce: loop},
			`finalize failed at line 2 for the key "a": one call ran`:         {Map: emitting, Finalize: loop},
		} {
			_, err := run(t.Context(), h, job, numbered)
			wantError(t, err, dberr.JSInterpreterFailure, want)
		}
		f, err := h.Function(t.Context(), loop)
		if err == nil {
			_, err = f(document.Object(numbered[2]))
		}
		wantError(t, err, dberr.JSInterpreterFailure, "function failed at line 2 on the document with _id 3: one call ran")
	})
}

func TestJobsLeaveNothingInTheirInterpreter(t *testing.T) {
	const places = `[globalThis, Object.prototype, Array.prototype, Array.sum, Math, emit, tojson, ObjectId.prototype, MinKey.__proto__, Function.prototype]`
	inBothTiers(t, Options{Interpreters: 1}, func(t *testing.T, h *Host) {
		for _, ending := range []string{``, `throw 1;`, `Promise.resolve().then(() => emit(0, 100)); throw 1;`} {
			_, err := run(t.Context(), h, Job{Map: places + `.forEach(p => { p.mark = 1; }); Array.sum = () => 1; ` + ending}, numbered)
			if (err != nil) != (ending != "") {
				t.Fatalf("%q: %v", ending, err)
			}
			got, err := run(t.Context(), h, Job{Map: `emit(0, ` + places + `.filter(p => "mark" in p).length)`, Reduce: sumValues}, numbered)
			if got != "0.0 0.0" || err != nil {
				t.Errorf("after %q: got %s, %v", ending, got, err)
			}
		}
	})
}

// A global is all that could lead out of a script, so a new one must be looked at before it is listed here.
func TestGlobalsAreOnlyTheseHarmlessOnes(t *testing.T) {
	const want = `AggregateError Array ArrayBuffer BigInt BigInt64Array BigUint64Array BinData Boolean DataView Date Error EvalError
		Float16Array Float32Array Float64Array Function GoError HexData ISODate Infinity Int16Array Int32Array Int8Array
		Iterator JSON Map Math MaxKey MinKey NaN Number NumberDecimal NumberInt NumberLong Object ObjectId Promise Proxy
		RangeError ReferenceError Reflect RegExp Set String Symbol SyntaxError Timestamp TypeError URIError UUID Uint16Array
		Uint32Array Uint8Array Uint8ClampedArray WeakMap WeakSet assert bsonWoCompare decodeURI decodeURIComponent emit
		encodeURI encodeURIComponent escape eval globalThis hex_md5 isFinite isNaN isNumber isObject isString parseFloat
		parseInt print printjson printjsononeline tojson tojsononeline undefined unescape`
	got, err := run(t.Context(), newHost(t, Options{}), Job{Map: `emit(0, Object.getOwnPropertyNames(globalThis).sort().join(" "))`, Reduce: firstValue}, numbered)
	if got != fmt.Sprintf("0.0 %q", strings.Join(strings.Fields(want), " ")) || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

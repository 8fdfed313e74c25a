package script

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/document"
)

// Each sample has usual values, and then odd ones that fail guards. The numbers add up exactly.
var (
	scalars = [2]string{`[1, 2, -3, 2.5, 0.25, 7, 0, 2147483647]`, `[null, true, {"$numberLong": "5"}, {"$numberDouble": "NaN"}, -0.0, {"$date": {"$numberLong": "4"}}, "s"]`}
	counts  = [2]string{`[1, 2.0, -3, 0]`, `[2.5, "7kg", null, 1e21]`}
	records = [2]string{
		`[{"n": 1, "x": 2.5, "at": {"$date": {"$numberLong": "9"}}, "list": [1], "in": {"n": 3}, "tag": "a"},
		  {"n": 2, "x": -1, "at": {"$date": {"$numberLong": "3"}}, "list": [], "in": {"n": 0.5}, "tag": "b"},
		  {"x": 4, "n": 0.5, "at": {"$date": {"$numberLong": "5"}}, "list": [[2], "c"], "in": {"n": 1}}]`,
		`[{"n": 1, "list": [], "in": {}}, {"n": "s", "x": null, "at": 4, "list": [7], "in": {"n": {"$numberLong": "2"}}}, {"n": 1, "x": 1, "list": 5, "in": {}}]`,
	}
	tallies = [2]string{`[{"a": 1}, {"b": 2, "a": -1}, {}, {"7": 1, "3": 0.5}, {"c": 1, "d": 1, "e": 1, "f": 1, "g": 1, "h": 1, "i": 1, "j": 1, "k": 1, "l": 1, "m": 1, "n": 1, "a": 1}]`, `[{"a": null}, {"toString": 1}, 5]`}
)

var reduces = []struct {
	sample [2]string
	folds  bool
	body   string
}{
	{scalars, true, `return Array.sum(vs);`},
	{scalars, true, `return NumberLong(Math.round(Array.sum(vs) * 4) || 0);`},
	{scalars, true, `var t = 0; for (var i = 0; i < vs.length; i++) t += vs[i]; return t;`},
	{scalars, true, `for (var i = 0, n = vs.length, t = 10; i < n; ++i) { t = vs[i] + t; } return [k, t];`},
	{scalars, true, `t = 0; for (i in vs) t += vs[i]; return t;`},
	{scalars, true, `let t = 0; for (const v of vs) t += v; return t / 2;`},
	{scalars, true, `if (vs.length === 1) return vs[0]; var t = 0; vs.forEach(function(v) { t += v; }); return t;`},
	{scalars, true, `return vs.reduce((a, b) => a + b);`},
	{scalars, true, `return vs.reduce(function(a, b) { return a + b; }, 0);`},
	{scalars, true, `return Math.max.apply(null, vs);`},
	{scalars, true, `return Math.min(...vs);`},
	{scalars, true, `return vs.reduce((a, b) => a < b ? a : b);`},
	{scalars, true, `var m = -Infinity; for (const v of vs) if (m <= v) m = v; return m;`},
	{scalars, true, `return vs[0];`},
	{records, true, `var r = vs[0]; for (var i = 1; i < vs.length; i++) { var v = vs[i]; r.n += v.n; r.in.n += v.in.n; } r.n = Math.round(r.n); return r;`},
	{records, true, `for (var i = 1; i < vs.length; i++) vs[0].n += vs[i].n; return vs[0];`},
	{records, true, `var r = {n: 0, x: 0}; vs.forEach(v => { for (const f in r) r[f] += v[f]; }); r.mean = r.x / r.n; return r;`},
	{records, true, `return vs.reduce((a, {n, x}) => ({n: a.n + n, x: Math.max(a.x, x)}), {n: 0, x: 0});`},
	{records, true, `return vs.reduce((a, b) => { a.n += b.n; return a; });`},
	{records, true, `return {n: Array.sum(vs.map(v => v.n)), top: Math.max(...vs.map(v => v.x)), tag: vs[0].tag};`},
	{records, true, `var r = vs[0]; vs.slice(1).forEach(function(v) { if (v.at > r.at) r.at = v.at; }); return r;`},
	{records, true, `var all = []; vs.forEach(v => { all = all.concat(v.list); }); return all.slice(0, 5);`},
	{records, true, `var all = []; for (const v of vs) all.push(...v.list); return {all};`},
	{records, true, `var all = []; vs.forEach(v => { Array.prototype.push.apply(all, v.list); }); return all;`},
	{records, true, `return [].concat.apply([], vs.map(v => v.list)).length;`},
	{records, true, `return vs.flatMap(v => v.list);`},
	{tallies, true, `var r = {}; vs.forEach(function(v) { for (var f in v) r[f] = (r[f] || 0) + v[f]; }); return r;`},
	{tallies, true, `const r = {}; for (const v of vs) Object.keys(v).forEach(f => { r[f] = (r[f] ?? 0) + v[f]; }); return r;`},
	{tallies, true, `const r = {}; for (const v of vs) for (const [f, n] of Object.entries(v)) r[f] = (r[f] || 0) + n; return r;`},
	{tallies, true, `return vs.reduce((r, v) => { Object.entries(v || {}).forEach(([f, n]) => { r[f] = r[f] ? r[f] + n : n; }); return r; }, {});`},
	{tallies, true, `var r = {}; for (const v of vs) for (var f in v) { if (!v.hasOwnProperty(f)) continue; if (!r[f]) r[f] = 0; r[f] += v[f]; } return r;`},
	{tallies, true, `var r = {}; for (const v of vs) for (var f in v) if (f in r) r[f] += v[f]; else r[f] = v[f]; return r;`},
	{tallies, true, `var r = {}; for (const v of vs) for (var f in v) if (r[f] === undefined) { r[f] = v[f]; } else { r[f] += v[f]; } return r;`},
	{scalars, true, `let t = 0, i = 0; while (i < vs.length) { t += vs[i]; i++; } return t;`},
	{scalars, true, `function add(a, b) { return a + b; } return vs.reduce(add);`},
	{scalars, true, `const larger = (a, b) => Math.max(a, b); let t = 0; for (const v of vs) t = larger(t, v); return t;`},
	{records, true, `var n = 0; vs.forEach(v => { if (v) n += v.n; }); return n;`},
	{records, true, `var n = 0, x = 0; for (const v of vs) { if (v.n) n += v.n; if (v.x !== undefined) x = Math.max(x, v.x); } return [n, x];`},
	{records, true, `var r = {at: null}; for (const v of vs) if (r.at === null || v.at < r.at) r.at = v.at; return r;`},
	{scalars, true, `var t = 0; for (const v of vs) t += v || 0; return t;`},
	{counts, true, `var t = 0; for (const v of vs) t += parseInt(v, 10); return t;`},
	{scalars, true, `return vs.reduce((a, b) => Math.max(a, Number(b)), 0);`},
	{records, true, `var r = {}; for (const v of vs) { r.n = (r.n || 0) + v.n; r.x = (r.x ?? 0) + (v.x ?? 0); } return r;`},
	{records, true, `var all = []; for (const v of vs) all = all.concat(v.list || []); return all;`},

	{scalars, false, `var add = (a, b) => a + b; if (k) add = a => a + 1; return vs.reduce(add, 0);`},
	{scalars, false, `function add(a, b) { return a + vs.length; } return vs.reduce(add);`},
	{scalars, false, `var t = 0; for (const v of vs) t += v || 1; return t;`},
	{scalars, false, `var t = 0; for (const v of vs) t += parseInt(v, 8); return t;`},
	{scalars, false, `var t = 0, parseInt = () => 1; for (const v of vs) t += parseInt(v); return t;`},
	{records, false, `var r = {}; for (const v of vs) r.n = r.n + v.n; return r;`},
	{records, false, `var t = 0; for (const v of vs) t += (v.in || {}).n; return t;`},
	{tallies, false, `var r = {}; for (const v of vs) for (var f in v) if (!r[f]) r[f] = 0; return r;`},
	{tallies, false, `var r = {}; for (const v of vs) for (var f in v) if (!r[f]) r[f] = v[f]; return r;`},
	{tallies, false, `var r = {}; for (const v of vs) for (var f in v) if (r[f]) r[f] += v[f]; else r[f] = 0; return r;`},
	{tallies, false, `var r = {}; for (const v of vs) for (var f in v) if (v[f]) r[f] = (r[f] || 0) + v[f]; return r;`},
	{tallies, false, `var r = {}, s = {}; for (const v of vs) for (var f in v) if (r[f]) s[f] = (s[f] || 0) + v[f]; else r[f] = v[f]; return s;`},
	{tallies, false, `var r = {}; for (const v of vs) { let n; for (const f in v) n = v[f]; for (const f in v) r[f] = (r[f] || 0) + n; } return r;`},
	{records, false, `var n = 0; for (const v of vs) if (v.x) n += v.n; return n;`},
	{records, false, `var n = 0, x = 0; for (const v of vs) if (v.n) { n += v.n; x += v.x; } return [n, x];`},
	{scalars, false, `var m = 9; for (const v of vs) if (v) m = Math.min(m, v); return m;`},
	{scalars, false, `var m = null; for (const v of vs) if (!m || v < m) m = v; return m;`},
	{scalars, false, `return vs.length;`},
	{scalars, false, `return Array.sum(vs) / vs.length;`},
	{scalars, false, `return Array.avg(vs);`},
	{scalars, false, `return vs;`},
	{scalars, false, `return vs[1];`},
	{scalars, false, `return vs.length > 2;`},
	{scalars, false, `return arguments[1].length;`},
	{scalars, false, `return Math.max(...vs) - Math.min(...vs);`},
	{scalars, false, `return Array.sum(vs.slice(1));`},
	{scalars, false, `var Array = {sum: v => v.length}; return Array.sum(vs);`},
	{scalars, false, `var t = ""; for (const v of vs) t += v; return t;`},
	{scalars, false, `var t = k; for (const v of vs) t += v; return t;`},
	{scalars, false, `var t = 0; for (const v of vs) t += 1; return t;`},
	{scalars, false, `var t = 0; for (const v of vs) t += v * v; return t;`},
	{scalars, false, `var t = 0; for (const v of vs) t = t + v + v; return t;`},
	{scalars, false, `var t = 0; for (const v of vs) { t += v; t += v; } return t;`},
	{scalars, false, `var t = 0; for (const v of vs) t = v; return t;`},
	{scalars, false, `var t = 0; for (const v of vs) if (v > 0) t += v; return t;`},
	{scalars, false, `var t = 0; for (const v of vs) { t += v; break; } return t;`},
	{scalars, false, `var t = 0; for (var v of vs) t += v; return [t, v];`},
	{scalars, false, `var t = 0; for (var i = 0; i < vs.length; i++) t += vs[i]; return t / i;`},
	{scalars, false, `var t = 0; for (var i = 2; i < vs.length; i++) t += vs[i]; return t;`},
	{scalars, false, `var t = 0; for (var i = 0; i < vs.length; i += 2) t += vs[i]; return t;`},
	{scalars, false, `var t = 0; for (var i = 0; i < vs.length; i++) t += vs[i++]; return t;`},
	{scalars, false, `var t = 0; for (const v in vs) t += v; return t;`},
	{scalars, false, `var t = 0, u = 0; for (const v of vs) { u += t; t += v; } return u;`},
	{scalars, false, `var t = 0, u = 0; for (const v of vs) { t += v; u = t; } return u;`},
	{scalars, false, `var t = 0, f = () => t = ""; f(); for (const v of vs) t += v; return t;`},
	{scalars, false, `var t = 0; if (k) t = ""; for (const v of vs) t += v; return t;`},
	{scalars, false, `var t = 0; vs.forEach(function(v, i, all) { t += all.length; }); return t;`},
	{scalars, false, `function count() { return vs.length; } return count();`},
	{scalars, false, `return vs.reduce((a, b) => (a + b) / 2);`},
	{scalars, false, `return vs.reduce((a, b) => b);`},
	{records, false, `var r = vs[0]; vs.forEach(v => { r.n += v.n; }); return r;`},
	{records, false, `var r = vs[0]; r.n = ""; for (var i = 1; i < vs.length; i++) r.n += vs[i].n; return r;`},
	{records, false, `var a = [], b = a; for (const v of vs) { a.push(...v.list); b.push(...v.list); } return a;`},
	{records, false, `var r = {n: 0}, s = r; for (const v of vs) { r.n += v.n; s.n += v.x; } return r;`},
	{records, false, `var all = []; for (const v of vs) all.push(v.list); return all;`},
	{records, false, `return vs.reduce((a, b) => ({n: a.x + b.n, x: a.n + b.x}));`},
	{records, false, `return vs.map(v => v.n);`},
	{tallies, false, `var r = {}; for (const v of vs) for (var f in v) r[f] = (r[f] || 0) + 1; return r;`},
	{tallies, false, `var t = 0; for (const v of vs) for (var f in v) t += v.a; return t;`},
}

func sampleValues(r *rand.Rand, sample [2]string, odd bool) (values []document.Value) {
	for range 1 + r.IntN(7) {
		pool := sample[0]
		if odd && r.IntN(4) == 0 {
			pool = sample[1]
		}
		choices := document.MustParseJSON(`{"of": ` + pool + `}`).Get("of").Doc()
		values = append(values, choices.At(r.IntN(choices.Len())))
	}
	return values
}

// combined adds values to a state, starting a new one at random if split is set, and merges them.
func combined(t *testing.T, r *rand.Rand, p *Program, values []document.Value, split bool) document.Value {
	all, part := p.NewValues(), p.NewValues()
	for i, v := range values {
		err := part.Add(v)
		if err == nil && (split && r.IntN(3) == 0 || i == len(values)-1) {
			err, part = all.Merge(part.Partial()), p.NewValues()
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	result, err := all.Result()
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestFoldingChangesNoResult(t *testing.T) {
	h, r, key := newHost(t, Options{}), rand.New(rand.NewPCG(1, 2)), []document.Value{document.String("key")}
	for _, test := range reduces {
		p, err := h.Compile(t.Context(), Job{Reduce: "function(k, vs) { " + test.body + " }"})
		if err != nil {
			t.Fatal(err)
		}
		if p.Folds() != test.folds {
			t.Errorf("%s: folds is %v", test.body, p.Folds())
		}
		for round := range 40 {
			odd := round%2 == 1
			values := sampleValues(r, test.sample, odd)
			// Where + joins strings, merging may change the order of the values, which is unspecified.
			split := !odd || !strings.Contains(test.body, "+") && !strings.Contains(test.body, "sum")
			folded := combined(t, r, p, values, split)
			if !odd && test.folds && folded.Doc().Len() > 2 {
				t.Fatalf("%s: %v is not folded", test.body, folded)
			}
			if !test.folds {
				if all := document.ArrayOf(values...); !folded.Identical(all) {
					t.Fatalf("%s: gathered %v, want %v", test.body, folded, all)
				}
				continue
			}
			want, wantErr := reduceAll(t.Context(), p, key, []document.Value{document.ArrayOf(values...)})
			got, err := reduceAll(t.Context(), p, key, []document.Value{folded})
			if got != want || (err == nil) != (wantErr == nil) {
				t.Fatalf("%s\nover %v: %s, %v\nover %v: %s, %v", test.body, values, want, wantErr, folded, got, err)
			}
		}
	}
}

func TestMergedSumNeverFollowsAString(t *testing.T) {
	p, err := newHost(t, Options{}).Compile(t.Context(), Job{Reduce: sumValues})
	if err != nil {
		t.Fatal(err)
	}
	values := p.NewValues()
	for _, partial := range []document.Value{
		document.ArrayOf(document.String("s")),
		combined(t, nil, p, []document.Value{document.Int32(1), document.Int32(2), document.Int32(3)}, false),
	} {
		if err := values.Merge(partial); err != nil {
			t.Fatal(err)
		}
	}
	got, err := reduceAll(t.Context(), p, []document.Value{document.Null}, []document.Value{values.Partial()})
	if want := `null "6s"`; got != want || err != nil {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

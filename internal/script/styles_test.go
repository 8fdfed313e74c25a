package script

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
)

func events(n int) (all []document.Doc) {
	r := rand.New(rand.NewPCG(1, 1))
	name := func(prefix string, of int) document.Value { return document.String(fmt.Sprint(prefix, r.IntN(of))) }
	for id := range int64(n) {
		words := make([]string, 10)
		for i := range words {
			words[i] = fmt.Sprintf("w%x", r.IntN(20_000))
		}
		b := document.Build().Int("_id", id).Int("user", r.Int64N(50)).Add("kind", name("kind", 9)).Add("region", name("region", 4)).
			Add("at", document.Date(1_700_000_000_000+id*3_600_000)).Add("amount", document.Double(float64(r.IntN(40_000))/4)).
			Int("status", 200+100*r.Int64N(4)).Add("tags", document.ArrayOf(name("tag", 40), name("tag", 40))).Str("text", strings.Join(words, " ")).
			Str("url", "https://"+name("site", 5).Str()+".example/a/b?q=1").Str("json", `{"level": "warn", "ms": [1, 2.5]}`).
			OpenObject("address").Add("city", name("city", 9)).Add("zip", name("1000", 9)).End().OpenArray("items")
		for range 2 {
			b.OpenObject("").Add("sku", name("sku", 9)).Int("qty", 1+r.Int64N(5)).Add("price", document.Double(2.5)).End()
		}
		all = append(all, b.Doc())
	}
	return all
}

// styles are jobs as people write them. Each must run compiled, and fold unless it gathers.
var styles = []struct {
	name                     string
	gathers                  bool
	mapper, reduce, finalize string
}{
	{
		name:   "count",
		mapper: `function() { emit(this.kind, 1); }`,
		reduce: sumValues,
	},
	{
		name:   "objects",
		mapper: `function() { emit({region: this.region, status: this.status}, {n: 1, total: this.amount, most: this.amount}); }`,
		reduce: `function(key, values) {
			var r = {n: 0, total: 0, most: 0};
			values.forEach(function(v) { r.n += v.n; r.total += v.total; r.most = Math.max(r.most, v.most); });
			return r;
		}`,
		finalize: `function(key, r) { r.mean = r.total / r.n; return r; }`,
	},
	{
		name:   "words",
		mapper: `function() { var words = this.text.split(" "); for (var i = 0; i < words.length; i++) emit(words[i], 1); }`,
		reduce: sumValues,
	},
	{
		name:   "arithmetic",
		mapper: `function() { emit(this._id % 160000, this.amount * 2); }`,
		reduce: sumValues,
	},
	{
		name: "items",
		mapper: `function() {
			for (var idx = 0; idx < this.items.length; idx++) {
				var key = this.items[idx].sku;
				var value = {count: 1, qty: this.items[idx].qty};
				emit(key, value);
			}
		}`,
		reduce: `function(sku, counts) {
			reduced = {count: 0, qty: 0};
			for (var idx = 0; idx < counts.length; idx++) { reduced.count += counts[idx].count; reduced.qty += counts[idx].qty; }
			return reduced;
		}`,
		finalize: `function(key, reduced) { reduced.avg = reduced.qty / reduced.count; return reduced; }`,
	},
	{
		name:   "tags",
		mapper: `function() { if (!this.tags) { return; } for (index in this.tags) { emit(this.tags[index], 1); } }`,
		reduce: `function(previous, current) { var count = 0; for (index in current) { count += current[index]; } return count; }`,
	},
	{
		name:   "callback",
		mapper: `function() { var self = this; this.tags.forEach(function(tag) { emit(tag, {count: 1, sum: self.amount}); }); }`,
		reduce: `(key, values) => values.reduce((a, b) => ({count: a.count + b.count, sum: a.sum + b.sum}), {count: 0, sum: 0})`,
	},
	{
		name: "countdown",
		mapper: `function() {
			var words = this.text.toLowerCase().split(/\s+/);
			for (var i = words.length - 1; i >= 0; i--) if (words[i]) emit(words[i], 1);
		}`,
		reduce: `function(key, values) { var n = 0; for (var i = 0, len = values.length; i < len; i++) n += values[i]; return n; }`,
	},
	{
		name:   "match",
		mapper: `function() { (this.text.match(/\w+/g) || []).forEach(w => emit(w, {count: 1})); }`,
		reduce: `function(key, values) { var n = 0; for (var i in values) n += values[i].count; return {count: n}; }`,
	},
	{
		name:   "clean",
		mapper: `function() { for (const w of this.text.replace(/[^\w\s]/g, "").trim().split(" ").filter(w => w.length > 2)) emit(w, 1); }`,
		reduce: `function(key, values) { let n = 0, i = 0; while (i < values.length) { n += values[i]; i++; } return n; }`,
	},
	{
		name: "day",
		mapper: `function() {
			var day = Date.UTC(this.at.getFullYear(), this.at.getMonth(), this.at.getDate());
			emit({day: day, kind: this.kind}, {count: 1});
		}`,
		reduce: `function(key, values) { var count = 0; values.forEach(function(v) { count += v["count"]; }); return {count: count}; }`,
	},
	{
		name: "month",
		mapper: `function() {
			function pad(n) { return n < 10 ? "0" + n : "" + n; }
			emit(this.at.getUTCFullYear() + "-" + pad(this.at.getUTCMonth() + 1), this.amount);
		}`,
		reduce: `function(key, values) { function add(a, b) { return a + b; } return values.reduce(add, 0); }`,
	},
	{
		name:   "template",
		mapper: `({at, status, amount}) => emit(` + "`${at.toISOString().slice(0, 10)}/${status}`" + `, {n: 1, amount})`,
		reduce: `(key, values) => {
			const total = {n: 0, amount: 0};
			for (const {n, amount} of values) { total.n += n || 0; total.amount += amount || 0; }
			return total;
		}`,
		finalize: `(key, {n, amount}) => ({n, mean: +(amount / n).toFixed(2)})`,
	},
	{
		name:   "host",
		mapper: `function() { var m = /^https?:\/\/([^\/]+)/.exec(this.url); if (m) emit(m[1], NumberInt(1)); }`,
		reduce: `function(key, values) { var n = 0; values.forEach(function(v) { n += parseInt(v); }); return NumberInt(n); }`,
	},
	{
		name:   "extremes",
		mapper: `function() { emit(this.address.city, {min: this.amount, max: this.amount, first: this.at, stats: {n: 1}}); }`,
		reduce: `function(key, values) {
			var a = values[0];
			for (var i = 1; i < values.length; i++) {
				var b = values[i];
				a.min = Math.min(a.min, b.min);
				a.max = b.max > a.max ? b.max : a.max;
				if (b.first < a.first) a.first = b.first;
				a.stats.n += b.stats.n;
			}
			return a;
		}`,
	},
	{
		name: "revenue",
		mapper: `function() {
			const revenue = this.items.reduce((sum, item) => sum + item.qty * item.price, 0);
			if (this.status < 400 && revenue > 5) emit(revenue >= 20 ? "large" : "small", {orders: 1, revenue});
		}`,
		reduce: `(key, values) => ({orders: Array.sum(values.map(v => v.orders)), revenue: values.map(v => v.revenue).reduce((a, b) => a + b, 0)})`,
	},
	{
		name:   "histogram",
		mapper: `function() { var counts = {}; counts[this.kind] = 1; emit(this.region, counts); }`,
		reduce: `function(key, values) {
			var result = {};
			values.forEach(function(value) {
				for (var kind in value) {
					if (!value.hasOwnProperty(kind)) continue;
					if (!result[kind]) result[kind] = 0;
					result[kind] += value[kind];
				}
			});
			return result;
		}`,
	},
	{
		name:   "entries",
		mapper: `function() { emit(this.region, {[this.status]: 1}); }`,
		reduce: `function(key, values) {
			const result = {};
			for (const value of values) for (const [status, n] of Object.entries(value)) result[status] = (result[status] || 0) + n;
			return result;
		}`,
	},
	{
		name: "lists", gathers: true,
		mapper: `function() { emit(this.user, {kinds: [this.kind]}); }`,
		reduce: `function(key, values) {
			var result = {kinds: []};
			values.forEach(function(value) { value.kinds.forEach(function(kind) { result.kinds.push(kind); }); });
			return result;
		}`,
		finalize: `function(key, value) { return Array.from(new Set(value.kinds)).sort(); }`,
	},
	{
		name:   "schema",
		mapper: `function() { for (var key in this) emit(key, null); }`,
		reduce: `function(key, stuff) { return null; }`,
	},
	{
		name: "latest", gathers: true,
		mapper: `function() { emit(this.user, this); }`,
		reduce: `function(key, values) { return values.sort((a, b) => b.at - a.at)[0]; }`,
	},
	{
		name: "length", gathers: true,
		mapper: `function() { emit(this.address.zip.substring(0, 3), 1); }`,
		reduce: `function(key, values) { return values.length; }`,
	},
	{
		name:   "parse",
		mapper: `function() { var entry = JSON.parse(this.json); emit(entry.level, entry.ms.length); }`,
		reduce: sumValues,
	},
	{
		name:   "types",
		mapper: `function() { if (typeof this.tags !== "undefined" && this.tags instanceof Array) emit(this.kind.toLocaleLowerCase(), 1); }`,
		reduce: sumValues,
	},
}

func styleJob(i int) Job {
	return Job{Map: styles[i].mapper, Reduce: styles[i].reduce, Finalize: styles[i].finalize}
}

func TestUsualStylesCompileAndFold(t *testing.T) {
	h, input := newHost(t, Options{}), events(40)
	for i, style := range styles {
		job := styleJob(i)
		p, err := h.Compile(t.Context(), job)
		if err != nil {
			t.Fatal(err)
		}
		_, interpreted, err := emits(t.Context(), p, input)
		if !p.Tier().Compiled || interpreted > 0 || p.Folds() == style.gathers || err != nil {
			t.Errorf("%s: %+v, %d calls interpreted, folds is %v, error %v", style.name, p.Tier(), interpreted, p.Folds(), err)
		}
		got, err := run(t.Context(), h, job, input)
		// A reduce that mentions its arguments is no fold.
		job.Interpret, job.Reduce = true, "function() { return ("+job.Reduce+")(...arguments); }"
		if want, wantErr := run(t.Context(), h, job, input); got != want || err != nil || wantErr != nil {
			t.Errorf("%s: got %.200s, %v; want %.200s, %v", style.name, got, err, want, wantErr)
		}
	}
}

// BenchmarkStyles measures a document's map, and adding what that emits to one key's state.
func BenchmarkStyles(b *testing.B) {
	h, input := newHost(b, Options{}), events(256)
	for i, style := range styles {
		b.Run(style.name, func(b *testing.B) {
			p, err := h.Compile(b.Context(), styleJob(i))
			if err != nil {
				b.Fatal(err)
			}
			values := p.NewValues()
			m, err := p.NewMapper(b.Context(), func(_, value document.Value) error { return values.Add(value) })
			if err != nil {
				b.Fatal(err)
			}
			defer m.Close()
			b.ReportAllocs()
			for n := 0; b.Loop(); n++ {
				if err := m.Map(input[n%256]); err != nil {
					b.Fatal(err)
				}
				if n%4096 == 0 {
					values = p.NewValues()
				}
			}
		})
	}
}

// BenchmarkKey measures what a merge does for each key: taking in a partial, and reducing it.
func BenchmarkKey(b *testing.B) {
	h := newHost(b, Options{})
	for i, style := range styles[:2] {
		b.Run(style.name, func(b *testing.B) {
			reduce := keyReducer(b, h, styleJob(i))
			b.ReportAllocs()
			for b.Loop() {
				reduce()
			}
		})
	}
}

func TestReducingAKeyDoesNotAllocate(t *testing.T) {
	h := newHost(t, Options{})
	for i, style := range styles[:2] {
		if allocations := testing.AllocsPerRun(100, keyReducer(t, h, styleJob(i))); allocations > 0 {
			t.Errorf("%s: %v allocations a key", style.name, allocations)
		}
	}
}

func keyReducer(t testing.TB, h *Host, job Job) func() {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	p, err := h.Compile(t.Context(), job)
	check(err)
	values := p.NewValues().(monoid.Reusable)
	m, err := p.NewMapper(t.Context(), func(_, value document.Value) error { return values.Add(value) })
	check(err)
	for _, d := range events(3) {
		check(m.Map(d))
	}
	r, err := p.NewReducer(t.Context(), func(_, _ document.Value) error { return nil })
	check(err)
	partial := values.Partial().Clone()
	return func() {
		values.Reset()
		check(values.Merge(partial))
		result, err := values.Result()
		check(err)
		check(r.Reduce(document.Null, result))
	}
}

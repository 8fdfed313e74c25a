package main

// styleRows are jobs as different people would write them.
func styleRows() []row {
	var rows []row
	for _, j := range []job{
		{
			name:   "count per key, ES2020",
			mapper: `function() { const {kind = "none"} = this; emit(kind, ROUND); }`,
			reduce: `function(_, counts) { return counts.reduce((a, b) => a + b); }`,
		},
		{
			name: "objects, ES5 with loops", query: `{"amount": {"$gt": ROUND}}`,
			mapper: `function() {
				var key = {region: this.region, status: this.status};
				var value = {n: 1, total: this.amount, most: this.amount};
				emit(key, value);
			}`,
			reduce: `function(key, values) {
				reduced = {n: 0, total: 0, most: 0};
				for (var i = 0; i < values.length; i++) {
					reduced.n += values[i].n;
					reduced.total += values[i].total;
					if (values[i].most > reduced.most) reduced.most = values[i].most;
				}
				return reduced;
			}`,
			finalize: `function(key, reduced) { reduced.mean = reduced.total / reduced.n; return reduced; }`,
		},
		{
			name:   "word count, callbacks",
			mapper: `function() { this.text.toLowerCase().split(/\s+/).filter(Boolean).forEach(word => emit(word, ROUND)); }`,
			reduce: `function(word, counts) { let n = 0; for (const count of counts) n += count; return n; }`,
		},
		{
			name:   "count per key, guarded",
			mapper: `function map() { if (typeof this.kind === "string" && this.kind !== "") { emit(this["kind"], ROUND); } }`,
			reduce: `function reduce(key, vals) { var count = 0; for (var i in vals) { count += vals[i]; } return count; }`,
		},
		{
			name: "objects, ES2020", query: `{"amount": {"$gt": ROUND}}`,
			mapper: `function() { const {region, status, amount} = this; emit({region, status}, {n: 1, total: amount, most: amount}); }`,
			reduce: `function(key, values) {
				return values.reduce((a, b) => ({n: a.n + b.n, total: a.total + b.total, most: Math.max(a.most, b.most)}));
			}`,
			finalize: `function(key, r) { return {...r, mean: r.total / r.n}; }`,
		},
		{
			name: "word count, objects",
			mapper: `function() {
				var text = this.text;
				if (!text) return;
				for (var word of text.split(" ")) if (word.length > 0) emit(word, {count: ROUND});
			}`,
			reduce: `function(word, values) { var count = 0; values.forEach(function(v) { count += v["count"]; }); return {count: count}; }`,
		},
		{
			name: "mean per hour, ES5",
			mapper: `function() {
				var hour = this.at.getUTCHours(), value = {count: 1, sum: this.amount + ROUND};
				if (this.status >= 400) emit({hour: hour, failed: true}, value); else emit({hour: hour, failed: false}, value);
			}`,
			reduce: `function(key, values) {
				var reduced = {count: 0, sum: 0};
				for (var idx = 0; idx < values.length; idx++) { reduced.count += values[idx].count; reduced.sum += values[idx].sum; }
				return reduced;
			}`,
			finalize: `function(key, reduced) { return reduced.sum / reduced.count; }`,
		},
		{
			name:   "pairs of tags, ES2020",
			mapper: "function() { const {tags = [], region} = this; const [a, b] = [...tags].sort(); if (a !== b) emit(`${a}+${b}`, region?.length ?? ROUND); }",
			reduce: `function(pair, lengths) { return lengths.reduce((total, n) => total + n, 0); }`,
		},
		{
			name: "histogram, with a helper",
			mapper: `function() {
				function bucket(x, width) { return Math.floor(x / width) * width; }
				var counts = {}; counts["s" + this.status] = 1;
				emit(bucket(this.amount, 10ROUND), counts);
			}`,
			reduce: `function(key, values) {
				var all = {};
				values.forEach(function(counts) { for (var name in counts) all[name] = (all[name] || 0) + counts[name]; });
				return all;
			}`,
			finalize: `function(key, all) { return Object.keys(all).sort().map(function(name) { return name + ":" + all[name]; }).join(); }`,
		},
		{
			name:   "regular expression",
			mapper: `function() { var found = this.text.match(/w(ROUND[0-9a-f])\b/); if (found) emit(found[1].toUpperCase(), 1); }`,
			reduce: sum,
		},
		{
			name:   "largest per kind, no fold",
			mapper: `function() { emit(this.kind, {id: this._id, amount: this.amount * ROUND}); }`,
			reduce: `function(kind, values) {
				let best = values[0];
				for (const v of values) if (v.amount > best.amount || (v.amount === best.amount && v.id < best.id)) best = v;
				return best;
			}`,
		},
	} {
		j.name, j.data = "mapReduce: "+j.name, events
		rows = append(rows, j.row())
	}
	return rows
}

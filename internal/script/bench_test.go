package script

import (
	"testing"

	"github.com/tranchedb/tranche/internal/document"
)

var flight = document.MustParseJSON(`{"_id": {"$oid": "650000000000000000000001"}, "date": {"$date": {"$numberLong": "978307260000"}}, "delay": 14, "distance": 405,
	"origin": "MCI", "destination": "MDW", "note": "The quick report is ready and the numbers look good for this year"}`)

var typicalMaps = map[string]string{
	"count":   `function() { emit(this.origin, 1); }`,
	"objects": `function() { if (this.delay > 0) emit({from: this.origin, hour: this.date.getUTCHours()}, {n: 1, delay: this.delay}); }`,
	"split":   `function() { this.note.split(" ").forEach(function(w) { emit(w, 1); }); }`,
	"loop":    `function() { var words = this.note.toLowerCase().split(/\s+/); for (var i = 0; i < words.length; i++) if (words[i]) emit(words[i], 1); }`,
	"match":   `function() { for (const w of this.note.toLowerCase().match(/[a-z]{2,}/g) || []) emit(w, {count: 1}); }`,
}

func discardingMapper(t testing.TB, h *Host, job Job) *Mapper {
	job.Reduce = sumValues
	p, err := h.Compile(t.Context(), job)
	if err != nil {
		t.Fatal(err)
	}
	m, err := p.NewMapper(t.Context(), func(_, _ document.Value) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m
}

func TestTypicalMapsDoNotAllocate(t *testing.T) {
	h := newHost(t, Options{})
	for name, source := range typicalMaps {
		m := discardingMapper(t, h, Job{Map: source})
		allocations := testing.AllocsPerRun(100, func() {
			if err := m.Map(flight); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 || m.interpreted > 0 {
			t.Errorf("%s: %v allocations a call, %d calls interpreted", name, allocations, m.interpreted)
		}
	}
}

func BenchmarkMap(b *testing.B) {
	h := newHost(b, Options{})
	for name, source := range typicalMaps {
		for tier, interpret := range map[string]bool{"compiled": false, "interpreted": true} {
			b.Run(tier+"/"+name, func(b *testing.B) {
				m := discardingMapper(b, h, Job{Map: source, Interpret: interpret})
				for b.Loop() {
					if err := m.Map(flight); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkAdd(b *testing.B) {
	h := newHost(b, Options{})
	for name, test := range map[string]struct {
		reduce string
		value  document.Value
	}{
		"number": {sumValues, document.Double(1)},
		"object": {
			`(key, values) => values.reduce((a, b) => ({n: a.n + b.n, delay: a.delay + b.delay}))`,
			document.Object(document.MustParseJSON(`{"n": 1.0, "delay": 14.0}`)),
		},
	} {
		b.Run(name, func(b *testing.B) {
			p, err := h.Compile(b.Context(), Job{Reduce: test.reduce})
			if err != nil {
				b.Fatal(err)
			}
			values := p.NewValues()
			for b.Loop() {
				if err := values.Add(test.value); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

package interp

import (
	"io"
	"testing"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// BenchmarkChild runs the child's side in this process, where it can be profiled.
func BenchmarkChild(b *testing.B) {
	d := document.MustParseJSON(`{"kind": "purchase", "tags": ["red", "sale"], "amount": 12.5}`)
	for name, source := range map[string]string{
		"count":     `function() { emit(this.kind, 1); }`,
		"objects":   `function() { emit({kind: this.kind}, {n: 1, total: this.amount}); }`,
		"generator": `function() { function* labels(e) { yield e.kind; yield* e.tags; } for (const label of labels(this)) emit(label, 1); }`,
	} {
		b.Run(name, func(b *testing.B) {
			c := &child{out: io.Discard}
			if err := c.handle(request{frameOpen, Spec{Phase: lang.Map, Source: source}.frame()[headerSize:]}); err != nil {
				b.Fatal(err)
			}
			calls := request{frameCalls, appendValue(appendValue(nil, document.Object(d)), document.Missing)}
			b.ReportAllocs()
			for b.Loop() {
				c.results = newFrame(c.results)
				if err := c.handle(calls); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

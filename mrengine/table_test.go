package mrengine

import (
	"fmt"
	"testing"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
)

func countingTable(t testing.TB) *table {
	p, err := New(Options{}).Plan(t.Context(), aggregate(`{$count: 'n'}`))
	if err != nil {
		t.Fatal(err)
	}
	return newTable(t.Context(), p, p.shard.group.reduction)
}

func TestTableJoinsJustTheEqualKeys(t *testing.T) {
	ids := list(`0, {$numberDouble: '-0.0'}, {$numberDecimal: '0E+9'}, 1, 1.0, {$numberLong: '1'}, {$numberDecimal: '1.00'}, 1.5, {$numberDecimal: '1.5'},
		{$numberDouble: '9223372036854775808'}, {$numberDecimal: '9223372036854775808'}, {$numberLong: '9223372036854775807'},
		{$numberDouble: '-9223372036854775808'}, {$numberDecimal: '-9223372036854775808'}, {$numberLong: '-9223372036854775808'},
		{$numberDecimal: '1E+6000'}, {$numberDecimal: '1E-6000'}, {$numberDouble: 'NaN'}, {$numberDecimal: 'NaN'}, true, null, {$date: {$numberLong: '1'}},
		'', '\u0000', 'a', {$symbol: 'a'}, 'a\u0000', 'eight888', {$symbol: 'eight888'}, [1], [1.0], {a: 1}`)
	table := countingTable(t)
	find := func(id document.Value) accum.State {
		states, err := table.find(id)
		if err != nil {
			t.Fatal(err)
		}
		return states[0]
	}
	for a := range ids.Values() {
		for b := range ids.Values() {
			if joined := find(a) == find(b); joined != document.Equal(a, b, nil) {
				t.Errorf("%s and %s are one group: %v", a, b, joined)
			}
		}
	}
}

func BenchmarkTableFind(b *testing.B) {
	for _, format := range []string{"w%d", "a longer key %d"} {
		b.Run(format, func(b *testing.B) {
			table := countingTable(b)
			var ids [1024]document.Value
			for i := range ids {
				ids[i] = document.String(fmt.Sprintf(format, i))
			}
			for i := 0; b.Loop(); i++ {
				if _, err := table.find(ids[i%len(ids)]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

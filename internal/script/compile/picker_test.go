package compile

import (
	"math/rand/v2"
	"testing"

	"github.com/tranchedb/tranche/internal/document"
)

func TestPickerAgreesWithGet(t *testing.T) {
	names := []string{"", "a", "ab", "abcdef", "abcdefg", "abcdefgh", "abcdefgi", "not picked"}
	values := []document.Value{
		document.Null, document.Bool(true), document.Int32(1), document.Double(2), document.String(""), document.String("text"),
		document.NewObjectID(), document.Regex("a", "i"), document.Binary(0, []byte{1}), document.ArrayOf(document.Null),
	}
	r, p := rand.New(rand.NewPCG(1, 2)), picker{names: names[:len(names)-1]}
	for range 2000 {
		b := document.Build()
		for range []int{r.IntN(4), r.IntN(12), 2 * maxPredicted}[r.IntN(3)] {
			b.Add(names[max(r.IntN(len(names)), min(b.Size()/8, 1)*r.IntN(len(names)))], values[r.IntN(len(values))])
		}
		d := b.Doc()
		for range 2 { // the second time, as expected
			p.start(d)
			for range 5 {
				slot := r.IntN(len(p.names))
				if got, want := p.field(slot), d.Get(names[slot]); !got.Identical(want) {
					t.Fatalf("%q of %v is %v", names[slot], d, got)
				}
			}
		}
	}
}

package document

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestPickEqualsGet(t *testing.T) {
	names := []string{"", "a", "ab", "\x01", "a\x01", "\x80é", "seven77", "eight888", "eight889", "a name of many bytes"}
	values := []Value{Null, Bool(true), Int32(1), Double(1), String(""), String("a\x00b"), Regex("a", "i"), ArrayOf(Int32(1))}
	r := rand.New(rand.NewPCG(1, 0))
	for range 5000 {
		b := Build()
		for range r.IntN(8) {
			b.Add(names[r.IntN(len(names))], values[r.IntN(len(values))])
		}
		r.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		d, picked := b.Doc(), []Value{MaxKey, MaxKey, MaxKey}
		NewPicker(names[:3]).Pick(d, picked)
		for i, v := range picked {
			if want := d.Get(names[i]); !v.Identical(want) {
				t.Fatalf("picked %s for %q in %s, want %s", v, names[i], d, want)
			}
		}
	}
}

func TestWordsTellShortStringsApart(t *testing.T) {
	seen := map[uint64]string{}
	for size := range 9 {
		for bits := range 1 << size {
			var s strings.Builder
			for i := range size {
				s.WriteByte(byte(bits >> i & 1))
			}
			word, small := String(s.String()).Word()
			if other, taken := seen[word]; small != (size < 8) || small && taken {
				t.Fatalf("%q has the word %x (%v), like %q", s.String(), word, small, other)
			}
			seen[word] = s.String()
		}
	}
}

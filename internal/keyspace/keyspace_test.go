package keyspace_test

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tranchedb/tranche/internal/document/doctest"
	"github.com/tranchedb/tranche/internal/keyspace"
)

func TestMain(m *testing.M) { doctest.Main(m, 2000) }

// universe holds every key that ranges start or end at, so two sets that differ, differ on one of them.
var universe = func() [][]byte {
	keys := [][]byte{nil}
	for i := 0; len(keys[i]) < 3; i++ {
		for _, b := range []byte{0, 1, 0xFE, 0xFF} {
			if i > 0 || b != 0xFF {
				keys = append(keys, append(bytes.Clone(keys[i]), b))
			}
		}
	}
	return keys
}()

// naive is a set as a list of any ranges.
type naive []keyspace.Range

func (n naive) has(key []byte) bool {
	return slices.ContainsFunc(n, func(r keyspace.Range) bool { return string(r.Start) <= string(key) && string(key) < string(r.End) })
}

func drawRange(t *rapid.T) keyspace.Range {
	return keyspace.Range{Start: doctest.Pick(t, universe...), End: doctest.Pick(t, universe...)}
}

func TestSetsAgreeWithLists(t *testing.T) {
	lists := rapid.SliceOfN(rapid.Custom(drawRange), 0, 5)
	rapid.Check(t, func(t *rapid.T) {
		x, y := naive(lists.Draw(t, "x")), naive(lists.Draw(t, "y"))
		a, b := keyspace.NewSet(slices.Clone(x)...), keyspace.NewSet(slices.Clone(y)...)
		for name, c := range map[string]struct {
			set  keyspace.Set
			want func(inX, inY bool) bool
		}{
			"NewSet":    {a, func(inX, _ bool) bool { return inX }},
			"Union":     {a.Union(b), func(inX, inY bool) bool { return inX || inY }},
			"Intersect": {a.Intersect(b), func(inX, inY bool) bool { return inX && inY }},
			"Subtract":  {a.Subtract(b), func(inX, inY bool) bool { return inX && !inY }},
		} {
			for i, r := range c.set {
				if r.IsEmpty() || i > 0 && bytes.Compare(c.set[i-1].End, r.Start) > 0 {
					t.Fatalf("%s: %x is not sorted and disjoint", name, c.set)
				}
			}
			for _, key := range universe {
				if want := c.want(x.has(key), y.has(key)); c.set.Contains(key) != want {
					t.Fatalf("%s: %x holds %x: want %t", name, c.set, key, want)
				}
			}
		}
	})
}

func TestRangeRelations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, o := drawRange(t), drawRange(t)
		overlaps := slices.ContainsFunc(universe, func(key []byte) bool { return r.Contains(key) && o.Contains(key) })
		covers := !slices.ContainsFunc(universe, func(key []byte) bool { return !r.Contains(key) && o.Contains(key) })
		if r.Overlaps(o) != overlaps || !o.IsEmpty() && r.Covers(o) != covers {
			t.Fatalf("%x and %x: want overlap %t and cover %t", r, o, overlaps, covers)
		}
	})
}

func TestPrefixHoldsExactlyTheKeysThatStartWithIt(t *testing.T) {
	for _, prefix := range universe {
		for _, key := range universe {
			if got := keyspace.Prefix(prefix).Contains(key); got != bytes.HasPrefix(key, prefix) {
				t.Errorf("the range of %x holds %x: got %t", prefix, key, got)
			}
		}
	}
}

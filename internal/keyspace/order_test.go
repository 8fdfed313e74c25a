package keyspace

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestOrderEqualsAStableSort(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		// Keys grow from earlier ones by few distinct bytes, so there are long shared prefixes, zeros and ties.
		keys := [][]byte{nil}
		for range r.IntN(2000) {
			key := keys[r.IntN(len(keys))]
			key = append(bytes.Clone(key[:len(key)-min(len(key), r.IntN(2))]), bytes.Repeat([]byte{byte(r.IntN(3) * 127)}, r.IntN(1+int(seed%60)))...)
			keys = append(keys, key)
		}
		want := make([]uint32, len(keys))
		for i := range want {
			want[i] = uint32(i)
		}
		slices.SortStableFunc(want, func(a, b uint32) int { return bytes.Compare(keys[a], keys[b]) })
		got := Order(len(keys), func(i uint32) []byte { return keys[i] })
		if !slices.EqualFunc(got, want, func(r Rank, i uint32) bool { return r.Index == i }) {
			t.Fatalf("seed %d: the order of %d keys differs", seed, len(keys))
		}
	}
}

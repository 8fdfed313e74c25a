package main

import (
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/tranchedb/tranche/internal/document"
)

// An answer stands for a multiset of documents. It ignores their order, the
// types of equal numbers, and the last digits of doubles, which depend on the
// order of summing.
type answer struct {
	Documents int
	Digest    uint64
}

func (a *answer) add(d []byte) {
	a.merge(answer{1, xxhash.Sum64(appendRounded(nil, document.Object(d)))})
}

// addStored is add for a document as it was stored, which is the same bytes on any server. It takes a tenth of the time.
func (a *answer) addStored(d []byte) { a.merge(answer{1, xxhash.Sum64(d)}) }

func (a *answer) merge(other answer) {
	a.Documents += other.Documents
	a.Digest += other.Digest
}

func appendRounded(key []byte, v document.Value) []byte {
	switch v.Type() {
	case document.TypeObject, document.TypeArray:
		for name, field := range v.Doc().All() {
			key = appendRounded(append(key, name...), field)
		}
		return append(key, 0)
	case document.TypeDouble:
		if f := v.Double(); f != math.Trunc(f) {
			v = document.Double(float64(float32(f)))
		}
	}
	return document.AppendKey(key, v, nil)
}

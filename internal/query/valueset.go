package query

import (
	"slices"

	"github.com/tranchedb/tranche/internal/document"
)

// Up to this many values, comparing with each beats encoding a key and hashing it.
const shortList = 6

// ValueSet is a set of values under a collation. It points into the values
// that it was given and serves one goroutine.
type ValueSet struct {
	collation document.Collation
	list      []document.Value    // while the set is short
	keys      map[string]struct{} // afterwards
	wholes    map[int64]struct{}  // in place of the keys of whole numbers, which are slower to find
	scratch   []byte
}

// NewValueSet returns the set of the given values.
func NewValueSet(c document.Collation, values ...document.Value) *ValueSet {
	s := &ValueSet{collation: c}
	for _, v := range values {
		s.Add(v)
	}
	return s
}

// Has reports whether the set holds a value equal to v.
func (s *ValueSet) Has(v document.Value) bool {
	if s.keys == nil {
		return slices.ContainsFunc(s.list, func(member document.Value) bool { return document.Equal(member, v, s.collation) })
	}
	if n, whole := v.AsInt(); whole {
		_, found := s.wholes[n]
		return found
	}
	s.scratch = document.AppendKey(s.scratch[:0], v, s.collation)
	_, found := s.keys[string(s.scratch)]
	return found
}

// Add puts v in the set and reports whether it is new.
func (s *ValueSet) Add(v document.Value) bool {
	switch n, whole := v.AsInt(); {
	case s.Has(v):
		return false
	case s.keys != nil && whole:
		s.wholes[n] = struct{}{}
	case s.keys != nil:
		s.keys[string(s.scratch)] = struct{}{}
	case len(s.list) < shortList:
		s.list = append(s.list, v)
	default:
		s.keys, s.wholes = map[string]struct{}{}, map[int64]struct{}{}
		for _, member := range append(s.list, v) {
			s.Add(member)
		}
		s.list = nil
	}
	return true
}

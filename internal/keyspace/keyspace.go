// Package keyspace is the algebra of ranges of encoded keys. Chunks, filter
// bounds, requests and input splits are all such ranges.
package keyspace

import (
	"bytes"
	"slices"
	"sort"
)

// Range holds the keys from Start up to but not including End. Ranges share
// their byte slices, which nobody modifies.
type Range struct {
	Start, End []byte
}

// Everything returns the range of all keys. No encoded key starts with 0xFF.
func Everything() Range { return Range{End: []byte{0xFF}} }

// Prefix returns the range of the keys that start with p. For a whole key,
// that is the key itself and every compound key that it begins.
func Prefix(p []byte) Range { return Range{Start: p, End: PrefixEnd(p)} }

// PrefixEnd returns the lowest key above every key that starts with p.
func PrefixEnd(p []byte) []byte {
	for i := len(p) - 1; i >= 0; i-- {
		if p[i] != 0xFF {
			end := bytes.Clone(p[:i+1])
			end[i]++
			return end
		}
	}
	return Everything().End
}

// IsEmpty reports whether r holds no key.
func (r Range) IsEmpty() bool { return bytes.Compare(r.Start, r.End) >= 0 }

// Equal reports whether r and o have the same bounds.
func (r Range) Equal(o Range) bool {
	return bytes.Equal(r.Start, o.Start) && bytes.Equal(r.End, o.End)
}

// Contains reports whether r holds key.
func (r Range) Contains(key []byte) bool {
	return bytes.Compare(r.Start, key) <= 0 && bytes.Compare(key, r.End) < 0
}

// Covers reports whether r holds every key of o.
func (r Range) Covers(o Range) bool {
	return bytes.Compare(r.Start, o.Start) <= 0 && bytes.Compare(o.End, r.End) <= 0
}

// Overlaps reports whether r and o share a key.
func (r Range) Overlaps(o Range) bool { return !r.Intersect(o).IsEmpty() }

// Intersect returns the keys that r and o share, which may be none.
func (r Range) Intersect(o Range) Range {
	if bytes.Compare(o.Start, r.Start) > 0 {
		r.Start = o.Start
	}
	if bytes.Compare(o.End, r.End) < 0 {
		r.End = o.End
	}
	return r
}

// Set is a list of ranges that are sorted, not empty and do not overlap.
// Neighbours may touch. Operations return new sets.
type Set []Range

// All returns the set of all keys.
func All() Set { return Set{Everything()} }

// NewSet returns the keys that lie in any of the ranges, joining ranges that
// overlap or touch. It takes ownership of the slice.
func NewSet(ranges ...Range) Set {
	Sort(ranges)
	set := Set(ranges[:0])
	for _, r := range ranges {
		last := len(set) - 1
		switch {
		case r.IsEmpty():
		case last < 0 || bytes.Compare(set[last].End, r.Start) < 0:
			set = append(set, r)
		case bytes.Compare(set[last].End, r.End) < 0:
			set[last].End = r.End
		}
	}
	return set
}

// IsAll reports whether s is the single range of all keys.
func (s Set) IsAll() bool { return len(s) == 1 && s[0].Equal(Everything()) }

// from drops the ranges that end at or before key.
func (s Set) from(key []byte) Set {
	return s[sort.Search(len(s), func(i int) bool { return bytes.Compare(s[i].End, key) > 0 }):]
}

// Contains reports whether s holds key.
func (s Set) Contains(key []byte) bool {
	rest := s.from(key)
	return len(rest) > 0 && bytes.Compare(rest[0].Start, key) <= 0
}

// Covers reports whether each range of o lies within one range of s.
func (s Set) Covers(o Set) bool {
	for _, r := range o {
		if rest := s.from(r.Start); len(rest) == 0 || !rest[0].Covers(r) {
			return false
		}
	}
	return true
}

// Union returns the keys that are in s or in o.
func (s Set) Union(o Set) Set { return NewSet(slices.Concat(s, o)...) }

// Intersect returns the keys that are in both s and o. It keeps the
// boundaries of both, and is fastest when s is the smaller.
func (s Set) Intersect(o Set) Set {
	var both Set
	for _, r := range s {
		for _, other := range o.from(r.Start) {
			shared := r.Intersect(other)
			if shared.IsEmpty() {
				break
			}
			both = append(both, shared)
		}
	}
	return both
}

// Subtract returns the keys that are in s and not in o.
func (s Set) Subtract(o Set) Set {
	var rest Set
	for _, r := range s {
		for _, hole := range o.from(r.Start) {
			if bytes.Compare(hole.Start, r.End) >= 0 {
				break
			}
			if before := (Range{r.Start, hole.Start}); !before.IsEmpty() {
				rest = append(rest, before)
			}
			r.Start = hole.End
		}
		if !r.IsEmpty() {
			rest = append(rest, r)
		}
	}
	return rest
}

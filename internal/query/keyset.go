package query

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
)

// A keySet is a set of keys of one field.
type keySet struct {
	ranges keyspace.Set
	points bool // each range is the keyspace.Prefix of one whole key
}

var (
	everyKey = keySet{ranges: keyspace.All()}
	noKey    = keySet{points: true}
)

func (s keySet) complement() keySet { return keySet{ranges: keyspace.All().Subtract(s.ranges)} }

// intersect keeps points whole: no bound falls inside the range of one key.
func (s keySet) intersect(o keySet) keySet {
	switch {
	case s.ranges.IsAll():
		return o
	case o.ranges.IsAll():
		return s
	case len(o.ranges) < len(s.ranges):
		s, o = o, s
	}
	return keySet{s.ranges.Intersect(o.ranges), s.points || o.points}
}

func union(sets ...keySet) keySet {
	if len(sets) == 1 {
		return sets[0]
	}
	var ranges []keyspace.Range
	points := true
	for _, s := range sets {
		ranges, points = append(ranges, s.ranges...), points && s.points
	}
	if points {
		return pointSet(ranges)
	}
	return keySet{ranges: keyspace.NewSet(ranges...)}
}

// pointSet sorts points without joining those that touch.
func pointSet(ranges []keyspace.Range) keySet {
	keyspace.Sort(ranges)
	return keySet{slices.CompactFunc(ranges, keyspace.Range.Equal), true}
}

// An encoder turns what a test accepts into keys of one field. Where it cannot
// be exact it returns too many keys or, if certain is set, too few.
type encoder struct {
	field     PatternField
	collation document.Collation // of the keys
	foreign   bool               // the filter orders strings by another collation
	elements  bool               // an array is stored as its elements' keys, though it can pass a test whole
	certain   bool               // every value with one of the returned keys must pass
}

func (e encoder) unknown() keySet { return e.someOf(everyKey) }

// someOf is the answer for a test that only some of the values in s pass.
func (e encoder) someOf(s keySet) keySet {
	if e.certain {
		return noKey
	}
	return s
}

// canEncode reports whether v has the same place among the keys as it has for the filter.
func (e encoder) canEncode(v document.Value) bool { return !e.foreign || !holdsString(v) }

func holdsString(v document.Value) bool {
	if isContainer(v) {
		for member := range v.Doc().Values() {
			if holdsString(member) {
				return true
			}
		}
	}
	return v.Type().Class() == document.ClassString
}

func (e encoder) equalTo(values ...document.Value) keySet {
	if e.certain && e.field.Hashed {
		return noKey // hashes collide
	}
	points := make([]keyspace.Range, 0, len(values))
	var classes []document.Class
	add := func(v document.Value) {
		if class := v.Type().Class(); e.canEncode(v) {
			points = append(points, keyspace.Prefix(e.field.appendKey(nil, v, e.collation)))
		} else if !slices.Contains(classes, class) {
			classes = append(classes, class)
		}
	}
	for _, v := range values {
		add(v)
		if e.elements && v.Type() == document.TypeArray {
			add(cmp.Or(v.Doc().At(0), document.Undefined))
		}
	}
	if classes == nil {
		return pointSet(points)
	}
	return union(pointSet(points), e.someOf(e.classes(classes...)))
}

// An edge is an end of an interval: the ascending keys that start with prefix.
type edge struct {
	prefix    []byte
	inclusive bool
}

func classEdge(c document.Class) edge { return edge{[]byte{byte(c)}, true} }

func (e encoder) edge(v document.Value, inclusive bool) edge {
	return edge{document.AppendKey(nil, v, e.collation), inclusive}
}

func (e edge) inverted() edge {
	e.prefix = bytes.Clone(e.prefix)
	document.Invert(e.prefix)
	return e
}

func (e encoder) between(low, high edge) keySet {
	if e.field.Hashed {
		return e.unknown()
	}
	if e.field.Descending {
		low, high = high.inverted(), low.inverted()
	}
	r := keyspace.Range{Start: low.prefix, End: high.prefix}
	if !low.inclusive {
		r.Start = keyspace.PrefixEnd(r.Start)
	}
	if high.inclusive {
		r.End = keyspace.PrefixEnd(r.End)
	}
	return keySet{ranges: keyspace.NewSet(r)}
}

// classes returns at least the keys of all values of the given classes.
func (e encoder) classes(classes ...document.Class) keySet {
	if e.field.Hashed || e.elements && slices.Contains(classes, document.ClassArray) {
		return everyKey
	}
	sets := make([]keySet, len(classes))
	for i, class := range classes {
		sets[i] = e.between(classEdge(class), classEdge(class))
	}
	return union(sets...)
}

package query

import (
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// Limits on the work of finding bounds. Past them the bounds get wider.
const (
	maxProduct = 4096 // ranges made by combining the keys of several fields
	maxBoxes   = 64   // alternatives made by combining several $or
)

// Bounds says which keys of a pattern need to be read.
type Bounds struct {
	Ranges     keyspace.Set
	Equalities int  // how many leading fields are pinned to a finite list of values
	Fields     int  // how many leading fields are bounded at all; if none, Ranges is everything
	Point      bool // every field is pinned to one value: Ranges is one Prefix range
}

// Bounds returns ranges that hold a key of every matching document, whatever
// bytes follow the key. Unless multikey is set, no document may have an array
// on the path of any of the pattern's fields.
func (f *Filter) Bounds(p *Pattern, multikey bool) Bounds {
	b := bounder{pattern: p, foreign: f.collation != p.collation, multikey: multikey}
	if key := b.pointKey(f); key != nil {
		return Bounds{keyspace.Set{keyspace.Prefix(key)}, len(p.fields), len(p.fields), true}
	}
	boxes := b.boxes(f.root, place{})
	bounds := Bounds{Equalities: len(p.fields), Fields: len(p.fields)}
	var ranges []keyspace.Range
	for _, x := range boxes {
		one := b.flatten(x, maxProduct/len(boxes))
		if one.Fields == 0 {
			return Bounds{Ranges: keyspace.All()}
		}
		ranges = append(ranges, one.Ranges...)
		bounds.Equalities, bounds.Fields = min(bounds.Equalities, one.Equalities), min(bounds.Fields, one.Fields)
	}
	bounds.Point = len(ranges) == 1 && bounds.Equalities == len(p.fields)
	bounds.Ranges = keyspace.NewSet(ranges...)
	return bounds
}

type bounder struct {
	pattern           *Pattern
	foreign, multikey bool
}

func (b bounder) encoder(i int) encoder {
	return encoder{field: b.pattern.fields[i], collation: b.pattern.collation, foreign: b.foreign}
}

// pointKey is the short way for a filter that gives each field a value.
func (b bounder) pointKey(f *Filter) []byte {
	if b.multikey {
		return nil
	}
	var key []byte
	for i, field := range b.pattern.fields {
		value := document.Missing
		for dotted, v := range f.Equalities() {
			if dotted == field.Path {
				value = v
			}
		}
		if value.IsMissing() || !b.encoder(i).canEncode(value) {
			return nil
		}
		key = field.appendKey(slices.Grow(key, value.Size()+8), value, b.pattern.collation)
	}
	return key
}

// A box has a set of keys for each field of the pattern. A list of boxes is a
// list of alternatives: a matching document fits at least one. It fits a box if
// each field, taken alone, has a key in its set.
type box []keySet

// only returns the alternatives that confine field i to s, and no other field.
func (b bounder) only(i int, s keySet) []box {
	if len(s.ranges) == 0 {
		return nil
	}
	x := box(slices.Repeat([]keySet{everyKey}, len(b.pattern.fields)))
	x[i] = s
	return []box{x}
}

func (b bounder) unbounded() []box { return b.only(0, everyKey) }

func isUnbounded(boxes []box) bool {
	return len(boxes) == 1 && !slices.ContainsFunc(boxes[0], func(s keySet) bool { return !s.ranges.IsAll() })
}

// A place is where the subject of a node lies in the document.
type place struct {
	names   []string // of the arrays that $elemMatch has entered
	element bool     // the subject is one element, tested as a value
}

// field returns the field of the pattern that c is about, or -1.
func (b bounder) field(c *condition, at place) int {
	return slices.IndexFunc(b.pattern.names, func(names []string) bool {
		n := len(at.names)
		return len(names) >= n && slices.Equal(names[:n], at.names) && slices.Equal(names[n:], c.path.names)
	})
}

// byPosition reports whether a path may name array elements by their positions.
// A filter then reaches values, missing ones included, that have no key.
func (b bounder) byPosition(i int) bool {
	return b.multikey && slices.ContainsFunc(b.pattern.names[i][1:], func(name string) bool { return ArrayIndex(name) >= 0 })
}

func (b bounder) boxes(n node, at place) []box {
	switch n := n.(type) {
	case allOf:
		boxes := b.unbounded()
		for _, conjunct := range n {
			boxes = b.both(boxes, b.boxes(conjunct, at), at)
		}
		return boxes
	case anyOf:
		var boxes []box
		for _, branch := range n {
			alternatives := b.boxes(branch, at)
			if isUnbounded(alternatives) {
				return alternatives
			}
			boxes = append(boxes, alternatives...)
		}
		return boxes
	case *condition:
		return b.satisfying(n, at)
	case negation:
		if c, ok := n.of.(*condition); ok {
			return b.failing(c, at)
		}
	case *expression:
		if !b.multikey {
			return b.expressionBoxes(n.spec, n.env)
		}
	}
	return b.unbounded()
}

func (b bounder) satisfying(c *condition, at place) []box {
	if t, ok := c.test.(*elementMatch); ok && !at.element {
		return b.boxes(t.element, place{slices.Concat(at.names, c.path.names), !t.byFields})
	}
	i := b.field(c, at)
	if i < 0 || b.byPosition(i) && (at.names != nil || c.test.passes(document.Missing, &run{})) {
		return b.unbounded()
	}
	e := b.encoder(i)
	e.elements = b.multikey && !at.element
	return b.only(i, c.test.keys(e))
}

// failing bounds the documents in which no value passes c. Each of their keys is
// that of a value that fails, or stands in for an array that gave no value.
func (b bounder) failing(c *condition, at place) []box {
	i := b.field(c, at)
	if i < 0 || b.byPosition(i) {
		return b.unbounded()
	}
	e := b.encoder(i)
	var standIns keySet
	if b.multikey {
		standIns = e.equalTo(document.Null, document.Undefined)
	}
	e.certain = true
	return b.only(i, union(c.test.keys(e).complement(), standIns))
}

// expressionBoxes finds the equalities in $expr, through which joins use indexes.
func (b bounder) expressionBoxes(spec document.Value, env *expr.Env) []box {
	boxes := b.unbounded()
	operator, operands := objectOrEmpty(spec).First()
	if operands.Type() != document.TypeArray {
		return boxes
	}
	for position, operand := range slices.Collect(operands.Doc().Values()) {
		if operator == "$and" {
			boxes = b.both(boxes, b.expressionBoxes(operand, env), place{})
		}
		if operator != "$eq" || operand.Type() != document.TypeString || !strings.HasPrefix(operand.Str(), "$") {
			continue
		}
		i := b.pattern.index(operand.Str()[1:])
		if i < 0 {
			continue
		}
		if other, err := expr.Compile(operands.Doc().At(1-position), env); err == nil {
			if v, ok := other.Constant(); ok && !v.IsNullish() {
				return b.only(i, b.encoder(i).equalTo(v))
			}
		}
	}
	return boxes
}

// both returns the alternatives for documents that fit one of xs and one of ys.
func (b bounder) both(xs, ys []box, at place) []box {
	switch {
	case isUnbounded(xs):
		return ys
	case isUnbounded(ys):
		return xs
	}
	for len(xs)*len(ys) > maxBoxes {
		if len(xs) < len(ys) {
			xs, ys = ys, xs
		}
		xs = []box{hull(xs)}
	}
	var boxes []box
	for _, x := range xs {
		for _, y := range ys {
			shared := make(box, len(x))
			for i := range shared {
				if b.multikey && !at.element {
					shared[i] = narrower(x[i], y[i]) // each condition may be met by another element
				} else {
					shared[i] = x[i].intersect(y[i])
				}
			}
			if !slices.ContainsFunc(shared, func(s keySet) bool { return len(s.ranges) == 0 }) {
				boxes = append(boxes, shared)
			}
		}
	}
	return boxes
}

func narrower(x, y keySet) keySet {
	if x.ranges.IsAll() || y.points && (!x.points || len(y.ranges) < len(x.ranges)) {
		return y
	}
	return x
}

// hull returns one box that holds all of the given ones.
func hull(boxes []box) box {
	whole := make(box, len(boxes[0]))
	sets := make([]keySet, len(boxes))
	for i := range whole {
		for j, x := range boxes {
			sets[j] = x[i]
		}
		whole[i] = union(sets...)
	}
	return whole
}

// flatten turns a box into ranges of whole keys: every combination of the
// leading fields' points, followed by the ranges of the next field. It stops
// at the field that would multiply them past limit.
func (b bounder) flatten(x box, limit int) Bounds {
	var bounds Bounds
	for i, s := range x {
		grows := len(s.ranges) > 1 && len(bounds.Ranges) > 1
		if s.ranges.IsAll() || grows && len(bounds.Ranges)*len(s.ranges) > limit || b.mayShareArray(i) {
			break
		}
		if i == 0 {
			bounds.Ranges = s.ranges
		} else if product, ok := extend(bounds.Ranges, s.ranges); ok {
			bounds.Ranges = product
		} else {
			break
		}
		if bounds.Fields++; !s.points {
			break
		}
		bounds.Equalities++
	}
	return bounds
}

// mayShareArray reports whether field i and an earlier one may take their values
// from one array. Their keys then come in pairs, and not in every combination.
func (b bounder) mayShareArray(i int) bool {
	return b.multikey && slices.ContainsFunc(b.pattern.names[:i], func(names []string) bool { return names[0] == b.pattern.names[i][0] })
}

// extend follows each point by each range, unless that takes too much memory.
func extend(points, ranges keyspace.Set) (keyspace.Set, bool) {
	product, size := make(keyspace.Set, 0, len(points)*len(ranges)), 0
	for _, point := range points {
		for _, r := range ranges {
			whole := keyspace.Range{Start: slices.Concat(point.Start, r.Start), End: slices.Concat(point.Start, r.End)}
			if size += len(whole.Start) + len(whole.End); size > MaxKeyBytes {
				return nil, false
			}
			product = append(product, whole)
		}
	}
	return product, true
}

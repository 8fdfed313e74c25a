package query

import (
	"math"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// A test judges one value, which may be missing.
type test interface {
	passes(v document.Value, r *run) bool
	// keys returns the keys of the values that pass, erring in the direction that e asks for.
	keys(e encoder) keySet
}

func (c clause) condition(t test) *condition {
	return &condition{path: c.path, operator: c.operator, operand: c.operand, test: t}
}

func orNull(v document.Value) document.Value {
	if v.IsMissing() {
		return document.Null
	}
	return v
}

func (c clause) checkComparable() error {
	if c.operand.Type() == document.TypeUndefined {
		return dberr.New(dberr.BadValue, "%s cannot compare to undefined", c.operator)
	}
	if c.operand.Type() == document.TypeRegex && c.operator != "$eq" {
		return c.invalid("something other than a regular expression")
	}
	return nil
}

// equality is $eq. Null also equals a missing value.
type equality struct {
	operand   document.Value
	collation document.Collation
}

func (p parser) equal(c clause) (node, error) {
	return c.condition(&equality{c.operand, p.env.Collation}), c.checkComparable()
}

func (t *equality) passes(v document.Value, _ *run) bool {
	if v.Type() == document.TypeString && t.operand.Type() == document.TypeString && t.collation == nil {
		return v.Str() == t.operand.Str()
	}
	return document.Equal(orNull(v), t.operand, t.collation)
}

func (t *equality) keys(e encoder) keySet { return e.equalTo(t.operand) }

// The sides of its operand on which an inequality holds, as document.Compare gives them.
const (
	below = -1
	above = 1
)

// inequality is $lt, $lte, $gt or $gte. It holds only within the operand's
// class, unless the operand is MinKey or MaxKey, and never for NaN.
type inequality struct {
	equality
	side      int
	inclusive bool
}

func ordering(side int, inclusive bool) func(parser, clause) (node, error) {
	return func(p parser, c clause) (node, error) {
		operand := equality{c.operand, p.env.Collation}
		switch unordered := c.operand.IsNaN() || c.operand.Type() == document.TypeNull; {
		case unordered && inclusive:
			return c.condition(&operand), nil
		case unordered:
			return never, nil
		}
		return c.condition(&inequality{operand, side, inclusive}), c.checkComparable()
	}
}

func (t *inequality) spansClasses() bool {
	return t.operand.Type() == document.TypeMinKey || t.operand.Type() == document.TypeMaxKey
}

func (t *inequality) passes(v document.Value, _ *run) bool {
	if v.Type().Class() != t.operand.Type().Class() {
		return t.spansClasses() && document.Compare(v, t.operand, nil) == t.side
	}
	order := document.Compare(v, t.operand, t.collation)
	if order == 0 {
		return t.inclusive
	}
	return order == t.side && (order == above || !v.IsNaN())
}

func (t *inequality) keys(e encoder) keySet {
	class := t.operand.Type().Class()
	if e.elements && (class == document.ClassArray || t.spansClasses()) {
		return e.unknown()
	}
	if !e.canEncode(t.operand) {
		return e.someOf(e.classes(class))
	}
	low, high := classEdge(class), classEdge(class)
	if class == document.ClassNumber {
		low = e.edge(document.Double(math.Inf(-1)), true)
	} else if t.spansClasses() {
		low, high = classEdge(document.ClassMinKey), classEdge(document.ClassMaxKey)
	}
	if t.side == above {
		return e.between(e.edge(t.operand, t.inclusive), high)
	}
	return e.between(low, e.edge(t.operand, t.inclusive))
}

// membership is $in.
type membership struct {
	values    []document.Value
	patterns  []*textMatch
	collation document.Collation
	set       *ValueSet // built on first use, since a router needs only the bounds
}

func (p parser) in(c clause) (node, error) {
	if c.operand.Type() != document.TypeArray {
		return nil, c.invalid("an array")
	}
	t := &membership{collation: p.env.Collation, values: make([]document.Value, 0, c.operand.Doc().Len())}
	single := true
	for v := range c.operand.Doc().Values() {
		switch {
		case holdsOperators(v) || v.Type() == document.TypeUndefined:
			return nil, c.invalid("values that are neither operators nor undefined")
		case v.Type() == document.TypeRegex:
			pattern, err := p.textMatch(v.Regex())
			if err != nil {
				return nil, err
			}
			t.patterns = append(t.patterns, pattern)
		default:
			t.values = append(t.values, v)
			single = single && document.Equal(v, t.values[0], t.collation)
		}
	}
	if single && len(t.values) > 0 && t.patterns == nil {
		return p.literal(c.path, t.values[0])
	}
	return c.condition(t), nil
}

func (t *membership) passes(v document.Value, r *run) bool {
	if t.set == nil {
		t.set = NewValueSet(t.collation, t.values...)
	}
	if t.set.Has(orNull(v)) {
		return true
	}
	for _, pattern := range t.patterns {
		if r.step() && pattern.passes(v, r) {
			return true
		}
	}
	return false
}

func (t *membership) keys(e encoder) keySet {
	sets := []keySet{e.equalTo(t.values...)}
	for _, pattern := range t.patterns {
		sets = append(sets, pattern.keys(e))
	}
	return union(sets...)
}

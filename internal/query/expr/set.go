package expr

import (
	"slices"

	"github.com/tranchedb/tranche/internal/document"
)

// Sets are worked on as sorted slices without repeats.
var setOperators = table{
	"$setUnion":        joining("arrays", isArray, setUnion),
	"$setIntersection": joining("arrays", isArray, setIntersection),
	"$setDifference":   binary(setDifference),
	"$setEquals":       positional(2, many, setEquals),
	"$setIsSubset":     binary(setIsSubset),
	"$anyElementTrue":  quantifier(true),
	"$allElementsTrue": quantifier(false),
}

// distinct sorts values and keeps the first of those that are equal.
func (c *call) distinct(values []value) ([]value, error) {
	if err := c.sort(values, c.compare); err != nil {
		return nil, err
	}
	return slices.CompactFunc(values, func(a, b value) bool { return c.compare(a, b) == 0 }), nil
}

func (c *call) setOf(array value) ([]value, error) {
	if !isArray(array) {
		return nil, c.needs(17044, "arrays", array)
	}
	return c.distinct(elements(array))
}

// without removes from set the values that other has, or that it lacks.
func (c *call) without(set, other []value, has bool) []value {
	return slices.DeleteFunc(set, func(v value) bool {
		_, found := slices.BinarySearchFunc(other, v, c.compare)
		return found == has
	})
}

func setUnion(c *call, args []value) (_ value, err error) {
	var union []value
	settled := 0
	for i, array := range args {
		// Dropping repeats whenever the slice has doubled keeps both time and memory in bounds.
		union = slices.AppendSeq(union, array.Doc().Values())
		if len(union) > 2*settled || i == len(args)-1 {
			if union, err = c.distinct(union); err != nil {
				return value{}, err
			}
			settled = len(union)
		}
	}
	return c.arrayOf(union)
}

func setIntersection(c *call, args []value) (value, error) {
	var common []value
	for i, array := range args {
		set, err := c.setOf(array)
		if err != nil {
			return value{}, err
		}
		switch { // of equal values, MongoDB keeps the one in the smaller set
		case i == 0:
			common = set
		case len(set) < len(common):
			common = c.without(set, common, false)
		default:
			common = c.without(common, set, false)
		}
	}
	return c.arrayOf(common)
}

// difference returns the set of a's elements that b lacks.
func (c *call) difference(a, b value) ([]value, error) {
	left, err := c.setOf(a)
	if err != nil {
		return nil, err
	}
	right, err := c.setOf(b)
	return c.without(left, right, true), err
}

func setDifference(c *call, a, b value) (value, error) {
	if a.IsNullish() || b.IsNullish() {
		return document.Null, nil
	}
	wanted, err := c.difference(a, b)
	if err != nil {
		return value{}, err
	}
	// The result keeps the order of a.
	out, taken := c.array(), make([]bool, len(wanted))
	for v := range a.Doc().Values() {
		if i, found := slices.BinarySearchFunc(wanted, v, c.compare); found && !taken[i] {
			out.Push(v)
			taken[i] = true
		}
	}
	return c.built()
}

func setIsSubset(c *call, a, b value) (value, error) {
	extra, err := c.difference(a, b)
	return document.Bool(len(extra) == 0), err
}

func setEquals(c *call, args []value) (value, error) {
	first, err := c.setOf(args[0])
	if err != nil {
		return value{}, err
	}
	for _, array := range args[1:] {
		if set, err := c.setOf(array); err != nil || slices.CompareFunc(first, set, c.compare) != 0 {
			return no, err
		}
	}
	return yes, nil
}

// quantifier makes an operator on an array that the first element that is decisive decides.
func quantifier(decisive bool) operator {
	return unary(func(c *call, array value) (value, error) {
		if !isArray(array) {
			return value{}, c.needs(17040, "an array", array)
		}
		for v := range array.Doc().Values() {
			if v.Truthy() == decisive {
				return document.Bool(decisive), nil
			}
		}
		return document.Bool(!decisive), nil
	})
}

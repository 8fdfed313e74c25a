package update

import (
	"math"
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
)

// onArray returns a modifier that rewrites the list of an array's elements.
func (c clause) onArray(creates bool, rewrite func([]document.Value) ([]document.Value, error)) modifier {
	var elements []document.Value
	var out document.Builder
	return modifier{creates: creates, modify: func(old document.Value) (document.Value, error) {
		if !old.IsMissing() && old.Type() != document.TypeArray {
			code := dberr.BadValue
			if c.operator == "$pop" {
				code = dberr.TypeMismatch
			}
			return old, c.inapplicable(code, "an array", old)
		}
		var err error
		elements, err = rewrite(appendElements(elements[:0], old))
		out.ResetArray().Grow(old.Size() + c.operand.Size())
		for _, element := range elements {
			out.Push(element)
		}
		return out.Value(), err
	}}
}

func appendElements(dst []document.Value, array document.Value) []document.Value {
	for element := range array.Doc().Values() {
		dst = append(dst, element)
	}
	return dst
}

// pushOptions is the long form of $push.
type pushOptions struct {
	each            []document.Value
	position, slice int64 // a negative one counts from the end
	order           func(a, b document.Value) int
}

func push(c clause) (modifier, error) {
	o := pushOptions{each: []document.Value{c.operand}, position: math.MaxInt64, slice: math.MaxInt64}
	if !field(c.operand, "$each").IsMissing() {
		if err := o.parse(c); err != nil {
			return modifier{}, err
		}
	}
	return c.onArray(true, func(elements []document.Value) ([]document.Value, error) {
		elements = slices.Insert(elements, offset(o.position, len(elements)), o.each...)
		if o.order != nil {
			slices.SortStableFunc(elements, o.order)
		}
		if o.slice < 0 {
			return elements[offset(o.slice, len(elements)):], nil
		}
		return elements[:offset(o.slice, len(elements))], nil
	}), nil
}

// offset returns the place in a list that i names, counting from the end if it is negative.
func offset(i int64, length int) int {
	if i < 0 {
		return int(max(0, int64(length)+i))
	}
	return int(min(i, int64(length)))
}

func (o *pushOptions) parse(c clause) error {
	for name, v := range c.operand.Doc().All() {
		var ok bool
		switch name {
		case "$each":
			if ok = v.Type() == document.TypeArray; ok {
				o.each = appendElements(nil, v)
			}
		case "$position":
			o.position, ok = v.AsInt()
		case "$slice":
			o.slice, ok = v.AsInt()
		case "$sort":
			o.order, ok = elementOrder(v, c.update.env.Collation)
		}
		if !ok {
			return c.invalid(dberr.BadValue, "an array as $each and, if anything else, whole numbers as $position and $slice, and 1, -1 or {field: 1 or -1} as $sort")
		}
	}
	return nil
}

func direction(v document.Value) (int, bool) {
	i, _ := v.AsInt()
	return int(i), i == 1 || i == -1
}

// elementOrder parses the $sort of $push. Unlike a query's sort, it compares arrays whole.
func elementOrder(spec document.Value, c document.Collation) (func(a, b document.Value) int, bool) {
	if spec.Type() != document.TypeObject {
		sign, ok := direction(spec)
		return func(a, b document.Value) int { return sign * document.Compare(a, b, c) }, ok
	}
	var paths [][]string
	var signs []int
	for path, v := range spec.Doc().All() {
		names, err := splitPath(path)
		sign, ok := direction(v)
		if err != nil || !ok || len(paths) == query.MaxPatternFields {
			return nil, false
		}
		paths, signs = append(paths, names), append(signs, sign)
	}
	return func(a, b document.Value) int {
		for i, names := range paths {
			if order := document.Compare(sortValue(a, names), sortValue(b, names), c); order != 0 {
				return signs[i] * order
			}
		}
		return 0
	}, paths != nil
}

func sortValue(v document.Value, names []string) document.Value {
	for i, name := range names {
		if i > 0 && v.Type() == document.TypeArray {
			v = document.Object(v.Doc())
		}
		if v = field(v, name); v.IsMissing() {
			return document.Null
		}
	}
	return v
}

func addToSet(c clause) (modifier, error) {
	values := []document.Value{c.operand}
	if c.operand.Type() == document.TypeObject {
		if name, each := c.operand.Doc().First(); name == "$each" {
			if each.Type() != document.TypeArray || c.operand.Doc().Len() > 1 {
				return modifier{}, c.invalid(dberr.TypeMismatch, "an array as $each, and nothing beside it")
			}
			values = appendElements(nil, each)
		}
	}
	collation := c.update.env.Collation
	wanted := query.NewValueSet(collation, values...)
	return c.onArray(true, func(elements []document.Value) ([]document.Value, error) {
		present := query.NewValueSet(collation)
		for _, element := range elements {
			if wanted.Has(element) {
				present.Add(element)
			}
		}
		for _, v := range values {
			if present.Add(v) {
				elements = append(elements, v)
			}
		}
		return elements, nil
	}), nil
}

func pop(c clause) (modifier, error) {
	end, ok := direction(c.operand)
	if !ok {
		return modifier{}, c.invalid(dberr.FailedToParse, "1 or -1")
	}
	return c.onArray(false, func(elements []document.Value) ([]document.Value, error) {
		if end < 0 {
			return elements[offset(1, len(elements)):], nil
		}
		return elements[:offset(-1, len(elements))], nil
	}), nil
}

func (c clause) removing(matches func(document.Value) (bool, error)) modifier {
	ctx := c.update.env.Ctx
	return c.onArray(false, func(elements []document.Value) ([]document.Value, error) {
		kept := elements[:0]
		for _, element := range elements {
			matched, err := matches(element)
			if err == nil && ctx != nil {
				err = ctx.Err()
			}
			if err != nil {
				return nil, err
			}
			if !matched {
				kept = append(kept, element)
			}
		}
		return kept, nil
	})
}

func (c clause) removingEqual(values ...document.Value) modifier {
	set := query.NewValueSet(c.update.env.Collation, values...)
	return c.removing(func(element document.Value) (bool, error) { return set.Has(element), nil })
}

func pullAll(c clause) (modifier, error) {
	if c.operand.Type() != document.TypeArray {
		return modifier{}, c.invalid(dberr.BadValue, "an array")
	}
	return c.removingEqual(appendElements(nil, c.operand)...), nil
}

// pull takes a value to remove, a filter on elements that are objects, or
// operators or a regular expression to apply to each element.
func pull(c clause) (modifier, error) {
	if c.operand.Type() == document.TypeObject {
		if first, _ := c.operand.Doc().First(); !query.IsFieldOperator(first) {
			f, err := query.CompileElementFilter(c.operand.Doc(), c.update.env)
			return c.removing(func(element document.Value) (bool, error) {
				if element.Type() != document.TypeObject {
					return false, nil
				}
				return f.Match(element.Doc())
			}), err
		}
	} else if c.operand.Type() != document.TypeRegex {
		return c.removingEqual(c.operand), nil
	}
	f, err := query.CompileElementFilter(document.Build().Add("", c.operand).Doc(), c.update.env)
	return c.removing((&elementFilter{filter: f}).match), err
}

package expr

import (
	"math"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
)

var bindingOperators = table{
	"$let":    compileLet,
	"$map":    compileMap,
	"$filter": compileFilter,
	"$reduce": compileReduce,
}

func compileLet(c *call) (node, error) {
	args, err := Arguments(c.name, c.spec, 2, "vars", "in")
	if err != nil {
		return node{}, err
	}
	if !isObject(args[0]) {
		return node{}, c.needs(10065, "an object as vars", args[0])
	}
	names, specs := namesAndValues(args[0])
	if err := c.compileGiven(specs...); err != nil {
		return node{}, err
	}
	slots := make([]value, len(names))
	body, err := c.compileWith(names, slots, args[1])
	if err != nil {
		return node{}, err
	}
	return c.fold(append(c.operands, body), func(root document.Doc) (_ value, err error) {
		defer clear(slots)
		for i := range slots {
			if slots[i], err = c.operands[i].eval(root); err != nil {
				return value{}, err
			}
		}
		return body.eval(root)
	})
}

// A loop evaluates a body for each element of its input, which is operand 0.
type loop struct {
	*call
	body  evaluator
	slots []value // the element, then any other variables
}

// compileLoop compiles the operands, and body in the scope of the variables.
func (c *call) compileLoop(operands []value, body value, variables ...string) (*loop, error) {
	if err := c.compileGiven(operands...); err != nil {
		return nil, err
	}
	slots := make([]value, len(variables))
	compiled, err := c.compileWith(variables, slots, body)
	return &loop{c, compiled.eval, slots}, err
}

// over returns the node that runs f if the input is an array.
func (l *loop) over(f func(root, input document.Doc) (value, error)) node {
	return node{eval: func(root document.Doc) (value, error) {
		input, err := l.operands[0].eval(root)
		if err != nil {
			return value{}, err
		}
		if !isArray(input) {
			return l.nullOrRefuse("an array as input", input)
		}
		defer clear(l.slots)
		return f(root, input.Doc())
	}}
}

func (l *loop) step(root document.Doc, element value) (value, error) {
	if err := l.interrupted(); err != nil {
		return value{}, err
	}
	l.slots[0] = element
	return l.body(root)
}

// elementName returns the variable that the argument "as" names.
func elementName(as value) string {
	switch {
	case as.IsMissing():
		return "this"
	case isString(as):
		return as.Str()
	}
	return "" // which compileWith refuses
}

func compileMap(c *call) (node, error) {
	args, err := Arguments(c.name, c.spec, 2, "input", "in", "as")
	if err != nil {
		return node{}, err
	}
	l, err := c.compileLoop(args[:1], args[1], elementName(args[2]))
	if err != nil {
		return node{}, err
	}
	return l.over(func(root, input document.Doc) (value, error) {
		c.array()
		for element := range input.Values() {
			v, err := l.step(root, element)
			if err == nil {
				err = c.push(v)
			}
			if err != nil {
				return value{}, err
			}
		}
		return c.built()
	}), nil
}

func compileFilter(c *call) (node, error) {
	args, err := Arguments(c.name, c.spec, 2, "input", "cond", "as", "limit")
	if err != nil {
		return node{}, err
	}
	l, err := c.compileLoop([]value{args[0], orNull(args[3])}, args[1], elementName(args[2]))
	if err != nil {
		return node{}, err
	}
	return l.over(func(root, input document.Doc) (value, error) {
		if input.IsEmpty() {
			return document.Array(input), nil
		}
		limit, err := c.filterLimit(root)
		if err != nil {
			return value{}, err
		}
		out := c.array()
		for element := range input.Values() {
			keep, err := l.step(root, element)
			if err != nil {
				return value{}, err
			}
			if keep.Truthy() && out.Push(element).Count() == limit {
				break
			}
		}
		return c.built()
	}), nil
}

func (c *call) filterLimit(root document.Doc) (int, error) {
	v, err := c.operands[1].eval(root)
	if err != nil || v.IsNullish() {
		return math.MaxInt, err
	}
	limit, ok := asInt32(v)
	if !ok || limit <= 0 {
		return 0, c.needs(dberr.BadValue, "a positive int as limit", v)
	}
	return limit, nil
}

func compileReduce(c *call) (node, error) {
	args, err := Arguments(c.name, c.spec, 3, "input", "initialValue", "in")
	if err != nil {
		return node{}, err
	}
	l, err := c.compileLoop(args[:2], args[2], "this", "value")
	if err != nil {
		return node{}, err
	}
	// The body builds its next result over its last, so $$value must be a copy.
	var carried monoid.Copy
	return l.over(func(root, input document.Doc) (value, error) {
		v, err := c.operands[1].eval(root)
		for fields := input.Fields(); err == nil; {
			_, element, ok := fields.Next()
			if !ok {
				break
			}
			carried.Set(v)
			l.slots[1] = carried.Value()
			if v, err = l.step(root, element); err == nil {
				err = c.checkDepth(v)
			}
		}
		if carried.Size() > smallValue {
			carried = monoid.Copy{}
		}
		if err != nil {
			return value{}, err
		}
		return c.account(v)
	}), nil
}

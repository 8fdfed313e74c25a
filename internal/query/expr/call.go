package expr

import (
	"fmt"
	"math"
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// A call is one use of an operator in an expression.
type call struct {
	*state
	buffers
	name     string
	spec     value
	operands []node       // for named operands, one that was left out has no evaluator
	root     document.Doc // while its function runs
}

func (s *state) newCall(name string, spec value) *call {
	s.footprint += smallValue
	return &call{state: s, name: name, spec: spec}
}

// An operator compiles a call.
type operator func(c *call) (node, error)

// A function computes a result from operands that have all been evaluated.
type function func(c *call, args []value) (value, error)

// many is the most operands of an operator that takes any number.
const many = math.MaxInt

// fail returns an error whose message goes on from the operator's name.
func (c *call) fail(code dberr.Code, format string, args ...any) error {
	return dberr.New(code, "%s %s", c.name, fmt.Sprintf(format, args...))
}

// needs returns the error for an operand that is not what it should be.
func (c *call) needs(code dberr.Code, what string, got value) error {
	if got.IsNumber() {
		return c.fail(code, "needs %s, not the %s %s", what, got.Type(), got)
	}
	return c.fail(code, "needs %s, not %s", what, got.Type())
}

// given reports whether the named operand at position i was written.
func (c *call) given(i int) bool { return c.operands[i].eval != nil }

// compileList compiles operands that are given as an array, or alone.
func (c *call) compileList(least, most int) (err error) {
	specs := []value{c.spec}
	if isArray(c.spec) {
		specs = slices.Collect(c.spec.Doc().Values())
	}
	switch n := len(specs); {
	case n != least && least == most:
		return c.fail(16020, "takes exactly %d arguments, not %d", least, n)
	case n < least:
		return c.fail(28667, "takes at least %d arguments, not %d", least, n)
	case n > most:
		return c.fail(28667, "takes at most %d arguments, not %d", most, n)
	}
	c.operands, err = c.compileEach(specs)
	return err
}

// Arguments returns the values that the object spec has for names, in that
// order. The first few of them are required, and no other name is allowed.
func Arguments(operator string, spec document.Value, required int, names ...string) ([]document.Value, error) {
	if spec.Type() != document.TypeObject {
		return nil, dberr.New(dberr.FailedToParse, "%s needs an object as its argument, not %s", operator, spec.Type())
	}
	specs := make([]value, len(names))
	for name, v := range spec.Doc().All() {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, dberr.New(dberr.FailedToParse, "%s has no argument %q; it takes %v", operator, name, names)
		}
		specs[i] = v
	}
	if i := slices.IndexFunc(specs[:required], value.IsMissing); i >= 0 {
		return nil, dberr.New(dberr.FailedToParse, "%s needs the argument %q", operator, names[i])
	}
	return specs, nil
}

// compileNamed compiles operands that are given as the fields of an object.
func (c *call) compileNamed(required int, names ...string) error {
	specs, err := Arguments(c.name, c.spec, required, names...)
	if err != nil {
		return err
	}
	return c.compileGiven(specs...)
}

// compileLazy is compileNamed for a function that evaluates the operands onNull
// and onError only if it needs them, through fallBack.
func (c *call) compileLazy(required int, names ...string) error {
	if err := c.compileNamed(required, names...); err != nil {
		return err
	}
	for i, name := range names {
		c.operands[i].lazy = name == "onNull" || name == "onError"
	}
	return nil
}

// fallBack evaluates the lazy operand at position i, which is null by default.
func (c *call) fallBack(i int) (value, error) {
	if !c.given(i) {
		return document.Null, nil
	}
	return c.operands[i].eval(c.root)
}

// compileGiven compiles specs as the operands, leaving out the missing ones.
func (c *call) compileGiven(specs ...value) (err error) {
	if c.operands, err = c.compileEach(specs); err != nil {
		return err
	}
	for i, spec := range specs {
		if spec.IsMissing() {
			c.operands[i].eval = nil
		}
	}
	return nil
}

// applying returns the evaluator that evaluates every operand and then f.
func (c *call) applying(f function) evaluator {
	args := make([]value, len(c.operands))
	return func(root document.Doc) (v value, err error) {
		for i := range args {
			if operand := &c.operands[i]; operand.constant || operand.lazy {
				args[i] = operand.value
			} else if args[i], err = operand.eval(root); err != nil {
				return value{}, err
			}
		}
		c.root = root
		v, err = f(c, args)
		c.root = nil
		clear(args) // or they would keep large values alive
		return v, err
	}
}

func (c *call) apply(f function) (node, error) { return c.fold(c.operands, c.applying(f)) }

// listed makes an operator that is compiled from a list of operands.
func listed(least, most int, finish operator) operator {
	return func(c *call) (node, error) {
		if err := c.compileList(least, most); err != nil {
			return node{}, err
		}
		return finish(c)
	}
}

// positional makes an operator of a function with a list of operands.
func positional(least, most int, f function) operator {
	return listed(least, most, func(c *call) (node, error) { return c.apply(f) })
}

// named makes an operator of a function with named operands, of which the
// first few are required. One that is left out is Missing.
func named(f function, required int, names ...string) operator {
	return func(c *call) (node, error) {
		if err := c.compileNamed(required, names...); err != nil {
			return node{}, err
		}
		return c.apply(f)
	}
}

// unary makes an operator of a function of one operand.
func unary(f func(c *call, v value) (value, error)) operator {
	return listed(1, 1, func(c *call) (node, error) {
		operand := c.operands[0].eval
		return c.fold(c.operands, func(root document.Doc) (value, error) {
			v, err := operand(root)
			if err != nil {
				return value{}, err
			}
			return f(c, v)
		})
	})
}

// unaryOn is unary for a function of one kind of value. Null gives null.
func unaryOn(kind string, is func(value) bool, f func(c *call, v value) (value, error)) operator {
	return unary(func(c *call, v value) (value, error) {
		if !is(v) {
			return c.nullOrRefuse(kind, v)
		}
		return f(c, v)
	})
}

// nullOrRefuse is the result for an operand that is not of the kind needed.
func (c *call) nullOrRefuse(kind string, v value) (value, error) {
	if v.IsNullish() {
		return document.Null, nil
	}
	return value{}, c.needs(dberr.TypeMismatch, kind, v)
}

// binary makes an operator of a function of two operands.
func binary(f func(c *call, a, b value) (value, error)) operator {
	return listed(2, 2, func(c *call) (node, error) {
		left, right := c.operands[0].eval, c.operands[1]
		return c.fold(c.operands, func(root document.Doc) (value, error) {
			a, err := left(root)
			b := right.value
			if err == nil && !right.constant {
				b, err = right.eval(root)
			}
			if err != nil {
				return value{}, err
			}
			return f(c, a, b)
		})
	})
}

func isArray(v value) bool  { return v.Type() == document.TypeArray }
func isObject(v value) bool { return v.Type() == document.TypeObject }
func isString(v value) bool { return v.Type() == document.TypeString }

func anyNullish(args []value) bool { return slices.ContainsFunc(args, value.IsNullish) }

// asInt32 returns v if it is a number that equals an int.
func asInt32(v value) (int, bool) {
	i, ok := v.AsInt()
	return int(i), ok && i == int64(int32(i))
}

// searchRange returns the bounds that the optional start and end of an
// $indexOf operator give.
func (c *call) searchRange(args []value) (start, end int, err error) {
	bounds := [2]int{0, math.MaxInt}
	for i, v := range args {
		var ok bool
		if bounds[i], ok = asInt32(v); !ok || bounds[i] < 0 {
			return 0, 0, c.needs(40097, "an index that is a whole number and not negative", v)
		}
	}
	return bounds[0], bounds[1], nil
}

func integer(i int) value { return document.Int(int64(i)) }

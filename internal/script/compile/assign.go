package compile

import (
	"slices"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// place compiles the object and key of a property that is about to be changed.
func (c *compiler) place(n ast.Expression) (object, key expr) {
	var left ast.Expression
	switch n := n.(type) {
	case *ast.DotExpression:
		left = n.Left
	case *ast.BracketExpression:
		left = n.Left
	default:
		panic(c.decline(n, "changing this expression"))
	}
	if c.builtinPath(left) != "" {
		panic(c.decline(n, "changing a built-in"))
	}
	c.code.mutates = true
	object = c.expression(left)
	if dot, ok := n.(*ast.DotExpression); ok {
		name := lang.NameOf(&dot.Identifier)
		c.definedNames[name] = true
		return object, constant(str(name))
	}
	return object, c.expression(n.(*ast.BracketExpression).Member)
}

func (c *compiler) assignment(n *ast.AssignExpression) expr {
	if n.Operator != token.ASSIGN {
		return c.compound(n)
	}
	switch n.Left.(type) {
	case *ast.Identifier, ast.Pattern:
		evaluate := c.expression(n.Right)
		assign := c.pattern(n.Left, c.write)
		if slot, ok := c.local(n.Left); ok {
			return func(f *frame) value {
				v := evaluate(f)
				f.vars[slot] = v
				return v
			}
		}
		return func(f *frame) value {
			v := evaluate(f)
			assign(f, v)
			return v
		}
	}
	object, key := c.place(n.Left)
	evaluate := c.expression(n.Right)
	return func(f *frame) value {
		o, k, v := object(f), key(f), evaluate(f)
		f.m.setIndex(o, k, v)
		return v
	}
}

// A change computes from a place's old value its new one, which is absent if
// it stays, and the value of the whole expression.
type change func(f *frame, old value) (stored, result value)

func (c *compiler) compound(n *ast.AssignExpression) expr {
	return c.update(n.Left, func() change {
		right := maybe(c, func() expr { return c.expression(n.Right) })
		if settles := shortCircuits[n.Operator]; settles != nil {
			return func(f *frame, old value) (stored, result value) {
				if settles(old) {
					return absent, old
				}
				v := right(f)
				return v, v
			}
		}
		operate := arithmetic[n.Operator]
		return func(f *frame, old value) (stored, result value) {
			v := operate(f.m, old, right(f))
			return v, v
		}
	})
}

func (c *compiler) increment(n *ast.UnaryExpression) expr {
	by, postfix := 1.0, n.Postfix
	if n.Operator == token.DECREMENT {
		by = -1
	}
	step := func(f *frame, old value) (stored, result value) {
		x := f.m.toNumber(old)
		if postfix {
			return number(x + by), number(x)
		}
		return number(x + by), number(x + by)
	}
	general := c.update(n.Operand, func() change { return step })
	if slot, ok := c.local(n.Operand); ok {
		return func(f *frame) value {
			v := &f.vars[slot]
			if v.kind != kindNumber {
				return general(f)
			}
			old := v.num
			if v.num += by; postfix {
				return number(old)
			}
			return number(v.num)
		}
	}
	return general
}

// update compiles reading a place, changing its value and storing that.
func (c *compiler) update(target ast.Expression, compile func() change) expr {
	if id, ok := target.(*ast.Identifier); ok {
		read := c.read(id)
		apply, write := compile(), c.write(id)
		return func(f *frame) value {
			stored, result := apply(f, read(f))
			if stored.kind != kindAbsent {
				write(f, stored)
			}
			return result
		}
	}
	object, key := c.place(target)
	apply := compile()
	return func(f *frame) value {
		o, k := object(f), key(f)
		stored, result := apply(f, f.m.getIndex(o, k))
		if stored.kind != kindAbsent {
			f.m.setIndex(o, k, stored)
		}
		return result
	}
}

// pattern compiles a store to a name or a destructuring pattern, whose names bind compiles.
func (c *compiler) pattern(target ast.Expression, bind func(*ast.Identifier) store) store {
	switch t := target.(type) {
	case nil:
		return func(*frame, value) {}
	case *ast.Identifier:
		return bind(t)
	case *ast.AssignExpression:
		return c.withDefault(t.Right, func() store { return c.pattern(t.Left, bind) })
	case *ast.ArrayPattern:
		return c.arrayPattern(t, bind)
	case *ast.ObjectPattern:
		return c.objectPattern(t, bind)
	}
	panic(c.decline(target, "a property as the target of a pattern or loop"))
}

func (c *compiler) withDefault(n ast.Expression, target func() store) store {
	if n == nil {
		return target()
	}
	fallback := maybe(c, func() expr { return c.expression(n) })
	assign := target()
	return func(f *frame, v value) {
		if v.kind == kindUndefined {
			v = fallback(f)
		}
		assign(f, v)
	}
}

func (c *compiler) arrayPattern(p *ast.ArrayPattern, bind func(*ast.Identifier) store) store {
	elements := make([]store, len(p.Elements))
	for i, element := range p.Elements {
		elements[i] = c.pattern(element, bind)
	}
	rest := c.pattern(p.Rest, bind)
	return func(f *frame, v value) {
		array := arrayOf(v)
		length := len(array.items)
		for i, assign := range elements {
			if assign(f, arguments(array.items).at(i)); len(array.items) != length {
				panic(giveUp("an array that changed while it was destructured"))
			}
		}
		if p.Rest != nil {
			rest(f, f.m.newArray(array.items[min(len(elements), length):]...).value())
		}
	}
}

func (c *compiler) objectPattern(p *ast.ObjectPattern, bind func(*ast.Identifier) store) store {
	names, stores := make([]string, len(p.Properties)), make([]store, len(p.Properties))
	for i, property := range p.Properties {
		switch property := property.(type) {
		case *ast.PropertyShort:
			names[i] = lang.NameOf(property)
			stores[i] = c.withDefault(property.Initializer, func() store { return bind(&property.Name) })
		case *ast.PropertyKeyed:
			var computed expr
			if names[i], computed = c.key(property); computed != nil {
				panic(c.decline(property, "a computed name in a pattern"))
			}
			stores[i] = c.pattern(property.Value, bind)
		default:
			panic(c.unsupported(property))
		}
	}
	reads := make([]func(*Machine, value) value, len(names))
	for i, name := range names {
		slot := c.pick(name)
		if reads[i] = func(m *Machine, v value) value { return m.field(v, name, slot) }; lang.Inherited(name) {
			reads[i] = func(m *Machine, v value) value { return m.get(v, name) }
		}
	}
	rest := c.pattern(p.Rest, bind)
	return func(f *frame, v value) {
		if v.nullish() {
			panic(giveUp("destructuring null or undefined"))
		}
		for i, assign := range stores {
			assign(f, reads[i](f.m, v))
		}
		if p.Rest != nil {
			others := f.m.newObject(classPlain)
			f.m.enumerate(v, func(name string, v value) {
				if f.m.step(len(names)); !slices.Contains(names, name) {
					f.m.setOwn(others, name, v)
				}
			})
			rest(f, others.value())
		}
	}
}

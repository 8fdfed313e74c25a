package compile

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/unistring"

	"github.com/tranchedb/tranche/internal/script/lang"
)

func constant(v value) expr { return func(*frame) value { return v } }

// optional compiles an expression that is undefined if left out.
func (c *compiler) optional(n ast.Expression) expr {
	if n == nil {
		return constant(undefined)
	}
	return c.expression(n)
}

func (c *compiler) expression(n ast.Expression) expr {
	switch n := n.(type) {
	case *ast.NumberLiteral:
		return constant(number(c.numberLiteral(n)))
	case *ast.StringLiteral:
		return constant(str(c.text(n, n.Value)))
	case *ast.BooleanLiteral:
		return constant(boolean(n.Value))
	case *ast.NullLiteral:
		return constant(null)
	case *ast.RegExpLiteral:
		return c.regExpLiteral(n)
	case *ast.TemplateLiteral:
		return c.template(n)
	case *ast.ArrayLiteral:
		return c.arrayLiteral(n)
	case *ast.ObjectLiteral:
		return c.objectLiteral(n)
	case *ast.FunctionLiteral, *ast.ArrowFunctionLiteral:
		return c.closure(n, false)
	case *ast.Identifier:
		return c.read(n)
	case *ast.ThisExpression:
		return func(f *frame) value { return objectThis(f.this) }
	case *ast.DotExpression:
		return c.member(n)
	case *ast.BracketExpression:
		return c.index(n)
	case *ast.Optional:
		return cutShort(c.expression(n.Expression))
	case *ast.OptionalChain:
		chain := maybe(c, func() expr { return c.expression(n.Expression) })
		return func(f *frame) value { return chain(f).orUndefined() }
	case *ast.CallExpression:
		return c.call(n)
	case *ast.NewExpression:
		return c.construct(n)
	case *ast.UnaryExpression:
		return c.unary(n)
	case *ast.BinaryExpression:
		return c.binary(n)
	case *ast.AssignExpression:
		return c.assignment(n)
	case *ast.ConditionalExpression:
		return c.conditional(n)
	case *ast.SequenceExpression:
		parts := make([]expr, len(n.Sequence))
		for i, part := range n.Sequence {
			parts[i] = c.expression(part)
		}
		return func(f *frame) (last value) {
			for _, part := range parts {
				last = part(f)
			}
			return last
		}
	}
	panic(c.unsupported(n))
}

// cutShort is the ?. of a chain, whose later links pass absent on.
func cutShort(evaluate expr) expr {
	return func(f *frame) value {
		if v := evaluate(f); !v.nullish() {
			return v
		}
		return absent
	}
}

func (c *compiler) numberLiteral(n *ast.NumberLiteral) float64 {
	switch v := n.Value.(type) {
	case int64:
		return float64(v)
	case float64:
		return v
	}
	panic(c.decline(n, "a BigInt"))
}

func (c *compiler) text(n ast.Node, s unistring.String) string {
	converted := s.String()
	if strings.ContainsRune(converted, utf8.RuneError) {
		panic(c.decline(n, "a string that may hold half of a surrogate pair"))
	}
	return converted
}

func (c *compiler) conditional(n *ast.ConditionalExpression) expr {
	test := c.condition(n.Test)
	then := maybe(c, func() expr { return c.expression(n.Consequent) })
	otherwise := maybe(c, func() expr { return c.expression(n.Alternate) })
	return func(f *frame) value {
		if test(f) {
			return then(f)
		}
		return otherwise(f)
	}
}

func (c *compiler) template(n *ast.TemplateLiteral) expr {
	if n.Tag != nil {
		panic(c.decline(n, "a tagged template"))
	}
	var parts []expr
	for i, element := range n.Elements {
		if element.Parsed != "" {
			parts = append(parts, constant(str(c.text(n, element.Parsed))))
		}
		if i < len(n.Expressions) {
			parts = append(parts, c.expression(n.Expressions[i]))
		}
	}
	return func(f *frame) value {
		m := f.m
		base := len(m.stack)
		for _, part := range parts {
			m.push(str(m.toString(part(f))))
		}
		return m.popJoined(base, "")
	}
}

// list compiles arguments or elements to code that pushes them, and returns where they start.
func (c *compiler) list(nodes []ast.Expression) func(*frame) (base int) {
	items, spread := make([]expr, len(nodes)), make([]bool, len(nodes))
	for i, n := range nodes {
		if s, ok := n.(*ast.SpreadElement); ok {
			n, spread[i] = s.Expression, true
		}
		items[i] = c.expression(n)
	}
	return func(f *frame) int {
		m := f.m
		base := len(m.stack)
		for i, item := range items {
			if v := item(f); spread[i] {
				m.pushAll(v)
			} else {
				m.push(v)
			}
		}
		return base
	}
}

func (c *compiler) arrayLiteral(n *ast.ArrayLiteral) expr {
	if slices.Contains(n.Value, nil) {
		panic(c.decline(n, "an array with holes"))
	}
	push := c.list(n.Value)
	return func(f *frame) value { return f.m.popArray(push(f)).value() }
}

// A member is one part of an object literal.
type member struct {
	name  string
	key   expr // if it is computed
	value expr
	// spread copies the properties of value.
	spread bool
}

// key compiles the name of a property in a literal or pattern.
func (c *compiler) key(p *ast.PropertyKeyed) (name string, computed expr) {
	if s, ok := p.Key.(*ast.StringLiteral); ok {
		return c.text(s, s.Value), nil
	}
	return "", c.expression(p.Key)
}

func (c *compiler) objectMember(p ast.Property) (m member) {
	switch p := p.(type) {
	case *ast.PropertyShort:
		m = member{name: lang.NameOf(p), value: c.read(&p.Name)}
	case *ast.PropertyKeyed:
		if p.Kind == ast.PropertyKindGet || p.Kind == ast.PropertyKindSet {
			panic(c.decline(p, "a getter or setter"))
		}
		m.name, m.key = c.key(p)
		m.value = c.expression(p.Value)
	case *ast.SpreadElement:
		m = member{value: c.expression(p.Expression), spread: true}
	}
	if m.name == "__proto__" {
		panic(c.decline(p, "__proto__"))
	}
	c.definedNames[m.name] = true
	return m
}

func (c *compiler) objectLiteral(n *ast.ObjectLiteral) expr {
	members := make([]member, len(n.Value))
	fixed, seen := true, map[string]bool{}
	for i, p := range n.Value {
		m := c.objectMember(p)
		_, isIndex := lang.Index(m.name)
		fixed = fixed && m.key == nil && !m.spread && !isIndex && !seen[m.name] && validName(m.name)
		members[i], seen[m.name] = m, true
	}
	if fixed {
		return func(f *frame) value {
			o := f.m.newObject(classPlain)
			o.properties = grow(f.m, o.properties, len(members))[:len(members)]
			for i := range members {
				o.properties[i] = property{name: members[i].name, value: members[i].value(f)}
			}
			return o.value()
		}
	}
	return func(f *frame) value {
		m := f.m
		o := m.newObject(classPlain)
		for _, p := range members {
			switch {
			case p.spread:
				m.copyProperties(o, p.value(f))
			case p.key != nil:
				m.setOwn(o, m.toName(p.key(f)), p.value(f))
			default:
				m.setOwn(o, p.name, p.value(f))
			}
		}
		return o.value()
	}
}

func (m *Machine) copyProperties(to *object, from value) {
	m.enumerate(from, func(name string, v value) { m.setOwn(to, name, v) })
}

func (c *compiler) member(n *ast.DotExpression) expr {
	if path := c.builtinPath(n); path != "" {
		v, ok := c.builtinValue(path)
		if !ok {
			panic(c.decline(n, "%s", path))
		}
		return constant(v)
	}
	name := lang.NameOf(&n.Identifier)
	if literal, ok := n.Left.(*ast.ArrayLiteral); ok && len(literal.Value) == 0 {
		if method, ok := c.builtinValue("Array.prototype." + name); ok {
			return constant(method)
		}
	}
	if lang.Inherited(name) || name == "prototype" {
		panic(c.decline(n, "the property %s", name))
	}
	slot := c.pick(name)
	if _, ok := n.Left.(*ast.ThisExpression); ok {
		return func(f *frame) value { return f.m.field(objectThis(f.this), name, slot) }
	}
	if variable, ok := c.local(n.Left); ok {
		if name == "length" {
			return func(f *frame) value {
				v := f.vars[variable]
				if v.is(classArray) {
					return integer(len(v.object().items))
				}
				if v.kind == kindString {
					return integer(f.m.text(v.str()).length())
				}
				return f.m.field(v, name, slot)
			}
		}
		return func(f *frame) value { return f.m.field(f.vars[variable], name, slot) }
	}
	left := c.expression(n.Left)
	return func(f *frame) value { return f.m.field(left(f), name, slot) }
}

// field is get for a name that is not inherited, with the common cases first. slot is the name's from pick.
func (m *Machine) field(v value, name string, slot int) value {
	if v.kind == kindObject {
		o := v.object()
		if o == m.document && o.lazy && slot >= 0 {
			return m.readPicked(slot, name)
		}
		if o.class == classPlain {
			return m.own(o, name).orUndefined()
		}
		if o.class == classArray && name == "length" {
			return integer(len(o.items))
		}
	}
	return m.get(v, name)
}

func (c *compiler) index(n *ast.BracketExpression) expr {
	left, key := c.expression(n.Left), c.expression(n.Member)
	array, arrayIsLocal := c.local(n.Left)
	if position, ok := c.local(n.Member); ok && arrayIsLocal {
		return func(f *frame) value {
			v, k := f.vars[array], f.vars[position]
			if item := v.item(k); item != nil {
				return *item
			}
			return f.m.getIndex(v, k)
		}
	}
	return func(f *frame) value {
		v := left(f)
		if v.kind == kindAbsent {
			return v
		}
		k := key(f)
		if item := v.item(k); item != nil {
			return *item
		}
		return f.m.getIndex(v, k)
	}
}

// item returns the place of v[key] if that is an item of an array.
func (v value) item(key value) *value {
	if i := int(key.num); v.is(classArray) && key.kind == kindNumber && float64(i) == key.num && uint(i) < uint(len(v.object().items)) {
		return &v.object().items[i]
	}
	return nil
}

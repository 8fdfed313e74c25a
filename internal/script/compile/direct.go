package compile

import (
	"math"

	"github.com/dop251/goja/ast"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// maxDirectEmits bounds the work and memory of a call that counts neither.
const maxDirectEmits = 8

// A shape is an expression made only of constants, fields of `this` and flat
// object literals. Its BSON can be made from the document's without JavaScript values.
type shape struct {
	name     string // in the enclosing literal
	constant document.Value
	path     []string
	slot     int // of the first name in path
	members  []shape
}

// shapeOf reports false if n is anything else.
func (c *compiler) shapeOf(n ast.Expression) (s shape, ok bool) {
	switch n := n.(type) {
	case *ast.NumberLiteral, *ast.StringLiteral, *ast.BooleanLiteral, *ast.NullLiteral:
		return shape{constant: leaf(c.expression(n)(nil), document.TypeMissing)}, true
	case *ast.ThisExpression:
		return shape{path: []string{}}, true
	case *ast.DotExpression:
		name := lang.NameOf(&n.Identifier)
		s, ok = c.shapeOf(n.Left)
		if ok = ok && s.path != nil && !lang.Inherited(name); ok && len(s.path) == 0 {
			s.slot = c.pick(name)
		}
		return shape{path: append(s.path, name), slot: s.slot}, ok && s.slot >= 0
	case *ast.ObjectLiteral:
		return c.literalShape(n)
	}
	return s, false
}

func (c *compiler) literalShape(n *ast.ObjectLiteral) (s shape, ok bool) {
	if len(n.Value) > lazyReads {
		return s, false
	}
	seen, constants := map[string]bool{"__proto__": true}, document.Build()
	for _, p := range n.Value {
		keyed, ok := p.(*ast.PropertyKeyed)
		if !ok || keyed.Computed {
			return s, false
		}
		key, ok := keyed.Key.(*ast.StringLiteral)
		if !ok {
			return s, false
		}
		name := c.text(key, key.Value)
		member, ok := c.shapeOf(keyed.Value)
		if _, isIndex := lang.Index(name); !ok || member.members != nil || isIndex || seen[name] || !validName(name) {
			return s, false
		}
		member.name, seen[name] = name, true
		s.members = append(s.members, member)
		constants.Add(name, member.constant)
	}
	if constants.Count() == len(s.members) {
		s = shape{constant: constants.Value()}
	}
	return s, s.constant.IsMissing() || document.Validate(s.constant.Doc(), lang.MaxValueDepth/2) == nil
}

// directEmits returns the keys and values in turn of a map function that does nothing but emit shapes, or nil.
func (c *compiler) directEmits(script *lang.Script) (shapes []shape) {
	entry := script.Entry
	if entry == nil || len(entry.ParameterList.List) > 0 || entry.ParameterList.Rest != nil || len(entry.Body.List) > maxDirectEmits {
		return nil
	}
	for _, s := range entry.Body.List {
		var n ast.Expression
		switch s := s.(type) {
		case *ast.ExpressionStatement:
			n = s.Expression
		case *ast.ReturnStatement:
			if len(entry.Body.List) == 1 {
				n = s.Argument
			}
		}
		call, ok := n.(*ast.CallExpression)
		if !ok || !c.plainEmits[call] {
			return nil
		}
		for _, arg := range call.ArgumentList {
			s, ok := c.shapeOf(arg)
			if !ok {
				return nil
			}
			shapes = append(shapes, s)
		}
	}
	return shapes
}

// mapDirectly runs a map of shapes. It reports false if d has a value that needs more than copying.
func (m *Machine) mapDirectly(d document.Doc) bool {
	m.picker.start(d)
	m.encoded = m.encoded[:0]
	for i := range m.direct {
		pair, shapes := &m.direct[i], m.code.direct[2*i:]
		if !m.project(&pair.Key, &shapes[0]) || !m.project(&pair.Value, &shapes[1]) {
			return false
		}
	}
	return true
}

func (m *Machine) project(to *document.Value, s *shape) bool {
	if !s.constant.IsMissing() {
		*to = s.constant
		return true
	}
	return m.projectFields(to, s)
}

func (m *Machine) projectFields(to *document.Value, s *shape) bool {
	if s.path != nil {
		v := s.field(&m.picker)
		if v.Type() == document.TypeUndefined {
			v = document.Null
		}
		*to = v
		return !v.IsMissing()
	}
	start := len(m.encoded)
	b := openDocument(m.encoded)
	for i := range s.members {
		member := &s.members[i]
		v := member.constant
		if member.path != nil {
			v = member.field(&m.picker)
		}
		if v.IsMissing() || v.Type() == document.TypeString && len(b)+len(v.Str()) > maxRetained {
			return false
		}
		b = appendField(b, member.name, v)
	}
	m.encoded = closeDocument(b, start)
	*to = document.Object(m.encoded[start:])
	return true
}

// field returns the BSON that a path is emitted as, or Missing if that takes JavaScript.
func (s *shape) field(p *picker) document.Value {
	if len(s.path) == 0 {
		return document.Missing
	}
	v := p.field(s.slot)
	for _, name := range s.path[1:] {
		if v.Type() != document.TypeObject {
			return document.Missing
		}
		v = v.Doc().Get(name)
	}
	switch v.Type() {
	case document.TypeString, document.TypeBool, document.TypeNull, document.TypeInt64, document.TypeObjectID:
		return v
	case document.TypeInt32:
		return document.Double(float64(v.Int()))
	case document.TypeDouble:
		return lang.Number(v.Double(), document.TypeMissing)
	case document.TypeMissing:
		return document.Undefined
	case document.TypeDate:
		if math.Abs(float64(v.Int())) <= lang.MaxTime {
			return v
		}
	}
	return document.Missing
}

package compile

import (
	"math"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"github.com/tranchedb/tranche/internal/document"
)

type operator func(m *Machine, a, b value) value

var arithmetic = map[token.Token]operator{
	token.PLUS:      (*Machine).plus,
	token.MINUS:     func(m *Machine, a, b value) value { return number(m.toNumber(a) - m.toNumber(b)) },
	token.MULTIPLY:  func(m *Machine, a, b value) value { return number(m.toNumber(a) * m.toNumber(b)) },
	token.SLASH:     func(m *Machine, a, b value) value { return number(m.toNumber(a) / m.toNumber(b)) },
	token.REMAINDER: func(m *Machine, a, b value) value { return number(remainder(m.toNumber(a), m.toNumber(b))) },
	token.EXPONENT:  func(m *Machine, a, b value) value { return number(power(m.toNumber(a), m.toNumber(b))) },

	token.AND:          func(m *Machine, a, b value) value { return number(float64(m.toInt32(a) & m.toInt32(b))) },
	token.OR:           func(m *Machine, a, b value) value { return number(float64(m.toInt32(a) | m.toInt32(b))) },
	token.EXCLUSIVE_OR: func(m *Machine, a, b value) value { return number(float64(m.toInt32(a) ^ m.toInt32(b))) },
	token.SHIFT_LEFT:   func(m *Machine, a, b value) value { return number(float64(m.toInt32(a) << (m.toInt32(b) & 31))) },
	token.SHIFT_RIGHT:  func(m *Machine, a, b value) value { return number(float64(m.toInt32(a) >> (m.toInt32(b) & 31))) },
	token.UNSIGNED_SHIFT_RIGHT: func(m *Machine, a, b value) value {
		return number(float64(uint32(m.toInt32(a)) >> (m.toInt32(b) & 31)))
	},
}

var relations = map[token.Token]func(m *Machine, a, b value) bool{
	token.STRICT_EQUAL:     (*Machine).strictEquals,
	token.STRICT_NOT_EQUAL: func(m *Machine, a, b value) bool { return !m.strictEquals(a, b) },
	token.EQUAL:            (*Machine).looseEquals,
	token.NOT_EQUAL:        func(m *Machine, a, b value) bool { return !m.looseEquals(a, b) },
	token.IN:               (*Machine).has,
	token.LESS:             func(m *Machine, a, b value) bool { x, y := m.order(a, b); return x < y },
	token.LESS_OR_EQUAL:    func(m *Machine, a, b value) bool { x, y := m.order(a, b); return x <= y },
	token.GREATER:          func(m *Machine, a, b value) bool { x, y := m.order(a, b); return x > y },
	token.GREATER_OR_EQUAL: func(m *Machine, a, b value) bool { x, y := m.order(a, b); return x >= y },
}

// shortCircuits say whether the left operand is the result.
var shortCircuits = map[token.Token]func(value) bool{
	token.LOGICAL_AND: func(v value) bool { return !v.truthy() },
	token.LOGICAL_OR:  value.truthy,
	token.COALESCE:    func(v value) bool { return !v.nullish() },
}

var prefixes = map[token.Token]func(*Machine, value) value{
	token.MINUS:       func(m *Machine, v value) value { return number(-m.toNumber(v)) },
	token.PLUS:        func(m *Machine, v value) value { return number(m.toNumber(v)) },
	token.BITWISE_NOT: func(m *Machine, v value) value { return number(float64(^m.toInt32(v))) },
	token.NOT:         func(_ *Machine, v value) value { return boolean(!v.truthy()) },
	token.TYPEOF:      func(_ *Machine, v value) value { return str(v.typeOf()) },
	token.VOID:        func(*Machine, value) value { return undefined },
}

// instances are the right-hand sides of instanceof.
var instances = map[string]func(*object) bool{
	"Object":        func(o *object) bool { return !o.bare },
	"Array":         func(o *object) bool { return o.class == classArray || o.class == classSparse },
	"Function":      func(o *object) bool { return o.class == classFunction },
	"Date":          func(o *object) bool { return o.class == classDate },
	"RegExp":        func(o *object) bool { return o.class == classRegExp },
	"Set":           func(o *object) bool { return o.class == classSet },
	"Map":           func(o *object) bool { return o.class == classMap },
	"Error":         func(*object) bool { return false },
	"ObjectId":      boxes(document.TypeObjectID),
	"NumberInt":     boxes(document.TypeInt32),
	"NumberLong":    boxes(document.TypeInt64),
	"NumberDecimal": boxes(document.TypeDecimal),
	"BinData":       boxes(document.TypeBinary),
	"Timestamp":     boxes(document.TypeTimestamp),
}

func boxes(t document.Type) func(*object) bool {
	return func(o *object) bool { return o.class >= classInteger && o.bson.Type() == t }
}

func (m *Machine) plus(a, b value) value {
	if a.kind == kindNumber && b.kind == kindNumber {
		return number(a.num + b.num)
	}
	a, b = m.primitive(a, hintNone), m.primitive(b, hintNone)
	if a.kind == kindString || b.kind == kindString {
		return m.concat(m.toString(a), m.toString(b))
	}
	return number(m.toNumber(a) + m.toNumber(b))
}

func remainder(x, y float64) float64 {
	if i, j := int64(x), int64(y); float64(i) == x && float64(j) == y && x > 0 && y > 0 && max(x, y) < 1<<53 {
		return float64(i % j)
	}
	return math.Mod(x, y)
}

func power(x, y float64) float64 {
	if math.Abs(x) == 1 && (math.IsInf(y, 0) || y != y) {
		return math.NaN()
	}
	result := math.Pow(x, y)
	// The interpreter rounds these powers of integers once, and math.Pow more often.
	if size := math.Abs(result); size > 1<<53 && size < 1<<64 && x == math.Trunc(x) && y == math.Trunc(y) && math.Abs(x) != 2 {
		panic(giveUp("a power beyond the exact integers"))
	}
	return result
}

func (c *compiler) unary(n *ast.UnaryExpression) expr {
	switch n.Operator {
	case token.INCREMENT, token.DECREMENT:
		return c.increment(n)
	case token.DELETE:
		object, key := c.place(n.Operand)
		return func(f *frame) value {
			f.m.deleteOwn(object(f), f.m.toName(key(f)))
			return boolean(true)
		}
	}
	operate, operand := prefixes[n.Operator], c.expression(n.Operand)
	return func(f *frame) value { return operate(f.m, operand(f)) }
}

func (c *compiler) binary(n *ast.BinaryExpression) expr {
	if relations[n.Operator] != nil || n.Operator == token.INSTANCEOF {
		test := c.condition(n)
		return func(f *frame) value { return boolean(test(f)) }
	}
	left := c.expression(n.Left)
	if settles := shortCircuits[n.Operator]; settles != nil {
		right := maybe(c, func() expr { return c.expression(n.Right) })
		return func(f *frame) value {
			if v := left(f); settles(v) {
				return v
			}
			return right(f)
		}
	}
	operate, right := arithmetic[n.Operator], c.expression(n.Right)
	switch n.Operator {
	case token.PLUS:
		return func(f *frame) value { return f.m.plus(left(f), right(f)) }
	case token.MULTIPLY:
		return func(f *frame) value {
			a, b := left(f), right(f)
			return number(f.m.toNumber(a) * f.m.toNumber(b))
		}
	}
	return func(f *frame) value { return operate(f.m, left(f), right(f)) }
}

// condition compiles an expression of which only the truth is wanted.
func (c *compiler) condition(n ast.Expression) condition {
	if b, ok := n.(*ast.BinaryExpression); ok {
		switch b.Operator {
		case token.LOGICAL_AND, token.LOGICAL_OR:
			left, settled := c.condition(b.Left), b.Operator == token.LOGICAL_OR
			right := maybe(c, func() condition { return c.condition(b.Right) })
			return func(f *frame) bool {
				if left(f) == settled {
					return settled
				}
				return right(f)
			}
		case token.INSTANCEOF:
			left, matches := c.expression(b.Left), instances[c.builtinPath(b.Right)]
			if matches == nil {
				panic(c.decline(b, "this use of instanceof"))
			}
			return func(f *frame) bool {
				v := left(f)
				return v.kind == kindObject && matches(v.object())
			}
		}
		if holds := relations[b.Operator]; holds != nil {
			left, right := c.expression(b.Left), c.expression(b.Right)
			if counter, ok := c.local(b.Left); ok && b.Operator == token.LESS {
				return func(f *frame) bool {
					x := f.vars[counter]
					y := right(f)
					if x.kind == kindNumber && y.kind == kindNumber {
						return x.num < y.num
					}
					return holds(f.m, x, y)
				}
			}
			return func(f *frame) bool { return holds(f.m, left(f), right(f)) }
		}
	}
	evaluate := c.expression(n)
	return func(f *frame) bool { return evaluate(f).truthy() }
}

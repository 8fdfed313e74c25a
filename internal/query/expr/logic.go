package expr

import "github.com/tranchedb/tranche/internal/document"

var logicOperators = table{
	"$literal": literal,
	"$const":   literal,
	"$expr":    unary(func(_ *call, v value) (value, error) { return v, nil }),

	"$eq":  comparison(no, yes, no),
	"$ne":  comparison(yes, no, yes),
	"$lt":  comparison(yes, no, no),
	"$lte": comparison(yes, yes, no),
	"$gt":  comparison(no, no, yes),
	"$gte": comparison(no, yes, yes),
	"$cmp": comparison(document.Int32(-1), document.Int32(0), document.Int32(1)),

	"$and": connective(false),
	"$or":  connective(true),
	"$not": predicate(func(v value) bool { return !v.Truthy() }),

	"$cond":   compileCond,
	"$switch": compileSwitch,
	"$ifNull": listed(2, many, ifNull),
}

var yes, no = document.Bool(true), document.Bool(false)

func literal(c *call) (node, error) { return constant(c.spec), nil }

func predicate(test func(value) bool) operator {
	return unary(func(_ *call, v value) (value, error) { return document.Bool(test(v)), nil })
}

func comparison(less, equal, greater value) operator {
	results := [3]value{less, equal, greater}
	return binary(func(c *call, a, b value) (value, error) {
		return results[document.Compare(a, b, c.env.Collation)+1], nil
	})
}

// connective makes $and or $or, which the first operand that is decisive decides.
func connective(decisive bool) operator {
	return listed(0, many, func(c *call) (node, error) {
		for _, operand := range c.operands {
			if operand.constant && operand.value.Truthy() == decisive {
				return constant(document.Bool(decisive)), nil
			}
		}
		return c.fold(c.operands, func(root document.Doc) (value, error) {
			for i := range c.operands {
				if v, err := c.operands[i].eval(root); err != nil || v.Truthy() == decisive {
					return document.Bool(decisive), err
				}
			}
			return document.Bool(!decisive), nil
		})
	})
}

func compileCond(c *call) (n node, err error) {
	if isObject(c.spec) {
		err = c.compileNamed(3, "if", "then", "else")
	} else {
		err = c.compileList(3, 3)
	}
	if err != nil {
		return node{}, err
	}
	return c.choose()
}

func compileSwitch(c *call) (node, error) {
	args, err := Arguments(c.name, c.spec, 1, "branches", "default")
	if err != nil {
		return node{}, err
	}
	if !isArray(args[0]) || args[0].Doc().IsEmpty() {
		return node{}, c.fail(40068, "needs an array of at least one branch")
	}
	var specs []value
	for branch := range args[0].Doc().Values() {
		parts, err := Arguments("a branch of $switch", branch, 2, "case", "then")
		if err != nil {
			return node{}, err
		}
		specs = append(specs, parts...)
	}
	if err := c.compileGiven(append(specs, args[1])...); err != nil {
		return node{}, err
	}
	return c.choose()
}

// choose compiles operands that are pairs of a condition and its result, then a default.
func (c *call) choose() (node, error) {
	operands, last := c.operands, len(c.operands)-1
	otherwise := operands[last].eval
	if otherwise == nil {
		otherwise = func(document.Doc) (value, error) {
			return value{}, c.fail(40066, "found no matching branch, and has no default")
		}
	}
	return c.fold(operands, func(root document.Doc) (value, error) {
		for i := 0; i < last; i += 2 {
			condition, err := operands[i].eval(root)
			if err != nil {
				return value{}, err
			}
			if condition.Truthy() {
				return operands[i+1].eval(root)
			}
		}
		return otherwise(root)
	})
}

func ifNull(c *call) (node, error) {
	return c.fold(c.operands, func(root document.Doc) (v value, err error) {
		for i := range c.operands {
			if v, err = c.operands[i].eval(root); err != nil || !v.IsNullish() {
				break
			}
		}
		return v, err
	})
}

package query

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
)

type parser struct {
	env    *expr.Env
	into   *Filter
	nested bool // the subject is only part of a document
}

// A clause is an operator with its operand.
type clause struct {
	operator string
	operand  document.Value
	path     path         // the field that it applies to, if any
	siblings document.Doc // the object that holds it
}

func (c clause) invalid(need string) error {
	return dberr.New(dberr.BadValue, "%s needs %s, not %.200s", c.operator, need, c.operand)
}

type operatorTable map[string]func(parser, clause) (node, error)

// The operators that stand in place of a field, and those that apply to one.
// They are filled by init because they refer to themselves.
var filterOperators, fieldOperators operatorTable

func init() {
	filterOperators = operatorTable{
		"$and":         parser.and,
		"$or":          parser.or,
		"$nor":         negated(parser.or),
		"$expr":        parser.expression,
		"$where":       parser.where,
		"$jsonSchema":  parser.jsonSchema,
		"$sampleRate":  parser.sampleRate,
		"$comment":     func(parser, clause) (node, error) { return always, nil },
		"$alwaysTrue":  constant(always),
		"$alwaysFalse": constant(never),
		"$text":        unsupported,
	}
	fieldOperators = operatorTable{
		"$eq":            parser.equal,
		"$ne":            negated(parser.equal),
		"$lt":            ordering(below, false),
		"$lte":           ordering(below, true),
		"$gt":            ordering(above, false),
		"$gte":           ordering(above, true),
		"$in":            parser.in,
		"$nin":           negated(parser.in),
		"$all":           parser.all,
		"$not":           negated(parser.notOperand),
		"$elemMatch":     parser.elemMatch,
		"$exists":        parser.exists,
		"$type":          parser.hasType,
		"$size":          parser.size,
		"$mod":           parser.mod,
		"$regex":         parser.regex,
		"$options":       parser.regexOptions,
		"$bitsAllSet":    bitTest(allBits, true),
		"$bitsAllClear":  bitTest(allBits, false),
		"$bitsAnySet":    bitTest(anyBit, true),
		"$bitsAnyClear":  bitTest(anyBit, false),
		"$geoWithin":     unsupported,
		"$within":        unsupported,
		"$geoIntersects": unsupported,
		"$near":          unsupported,
		"$nearSphere":    unsupported,
		"$geoNear":       unsupported,
		"$minDistance":   unsupported,
		"$maxDistance":   unsupported,
	}
}

// IsFieldOperator reports whether name is an operator that applies to a field, such as $gt.
func IsFieldOperator(name string) bool { return fieldOperators[name] != nil }

func unsupported(_ parser, c clause) (node, error) {
	return nil, dberr.Unsupported("the query operator %s", c.operator)
}

func negated(parse func(parser, clause) (node, error)) func(parser, clause) (node, error) {
	return func(p parser, c clause) (node, error) {
		n, err := parse(p, c)
		return negation{n}, err
	}
}

func constant(n node) func(parser, clause) (node, error) {
	return func(_ parser, c clause) (node, error) {
		if i, _ := c.operand.AsInt(); i != 1 {
			return nil, c.invalid("the number 1")
		}
		return n, nil
	}
}

func (p parser) filter(spec document.Doc) (node, error) {
	var all conjunction
	for name, operand := range spec.All() {
		n, err := p.entry(name, operand)
		if err != nil {
			return nil, err
		}
		all.add(n)
	}
	return all.node(), nil
}

func (p parser) entry(name string, operand document.Value) (node, error) {
	if strings.HasPrefix(name, "$") && !IsReferenceField(name) {
		parse := filterOperators[name]
		if parse == nil {
			return nil, dberr.New(dberr.BadValue, "unknown top level operator: %s; for a field whose name starts with $, use $getField", name)
		}
		return parse(p, clause{operator: name, operand: operand})
	}
	at, err := splitPath(name)
	if err != nil {
		return nil, err
	}
	if holdsOperators(operand) {
		return p.operators(at, operand.Doc())
	}
	return p.literal(at, operand)
}

// holdsOperators tells {$gt: 1} from an object to compare with, which may be a DBRef.
func holdsOperators(v document.Value) bool {
	if v.Type() != document.TypeObject {
		return false
	}
	first, _ := v.Doc().First()
	return strings.HasPrefix(first, "$") && (v.Doc().Get("$ref").IsMissing() || v.Doc().Get("$id").IsMissing())
}

// literal parses a value that stands without an operator.
func (p parser) literal(at path, v document.Value) (node, error) {
	if v.Type() == document.TypeRegex {
		return p.regex(clause{operator: "$regex", operand: v, path: at})
	}
	return p.equal(clause{operator: "$eq", operand: v, path: at})
}

func (p parser) operators(at path, spec document.Doc) (node, error) {
	var all conjunction
	for name, operand := range spec.All() {
		parse := fieldOperators[name]
		if parse == nil {
			return nil, dberr.New(dberr.BadValue, "unknown operator: %s", name)
		}
		n, err := parse(p, clause{name, operand, at, spec})
		if err != nil {
			return nil, err
		}
		all.add(n)
	}
	return all.node(), nil
}

func (p parser) branches(c clause) ([]node, error) {
	if c.operand.Type() != document.TypeArray || c.operand.Doc().IsEmpty() {
		return nil, c.invalid("a non-empty array")
	}
	var nodes []node
	for branch := range c.operand.Doc().Values() {
		if branch.Type() != document.TypeObject {
			return nil, c.invalid("an array of objects")
		}
		n, err := p.filter(branch.Doc())
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func (p parser) and(c clause) (node, error) {
	nodes, err := p.branches(c)
	return allOf(nodes), err
}

func (p parser) or(c clause) (node, error) {
	nodes, err := p.branches(c)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 1 {
		return nodes[0], nil
	}
	// Equalities on one path are an $in, which does not try them one by one.
	var values []document.Value
	var at path
	for i, n := range nodes {
		equality, ok := n.(*condition)
		if !ok || equality.operator != "$eq" || equality.operand.Type() == document.TypeRegex ||
			holdsOperators(equality.operand) || i > 0 && equality.path.dotted != at.dotted {
			return anyOf(nodes), nil
		}
		at, values = equality.path, append(values, equality.operand)
	}
	return p.in(clause{operator: "$in", operand: document.ArrayOf(values...), path: at})
}

func (p parser) needDocument(c clause) error {
	if p.nested {
		return dberr.New(dberr.BadValue, "%s can only be applied to the top-level document", c.operator)
	}
	return nil
}

func (p parser) expression(c clause) (node, error) {
	if err := p.needDocument(c); err != nil {
		return nil, err
	}
	p.into.hasExpr = true
	compiled, err := expr.Compile(c.operand, p.env)
	return &expression{compiled, c.operand, p.env}, err
}

func (p parser) where(c clause) (node, error) {
	if err := p.needDocument(c); err != nil {
		return nil, err
	}
	if t := c.operand.Type(); t != document.TypeString && t != document.TypeCode {
		return nil, c.invalid("JavaScript, as code or a string")
	}
	if p.env.Scripts == nil {
		return nil, dberr.New(dberr.BadValue, "$where is not allowed in this context")
	}
	call, err := p.env.Scripts.Function(cmp.Or(p.env.Ctx, context.Background()), c.operand.Str())
	if err != nil {
		return nil, err
	}
	return opaque(func(subject document.Value, r *run) bool {
		v, err := call(subject)
		return r.outcome(isTrueInJavaScript(v), err)
	}), nil
}

func isTrueInJavaScript(v document.Value) bool {
	return v.Truthy() && !v.IsNaN() && !v.Identical(document.String(""))
}

func (p parser) sampleRate(c clause) (node, error) {
	if err := p.needDocument(c); err != nil {
		return nil, err
	}
	rate := c.operand.AsDouble()
	if !c.operand.IsNumber() || c.operand.IsNaN() || rate < 0 || rate > 1 {
		return nil, c.invalid("a number from 0 to 1")
	}
	return opaque(func(document.Value, *run) bool { return rand.Float64() < rate }), nil
}

package expr

import (
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

type (
	value     = document.Value
	evaluator func(root document.Doc) (value, error)
)

// A node is a compiled subexpression.
type node struct {
	eval     evaluator
	value    value // its result, if it is constant
	constant bool
	lazy     bool // as an operand, it is left for its function to evaluate
}

func constant(v value) node {
	return node{eval: func(document.Doc) (value, error) { return v, nil }, value: v, constant: true}
}

// state is shared by the nodes of one expression.
type state struct {
	env    *Env
	budget budget

	// These describe the place being compiled.
	scope map[string]*value
	depth int

	// These describe what has been compiled.
	nodes     int
	footprint int // the most that its buffers and constants hold between evaluations
	readsRoot bool
}

// interrupted returns an error once the command has been cancelled or has timed out.
func (s *state) interrupted() error {
	if s.env.Ctx == nil {
		return nil
	}
	return s.env.Ctx.Err()
}

func (s *state) compile(spec value) (node, error) {
	if s.depth++; s.depth > maxDepth {
		return node{}, dberr.New(dberr.Overflow, "expression is nested more than %d levels deep", maxDepth)
	}
	n, err := s.compileAny(spec)
	s.depth--
	s.nodes++
	switch {
	case err != nil:
		return node{}, err
	case s.footprint > maxHeld:
		return node{}, dberr.New(dberr.ExceededMemoryLimit, "expression is too large: it may have about %d operators", maxHeld/smallValue)
	case s.nodes > unpolledNodes && !n.constant:
		return s.polling(n), nil
	}
	return n, nil
}

// unpolledNodes is how many nodes may run without a check for interruption.
// Each takes time in proportion to its operands, and loops check for themselves.
const unpolledNodes = 64

func (s *state) polling(n node) node {
	return node{eval: func(root document.Doc) (value, error) {
		if err := s.interrupted(); err != nil {
			return value{}, err
		}
		return n.eval(root)
	}}
}

func (s *state) compileAny(spec value) (node, error) {
	switch spec.Type() {
	case document.TypeString:
		if strings.HasPrefix(spec.Str(), "$") {
			return s.compilePath(spec.Str())
		}
	case document.TypeArray:
		return s.compileLiteral(spec)
	case document.TypeObject:
		name, operand := spec.Doc().First()
		if !strings.HasPrefix(name, "$") {
			return s.compileLiteral(spec)
		}
		if spec.Doc().Len() > 1 {
			return node{}, dberr.New(15983, "an object that holds the operator %s must have no other field", name)
		}
		op, ok := operators[name]
		if !ok {
			return node{}, dberr.New(dberr.InvalidPipelineOperator, "Unrecognized expression '%s'", name)
		}
		return op(s.newCall(name, operand))
	}
	return constant(spec), nil
}

func (s *state) compileEach(specs []value) ([]node, error) {
	nodes := make([]node, len(specs))
	for i, spec := range specs {
		var err error
		if nodes[i], err = s.compile(spec); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// compileLiteral compiles an object or array whose values are expressions.
func (s *state) compileLiteral(spec value) (node, error) {
	c := s.newCall("an "+spec.Type().String(), spec)
	names, specs := namesAndValues(spec)
	start := c.array
	if spec.Type() == document.TypeObject {
		start = c.object
		if err := checkFieldNames(names); err != nil {
			return node{}, err
		}
	}
	fields, err := s.compileEach(specs)
	if err != nil {
		return node{}, err
	}
	return c.fold(fields, func(root document.Doc) (value, error) {
		start()
		for i := range fields {
			v, err := fields[i].eval(root)
			if err == nil {
				err = c.add(names[i], v)
			}
			if err != nil {
				return value{}, err
			}
		}
		return c.built()
	})
}

func namesAndValues(object value) (names []string, values []value) {
	for name, v := range object.Doc().All() {
		names, values = append(names, name), append(values, v)
	}
	return names, values
}

func checkFieldNames(names []string) error {
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if strings.Contains(name, ".") {
			return dberr.New(16412, "field name %q may not contain '.'; use $getField or $setField for such names", name)
		}
		if err := checkPathStep(name); err != nil {
			return err
		}
		if seen[name] {
			return dberr.New(16406, "field %q appears twice in an object expression", name)
		}
		seen[name] = true
	}
	return nil
}

// fold returns the node that eval computes from operands alone: a constant, if
// they all are. A constant lives as long as the expression, so one far larger
// than its spec is computed afresh each time instead.
func (c *call) fold(operands []node, eval evaluator) (node, error) {
	for _, operand := range operands {
		if !operand.constant {
			return node{eval: eval}, nil
		}
	}
	if err := c.interrupted(); err != nil {
		return node{}, err
	}
	c.budget.renew()
	v, err := eval(nil)
	if err != nil || v.Size() > smallValue+c.spec.Size() {
		return node{eval: eval}, err
	}
	c.footprint += v.Size() - smallValue
	return constant(v), nil
}

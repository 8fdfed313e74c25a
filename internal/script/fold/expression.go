package fold

import (
	"slices"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// pathOf returns a name such as Math.max.apply, or "".
func pathOf(n ast.Expression) string {
	switch n := n.(type) {
	case *ast.DotExpression:
		if left := pathOf(n.Left); left != "" {
			return left + "." + lang.NameOf(&n.Identifier)
		}
	case *ast.ArrayLiteral:
		if len(n.Value) == 0 {
			return "Array.prototype"
		}
	}
	return lang.NameOf(n)
}

var numericConstants = []string{
	"Infinity", "Number.MAX_VALUE", "Number.MIN_VALUE", "Number.MAX_SAFE_INTEGER", "Number.MIN_SAFE_INTEGER",
	"Number.POSITIVE_INFINITY", "Number.NEGATIVE_INFINITY",
}

func (a *analysis) evaluate(n ast.Expression) *term {
	a.spend()
	switch {
	case n == nil:
		return &term{}
	case a.round == nil && a.disturbed:
		return a.opaque(n)
	case slices.Contains(numericConstants, pathOf(n)):
		return &term{kind: number}
	}
	switch n := n.(type) {
	case *ast.NumberLiteral:
		if n.Literal[len(n.Literal)-1] != 'n' {
			return &term{kind: number, text: n.Literal}
		}
	case *ast.NullLiteral:
		return &term{absent: true}
	case *ast.StringLiteral:
		return &term{kind: text, text: n.Value.String()}
	case *ast.Identifier:
		return a.load(a.variable(lang.NameOf(n)))
	case *ast.ArrayLiteral:
		return a.arrayLiteral(n)
	case *ast.ObjectLiteral:
		return a.objectLiteral(n)
	case *ast.DotExpression:
		return a.member(a.evaluate(n.Left), lang.NameOf(&n.Identifier))
	case *ast.BracketExpression:
		return a.subscript(a.evaluate(n.Left), a.evaluate(n.Member))
	case *ast.SequenceExpression:
		var last *term
		for _, part := range n.Sequence {
			last = a.evaluate(part)
		}
		return last
	case *ast.AssignExpression:
		return a.assignment(n)
	case *ast.BinaryExpression:
		return a.binary(n)
	case *ast.UnaryExpression:
		if n.Operator == token.MINUS && isPure(n.Operand) && a.evaluate(n.Operand).kind == number {
			return &term{kind: number}
		}
		if n.Operator == token.PLUS && a.round != nil {
			return a.converted(n.Operand, finite)
		}
	case *ast.ConditionalExpression:
		if a.round != nil && a.round.naming {
			return a.tallyChoice(n)
		}
		if a.round != nil {
			return a.choose(n.Test, n.Consequent, n.Alternate)
		}
	case *ast.CallExpression:
		return a.call(n)
	}
	return a.opaque(n)
}

// converted follows a conversion to a number, of an item's field that meets the demand.
func (a *analysis) converted(n ast.Expression, d demand) *term {
	t := a.evaluate(n)
	require(t.kind == item)
	a.expect(t.path, expectation{demand: d})
	return t
}

func spreadOf(n ast.Expression) ast.Expression {
	if spread, ok := n.(*ast.SpreadElement); ok {
		return spread.Expression
	}
	return nil
}

func (a *analysis) arrayLiteral(n *ast.ArrayLiteral) *term {
	if a.round != nil {
		require(len(n.Value) == 2 && spreadOf(n.Value[0]) != nil && spreadOf(n.Value[1]) != nil)
		return combine(opConcat, a.evaluate(spreadOf(n.Value[0])), a.evaluate(spreadOf(n.Value[1])))
	}
	for _, element := range n.Value {
		a.release(a.evaluate(element))
	}
	return &term{kind: array}
}

// release hands t to code that the analysis does not follow.
func (a *analysis) release(t *term) {
	a.escape(t)
	a.disturbed = a.disturbed || t.kind == record || t.kind == array
}

func (a *analysis) objectLiteral(n *ast.ObjectLiteral) *term {
	if slices.ContainsFunc(n.Value, func(p ast.Property) bool { return spreadOf(p) != nil }) {
		return a.opaque(n)
	}
	object := &term{kind: record, fields: map[string]*cell{}}
	for _, p := range n.Value {
		name, value := propertyOf(p)
		require(object.fields[name] == nil)
		object.fields[name], object.names = a.newCell(a.evaluate(value)), append(object.names, name)
	}
	return object
}

func (a *analysis) member(object *term, name string) *term {
	switch object.kind {
	case values:
		require(name == "length")
		return &term{kind: length, of: object}
	case item:
		require(!lang.Inherited(name))
		path := extend(object.path, name)
		a.reached = append(a.reached, path)
		return &term{kind: item, path: path}
	case record, carried:
		if object.kind == record && !object.first && object.fields[name] == nil {
			return &term{}
		}
		return a.load(a.field(object, name))
	}
	a.escape(object)
	require(a.round == nil)
	return &term{}
}

func (a *analysis) subscript(object, key *term) *term {
	switch {
	case key.kind == text:
		return a.member(object, key.text)
	case object.kind == values && key.kind == index:
		require(key.of == object)
		return &term{kind: item, path: object.path}
	case object.kind == values:
		require(key.kind == number && key.text == "0")
		if a.round != nil {
			require(len(object.path) == 0 && object.skipped == 0)
			return a.load(&cell{term: a.first})
		}
		return a.firstOf(object)
	case key.kind == name && object.kind == item:
		require(slices.Equal(key.path, object.path))
		return &term{kind: itemEntry, path: object.path}
	case key.kind == name && object.kind == carried:
		return a.round.tallyEntry(object.cell)
	}
	require(a.round == nil)
	a.release(object)
	a.escape(key)
	return &term{}
}

func (a *analysis) assignment(n *ast.AssignExpression) *term {
	switch {
	case n.Operator == token.ASSIGN:
		t := a.evaluate(n.Right)
		a.store(n.Left, t)
		return t
	case a.round == nil:
		return a.opaque(n)
	}
	require(n.Operator == token.PLUS && isPure(n.Left))
	t := a.add(a.evaluate(n.Left), a.evaluate(n.Right))
	a.store(n.Left, t)
	return t
}

func (a *analysis) store(target ast.Expression, t *term) {
	var object, key *term
	switch target := target.(type) {
	case *ast.DotExpression:
		object, key = a.evaluate(target.Left), &term{kind: text, text: lang.NameOf(&target.Identifier)}
	case *ast.BracketExpression:
		object, key = a.evaluate(target.Left), a.evaluate(target.Member)
	default:
		a.assign(target, t)
		return
	}
	require(isPure(target))
	switch {
	case key.kind == name:
		require(object.kind == carried && t.kind == step && t.op == opTally && t.cell == object.cell)
		a.take(t)
	case key.kind == text && (object.kind == record || object.kind == carried):
		require(a.round == nil || t.kind == step)
		a.write(a.field(object, key.text), t)
	default:
		require(a.round == nil)
		a.escape(key)
		a.release(object)
		a.release(t)
	}
}

func (a *analysis) binary(n *ast.BinaryExpression) *term {
	shortCircuits := n.Operator == token.LOGICAL_AND || n.Operator == token.LOGICAL_OR || n.Operator == token.COALESCE
	if shortCircuits && a.round == nil {
		a.release(a.evaluate(n.Left))
		return a.opaque(n.Right)
	}
	if shortCircuits {
		require(n.Operator != token.LOGICAL_AND)
		return a.orElse(a.evaluate(n.Left), n.Right)
	}
	x, y := a.evaluate(n.Left), a.evaluate(n.Right)
	if a.round == nil {
		// Folding leaves one value as one, and more as two.
		if x.kind == length && x.of.skipped == 0 && n.Comparison && y.kind == number && (y.text == "0" || y.text == "1") {
			return &term{}
		}
		a.escape(x)
		a.escape(y)
		return &term{}
	}
	require(n.Operator == token.PLUS)
	return a.add(x, y)
}

// orElse follows x || fallback and x ?? fallback in a round.
func (a *analysis) orElse(x *term, fallback ast.Expression) *term {
	array, _ := fallback.(*ast.ArrayLiteral)
	object, _ := fallback.(*ast.ObjectLiteral)
	switch {
	case x.kind == item && array != nil:
		a.expect(x.path, expectation{op: opConcat})
		return x
	case x.kind == item && object != nil:
		a.expect(x.path, expectation{op: opTally})
		return x
	}
	require(isLiteral(fallback, "0"))
	switch x.kind {
	case item:
		a.expect(x.path, expectation{demand: finite})
		return x
	case carried:
		return &term{kind: orZero, cell: x.cell}
	}
	require(x.kind == tallyEntry)
	return &term{kind: tallyOrZero, cell: x.cell}
}

package fold

import (
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// comparedToNothing returns x if n compares it with null or undefined, and whether n is true when they differ.
func comparedToNothing(n ast.Expression) (x ast.Expression, differs bool) {
	test, ok := n.(*ast.BinaryExpression)
	if !ok {
		return nil, false
	}
	_, null := test.Right.(*ast.NullLiteral)
	differs = test.Operator == token.STRICT_NOT_EQUAL || test.Operator == token.NOT_EQUAL
	if !differs && test.Operator != token.STRICT_EQUAL && test.Operator != token.EQUAL || !null && lang.NameOf(test.Right) != "undefined" {
		return nil, false
	}
	return test.Left, differs
}

// roundBranch follows an if statement in a round.
func (a *analysis) roundBranch(s *ast.IfStatement) {
	require(s.Alternate == nil && isPure(s.Test))
	if x, differs := comparedToNothing(s.Test); differs {
		a.ifPresent(a.evaluate(x), false, s.Consequent)
		return
	}
	if _, ok := s.Test.(*ast.BinaryExpression); !ok {
		a.ifPresent(a.evaluate(s.Test), true, s.Consequent)
		return
	}
	// if (v.low < r.low) r.low = v.low
	statement, ok := only(s.Consequent).(*ast.ExpressionStatement)
	require(ok)
	assignment, ok := statement.Expression.(*ast.AssignExpression)
	require(ok && assignment.Operator == token.ASSIGN)
	a.store(assignment.Left, a.choose(s.Test, assignment.Right, assignment.Left))
}

// ifPresent follows a body that runs if a part of the item exists, or is
// truthy. It must fold that part or something in it, so that a guard sees to that.
func (a *analysis) ifPresent(part *term, truthy bool, body ast.Statement) {
	before := len(a.columns)
	a.execute(body)
	require(part.kind == item && len(a.columns) > before)
	c := a.columns[before]
	require(sharedPrefix(c.path, part.path) == len(part.path))
	if len(c.path) == len(part.path) && c.op <= opMax {
		// Leaving out a 0 changes a sum, and only a sum, in no way.
		require(!truthy || c.op == opSum && len(a.columns) == before+1 && isStepOnly(only(body)))
		a.expect(c.path, expectation{demand: finite})
	}
}

// firstOrBetter returns the step for `r.low === null || v.low < r.low ? v.low : r.low`.
func (a *analysis) firstOrBetter(test *ast.BinaryExpression, then, otherwise ast.Expression) *term {
	unset, differs := comparedToNothing(test.Left)
	require(unset != nil && !differs && a.evaluate(then).kind == item && alike(a.evaluate(unset), a.evaluate(otherwise)))
	s := a.choose(test.Right, then, otherwise)
	s.absent = true
	return s
}

package fold

import (
	"slices"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// This file follows the ways in which a loop over an item's names asks whether an object has the name.

// presence returns the term for object[name], and whether test is true when that exists.
func (a *analysis) presence(test ast.Expression) (entry *term, present bool) {
	require(a.round.naming)
	switch n := test.(type) {
	case *ast.UnaryExpression:
		require(n.Operator == token.NOT)
		entry, present = a.presence(n.Operand)
		return entry, !present
	case *ast.CallExpression:
		args, path := n.ArgumentList, pathOf(n.Callee)
		if path != "Object.hasOwn" && path != "Object.prototype.hasOwnProperty.call" {
			dot, ok := n.Callee.(*ast.DotExpression)
			require(ok && dot.Identifier.Name == "hasOwnProperty")
			args = append([]ast.Expression{dot.Left}, args...)
		}
		require(len(args) == 2)
		return a.entry(args[0], args[1]), true
	case *ast.BinaryExpression:
		if n.Operator == token.IN {
			return a.entry(n.Right, n.Left), true
		}
		present = n.Operator == token.STRICT_NOT_EQUAL || n.Operator == token.NOT_EQUAL
		require(present || n.Operator == token.STRICT_EQUAL || n.Operator == token.EQUAL)
		if typeOf, ok := n.Left.(*ast.UnaryExpression); ok && typeOf.Operator == token.TYPEOF {
			word, ok := n.Right.(*ast.StringLiteral)
			require(ok && word.Value == "undefined")
			test = typeOf.Operand
		} else {
			require(lang.NameOf(n.Right) == "undefined")
			test = n.Left
		}
	default:
		present = true // a total of 0 may as well be missing
	}
	require(isPure(test))
	entry = a.evaluate(test)
	require(entry.kind == tallyEntry)
	return entry, present
}

func (a *analysis) entry(object, key ast.Expression) *term {
	require(isPure(object) && isPure(key))
	entry := a.subscript(a.evaluate(object), a.evaluate(key))
	require(entry.kind == tallyEntry || entry.kind == itemEntry)
	return entry
}

// tallyBranch follows an if statement in a loop over names.
func (a *analysis) tallyBranch(s *ast.IfStatement) {
	entry, present := a.presence(s.Test)
	ifPresent, ifMissing := s.Consequent, s.Alternate
	if !present {
		ifPresent, ifMissing = ifMissing, ifPresent
	}
	if entry.kind == itemEntry {
		// The item has its own names, since it is a tally.
		a.expect(entry.path, expectation{op: opTally})
	} else {
		statement, ok := only(ifMissing).(*ast.ExpressionStatement)
		require(ok)
		start, ok := statement.Expression.(*ast.AssignExpression)
		require(ok && start.Operator == token.ASSIGN && isPure(start.Left) && isPure(start.Right) && alike(a.evaluate(start.Left), entry))
		if first := a.evaluate(start.Right); ifPresent == nil {
			// if (!r[k]) r[k] = 0
			require(first.kind == number && first.text == "0")
		} else {
			// if (r[k]) r[k] += v[k]; else r[k] = v[k], where the first branch must be that step alone
			require(first.kind == itemEntry && isStepOnly(only(ifPresent)))
			defer func() { require(a.round.written[entry.cell]) }()
		}
		a.round.zeroed = append(a.round.zeroed, entry.cell)
	}
	if ifPresent != nil {
		a.execute(ifPresent)
	}
}

// isStepOnly reports whether s is one assignment and nothing more.
func isStepOnly(s ast.Statement) bool {
	statement, ok := s.(*ast.ExpressionStatement)
	if !ok {
		return false
	}
	assignment, ok := statement.Expression.(*ast.AssignExpression)
	return ok && isPure(assignment.Right)
}

// tallyChoice returns the step for r[k] ? r[k] + v[k] : v[k].
func (a *analysis) tallyChoice(n *ast.ConditionalExpression) *term {
	entry, present := a.presence(n.Test)
	ifPresent, ifMissing := n.Consequent, n.Alternate
	if !present {
		ifPresent, ifMissing = ifMissing, ifPresent
	}
	require(entry.kind == tallyEntry && isPure(ifPresent) && isPure(ifMissing) && a.evaluate(ifMissing).kind == itemEntry)
	a.round.zeroed = append(a.round.zeroed, entry.cell)
	sum := a.evaluate(ifPresent)
	require(sum.kind == step && sum.op == opTally && sum.cell == entry.cell)
	return sum
}

// tallyEntry returns the term for cell[name].
func (r *round) tallyEntry(c *cell) *term {
	if slices.Contains(r.zeroed, c) {
		return &term{kind: tallyOrZero, cell: c}
	}
	return &term{kind: tallyEntry, cell: c}
}

package query

import (
	"slices"

	"github.com/tranchedb/tranche/internal/document"
)

// Implies reports whether every document that f matches also matches partial,
// so that an index with that partial filter can serve f. It may miss cases.
func (f *Filter) Implies(partial *Filter) bool {
	e := encoder{collation: partial.collation, foreign: f.collation != partial.collation}
	return e.implies(f.root, partial.root)
}

func (e encoder) implies(premise, conclusion node) bool {
	if parts, ok := conclusion.(allOf); ok {
		return !slices.ContainsFunc(parts, func(part node) bool { return !e.implies(premise, part) })
	}
	if branches, ok := conclusion.(anyOf); ok {
		impliesBranch := func(n node) bool {
			return slices.ContainsFunc(branches, func(branch node) bool { return e.implies(n, branch) })
		}
		return impliesBranch(premise) || follows(premise, impliesBranch)
	}
	return follows(premise, func(n node) bool {
		wanted, ok := conclusion.(*condition)
		return ok && e.impliesCondition(n, wanted)
	})
}

// follows reports whether something holds for every document that n matches,
// given whether it does for the parts of n that are neither allOf nor anyOf.
func follows(n node, from func(node) bool) bool {
	switch n := n.(type) {
	case allOf:
		return slices.ContainsFunc(n, func(part node) bool { return follows(part, from) })
	case anyOf:
		return !slices.ContainsFunc(n, func(branch node) bool { return !follows(branch, from) })
	default:
		return from(n)
	}
}

func (e encoder) impliesCondition(premise node, wanted *condition) bool {
	if _, ok := wanted.test.(presence); ok {
		return requiresField(premise, wanted.path.dotted)
	}
	given, ok := premise.(*condition)
	if !ok || given.path.dotted != wanted.path.dotted {
		return false
	}
	// The operand of $regex lacks its $options.
	if given.operator == wanted.operator && given.operator != "$regex" && given.operand.Identical(wanted.operand) && e.canEncode(given.operand) {
		return true
	}
	certain := encoder{collation: e.collation, certain: true}
	return len(given.test.keys(e).ranges.Subtract(wanted.test.keys(certain).ranges)) == 0
}

// RequiresAny reports whether every matching document has at least one of the
// pattern's fields, so that a sparse index can serve f. It may miss cases.
func (f *Filter) RequiresAny(p *Pattern) bool {
	return follows(f.root, func(n node) bool {
		return slices.ContainsFunc(p.fields, func(field PatternField) bool { return requiresField(n, field.Path) })
	})
}

func requiresField(n node, dotted string) bool {
	not, negated := n.(negation)
	if negated {
		n = not.of
	}
	c, ok := n.(*condition)
	if !ok || c.path.dotted != dotted || negated && len(c.path.names) > 1 { // an array on the way may give no value at all
		return false
	}
	return c.test.passes(document.Missing, &run{}) == negated
}

package query

import (
	"slices"
	"strings"
	"sync"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
)

// A FieldTest is the conditions of a filter that depend on the value of one
// top-level field, and on nothing else.
type FieldTest struct {
	Field   string
	onValue Filter // its subject is the field's value
	bounds  func() keyspace.Set
	key     keyspace.Range
}

// ByField takes f apart. A document matches f if it passes every test and then
// matches rest, which is nil if nothing is left.
func (f *Filter) ByField() (tests []*FieldTest, rest *Filter) {
	const most = 32
	conjuncts, ok := f.root.(allOf)
	if !ok {
		conjuncts = allOf{f.root}
	}
	var fields []string
	var parts []allOf
	var others allOf
	for _, n := range conjuncts {
		field, ok := onlyField(n)
		i := slices.Index(fields, field)
		if ok && i < 0 && len(fields) < most {
			i, fields, parts = len(fields), append(fields, field), append(parts, nil)
		}
		if ok && i >= 0 {
			parts[i] = append(parts[i], n)
		} else {
			others = append(others, n)
		}
	}
	for i, field := range fields {
		tests = append(tests, &FieldTest{Field: field, onValue: *f.with(within(parts[i])), bounds: sync.OnceValue(func() keyspace.Set {
			var p Pattern
			if p.add(PatternField{Path: field}) != nil {
				return keyspace.All()
			}
			return f.with(parts[i]).Bounds(&p, false).Ranges
		})})
	}
	if others != nil {
		rest = f.with(others)
	}
	return tests, rest
}

func (f *Filter) with(root node) *Filter {
	return &Filter{root: root, collation: f.collation, run: run{ctx: f.run.ctx}}
}

// Passes reports whether a document whose field has the value v passes.
func (t *FieldTest) Passes(v document.Value) (bool, error) { return t.onValue.matchValue(v) }

// MayPass returns false if no value from least to greatest passes, in the order
// without a collation. None of them may be an array.
func (t *FieldTest) MayPass(least, greatest document.Value) bool {
	t.key.Start = document.AppendKey(t.key.Start[:0], least, nil)
	t.key.End = append(document.AppendKey(t.key.End[:0], greatest, nil), 0)
	return len(keyspace.Set{t.key}.Intersect(t.bounds())) > 0
}

// Reads shows path the dotted paths, and expression the operands of $expr,
// through which f looks at a document. It returns false if either does, or if
// f may look at anything else or is random.
func (f *Filter) Reads(path func(string) bool, expression func(document.Value) bool) bool {
	return reads(f.root, path, expression)
}

func reads(n node, onPath func(string) bool, onExpression func(document.Value) bool) bool {
	unknown := func(n node) bool { return !reads(n, onPath, onExpression) }
	switch n := n.(type) {
	case allOf:
		return !slices.ContainsFunc(n, unknown)
	case anyOf:
		return !slices.ContainsFunc(n, unknown)
	case negation:
		return !unknown(n.of)
	case *condition:
		return len(n.path.names) > 0 && onPath(n.path.dotted)
	case *expression:
		return onExpression(n.spec)
	default:
		return false
	}
}

// onlyField returns the top-level field that all of n's conditions are on, if there is one.
func onlyField(n node) (field string, found bool) {
	same := reads(n, func(dotted string) bool {
		name, _, _ := strings.Cut(dotted, ".")
		if !found {
			field, found = name, true
		}
		return name == field
	}, func(document.Value) bool { return false })
	return field, found && same
}

// within returns n for a subject that is the value of its only field.
func within(n node) node {
	each := func(nodes []node) (inner []node) {
		for _, n := range nodes {
			inner = append(inner, within(n))
		}
		return inner
	}
	switch n := n.(type) {
	case allOf:
		if len(n) == 1 {
			return within(n[0])
		}
		return allOf(each(n))
	case anyOf:
		return anyOf(each(n))
	case negation:
		return negation{within(n.of)}
	default:
		inner := *n.(*condition)
		inner.path.names = inner.path.names[1:]
		if len(inner.path.names) == 0 {
			return onValue{&inner}
		}
		return &inner
	}
}

// onValue is a condition whose path ends at its subject, so that only an array needs following.
type onValue struct{ *condition }

func (c onValue) match(subject document.Value, r *run) bool {
	if subject.Type() != document.TypeArray {
		return c.test.passes(subject, r)
	}
	return c.reach(subject, nil, r)
}

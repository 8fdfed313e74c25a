// Package query compiles filters, sorts, projections and key patterns, and
// works out which keys a filter can match.
//
// A Filter, Sort or Projection owns scratch space and serves one goroutine. It
// points into the spec that it was compiled from, and what it returns is valid
// until its next call.
package query

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/internal/query/regex"
)

// Filter decides which documents a query matches.
type Filter struct {
	root      node
	collation document.Collation
	run       run

	hasExpr    bool
	regexBytes int
}

// CompileFilter compiles a query filter. An empty spec matches everything.
func CompileFilter(spec document.Doc, env *expr.Env) (*Filter, error) {
	return parser{env: env}.compile(spec)
}

// CompileElementFilter compiles a filter on part of a document, in which the
// operators that need the whole document ($expr, $where) are refused.
func CompileElementFilter(spec document.Doc, env *expr.Env) (*Filter, error) {
	return parser{env: env, nested: true}.compile(spec)
}

func (p parser) compile(spec document.Doc) (*Filter, error) {
	p.into = &Filter{collation: p.env.Collation, run: run{ctx: p.env.Ctx}}
	var err error
	if p.into.root, err = p.filter(spec); err != nil {
		return nil, err
	}
	return p.into, nil
}

// HasExpr reports whether the filter uses $expr, which an upsert cannot.
func (f *Filter) HasExpr() bool { return f.hasExpr }

// Match reports whether d satisfies the filter.
func (f *Filter) Match(d document.Doc) (bool, error) { return f.matchValue(document.Object(d)) }

func (f *Filter) matchValue(subject document.Value) (bool, error) {
	f.run.err = nil
	matched := f.root.match(subject, &f.run)
	return matched && f.run.err == nil, f.run.err
}

// MatchesAll reports whether the filter has no conditions.
func (f *Filter) MatchesAll() bool {
	conditions, ok := f.root.(allOf)
	return ok && len(conditions) == 0
}

// required yields the conditions on single paths that every match satisfies.
func (f *Filter) required() iter.Seq[*condition] {
	return func(yield func(*condition) bool) {
		conjuncts, ok := f.root.(allOf)
		if !ok {
			conjuncts = allOf{f.root}
		}
		for _, n := range conjuncts {
			if c, ok := n.(*condition); ok && !yield(c) {
				return
			}
		}
	}
}

// Equalities yields the paths that the filter pins to one value, which is what
// an upsert starts from.
func (f *Filter) Equalities() iter.Seq2[string, document.Value] {
	return func(yield func(string, document.Value) bool) {
		for c := range f.required() {
			if c.operator == "$eq" && !yield(c.path.dotted, c.operand) {
				return
			}
		}
	}
}

// positionOrder is the order in which MongoDB tries conditions. Where several
// of them match inside arrays, the last one gives the position.
var positionOrder = []string{
	"$elemMatch", "$size", "$eq", "$lte", "$lt", "$gt", "$gte", "$regex", "$mod", "$exists", "$in",
	"$bitsAllSet", "$bitsAllClear", "$bitsAnySet", "$bitsAnyClear", "$type",
}

// Position returns the index of the array element through which d matches,
// which is what the positional operator $ stands for, or -1 if there is none.
func (f *Filter) Position(d document.Doc) (int, error) {
	f.run.err = nil
	var last *condition
	position := -1
	for c := range f.required() {
		f.run.position = -1
		if !c.match(document.Object(d), &f.run) {
			return -1, f.run.err
		}
		if f.run.position >= 0 && (last == nil || !c.triedBefore(last)) {
			last, position = c, f.run.position
		}
	}
	return position, f.run.err
}

func (c *condition) triedBefore(other *condition) bool {
	return cmp.Or(
		cmp.Compare(slices.Index(positionOrder, c.operator), slices.Index(positionOrder, other.operator)),
		cmp.Compare(c.path.dotted, other.path.dotted),
	) < 0
}

// A run is the state of one match. Once err is set, the outcome means nothing.
type run struct {
	ctx      context.Context
	err      error
	position int // in the outermost array through which the last condition matched
	steps    uint
}

// outcome keeps the first error of a run.
func (r *run) outcome(matched bool, err error) bool {
	if r.err == nil {
		r.err = err
	}
	return matched
}

// step counts one array element and reports whether to go on. A large filter
// on large arrays costs their product, so one match must be able to time out.
func (r *run) step() bool {
	const stepsPerCheck = 1 << 12
	if r.steps++; r.steps%stepsPerCheck == 0 {
		return r.alive()
	}
	return r.err == nil
}

// alive reports whether the run has neither failed nor been cancelled.
func (r *run) alive() bool {
	if r.err == nil && r.ctx != nil {
		r.err = r.ctx.Err()
	}
	return r.err == nil
}

// search applies a regular expression, which may take seconds.
func (r *run) search(pattern *regex.Regex, s string) bool {
	return r.alive() && r.outcome(pattern.Match(s))
}

// A node is a filter or a part of one. Its subject is the document or, under
// $elemMatch, an array element.
type node interface {
	match(subject document.Value, r *run) bool
}

type (
	allOf    []node // never holds another allOf
	anyOf    []node
	negation struct{ of node }
	// opaque is a test of the whole subject about which nothing else is known.
	opaque func(subject document.Value, r *run) bool
)

var (
	always node = allOf{}
	never  node = anyOf{}
)

func (nodes allOf) match(subject document.Value, r *run) bool {
	for _, n := range nodes {
		if !n.match(subject, r) {
			return false
		}
	}
	return true
}

func (nodes anyOf) match(subject document.Value, r *run) bool {
	for _, n := range nodes {
		if n.match(subject, r) {
			return true
		}
	}
	return false
}

func (n negation) match(subject document.Value, r *run) bool { return !n.of.match(subject, r) }

func (o opaque) match(subject document.Value, r *run) bool { return o(subject, r) }

// expression is $expr.
type expression struct {
	compiled *expr.Expr
	spec     document.Value
	env      *expr.Env
}

func (e *expression) match(subject document.Value, r *run) bool {
	v, err := e.compiled.Eval(subject.Doc())
	return r.outcome(v.Truthy(), err)
}

// A conjunction gathers nodes into an allOf, without allocating for just one.
type conjunction struct {
	first node
	rest  allOf
}

func (c *conjunction) add(n node) {
	switch nested, ok := n.(allOf); {
	case ok:
		for _, n := range nested {
			c.add(n)
		}
	case c.first == nil:
		c.first = n
	default:
		c.rest = append(c.rest, n)
	}
}

func (c *conjunction) node() node {
	switch {
	case c.first == nil:
		return always
	case c.rest == nil:
		return c.first
	}
	nodes := slices.Insert(c.rest, 0, c.first)
	// Expressions and scripts go last: they cost most, and may fail on a
	// document that another condition would have turned away.
	slices.SortStableFunc(nodes, func(a, b node) int { return cmp.Compare(cost(a), cost(b)) })
	return nodes
}

func cost(n node) int {
	switch n.(type) {
	case *expression, opaque:
		return 1
	default:
		return 0
	}
}

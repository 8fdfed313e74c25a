package mrengine

import (
	"cmp"
	"context"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/accum"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// sumOfOnes is the accumulator that counts.
var sumOfOnes = object("$sum", document.Int32(1))

// accumulators are the output fields of a group, after its _id.
type accumulators []namedAccumulator

type namedAccumulator struct {
	name string
	spec document.Value
	*accum.Accumulator
}

// compileAccumulators compiles every field of spec but _id.
func compileAccumulators(spec document.Doc, env *expr.Env) (accumulators, error) {
	var all accumulators
	seen := map[string]bool{}
	for name, v := range spec.All() {
		switch {
		case seen[name]:
			return nil, dberr.New(16406, "the output field %q is specified more than once", name)
		case name == "_id":
		case strings.Contains(name, "."):
			return nil, dberr.New(40235, "the field name %q cannot contain '.'", name)
		case strings.HasPrefix(name, "$"):
			return nil, dberr.New(40236, "the field name %q cannot be an operator name", name)
		default:
			a, err := accum.Compile(v, env)
			if err != nil {
				return nil, err
			}
			all = append(all, namedAccumulator{name, v, a})
		}
		seen[name] = true
	}
	return all, nil
}

func (as accumulators) appendStates(states []accum.State, id document.Value) ([]accum.State, error) {
	for _, a := range as {
		s, err := a.New(id)
		if err != nil {
			return nil, err
		}
		states = append(states, s)
	}
	return states, nil
}

// add adds d to states, and returns the size of what it added.
func (as accumulators) add(states []accum.State, d document.Doc) (size int, err error) {
	for i, s := range states {
		v, err := as[i].Input(d)
		if err == nil {
			err = s.Add(v)
		}
		if err != nil {
			return 0, err
		}
		size += v.Size()
	}
	return size, nil
}

// result builds a group's document in b.
func (as accumulators) result(b *document.Builder, id document.Value, states []accum.State) (document.Doc, error) {
	b.Reset().Add("_id", id)
	for i, s := range states {
		v, err := s.Result()
		if err != nil {
			return nil, err
		}
		b.Add(as[i].name, nullIfMissing(v))
	}
	return b.Doc(), nil
}

func (as accumulators) results(_ context.Context, groups *combiner) Rows {
	var b document.Builder
	return rows.New(func() (row Row, err error) {
		id, states, err := groups.nextGroup()
		if err == nil {
			row.Doc, err = as.result(&b, id, states)
		}
		return row, err
	}, func() {})
}

func nullIfMissing(v document.Value) document.Value {
	if v.IsMissing() {
		return document.Null
	}
	return v
}

// An evaluator computes a value from a document, as an expression does.
type evaluator interface {
	Eval(d document.Doc) (document.Value, error)
}

// keyed is the reduction that puts each document in one group.
type keyed struct {
	accumulators
	id     evaluator
	idSpec document.Value // has the expression that id reads the document through
}

type keyedMapper struct {
	immediate
	keyed
	table *table
}

func (k keyed) newMapper(_ context.Context, t *table) (mapper, error) {
	return &keyedMapper{keyed: k, table: t}, nil
}

func (m *keyedMapper) Map(d document.Doc) error {
	id, err := m.id.Eval(d)
	if err != nil {
		return err
	}
	states, err := m.table.find(nullIfMissing(id))
	if err != nil {
		return err
	}
	size, err := m.add(states, d)
	if err != nil {
		return err
	}
	return m.table.grew(size)
}

// addGroup adds a stage that groups by id, with the accumulators in output.
func (p *Plan) addGroup(s stage, id evaluator, output document.Doc) (*group, error) {
	as, err := compileAccumulators(output, &p.env)
	if err != nil {
		return nil, err
	}
	idSpec := cmp.Or(s.spec.Doc().Get("_id"), s.spec.Doc().Get("groupBy"))
	// Under a collation even $min and $addToSet show which of equal strings came first.
	g := &group{reduction: keyed{as, id, idSpec}, ordered: p.env.Collation != nil && len(as) > 0}
	for _, a := range as {
		g.ordered = g.ordered || a.OrderSensitive()
	}
	p.add(s, g)
	return g, nil
}

func parseGroup(p *Plan, s stage) error {
	spec, err := objectSpec(s.name, s.spec)
	if err != nil {
		return err
	}
	id, err := compileGroupID(spec.Get("_id"), &p.env)
	if err != nil {
		return err
	}
	g, err := p.addGroup(s, id, spec)
	if err != nil {
		return err
	}
	if constant, ok := id.Constant(); ok {
		g.constantID, g.onlyCounts = nullIfMissing(constant), true
		for name, v := range spec.All() {
			g.onlyCounts = g.onlyCounts && (name == "_id" || v.Identical(sumOfOnes) || !v.Doc().Get("$count").IsMissing())
		}
	}
	return nil
}

func compileGroupID(spec document.Value, env *expr.Env) (*expr.Expr, error) {
	if spec.IsMissing() {
		return nil, dberr.New(15955, "a group specification must include an _id")
	}
	if spec.Type() == document.TypeObject && !isComputed(spec) {
		for v := range spec.Doc().Values() {
			if isFlag(v) {
				return nil, dberr.New(17390, "$group does not support inclusion-style expressions")
			}
		}
		// MongoDB groups {a: x} by x alone, so a missing x joins null.
		if name, v := spec.Doc().First(); spec.Doc().Len() == 1 {
			spec = object(name, call("$ifNull", v, document.Null))
		}
	}
	return expr.Compile(spec, env)
}

func countBy(id document.Value, field string) document.Value {
	return document.Build().Add("_id", id).Add(field, sumOfOnes).Value()
}

func parseCount(p *Plan, s stage) error {
	if s.spec.Type() != document.TypeString {
		return dberr.New(40156, "the count field must be a non-empty string")
	}
	field := s.spec.Str()
	if field == "_id" {
		return dberr.New(9039800, "the count field cannot be '_id'")
	}
	if err := checkFieldName(field); err != nil {
		return err
	}
	return p.expand(newPipeline().stage("$group", countBy(document.Null, field)).stage("$unset", document.String("_id")))
}

func parseSortByCount(p *Plan, s stage) error {
	if !isComputed(s.spec) {
		return dberr.New(40147, "$sortByCount needs a path that starts with '$', or an operator")
	}
	return p.expand(newPipeline().stage("$group", countBy(s.spec, "count")).stage("$sort", object("count", document.Int32(-1))))
}

// distinct is the reduction that makes an empty group of each value at a path.
type distinct struct {
	accumulators
	path string
}

type distinctMapper struct {
	immediate
	path  string
	table *table
}

func parseDistinct(p *Plan, s stage) error {
	p.add(s, &group{reduction: distinct{path: s.spec.Str()}})
	return nil
}

func (r distinct) newMapper(_ context.Context, t *table) (mapper, error) {
	return &distinctMapper{path: r.path, table: t}, nil
}

func (m *distinctMapper) Map(d document.Doc) (err error) {
	query.DistinctValues(d, m.path, func(v document.Value) {
		if err == nil {
			_, err = m.table.find(v)
		}
	})
	if err != nil {
		return err
	}
	return m.table.grew(0)
}

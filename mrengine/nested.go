package mrengine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// nested compiles a pipeline that stands inside a stage of p. The variables
// in let have no values yet, so with any of them the plan only validates.
func (p *Plan) nested(within string, stages, let document.Doc) (*Plan, error) {
	if p.depth >= maxNesting {
		return nil, dberr.New(232, "pipelines can be nested at most %d deep", maxNesting)
	}
	if !let.IsEmpty() { // a field is as unknown as such a variable
		stages = replaceVariables(document.Array(stages), func(name string) string {
			if let.Get(name).IsMissing() {
				return ""
			}
			return "$" + name
		}).Doc()
	}
	inner := &Plan{engine: p.engine, query: p.subquery(stages, p.query.Vars), nesting: nesting{p.depth + 1, within}}
	return inner.compile(&p.ctx)
}

// replaceVariables returns spec with each "$$name", outside $literal, replaced
// by what replacement returns for the name, unless that is empty.
func replaceVariables(spec document.Value, replacement func(name string) string) document.Value {
	b := document.Build()
	var write func(field string, v document.Value)
	write = func(field string, v document.Value) {
		switch t := v.Type(); {
		case field == "$literal":
			b.Add(field, v)
		case t == document.TypeString && strings.HasPrefix(v.Str(), "$$"):
			name := topField(v.Str())
			b.Str(field, cmp.Or(replacement(name[2:]), name)+v.Str()[len(name):])
		case t == document.TypeObject || t == document.TypeArray:
			open(b, field, t)
			for field, inner := range v.Doc().All() {
				write(field, inner)
			}
			b.End()
		default:
			b.Add(field, v)
		}
	}
	write("", spec)
	return b.Doc().At(0)
}

// open starts an object or an array in b.
func open(b *document.Builder, name string, t document.Type) {
	if t == document.TypeArray {
		b.OpenArray(name)
	} else {
		b.OpenObject(name)
	}
}

// subquery returns p's query with other stages and variables.
func (p *Plan) subquery(stages, vars document.Doc) Query {
	q := p.query
	q.Pipeline, q.Vars, q.Round, q.Broadcast = stages, vars, 0, nil
	return q
}

// read runs validated stages over a collection. Without a name, they bring their own input.
func (p *Plan) read(collection string, stages, vars document.Doc) (Rows, error) {
	if collection == "" {
		return p.runOver(nil, stages, vars)
	}
	if p.query.Collections == nil {
		return nil, dberr.Unsupported("reading the collection %s from this pipeline", collection)
	}
	q := p.subquery(stages, vars)
	if q.Collation.IsEmpty() { // which would mean that of the other collection
		q.Collation = simpleCollation
	}
	return p.scoped(func(ctx context.Context) (Rows, error) { return p.query.Collections.Read(ctx, collection, q) })
}

var simpleCollation = object("locale", document.String("simple")).Doc()

// scoped gives a nested run a context that ends with its rows. There may be a
// run for each document, and what a script holds is freed with its context.
func (p *Plan) scoped(run func(context.Context) (Rows, error)) (Rows, error) {
	ctx, cancel := context.WithCancel(p.ctx.Context)
	result, err := run(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	return rows.Finally(result, cancel), nil
}

// each visits the results of validated stages over a collection.
func (p *Plan) each(collection string, stages document.Doc, visit func(document.Doc) error) error {
	in, err := p.read(collection, stages, p.query.Vars)
	if err != nil {
		return err
	}
	defer in.Close()
	return rows.Each(&p.ctx, in, func(row Row) error { return visit(row.Doc) })
}

// count counts the documents of a collection that match filter, up to limit unless that is zero.
func (p *Plan) count(collection string, filter document.Doc, limit int64) (n int64, err error) {
	err = p.each(collection, Count(filter, 0, limit), func(d document.Doc) error {
		n = d.Get("n").Int()
		return nil
	})
	return n, err
}

// runOver runs validated stages over docs.
func (p *Plan) runOver(docs []document.Doc, stages, vars document.Doc) (Rows, error) {
	return p.scoped(func(ctx context.Context) (Rows, error) {
		inner, err := p.engine.Plan(ctx, p.subquery(stages, vars))
		if err != nil {
			return nil, err
		}
		return inner.Over(ctx, docs)
	})
}

// collect writes the rows of in to the open array of b, and closes in.
func (p *Plan) collect(b *document.Builder, in Rows, what string) error {
	defer in.Close()
	return rows.Each(&p.ctx, in, func(row Row) error {
		return checkRowSize(what, b.Push(document.Object(row.Doc)).Size())
	})
}

// source reads the option that names a stage's collection, and checks it
// against inner, its pipeline. The name is empty if inner brings its own input.
func (o *options) source(option string, inner *Plan) string {
	if o.spec.Get(option).Type() == document.TypeObject {
		o.fail(dberr.Unsupported("%s from another database", o.of))
	}
	collection := o.text(option)
	if o.err == nil && inner != nil && !inner.ReadsCollection() {
		o.check(collection == "", dberr.InvalidNamespace, "cannot have both %q and $documents", option)
		return ""
	}
	o.check(collection != "", dberr.FailedToParse, "needs the name of a collection in %q", option)
	return collection
}

// bindings is the `let` of a stage: variables computed from each document.
type bindings struct {
	outer   document.Doc
	names   []string
	values  []*expr.Expr
	builder document.Builder
}

func compileBindings(let document.Doc, env *expr.Env) (*bindings, error) {
	b := &bindings{outer: env.Vars}
	for name, spec := range let.All() {
		if _, err := expr.EvalLet(object(name, document.Null).Doc(), nil); err != nil { // a bad name
			return nil, err
		}
		value, err := expr.Compile(spec, env)
		if err != nil {
			return nil, err
		}
		b.names, b.values = append(b.names, name), append(b.values, value)
	}
	return b, nil
}

// bind returns the variables for d, as expr.Env.Vars has them. They are valid until the next call.
func (b *bindings) bind(d document.Doc) (document.Doc, error) {
	b.builder.Reset()
	for i, value := range b.values {
		v, err := value.Eval(d)
		if err != nil {
			return nil, err
		}
		if v.IsMissing() {
			v = document.Undefined
		}
		if err := checkRowSize("the variables of a stage", b.builder.Add(b.names[i], v).Size()); err != nil {
			return nil, err
		}
	}
	return b.builder.Concat(b.outer).Doc(), nil
}

// facet is $facet.
type facet struct {
	names []string
	plans []*Plan
}

func parseFacet(p *Plan, s stage) error {
	spec, err := objectSpec(s.name, s.spec)
	if err != nil {
		return err
	}
	if spec.IsEmpty() {
		return dberr.New(40169, "$facet needs at least one pipeline")
	}
	f := &facet{}
	for name, stages := range spec.All() {
		if err := checkFieldName(name); err != nil {
			return err
		}
		if stages.Type() != document.TypeArray {
			return dberr.New(40170, "the facet %q must be an array of stages, not %s", name, stages.Type())
		}
		inner, err := p.nested(s.name, stages.Doc(), nil)
		if err != nil {
			return err
		}
		f.names, f.plans = append(f.names, name), append(f.plans, inner)
	}
	p.add(s, f)
	return nil
}

func (f *facet) open(p *Plan, in Rows) Rows {
	return rows.After(in, func() (Rows, error) {
		input := rows.NewSorter(&p.ctx, p.engine.budget, 0)
		defer input.Close()
		if err := rows.Each(&p.ctx, in, func(row Row) error { return input.Add(Row{Doc: row.Doc}) }); err != nil {
			return nil, err
		}
		b := document.Build()
		for i, inner := range f.plans {
			if err := p.collect(b.OpenArray(f.names[i]), inner.over(&p.ctx, input.Sorted()), "the result of $facet"); err != nil {
				return nil, err
			}
			b.End()
		}
		return rows.Of(b.Doc()), nil
	})
}

// unionWith is $unionWith.
type unionWith struct {
	collection string
	stages     document.Doc
}

func parseUnionWith(p *Plan, s stage) error {
	spec := s.spec
	if spec.Type() == document.TypeString {
		spec = object("coll", spec)
	}
	o := optionsOf(s.name, spec, "coll", "pipeline")
	stages := o.array("pipeline")
	inner, err := p.nested(s.name, stages, nil)
	o.fail(err)
	p.add(s, &unionWith{o.source("coll", inner), stages})
	return o.err
}

func (u *unionWith) open(p *Plan, in Rows) Rows {
	var other Rows
	return rows.New(func() (Row, error) {
		if other == nil {
			row, err := in.Next()
			if !errors.Is(err, io.EOF) {
				return row, err
			}
			if other, err = p.read(u.collection, u.stages, p.query.Vars); err != nil {
				return Row{}, err
			}
		}
		return other.Next()
	}, func() { rows.CloseAll([]Rows{in, other}) })
}

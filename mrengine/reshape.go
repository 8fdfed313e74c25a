package mrengine

import (
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
)

// match is $match.
type match struct{ *query.Filter }

func parseMatch(p *Plan, s stage) error {
	if s.spec.Type() != document.TypeObject {
		return dberr.New(15959, "the match filter must be an expression in an object")
	}
	f, err := query.CompileFilter(s.spec.Doc(), &p.env)
	if err == nil && !f.MatchesAll() {
		p.add(s, match{f})
	}
	return err
}

func (m match) open(p *Plan, in Rows) Rows { return pull(p, m, in) }

func (m match) apply(d document.Doc) (document.Doc, error) {
	if ok, err := m.Match(d); !ok {
		return nil, err
	}
	return d, nil
}

// reshape is a stage that turns each document into one other.
type reshape struct {
	projection *query.Projection
	// plain is the equivalent $project if the stage only includes or excludes
	// fields, and so can neither fail nor make a document larger.
	plain document.Doc
	// keeps reports whether a top-level field passes unchanged. Nil keeps none.
	keeps func(field string) bool
}

func (r *reshape) open(p *Plan, in Rows) Rows { return pull(p, r, in) }

func (r *reshape) apply(d document.Doc) (document.Doc, error) {
	d, err := r.projection.Apply(d)
	if err != nil {
		return nil, err
	}
	return d, checkRowSize("a document in the pipeline", len(d))
}

func (r *reshape) preserves(field string) bool { return r.keeps != nil && r.keeps(field) }

func (p *Plan) addReshape(s stage, r *reshape, compile func() (*query.Projection, error)) (err error) {
	if r.projection, err = compile(); err == nil {
		p.add(s, r)
	}
	return err
}

func parseProject(p *Plan, s stage) error {
	spec, err := objectSpec(s.name, s.spec)
	if err != nil {
		return err
	}
	r := &reshape{plain: ifPlain(spec), keeps: func(field string) bool { return projectionKeeps(spec, field) }}
	return p.addReshape(s, r, func() (*query.Projection, error) { return query.CompileProject(spec, &p.env) })
}

func parseFindProjection(p *Plan, s stage) error {
	filter, err := p.leadingFilter()
	if err != nil {
		return err
	}
	return p.addReshape(s, &reshape{plain: ifPlain(s.spec.Doc())}, func() (*query.Projection, error) {
		return query.CompileFindProjection(s.spec.Doc(), filter, &p.env)
	})
}

func parseAddFields(p *Plan, s stage) error {
	spec, err := objectSpec(s.name, s.spec)
	if err != nil {
		return err
	}
	r := &reshape{keeps: func(field string) bool { return !mentions(spec, field) }}
	return p.addReshape(s, r, func() (*query.Projection, error) { return query.CompileAddFields(spec, &p.env) })
}

func parseUnset(p *Plan, s stage) error {
	projection, err := query.CompileUnset(s.spec)
	if err != nil {
		return err
	}
	paths := s.spec
	if paths.Type() != document.TypeArray {
		paths = document.ArrayOf(paths)
	}
	b := document.Build()
	for dotted := range paths.Doc().Values() {
		b.Bool(dotted.Str(), false)
	}
	spec := b.Doc()
	p.add(s, &reshape{projection, spec, func(field string) bool { return !mentions(spec, field) }})
	return nil
}

func parseReplaceRoot(p *Plan, s stage) error {
	o := optionsOf(s.name, s.spec, "newRoot")
	if o.require("newRoot"); o.err != nil {
		return o.err
	}
	return parseReplaceWith(p, stage{name: "$replaceWith", spec: o.spec.Get("newRoot")})
}

func parseReplaceWith(p *Plan, s stage) error {
	return p.addReshape(s, &reshape{}, func() (*query.Projection, error) { return query.CompileReplaceRoot(s.spec, &p.env) })
}

func isFlag(v document.Value) bool { return v.IsNumber() || v.Type() == document.TypeBool }

// ifPlain returns a projection if it only includes or excludes paths, and nil otherwise.
func ifPlain(spec document.Doc) document.Doc {
	for dotted, v := range spec.All() {
		if !isFlag(v) || strings.Contains(dotted, "$") {
			return nil
		}
	}
	return spec
}

// mentions reports whether some path among the names of spec starts with field.
func mentions(spec document.Doc, field string) bool {
	for dotted := range spec.All() {
		if topField(dotted) == field {
			return true
		}
	}
	return false
}

// projectionKeeps is true only if a $project surely passes field unchanged.
func projectionKeeps(spec document.Doc, field string) bool {
	if mentions(spec, field) {
		flag := spec.Get(field)
		return isFlag(flag) && flag.Truthy()
	}
	for v := range spec.Values() {
		if !isFlag(v) || v.Truthy() {
			return field == "_id"
		}
	}
	return true
}

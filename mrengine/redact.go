package mrengine

import (
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// redact is $redact.
type redact struct {
	verdict *expr.Expr
	// paired says that verdict reads {root, current}, since it needs $$ROOT
	// beside the object that it judges.
	paired        bool
	pair, builder document.Builder
}

// The verdicts, which are the values of $$KEEP, $$PRUNE and $$DESCEND.
const (
	keep    = "keep"
	prune   = "prune"
	descend = "descend"
)

func parseRedact(p *Plan, s stage) error {
	env := p.env
	env.Vars = document.Build().Str("KEEP", keep).Str("PRUNE", prune).Str("DESCEND", descend).Concat(env.Vars).Doc()
	r := &redact{}
	spec := replaceVariables(s.spec, func(name string) string {
		if name != "ROOT" {
			return ""
		}
		r.paired = true
		return "$$ROOT.root"
	})
	if r.paired {
		spec = object("$let", document.Build().Add("vars", object("CURRENT", document.String("$current"))).Add("in", spec).Value())
	}
	var err error
	r.verdict, err = expr.Compile(spec, &env)
	p.add(s, r)
	return err
}

func (r *redact) open(p *Plan, in Rows) Rows { return pull(p, r, in) }

func (r *redact) apply(d document.Doc) (document.Doc, error) {
	r.builder.Reset()
	if err := r.write(d, "", document.Object(d)); err != nil {
		return nil, err
	}
	_, redacted := r.builder.Doc().First()
	return redacted.Doc(), nil
}

// write writes what is left of v, a part of root.
func (r *redact) write(root document.Doc, name string, v document.Value) error {
	switch v.Type() {
	case document.TypeArray:
	case document.TypeObject:
		judged := v.Doc()
		if r.paired {
			judged = r.pair.Reset().Object("current", judged).Object("root", root).Doc()
		}
		verdict, err := r.verdict.Eval(judged)
		switch {
		case err != nil, verdict.Identical(document.String(prune)):
			return err
		case verdict.Identical(document.String(keep)):
			r.builder.Add(name, v)
			return nil
		case !verdict.Identical(document.String(descend)):
			return dberr.New(17053, "the expression of $redact must return $$KEEP, $$PRUNE or $$DESCEND, not %s", verdict)
		}
	default:
		r.builder.Add(name, v)
		return nil
	}
	open(&r.builder, name, v.Type())
	for name, inner := range v.Doc().All() {
		if err := r.write(root, name, inner); err != nil {
			return err
		}
	}
	r.builder.End()
	return nil
}

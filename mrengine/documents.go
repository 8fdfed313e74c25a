package mrengine

import (
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// literalDocuments is $documents.
type literalDocuments struct{ array *expr.Expr }

func parseDocuments(p *Plan, s stage) error {
	array, err := expr.Compile(s.spec, &p.env)
	p.add(s, literalDocuments{array})
	return err
}

func (l literalDocuments) open(_ *Plan, in Rows) Rows {
	return rows.After(in, func() (Rows, error) {
		array, err := l.array.Eval(document.Empty())
		if err != nil {
			return nil, err
		}
		if array.Type() != document.TypeArray {
			return nil, dberr.New(5858203, "$documents needs an array, not %s", array.Type())
		}
		var docs []document.Doc
		for v := range array.Doc().Values() {
			if v.Type() != document.TypeObject {
				return nil, dberr.New(40228, "$documents needs an array of objects, and found %s", v.Type())
			}
			docs = append(docs, v.Doc())
		}
		return rows.Of(docs...), nil
	})
}

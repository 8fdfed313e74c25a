package mrengine

import (
	"strings"

	"github.com/tranchedb/tranche/internal/document"
)

// unwind is $unwind.
type unwind struct {
	path, indexPath path
	keepEmpty       bool

	doc                  document.Doc
	elements             document.Fields
	index                int64
	withValue, withIndex document.Builder
}

func parseUnwind(p *Plan, s stage) error {
	spec := s.spec
	if spec.Type() == document.TypeString {
		spec = object("path", spec)
	}
	o := optionsOf(s.name, spec, "path", "includeArrayIndex", "preserveNullAndEmptyArrays")
	o.require("path")
	dotted, prefixed := strings.CutPrefix(o.text("path"), "$")
	o.check(prefixed, 28818, "needs a path that starts with '$', not %q", dotted)
	u := &unwind{indexPath: o.path("includeArrayIndex"), keepEmpty: o.typed("preserveNullAndEmptyArrays", document.TypeBool).Bool()}
	var err error
	u.path, err = parsePath(dotted)
	o.fail(err)
	p.add(s, u)
	return o.err
}

func (u *unwind) open(p *Plan, in Rows) Rows { return pull(p, u, in) }

func (u *unwind) preserves(field string) bool {
	return !u.path.startsWith(field) && !u.indexPath.startsWith(field)
}

func (u *unwind) apply(d document.Doc) (document.Doc, error) {
	v := d.Lookup(u.path...)
	u.doc, u.elements, u.index = d, document.Fields{}, 0
	switch isArray := v.Type() == document.TypeArray; {
	case isArray && !v.Doc().IsEmpty():
		u.elements = v.Doc().Fields()
		return u.more(), nil
	case (isArray || v.IsNullish()) && !u.keepEmpty:
		return nil, nil
	case isArray:
		d = u.path.set(&u.withValue, d, document.Missing)
	}
	return u.indexed(d, document.Null), nil
}

func (u *unwind) more() document.Doc {
	_, element, ok := u.elements.Next()
	if !ok {
		return nil
	}
	u.index++
	return u.indexed(u.path.set(&u.withValue, u.doc, element), document.Int64(u.index-1))
}

func (u *unwind) indexed(d document.Doc, index document.Value) document.Doc {
	if u.indexPath == nil {
		return d
	}
	return u.indexPath.set(&u.withIndex, d, index)
}

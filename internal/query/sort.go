package query

import (
	"bytes"
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// Sort turns documents into keys whose byte order is the order asked for.
type Sort struct {
	pattern Pattern
	keys    Keys
}

// CompileSort compiles a sort such as {a: 1, b: -1}.
func CompileSort(spec document.Doc, env *expr.Env) (*Sort, error) {
	s := &Sort{pattern: Pattern{collation: env.Collation}}
	for name, v := range spec.All() {
		if meta := objectOrEmpty(v).Get("$meta"); !meta.IsMissing() {
			return nil, dberr.Unsupported("sorting by {$meta: %s}", meta)
		}
		direction, _ := truncate(v)
		if direction != 1 && direction != -1 {
			return nil, dberr.New(15975, "the sort order of %q must be 1 (ascending) or -1 (descending), not %s", name, v)
		}
		if err := s.pattern.add(PatternField{Path: name, Descending: direction < 0}); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Fields returns the fields of the sort, which the caller must not change.
func (s *Sort) Fields() []PatternField { return s.pattern.fields }

// AppendKey appends the sort key of d. A document with arrays sorts where it
// would first be met in an index on the same fields.
func (s *Sort) AppendKey(dst []byte, d document.Doc) ([]byte, error) {
	start := len(dst)
	for i, field := range s.pattern.fields {
		v, _ := descend(document.Object(d), s.pattern.names[i])
		if v.Type() == document.TypeArray {
			return s.appendLeastKey(dst[:start], d)
		}
		dst = field.appendKey(dst, v, s.pattern.collation)
	}
	return dst, nil
}

func (s *Sort) appendLeastKey(dst []byte, d document.Doc) ([]byte, error) {
	err := s.pattern.allKeys(d, &s.keys)
	if dberr.Is(err, dberr.CannotIndexParallelArrays) {
		err = dberr.New(dberr.BadValue, "cannot sort with keys that are parallel arrays")
	}
	if err != nil {
		return dst, err
	}
	return append(dst, slices.MinFunc(s.keys.List, bytes.Compare)...), nil
}

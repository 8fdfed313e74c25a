package monoid

import "github.com/tranchedb/tranche/internal/document"

// single is what the states that keep one of their inputs share. It holds
// Missing until there is one.
type single struct{ kept Copy }

func (s *single) Result() (document.Value, error) { return orNull(s.kept.value), nil }
func (s *single) Size() int                       { return s.kept.Size() }
func (s *single) Reset()                          { s.kept.value = document.Missing }

type extreme struct {
	single
	better    int
	collation document.Collation
}

// Min keeps the first of the lowest values, and ignores null and missing ones.
func Min(c document.Collation) Reusable { return &extreme{better: -1, collation: c} }

// Max keeps the first of the highest values, and ignores null and missing ones.
func Max(c document.Collation) Reusable { return &extreme{better: 1, collation: c} }

func (e *extreme) Add(v document.Value) error {
	if !v.IsNullish() && (e.kept.value.IsMissing() || document.Compare(v, e.kept.value, e.collation) == e.better) {
		e.kept.Set(v)
	}
	return nil
}

func (e *extreme) Merge(partial document.Value) error { return e.Add(partial) }
func (e *extreme) Partial() document.Value            { return orNull(e.kept.value) }

type end struct {
	single
	last bool
}

// First keeps the first value, a missing one as null.
func First() Reusable { return &end{} }

// Last keeps the last value, a missing one as null.
func Last() Reusable { return &end{last: true} }

func (e *end) Add(v document.Value) error {
	if e.last || e.kept.value.IsMissing() {
		e.kept.Set(orNull(v))
	}
	return nil
}

func (e *end) Merge(partial document.Value) error { return AddEach(e, partial) }

func (e *end) Partial() document.Value {
	if e.kept.value.IsMissing() {
		return document.ArrayOf()
	}
	return document.ArrayOf(e.kept.value)
}

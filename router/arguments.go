package router

import (
	"cmp"
	"math"
	"slices"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
)

// arguments reads the fields of a command, or of a statement in one. A field
// that is absent or null reads as zero. The first error is kept in err, which
// must be checked before anything is done.
type arguments struct {
	name string
	doc  document.Doc
	err  error
}

func (a *arguments) fail(err error) {
	if a.err == nil {
		a.err = err
	}
}

func (a *arguments) typed(field, want string, ok func(document.Value) bool) document.Value {
	v := a.doc.Get(field)
	if v.IsNullish() {
		return document.Missing
	}
	if !ok(v) {
		a.fail(dberr.New(dberr.TypeMismatch, "%s.%s must be %s, not of type %s", a.name, field, want, v.Type()))
		return document.Missing
	}
	return v
}

func ofType(types ...document.Type) func(document.Value) bool {
	return func(v document.Value) bool { return slices.Contains(types, v.Type()) }
}

func (a *arguments) has(field string) bool { return !a.doc.Get(field).IsNullish() }

func (a *arguments) require(fields ...string) {
	for _, field := range fields {
		if !a.has(field) {
			a.fail(dberr.New(dberr.MissingField, "%s needs the field %q", a.name, field))
		}
	}
}

// only refuses any field but the given ones.
func (a *arguments) only(fields ...string) {
	for name := range a.doc.All() {
		if !slices.Contains(fields, name) {
			a.fail(dberr.New(dberr.UnknownField, "%s has no field named %q", a.name, name))
		}
	}
}

func (a *arguments) object(field string) document.Doc {
	return a.typed(field, "an object", ofType(document.TypeObject)).Doc()
}

func (a *arguments) array(field string) document.Doc {
	return a.typed(field, "an array", ofType(document.TypeArray)).Doc()
}

func (a *arguments) text(field string) string {
	return a.typed(field, "a string", ofType(document.TypeString)).Str()
}

func (a *arguments) code(field string) string {
	return a.typed(field, "JavaScript", ofType(document.TypeString, document.TypeCode)).Str()
}

func (a *arguments) flag(field string) bool {
	return a.typed(field, "a boolean", func(v document.Value) bool { return v.Type() == document.TypeBool || v.IsNumber() }).Truthy()
}

// booleans refuses a number in fields where MongoDB does not take one for a flag.
func (a *arguments) booleans(fields ...string) {
	for _, field := range fields {
		a.typed(field, "a boolean", ofType(document.TypeBool))
	}
}

// flagOr is flag with a default.
func (a *arguments) flagOr(field string, absent bool) bool {
	return a.flag(field) || absent && !a.has(field)
}

// integer reads a number of any type, dropping its fraction.
func (a *arguments) integer(field string) int64 {
	v := a.typed(field, "a number", func(v document.Value) bool { return v.IsNumber() && !v.IsNaN() })
	if n, exact := v.AsInt(); exact || v.IsMissing() {
		return n
	}
	return int64(min(max(v.AsDouble(), -math.MaxInt64/2), math.MaxInt64/2))
}

// count reads a number that cannot be negative.
func (a *arguments) count(field string) int64 {
	n := a.integer(field)
	if n < 0 || field == "maxTimeMS" && n > math.MaxInt32 {
		a.fail(dberr.New(dberr.BadValue, "%s.%s is out of range: %d", a.name, field, n))
		return 0
	}
	return n
}

// collation reads a collation, or returns nil if the collection's is to be used.
func (a *arguments) collation() document.Doc {
	spec := a.object("collation")
	if spec.IsEmpty() {
		return nil
	}
	_, err := collation.Parse(spec)
	a.fail(err)
	return spec
}

// nested returns the arguments in a field that holds an object. Their errors are the caller's to pass on.
func (a *arguments) nested(field string) arguments {
	return arguments{name: a.name + "." + field, doc: a.object(field)}
}

func (a *arguments) texts(field string) []string {
	var list []string
	for v := range a.array(field).Values() {
		if v.Type() != document.TypeString {
			a.fail(dberr.New(dberr.TypeMismatch, "%s.%s must hold only strings", a.name, field))
			return nil
		}
		list = append(list, v.Str())
	}
	return list
}

func textArray(list []string) document.Value {
	b := document.Build().ResetArray()
	for _, s := range list {
		b.Push(document.String(s))
	}
	return b.Value()
}

// hint reads the options that choose an index.
func (a *arguments) hint() document.Doc {
	index := a.typed("hint", "an index's name or key pattern", ofType(document.TypeString, document.TypeObject))
	if index.Type() == document.TypeObject {
		a.natural(index.Doc())
	}
	return dispatch.Hint(index, a.object("min"), a.object("max"))
}

// natural returns the direction of a sort or a hint of $natural, or zero for any other.
func (a *arguments) natural(order document.Doc) int64 {
	v := order.Get("$natural")
	direction, _ := v.AsInt()
	if !v.IsMissing() && (order.Len() > 1 || direction != 1 && direction != -1) {
		a.fail(dberr.New(dberr.BadValue, "$natural must stand alone and be 1 or -1: %s", order))
	}
	return direction
}

// concerns checks the read and write concerns. Whatever they ask for is met,
// but for a snapshot of the whole cluster.
func (a *arguments) concerns() {
	read, write := a.nested("readConcern"), a.nested("writeConcern")
	switch level := read.text("level"); level {
	case "", "local", "available", "majority", "linearizable":
	case "snapshot":
		a.fail(dberr.Unsupported(`the read concern "snapshot"`))
	default:
		a.fail(dberr.New(dberr.BadValue, "%q is not a level of read concern", level))
	}
	if write.only("w", "j", "wtimeout", "fsync", "provenance"); write.doc.Get("w").IsNumber() {
		write.count("w")
	}
	a.fail(cmp.Or(read.err, write.err))
}

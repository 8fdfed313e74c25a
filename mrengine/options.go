package mrengine

import (
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// options reads the fields of a specification. It keeps the first error, so a
// parser reads all that it needs and checks once. After an error, what it
// returns is zero.
type options struct {
	of   string // what is specified, for messages
	spec document.Doc
	err  error
}

// optionsOf checks that spec is an object with no fields but the known ones.
func optionsOf(of string, spec document.Value, known ...string) *options {
	o := &options{of: of}
	if o.spec, o.err = objectSpec(of, spec); o.err == nil {
		for name := range o.spec.All() {
			o.check(slices.Contains(known, name), dberr.UnknownField, "has no option %q", name)
		}
	}
	return o
}

func objectSpec(of string, spec document.Value) (document.Doc, error) {
	if spec.Type() != document.TypeObject {
		return nil, dberr.New(dberr.FailedToParse, "the specification of %s must be an object, not %s", of, spec.Type())
	}
	return spec.Doc(), nil
}

func (o *options) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// check fails unless ok, with a message that follows the name of what is specified.
func (o *options) check(ok bool, code dberr.Code, format string, args ...any) {
	if !ok {
		o.fail(dberr.New(code, "%s "+format, append([]any{o.of}, args...)...))
	}
}

func (o *options) has(name string) bool { return !o.spec.Get(name).IsMissing() }

func (o *options) require(names ...string) {
	for _, name := range names {
		o.check(o.has(name), dberr.MissingField, "requires the option %q", name)
	}
}

// typed returns an option that is missing or has type t.
func (o *options) typed(name string, t document.Type) document.Value {
	v := o.spec.Get(name)
	o.check(v.IsMissing() || v.Type() == t, dberr.TypeMismatch, "needs %q to be of type %s, not %s", name, t, v.Type())
	if o.err != nil {
		return document.Missing
	}
	return v
}

func (o *options) text(name string) string { return o.typed(name, document.TypeString).Str() }

func (o *options) object(name string) document.Doc { return o.typed(name, document.TypeObject).Doc() }

func (o *options) array(name string) document.Doc { return o.typed(name, document.TypeArray).Doc() }

// integer returns an option that is a whole number no less than least, or zero if it is missing.
func (o *options) integer(name string, least int64) int64 {
	n, whole := o.spec.Get(name).AsInt()
	o.check(!o.has(name) || whole && n >= least, dberr.BadValue, "needs %q to be a whole number of at least %d", name, least)
	return n
}

// path returns an option that is a field path, or nil if it is missing.
func (o *options) path(name string) path {
	text := o.typed(name, document.TypeString)
	if text.IsMissing() {
		return nil
	}
	parsed, err := parsePath(text.Str())
	o.fail(err)
	return parsed
}

// pathList parses list, the array of field paths in an option.
func (o *options) pathList(name string, list document.Doc) (paths []path) {
	for v := range list.Values() {
		if o.check(v.Type() == document.TypeString, dberr.TypeMismatch, "needs %q to hold strings", name); o.err != nil {
			return nil
		}
		parsed, err := parsePath(v.Str())
		o.fail(err)
		paths = append(paths, parsed)
	}
	return paths
}

// expression compiles an option, or returns nil if it is missing.
func (o *options) expression(name string, env *expr.Env) *expr.Expr {
	if o.err != nil || !o.has(name) {
		return nil
	}
	e, err := expr.Compile(o.spec.Get(name), env)
	o.fail(err)
	return e
}

// constant evaluates an expression that must not depend on the document.
func (o *options) constant(what string, spec document.Value, env *expr.Env) document.Value {
	e, err := expr.Compile(spec, env)
	if o.fail(err); o.err != nil {
		return document.Missing
	}
	v, ok := e.Constant()
	o.check(ok, dberr.FailedToParse, "needs %s to be constant", what)
	return v
}

// isComputed reports whether v is a field path, a variable or a call of an operator.
func isComputed(v document.Value) bool {
	switch v.Type() {
	case document.TypeString:
		return strings.HasPrefix(v.Str(), "$")
	case document.TypeObject:
		name, _ := v.Doc().First()
		return strings.HasPrefix(name, "$")
	default:
		return false
	}
}

// Package update applies MongoDB's updates (operators, replacements and
// pipelines) to raw documents.
package update

import (
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// Update is a compiled update. It serves one goroutine, points into its spec,
// and what it returns is valid until its next call.
type Update struct {
	filter *query.Filter
	change change
}

// A change is one of the three kinds of update.
type change interface {
	apply(old document.Doc, inserting bool) (document.Doc, error)
}

// Compile compiles spec, which is a replacement, a document of operators or a
// pipeline. f is the filter that chooses the documents; arrayFilters may be nil.
func Compile(spec document.Value, arrayFilters document.Doc, f *query.Filter, env *expr.Env) (*Update, error) {
	u := &Update{filter: f}
	var err error
	switch spec.Type() {
	case document.TypeArray:
		if !arrayFilters.IsEmpty() {
			return nil, dberr.New(dberr.FailedToParse, "arrayFilters cannot be used with a pipeline")
		}
		u.change, err = compilePipeline(spec.Doc(), env)
	case document.TypeObject:
		if first, _ := spec.Doc().First(); isReserved(first) {
			u.change, err = compileOperators(spec.Doc(), arrayFilters, f, env)
		} else {
			u.change, err = compileReplacement(spec.Doc(), env)
		}
	default:
		err = dberr.New(dberr.FailedToParse, "an update must be an object or an array, not %s", spec.Type())
	}
	if err != nil {
		return nil, err
	}
	return u, nil
}

// IsReplacement reports whether the update is a whole new document.
func (u *Update) IsReplacement() bool {
	_, ok := u.change.(replacement)
	return ok
}

// Apply returns the updated document, which has old's _id first and is fit to
// store. It has the same bytes as old if the update changes nothing.
func (u *Update) Apply(old document.Doc) (document.Doc, error) { return u.finish(old, false) }

// Upsert returns the document to insert when nothing matches. It lacks an _id
// if neither the filter nor the update gives one.
func (u *Update) Upsert() (document.Doc, error) {
	seed, err := u.seed()
	if err != nil {
		return nil, err
	}
	return u.finish(seed, true)
}

func (u *Update) finish(old document.Doc, inserting bool) (document.Doc, error) {
	d, err := u.change.apply(old, inserting)
	if err != nil {
		return nil, err
	}
	oldID, id := old.Get("_id"), d.Get("_id")
	_, byOperators := u.change.(*operators)
	switch {
	case oldID.IsMissing() && id.IsMissing():
		return d, nil
	case oldID.IsMissing(), id.Identical(oldID):
		d = document.WithID(d)
	case !byOperators && (id.IsMissing() || document.Equal(id, oldID, nil)):
		d = withID(d, oldID)
	default:
		return nil, dberr.New(dberr.ImmutableField, "the update would change the immutable field '_id' from %.200s to %.200s", oldID, id)
	}
	return d, document.CheckStorable(d)
}

func withID(d document.Doc, id document.Value) document.Doc {
	b := document.Build().Add("_id", id)
	for name, v := range d.All() {
		if name != "_id" {
			b.Add(name, v)
		}
	}
	return b.Doc()
}

// seed returns the fields that the filter pins, of which a replacement takes only _id.
func (u *Update) seed() (document.Doc, error) {
	if u.filter.HasExpr() {
		return nil, dberr.New(224, "$expr is not allowed in the filter of an upsert")
	}
	var edits []edit
	for path, v := range u.filter.Equalities() {
		if u.IsReplacement() && strings.HasPrefix(path, "_id.") {
			return nil, dberr.New(111, "an upsert that replaces needs the whole _id in its filter, not %q", path)
		}
		if u.IsReplacement() && path != "_id" {
			continue
		}
		names, err := splitPath(path)
		if err != nil {
			return nil, err
		}
		edits = append(edits, edit{path: path, rest: names, modifier: setTo(v)})
	}
	root, err := buildTree(edits)
	if err != nil {
		return nil, dberr.New(dberr.NotSingleValueField, "cannot infer the fields of the new document from the filter: %v", err)
	}
	return (&writer{}).document(root, nil, true)
}

type replacement document.Doc

// compileReplacement gives the present time to each empty timestamp at the top level.
func compileReplacement(d document.Doc, env *expr.Env) (replacement, error) {
	isEmpty := func(name string, v document.Value) bool {
		return name != "_id" && v.Identical(document.Timestamp(0, 0))
	}
	anyEmpty := false
	for name, v := range d.All() {
		if isReserved(name) {
			return nil, reservedName(name)
		}
		anyEmpty = anyEmpty || isEmpty(name, v)
	}
	if !anyEmpty {
		return replacement(d), nil
	}
	b := document.Build()
	for name, v := range d.All() {
		if isEmpty(name, v) {
			v = newTimestamp(env.Now)
		}
		b.Add(name, v)
	}
	return replacement(b.Doc()), nil
}

func (r replacement) apply(document.Doc, bool) (document.Doc, error) { return document.Doc(r), nil }

// isReserved reports whether name looks like an operator. The fields of a DBRef do not.
func isReserved(name string) bool {
	return strings.HasPrefix(name, "$") && !query.IsReferenceField(name)
}

func reservedName(name string) error {
	return dberr.New(dberr.DollarPrefixedFieldName, "the top-level field %q starts with $: to write it, use a pipeline with $replaceWith", name)
}

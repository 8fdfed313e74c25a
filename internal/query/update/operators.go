package update

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// operators is an update such as {$set: {a: 1}, $inc: {"b.$": 2}}.
type operators struct {
	env    *expr.Env
	filter *query.Filter
	edits  []edit
	root   *node
	writer writer

	positional bool // some path has the positional operator
	position   int  // what it stands for in root; -1 at first
}

func compileOperators(spec, arrayFilters document.Doc, f *query.Filter, env *expr.Env) (*operators, error) {
	o := &operators{env: env, filter: f, position: -1, writer: writer{ctx: env.Ctx}}
	for name, fields := range spec.All() {
		compile := modifiers[name]
		if compile == nil {
			return nil, dberr.New(dberr.FailedToParse, "unknown update operator %s: an update is all operators, a replacement or a pipeline", name)
		}
		if fields.Type() != document.TypeObject {
			return nil, dberr.New(dberr.FailedToParse, "%s needs an object such as {field: ...}, not %.200s", name, fields)
		}
		for path, operand := range fields.Doc().All() {
			m, err := compile(clause{name, path, operand, o})
			if err == nil {
				err = o.add(path, m)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	if err := o.compileArrayFilters(arrayFilters); err != nil {
		return nil, err
	}
	var err error
	o.root, err = buildTree(o.edits)
	return o, err
}

func splitPath(path string) ([]string, error) {
	if strings.Count(path, ".") >= document.MaxStoredDepth {
		return nil, dberr.New(dberr.Overflow, "an update path cannot have more than %d parts", document.MaxStoredDepth)
	}
	names := strings.Split(path, ".")
	if slices.Contains(names, "") {
		return nil, dberr.New(dberr.EmptyFieldName, "the update path %q has an empty field name", path)
	}
	return names, nil
}

// elementsName returns id if name is $[id], which is empty for all elements.
func elementsName(name string) (id string, ok bool) {
	if !strings.HasPrefix(name, "$[") || !strings.HasSuffix(name, "]") {
		return "", false
	}
	return name[2 : len(name)-1], true
}

func isDynamic(name string) bool {
	_, ok := elementsName(name)
	return ok || name == "$"
}

func (o *operators) add(path string, m modifier) error {
	names, err := splitPath(path)
	if err != nil {
		return err
	}
	if isDynamic(names[0]) {
		return dberr.New(dberr.BadValue, "the update path %q cannot start with a positional operator", path)
	}
	if i := slices.Index(names, "$"); i >= 0 {
		if slices.Contains(names[i+1:], "$") {
			return dberr.New(dberr.BadValue, "the update path %q has more than one positional operator $", path)
		}
		o.positional = true
	}
	o.edits = append(o.edits, edit{path: path, rest: names, modifier: m})
	return nil
}

var identifier = regexp.MustCompile(`^[a-z][a-zA-Z0-9]*$`)

func (o *operators) compileArrayFilters(specs document.Doc) error {
	for spec := range specs.Values() {
		if spec.Type() != document.TypeObject {
			return dberr.New(dberr.TypeMismatch, "an array filter must be an object, not %s", spec.Type())
		}
		f, err := query.CompileElementFilter(spec.Doc(), o.env)
		if err != nil {
			return err
		}
		ids := slices.Compact(identifiers(spec.Doc()))
		switch {
		case len(ids) != 1:
			return dberr.New(dberr.FailedToParse, "the array filter %.200s must be about exactly one identifier", spec)
		case !identifier.MatchString(ids[0]):
			return dberr.New(dberr.BadValue, "the identifier %q must be letters and digits, and start with a lowercase letter", ids[0])
		case o.writer.filters[ids[0]] != nil:
			return dberr.New(dberr.FailedToParse, "there is more than one array filter for the identifier %q", ids[0])
		case o.writer.filters == nil:
			o.writer.filters = map[string]*elementFilter{}
		}
		o.writer.filters[ids[0]] = &elementFilter{filter: f, name: ids[0]}
	}
	return o.checkIdentifiers()
}

// identifiers returns the first part of every path in a valid filter.
func identifiers(filter document.Doc) []string {
	var ids []string
	for path, v := range filter.All() {
		if path == "$and" || path == "$or" || path == "$nor" {
			for branch := range v.Doc().Values() {
				ids = append(ids, identifiers(branch.Doc())...)
			}
		} else if path != "$comment" {
			id, _, _ := strings.Cut(path, ".")
			ids = append(ids, id)
		}
	}
	return ids
}

// checkIdentifiers checks that the paths and the array filters have the same identifiers.
func (o *operators) checkIdentifiers() error {
	used := map[string]bool{}
	for _, e := range o.edits {
		for _, name := range e.rest {
			if id, _ := elementsName(name); id != "" {
				if used[id] = true; o.writer.filters[id] == nil {
					return dberr.New(dberr.BadValue, "there is no array filter for the identifier %q in the path %q", id, e.path)
				}
			}
		}
	}
	for id := range o.writer.filters {
		if !used[id] {
			return dberr.New(dberr.FailedToParse, "the array filter for the identifier %q is not used in the update", id)
		}
	}
	return nil
}

func (o *operators) apply(old document.Doc, inserting bool) (document.Doc, error) {
	if o.positional {
		if err := o.resolvePosition(old, inserting); err != nil {
			return nil, err
		}
	}
	return o.writer.document(o.root, old, inserting)
}

// resolvePosition rebuilds the tree with $ replaced by the index that the filter matched.
func (o *operators) resolvePosition(old document.Doc, inserting bool) error {
	position, err := o.filter.Position(old)
	switch {
	case err != nil:
		return err
	case position < 0 || inserting:
		return dberr.New(dberr.BadValue, "the positional operator $ needs a filter that matches an element of an array")
	case position == o.position:
		return nil
	}
	edits := slices.Clone(o.edits)
	for i, e := range edits {
		if at := slices.Index(e.rest, "$"); at >= 0 {
			edits[i].rest = slices.Clone(e.rest)
			edits[i].rest[at] = strconv.Itoa(position)
		}
	}
	root, err := buildTree(edits)
	if err == nil {
		o.root, o.position = root, position
	}
	return err
}

// An elementFilter tests a value as if it were the field called name.
type elementFilter struct {
	filter  *query.Filter
	name    string
	wrapper document.Builder
}

func (f *elementFilter) match(v document.Value) (bool, error) {
	return f.filter.Match(f.wrapper.Reset().Add(f.name, v).Doc())
}

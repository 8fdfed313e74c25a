package mrengine

import (
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/document"
)

// A fieldSet is the top-level fields that some valid stages may read. Its
// methods add to it, and return false if they cannot tell which those are.
type fieldSet []string

// A fieldReader is an operator that can tell which fields of its input it reads.
type fieldReader interface {
	addReads(spec document.Value, to *fieldSet) bool
}

func (s *fieldSet) addPath(dotted string) bool {
	field := topField(dotted)
	return s.addField(field) && field != "" && field[0] != '$'
}

func (s *fieldSet) addField(field string) bool {
	const most = 32
	if !slices.Contains(*s, field) {
		*s = append(*s, field)
	}
	return len(*s) <= most && !strings.Contains(field, "\x00")
}

func (s *fieldSet) addFilter(filter document.Doc) bool {
	for name, v := range filter.All() {
		if name != "$and" && name != "$or" && name != "$nor" {
			if !s.addPath(name) {
				return false
			}
			continue
		}
		for branch := range v.Doc().Values() {
			if !s.addFilter(branch.Doc()) {
				return false
			}
		}
	}
	return true
}

// addExpressions takes every string in v that starts with "$" for a path.
func (s *fieldSet) addExpressions(v document.Value) bool {
	switch v.Type() {
	case document.TypeString:
		dotted, isPath := strings.CutPrefix(v.Str(), "$")
		if variable := topField(dotted); strings.HasPrefix(variable, "$") {
			return variable != "$ROOT" && variable != "$CURRENT"
		}
		return !isPath || s.addPath(dotted)
	case document.TypeObject, document.TypeArray:
		for name, inner := range v.Doc().All() {
			// These two name fields without a "$".
			if name == "$getField" || name == "sortBy" && !s.addSortKeys(inner) || !s.addExpressions(inner) {
				return false
			}
		}
	}
	return true
}

func (s *fieldSet) addSortKeys(spec document.Value) bool {
	if spec.Type() == document.TypeObject {
		for dotted := range spec.Doc().All() {
			if !s.addPath(dotted) {
				return false
			}
		}
	}
	return true
}

// inclusion returns the projection that keeps the fields.
func (s *fieldSet) inclusion() document.Value {
	b := document.Build().Bool("_id", len(*s) == 0 || slices.Contains(*s, "_id"))
	for _, field := range *s {
		if field != "_id" {
			b.Bool(field, true)
		}
	}
	return b.Value()
}

func (match) addReads(spec document.Value, to *fieldSet) bool { return to.addFilter(spec.Doc()) }

func (slice) addReads(document.Value, *fieldSet) bool { return true }

func (g *group) addReads(spec document.Value, to *fieldSet) bool {
	_, byExpressions := g.reduction.(keyed)
	return byExpressions && to.addExpressions(spec)
}

func (u *unwind) addReads(_ document.Value, to *fieldSet) bool { return to.addPath(u.path[0]) }

func (l *lookup) addReads(spec document.Value, to *fieldSet) bool {
	return to.addExpressions(spec.Doc().Get("let")) && (l.localPath == "" || to.addPath(l.localPath))
}

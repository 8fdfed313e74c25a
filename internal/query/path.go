package query

import (
	"strconv"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// A path names a field through the objects and arrays that hold it. The zero
// path names the subject itself.
type path struct {
	dotted string
	names  []string
}

func splitPath(dotted string) (path, error) {
	if strings.Count(dotted, ".") >= document.MaxDepth {
		return path{}, dberr.New(dberr.Overflow, "a field path cannot have more than %d parts", document.MaxDepth)
	}
	return path{dotted, strings.Split(dotted, ".")}, nil
}

// parseFieldPath applies the stricter rules of sorts, projections and key patterns.
func parseFieldPath(dotted string) (path, error) {
	p, err := splitPath(dotted)
	for _, name := range p.names {
		if name == "" {
			return path{}, dberr.New(15998, "field path %q has an empty part", dotted)
		}
		if name[0] == '$' && !IsReferenceField(name) {
			return path{}, dberr.New(16410, "field path %q has a part that starts with $: use $getField or $setField", dotted)
		}
	}
	return p, err
}

// IsReferenceField reports whether name is one of the fields of a DBRef.
func IsReferenceField(name string) bool { return name == "$ref" || name == "$id" || name == "$db" }

// ArrayIndex returns the array position that a part of a path names, or -1.
func ArrayIndex(name string) int {
	if name == "" || name[0] < '0' || name[0] > '9' || name[0] == '0' && len(name) > 1 {
		return -1
	}
	index, err := strconv.Atoi(name)
	if err != nil {
		return -1
	}
	return index
}

// descend follows names through objects. It stops at the end of the path, or
// at an array, and returns the names that are left.
func descend(v document.Value, names []string) (document.Value, []string) {
	for i, name := range names {
		switch v.Type() {
		case document.TypeObject:
			v = v.Doc().Get(name)
		case document.TypeArray:
			return v, names[i:]
		default:
			return document.Missing, nil
		}
	}
	return v, nil
}

// A condition holds if any value that its path reaches passes its test.
type condition struct {
	path     path
	operator string
	operand  document.Value
	test     test
	whole    bool // an array at the end of the path is tested, but not its elements
}

func (c *condition) match(subject document.Value, r *run) bool {
	if c.path.names == nil {
		return c.test.passes(subject, r)
	}
	return c.reach(subject, c.path.names, r)
}

func (c *condition) reach(v document.Value, names []string, r *run) bool {
	v, names = descend(v, names)
	if v.Type() != document.TypeArray || c.whole && names == nil {
		return c.test.passes(v, r)
	}
	index := -1
	if names != nil {
		index = ArrayIndex(names[0])
	}
	for i, elements := 0, v.Doc().Fields(); r.step(); i++ {
		_, element, ok := elements.Next()
		switch {
		case !ok:
			return names == nil && c.test.passes(v, r)
		case names == nil && c.test.passes(element, r),
			names != nil && element.Type() == document.TypeObject && c.reach(element, names, r):
			r.position = i
			return true
		case i == index && c.reachByIndex(element, names[1:], r):
			return true
		}
	}
	return false
}

// reachByIndex goes on from an element that the path named by its position.
func (c *condition) reachByIndex(element document.Value, names []string, r *run) bool {
	if len(names) == 0 {
		return c.test.passes(element, r)
	}
	return isContainer(element) && c.reach(element, names, r)
}

func isContainer(v document.Value) bool {
	return v.Type() == document.TypeObject || v.Type() == document.TypeArray
}

// DistinctValues yields the values at a dotted path as the distinct command
// sees them: an array stands for its elements.
func DistinctValues(d document.Doc, dotted string, yield func(document.Value)) {
	name, rest, more := strings.Cut(dotted, ".")
	switch v := d.Get(name); {
	case v.IsMissing():
	case !more && v.Type() == document.TypeArray:
		for element := range v.Doc().Values() {
			yield(element)
		}
	case !more:
		yield(v)
	case v.Type() == document.TypeObject:
		DistinctValues(v.Doc(), rest, yield)
	case v.Type() == document.TypeArray:
		if next, _, _ := strings.Cut(rest, "."); ArrayIndex(next) >= 0 {
			DistinctValues(v.Doc(), rest, yield)
			return
		}
		for element := range v.Doc().Values() {
			if element.Type() == document.TypeObject {
				DistinctValues(element.Doc(), rest, yield)
			}
		}
	}
}

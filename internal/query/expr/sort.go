package expr

import (
	"slices"

	"github.com/tranchedb/tranche/internal/document"
)

// sort orders values stably, unless the command ends first.
func (c *call) sort(values []value, compare func(a, b value) int) (err error) {
	slices.SortStableFunc(values, func(a, b value) int {
		if err == nil {
			err = c.interrupted()
		}
		if err != nil {
			return 0 // the quickest way out
		}
		return compare(a, b)
	})
	return err
}

func (c *call) compare(a, b value) int { return document.Compare(a, b, c.env.Collation) }

// A sortField is one part of a sortBy. With no path it is the whole element.
type sortField struct {
	path      []string
	direction int
}

// of follows the path, taking a number in it as a position in an array. Null stands for what is not there.
func (f sortField) of(element value) value {
	for i, step := range f.path {
		if !isObject(element) && (i == 0 || !isArray(element)) {
			return document.Null
		}
		element = element.Doc().Get(step)
	}
	return orNull(element)
}

func (c *call) sortFields(sortBy value) ([]sortField, error) {
	direction := func(v value) (int, error) {
		if d, ok := asInt32(v); ok && (d == 1 || d == -1) {
			return d, nil
		}
		return 0, c.needs(2942507, "1, -1 or an object of them as sortBy", v)
	}
	if !isObject(sortBy) || sortBy.Doc().IsEmpty() {
		d, err := direction(sortBy)
		return []sortField{{direction: d}}, err
	}
	var fields []sortField
	for name, v := range sortBy.Doc().All() {
		path, err := SplitPath(name)
		if err != nil {
			return nil, err
		}
		d, err := direction(v)
		if err != nil {
			return nil, err
		}
		fields = append(fields, sortField{path, d})
	}
	return fields, nil
}

func compileSortArray(c *call) (node, error) {
	specs, err := Arguments(c.name, c.spec, 2, "input", "sortBy")
	if err != nil {
		return node{}, err
	}
	fields, err := c.sortFields(specs[1])
	if err != nil {
		return node{}, err
	}
	if err := c.compileGiven(specs[0]); err != nil {
		return node{}, err
	}
	compare := func(a, b value) int {
		for _, field := range fields {
			if order := c.compare(field.of(a), field.of(b)); order != 0 {
				return order * field.direction
			}
		}
		return 0
	}
	return c.apply(func(c *call, args []value) (value, error) {
		if !isArray(args[0]) {
			return c.nullOrRefuse("an array as input", args[0])
		}
		values := elements(args[0])
		if err := c.sort(values, compare); err != nil {
			return value{}, err
		}
		return c.arrayOf(values)
	})
}

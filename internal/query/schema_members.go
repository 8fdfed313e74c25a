package query

import (
	"slices"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/regex"
)

// This file holds the $jsonSchema keywords about the members of arrays and objects.

// everyMember holds if check does for each field of an object or element of an array.
func everyMember(check func(i int, name string, v document.Value, r *run) bool) node {
	return opaque(func(container document.Value, r *run) bool {
		i := 0
		for name, v := range container.Doc().All() {
			if !r.step() || !check(i, name, v, r) {
				return false
			}
			i++
		}
		return true
	})
}

func schemaUniqueItems(c keyword) (node, error) {
	if c.operand.Type() != document.TypeBool {
		return nil, c.invalid("a boolean")
	}
	return opaque(func(v document.Value, _ *run) bool { return !c.operand.Bool() || areDistinct(v.Doc()) }), nil
}

func schemaItems(c keyword) (node, error) {
	if c.operand.Type() != document.TypeArray {
		schema, err := parseSchema(c)
		return everyMember(func(_ int, _ string, v document.Value, r *run) bool { return schema.match(v, r) }), err
	}
	schemas, err := parseSchemas(c)
	return everyMember(func(i int, _ string, v document.Value, r *run) bool {
		return i >= len(schemas) || schemas[i].match(v, r)
	}), err
}

func schemaAdditionalItems(c keyword) (node, error) {
	schema, err := parseSchemaOrBool(c)
	items := c.siblings.Get("items")
	if items.Type() != document.TypeArray {
		return always, err
	}
	listed := items.Doc().Len()
	return everyMember(func(i int, _ string, v document.Value, r *run) bool { return i < listed || schema.match(v, r) }), err
}

// schemaField returns a node that holds if an object has the named field, and it satisfies schema.
func schemaField(name string, schema node) node {
	return opaque(func(object document.Value, r *run) bool {
		v := object.Doc().Get(name)
		return r.step() && !v.IsMissing() && schema.match(v, r)
	})
}

func schemaRequired(c keyword) (node, error) {
	names, err := distinctNames(c)
	var all conjunction
	for _, name := range names {
		all.add(schemaField(name, always))
	}
	return all.node(), err
}

// parseEach parses each field of an object into a node, and requires them all.
func parseEach(c keyword, parse func(name string, c keyword) (node, error)) (node, error) {
	if c.operand.Type() != document.TypeObject {
		return nil, c.invalid("an object")
	}
	var all conjunction
	for name, v := range c.operand.Doc().All() {
		n, err := parse(name, c.with(v))
		if err != nil {
			return nil, err
		}
		all.add(n)
	}
	return all.node(), nil
}

func schemaProperties(c keyword) (node, error) {
	return parseEach(c, func(name string, c keyword) (node, error) {
		schema, err := parseSchema(c)
		return negation{schemaField(name, negation{schema})}, err
	})
}

func schemaPatternProperties(c keyword) (node, error) {
	return parseEach(c, func(source string, c keyword) (node, error) {
		pattern, err := c.parser.compileRegex(source, "")
		if err != nil {
			return nil, err
		}
		schema, err := parseSchema(c)
		return everyMember(func(_ int, name string, v document.Value, r *run) bool {
			return !r.search(pattern, name) || schema.match(v, r)
		}), err
	})
}

func schemaAdditionalProperties(c keyword) (node, error) {
	named := map[string]bool{}
	for name := range objectOrEmpty(c.siblings.Get("properties")).All() {
		named[name] = true
	}
	var patterns []*regex.Regex
	for source := range objectOrEmpty(c.siblings.Get("patternProperties")).All() {
		pattern, err := c.parser.compileRegex(source, "")
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	schema, err := parseSchemaOrBool(c)
	return everyMember(func(_ int, name string, v document.Value, r *run) bool {
		return named[name] || slices.ContainsFunc(patterns, func(p *regex.Regex) bool { return r.search(p, name) }) || schema.match(v, r)
	}), err
}

func objectOrEmpty(v document.Value) document.Doc {
	if v.Type() != document.TypeObject {
		return nil
	}
	return v.Doc()
}

func schemaDependencies(c keyword) (node, error) {
	return parseEach(c, func(name string, c keyword) (node, error) {
		parse := parseSchema
		if c.operand.Type() == document.TypeArray {
			parse = schemaRequired
		}
		consequence, err := parse(c)
		return anyOf{negation{schemaField(name, always)}, consequence}, err
	})
}

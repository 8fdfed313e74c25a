package query

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/number"
)

// schemaKeywords holds the keywords of JSON Schema draft 4 that MongoDB has.
// One that is about a class of values says nothing about the others. Unlike the
// rest of a filter, a schema does not look into arrays unasked or use a collation.
var schemaKeywords map[string]schemaRule

type schemaRule struct {
	about document.Class // zero: every class
	parse func(keyword) (node, error)
}

func init() {
	fields := func(v document.Value) int { return v.Doc().Len() }
	characters := func(v document.Value) int { return utf8.RuneCountInString(v.Str()) }
	schemaKeywords = map[string]schemaRule{
		"title":                {0, schemaNote},
		"description":          {0, schemaNote},
		"type":                 {0, schemaType},
		"bsonType":             {0, schemaType},
		"enum":                 {0, schemaEnum},
		"allOf":                {0, schemaCombination(func(passed, of int) bool { return passed == of })},
		"anyOf":                {0, schemaCombination(func(passed, _ int) bool { return passed > 0 })},
		"oneOf":                {0, schemaCombination(func(passed, _ int) bool { return passed == 1 })},
		"not":                  {0, schemaNot},
		"minimum":              {document.ClassNumber, schemaLimit(above, "exclusiveMinimum")},
		"maximum":              {document.ClassNumber, schemaLimit(below, "exclusiveMaximum")},
		"exclusiveMinimum":     {document.ClassNumber, schemaExclusive("minimum")},
		"exclusiveMaximum":     {document.ClassNumber, schemaExclusive("maximum")},
		"multipleOf":           {document.ClassNumber, schemaMultipleOf},
		"minLength":            {document.ClassString, schemaCount(above, characters)},
		"maxLength":            {document.ClassString, schemaCount(below, characters)},
		"pattern":              {document.ClassString, schemaPattern},
		"minItems":             {document.ClassArray, schemaCount(above, fields)},
		"maxItems":             {document.ClassArray, schemaCount(below, fields)},
		"uniqueItems":          {document.ClassArray, schemaUniqueItems},
		"items":                {document.ClassArray, schemaItems},
		"additionalItems":      {document.ClassArray, schemaAdditionalItems},
		"minProperties":        {document.ClassObject, schemaCount(above, fields)},
		"maxProperties":        {document.ClassObject, schemaCount(below, fields)},
		"required":             {document.ClassObject, schemaRequired},
		"properties":           {document.ClassObject, schemaProperties},
		"patternProperties":    {document.ClassObject, schemaPatternProperties},
		"additionalProperties": {document.ClassObject, schemaAdditionalProperties},
		"dependencies":         {document.ClassObject, schemaDependencies},
	}
}

// A keyword is a clause of a schema.
type keyword struct {
	clause
	parser parser
}

func (p parser) jsonSchema(c clause) (node, error) { return parseSchema(keyword{c, p}) }

// with returns c with another operand, for parsing a part of its own.
func (c keyword) with(operand document.Value) keyword {
	c.operand = operand
	return c
}

func parseSchema(c keyword) (node, error) {
	if c.operand.Type() != document.TypeObject {
		return nil, c.invalid("a schema object")
	}
	var all conjunction
	for name, operand := range c.operand.Doc().All() {
		rule, ok := schemaKeywords[name]
		if !ok {
			return nil, dberr.New(dberr.FailedToParse, "unknown or unsupported $jsonSchema keyword: %s", name)
		}
		n, err := rule.parse(keyword{clause{operator: name, operand: operand, siblings: c.operand.Doc()}, c.parser})
		if err != nil {
			return nil, err
		}
		all.add(opaque(func(v document.Value, r *run) bool {
			return rule.about != 0 && v.Type().Class() != rule.about || n.match(v, r)
		}))
	}
	return all.node(), nil
}

func parseSchemas(c keyword) ([]node, error) {
	var schemas []node
	for v := range c.operand.Doc().Values() {
		schema, err := parseSchema(c.with(v))
		if err != nil {
			return nil, err
		}
		schemas = append(schemas, schema)
	}
	return schemas, nil
}

func parseSchemaOrBool(c keyword) (node, error) {
	switch {
	case c.operand.Type() != document.TypeBool:
		return parseSchema(c)
	case c.operand.Bool():
		return always, nil
	}
	return never, nil
}

func schemaNote(c keyword) (node, error) {
	if c.operand.Type() != document.TypeString {
		return nil, c.invalid("a string")
	}
	return always, nil
}

var jsonTypes = map[string]string{
	"object": "object", "array": "array", "number": "number", "boolean": "bool", "string": "string", "null": "null",
}

func schemaType(c keyword) (node, error) {
	if c.operator == "type" && !c.siblings.Get("bsonType").IsMissing() {
		return nil, dberr.New(dberr.FailedToParse, "a $jsonSchema cannot have both type and bsonType")
	}
	names, err := distinctNames(c.with(document.Array(oneOrMany(c.operand))))
	var types typeSet
	for _, name := range names {
		if c.operator == "type" {
			name = jsonTypes[name]
		}
		if !types.addNamed(name) {
			return nil, c.invalid("the names of types")
		}
	}
	return opaque(func(v document.Value, _ *run) bool { return types[v.Type()] }), err
}

func distinctNames(c keyword) ([]string, error) {
	if c.operand.Type() != document.TypeArray || c.operand.Doc().IsEmpty() || !areDistinct(c.operand.Doc()) {
		return nil, c.invalid("a non-empty array without duplicates")
	}
	var names []string
	for v := range c.operand.Doc().Values() {
		if v.Type() != document.TypeString {
			return nil, c.invalid("strings")
		}
		names = append(names, v.Str())
	}
	return names, nil
}

// sortFields returns v with the fields of its objects sorted, since their order
// means nothing to a schema.
func sortFields(v document.Value) document.Value {
	if !isContainer(v) {
		return v
	}
	type field struct {
		name  string
		value document.Value
	}
	var fields []field
	for name, value := range v.Doc().All() {
		fields = append(fields, field{name, sortFields(value)})
	}
	b := document.Build()
	if v.Type() == document.TypeArray {
		b.ResetArray()
	} else {
		slices.SortStableFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	}
	for _, f := range fields {
		b.Add(f.name, f.value)
	}
	return b.Value()
}

func areDistinct(array document.Doc) bool {
	seen := NewValueSet(nil)
	for v := range array.Values() {
		if !seen.Add(sortFields(v)) {
			return false
		}
	}
	return true
}

func schemaEnum(c keyword) (node, error) {
	if c.operand.Type() != document.TypeArray || c.operand.Doc().IsEmpty() || !areDistinct(c.operand.Doc()) {
		return nil, c.invalid("a non-empty array of distinct values")
	}
	allowed := NewValueSet(nil, slices.Collect(sortFields(c.operand).Doc().Values())...)
	return opaque(func(v document.Value, _ *run) bool { return allowed.Has(sortFields(v)) }), nil
}

func schemaCombination(holds func(passed, of int) bool) func(keyword) (node, error) {
	return func(c keyword) (node, error) {
		if c.operand.Type() != document.TypeArray || c.operand.Doc().IsEmpty() {
			return nil, c.invalid("a non-empty array of schemas")
		}
		schemas, err := parseSchemas(c)
		return opaque(func(v document.Value, r *run) bool {
			passed := 0
			for _, schema := range schemas {
				if r.step() && schema.match(v, r) {
					passed++
				}
			}
			return holds(passed, len(schemas))
		}), err
	}
}

func schemaNot(c keyword) (node, error) {
	schema, err := parseSchema(c)
	return negation{schema}, err
}

func schemaLimit(side int, exclusive string) func(keyword) (node, error) {
	return func(c keyword) (node, error) {
		if !c.operand.IsNumber() {
			return nil, c.invalid("a number")
		}
		return ordering(side, !c.siblings.Get(exclusive).Truthy())(c.parser, c.clause)
	}
}

func schemaExclusive(limit string) func(keyword) (node, error) {
	return func(c keyword) (node, error) {
		if c.operand.Type() != document.TypeBool || c.siblings.Get(limit).IsMissing() {
			return nil, c.invalid("a boolean, and a " + limit + " beside it")
		}
		return always, nil
	}
}

func schemaMultipleOf(c keyword) (node, error) {
	if !c.operand.IsNumber() || document.Compare(c.operand, document.Int32(0), nil) <= 0 {
		return nil, c.invalid("a positive number")
	}
	// The quotient of two decimals has at most this many digits.
	exact := apd.BaseContext.WithPrecision(13000)
	divisor := number.ToDecimal(c.operand)
	return opaque(func(v document.Value, _ *run) bool {
		var remainder apd.Decimal
		_, err := exact.Rem(&remainder, number.ToDecimal(v), divisor)
		return err == nil && remainder.IsZero()
	}), nil
}

func schemaCount(side int, count func(document.Value) int) func(keyword) (node, error) {
	return func(c keyword) (node, error) {
		limit, ok := c.operand.AsInt()
		if !ok || limit < 0 {
			return nil, c.invalid("a whole number that is not negative")
		}
		return opaque(func(v document.Value, _ *run) bool { return cmp.Compare(int64(count(v)), limit) != -side }), nil
	}
}

func schemaPattern(c keyword) (node, error) {
	if c.operand.Type() != document.TypeString {
		return nil, c.invalid("a string")
	}
	t, err := c.parser.textMatch(c.operand.Str(), "")
	return c.condition(t), err
}

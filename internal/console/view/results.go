package view

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/console"
)

// mostFields is how many fields a key or a value may have and still get a column for each.
const mostFields = 12

type column struct {
	title  string
	values []bson.RawValue
}

// Results returns a table of results. Where all keys, or all values, are
// documents with the same fields, each field gets a column.
func Results(results []client.Result) []console.Line {
	if len(results) == 0 {
		return nil
	}
	keys, values := column{title: "KEY"}, column{title: "VALUE"}
	for _, r := range results {
		keys.values, values.values = append(keys.values, r.Key), append(values.values, r.Value)
	}
	var table console.Table
	rows := make([][]console.Span, len(results))
	for _, c := range slices.Concat(keys.byField(), values.byField()) {
		numeric := c.all(func(v bson.RawValue) bool { return v.IsNumber() || v.Type == bson.TypeNull })
		// Quotes are needed only to tell "1" from 1, and to show where a text ends.
		bare := c.all(func(v bson.RawValue) bool { return v.Type == bson.TypeString })
		table.Columns = append(table.Columns, console.Column{Title: c.title, Right: numeric})
		for i, v := range c.values {
			text, _ := v.StringValueOK()
			if !bare || text == "" || text != strings.TrimSpace(text) || text[0] == '"' {
				text = spell(v)
			}
			rows[i] = append(rows[i], console.Span{Text: text})
		}
	}
	for _, row := range rows {
		table.Add(row...)
	}
	return table.Lines()
}

func (c column) all(holds func(bson.RawValue) bool) bool {
	return !slices.ContainsFunc(c.values, func(v bson.RawValue) bool { return !holds(v) })
}

func (c column) byField() []column {
	first := fields(c.values[0])
	if len(first) == 0 || len(first) > mostFields {
		return []column{c}
	}
	columns := make([]column, len(first))
	for _, v := range c.values {
		own := fields(v)
		if !slices.EqualFunc(own, first, func(a, b bson.RawElement) bool { return a.Key() == b.Key() }) {
			return []column{c}
		}
		for i, field := range own {
			columns[i] = column{field.Key(), append(columns[i].values, field.Value())}
		}
	}
	return columns
}

// fields returns nothing for a value that is not a document.
func fields(v bson.RawValue) []bson.RawElement {
	if v.Type != bson.TypeEmbeddedDocument {
		return nil
	}
	elements, _ := v.Document().Elements() // the server has validated it
	return elements
}

// spell writes a value much as JavaScript would, with every digit.
func spell(v bson.RawValue) string {
	var parts []string
	switch v.Type {
	case bson.TypeString:
		return strconv.Quote(v.StringValue())
	case bson.TypeInt32, bson.TypeInt64:
		return strconv.FormatInt(v.AsInt64(), 10)
	case bson.TypeDouble:
		if size := math.Abs(v.Double()); size >= 1e-6 && size < 1e21 {
			return strconv.FormatFloat(v.Double(), 'f', -1, 64)
		}
		return strconv.FormatFloat(v.Double(), 'g', -1, 64)
	case bson.TypeDecimal128:
		return v.Decimal128().String()
	case bson.TypeDateTime:
		return v.Time().UTC().Format(time.RFC3339Nano)
	case bson.TypeObjectID:
		return v.ObjectID().Hex()
	case bson.TypeEmbeddedDocument:
		for _, field := range fields(v) {
			parts = append(parts, field.Key()+": "+spell(field.Value()))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case bson.TypeArray:
		elements, _ := v.Array().Values() // the server has validated it
		for _, element := range elements {
			parts = append(parts, spell(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return v.String()
}

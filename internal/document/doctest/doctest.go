// Package doctest generates BSON for property tests.
package doctest

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/cockroachdb/apd/v3"
	"pgregory.net/rapid"

	"github.com/tranchedb/tranche/internal/document"
)

// Main runs a package's tests with a fixed seed and the given number of cases
// for each property. The flags -rapid.seed and -rapid.checks override them.
func Main(m *testing.M, checks int) {
	for name, value := range map[string]int{"rapid.seed": 1, "rapid.checks": checks} {
		if err := flag.Set(name, fmt.Sprint(value)); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// Value reads one value from Extended JSON that is written in a test.
func Value(text string) document.Value { return document.MustParseJSON(`{"v":` + text + `}`).Get("v") }

// Values reads a list of values, separated by commas.
func Values(list string) []document.Value {
	return slices.Collect(Value("[" + list + "]").Doc().Values())
}

// Pick draws one of the choices.
func Pick[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

// Number draws a number of any type. Many lie next to a point where one type
// stops being able to hold another's values.
func Number(t *rapid.T) document.Value {
	near := Pick[int64](t, 0, 1<<31, -1<<31, 1<<53, -1<<53, math.MaxInt64, math.MinInt64, 1e18) + rapid.Int64Range(-3, 3).Draw(t, "offset")
	return Pick(t,
		func() document.Value { return document.Int(near) },
		func() document.Value { return document.Int64(near) },
		func() document.Value { return document.Double(float64(near)) },
		func() document.Value { return document.Decimal(apd.New(near, 0)) },
		func() document.Value { return document.Int64(rapid.Int64().Draw(t, "long")) },
		func() document.Value { return document.Double(rapid.Float64().Draw(t, "double")) },
		func() document.Value { return document.Decimal(document.Double(float64(near) / 10).AsDecimal()) },
		func() document.Value {
			return document.Decimal(apd.New(near, Pick[int32](t, -6176, -330, -324, -19, -1, 1, 289, 308, 6090)))
		},
		func() document.Value { return Pick(t, oddNumbers...) },
	)()
}

var oddNumbers = Values(`{"$numberDouble":"NaN"}, {"$numberDouble":"Infinity"}, {"$numberDouble":"-Infinity"}, -0.0, 0.1, 5e-324,
	1.7976931348623157e308, {"$numberDecimal":"NaN"}, {"$numberDecimal":"Infinity"}, {"$numberDecimal":"-Infinity"},
	{"$numberDecimal":"-0"}, {"$numberDecimal":"0.1"}, {"$numberDecimal":"0.100"}, {"$numberDecimal":"9007199254740992.5"}`)

var otherTypes = Values(`null, true, false, {"$minKey":1}, {"$maxKey":1}, {"$undefined":true}, {"$symbol":"a"},
	{"$oid":"000000000000000000000000"}, {"$oid":"ff00000000000000000000ff"},
	{"$regularExpression":{"pattern":"a","options":""}}, {"$regularExpression":{"pattern":"a","options":"i"}},
	{"$regularExpression":{"pattern":"ab","options":""}}, {"$code":"a","$scope":{}}, {"$code":"a","$scope":{"x":1}}, {"$code":"ab","$scope":{}},
	{"$dbPointer":{"$ref":"b","$id":{"$oid":"000000000000000000000001"}}}, {"$dbPointer":{"$ref":"aa","$id":{"$oid":"000000000000000000000000"}}}`)

// Scalar draws a value of any type but object and array.
func Scalar(t *rapid.T) document.Value {
	text := func() string {
		return rapid.StringOfN(rapid.RuneFrom([]rune("\x00\x01aAbé\U0010ffff")), 0, 3, -1).Draw(t, "text")
	}
	return Pick(t,
		func() document.Value { return Number(t) },
		func() document.Value { return document.String(text()) },
		func() document.Value { return Pick(t, otherTypes...) },
		func() document.Value { return document.Code(text()) },
		func() document.Value { return document.Binary(Pick[byte](t, 0, 1, 0x80), []byte(text())) },
		func() document.Value { return document.Date(rapid.Int64().Draw(t, "date")) },
		func() document.Value {
			return document.Timestamp(rapid.Uint32().Draw(t, "seconds"), rapid.Uint32().Draw(t, "increment"))
		},
	)()
}

var commonValues = Values(`1, 2, null, "a", 3, "ab", "A", "b", 2.0, 2.5, -1, "", true, {"$numberLong":"3"}, {"$numberDouble":"NaN"},
	{"$numberDecimal":"1.0"}, {"$minKey":1}, {"$maxKey":1}`)

// Common draws from so few scalars that filters and documents often share one.
func Common(t *rapid.T) document.Value { return Pick(t, commonValues...) }

// A Shape says what generated documents are made of.
type Shape struct {
	Leaf   func(*rapid.T) document.Value
	Names  []string
	Arrays bool
}

// Value draws a value that nests at most depth levels.
func (s Shape) Value(t *rapid.T, depth int) document.Value {
	switch kind := Pick(t, document.TypeNull, document.TypeArray, document.TypeObject, document.TypeNull); {
	case depth > 0 && kind == document.TypeObject:
		return document.Object(s.Doc(t, depth-1))
	case depth > 0 && kind == document.TypeArray && s.Arrays:
		b := document.Build().ResetArray()
		for range Pick(t, 2, 1, 0, 3) {
			b.Push(s.Value(t, depth-1))
		}
		return b.Value()
	}
	return s.Leaf(t)
}

// Doc draws a document whose values nest at most depth levels.
func (s Shape) Doc(t *rapid.T, depth int) document.Doc {
	b := document.Build()
	for _, name := range s.Names {
		if Pick(t, true, true, false) {
			b.Add(name, s.Value(t, depth))
		}
	}
	return b.Doc()
}

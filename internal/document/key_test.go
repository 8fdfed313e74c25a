package document_test

import (
	"bytes"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/cockroachdb/apd/v3"
	"pgregory.net/rapid"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/document/doctest"
)

func TestMain(m *testing.M) { doctest.Main(m, 1000) }

var anyShape = doctest.Shape{Leaf: doctest.Scalar, Names: []string{"", "a", "ab"}, Arrays: true}

// folding is a collation that ignores case.
type folding struct{}

func (folding) Compare(a, b string) int {
	return strings.Compare(strings.ToLower(a), strings.ToLower(b))
}

func (folding) AppendKey(dst []byte, s string) []byte { return append(dst, strings.ToLower(s)...) }

func checkKeys(t interface{ Fatalf(string, ...any) }, a, b document.Value, c document.Collation) {
	order := document.Compare(a, b, c)
	x, y := document.AppendKey(nil, a, c), document.AppendKey(nil, b, c)
	switch {
	case bytes.Compare(x, y) != order:
		t.Fatalf("%s and %s compare as %d, but their keys are %x and %x", a, b, order, x, y)
	case bytes.Compare(document.AppendDescendingKey(nil, a, c), document.AppendDescendingKey(nil, b, c)) != -order:
		t.Fatalf("the descending keys of %s and %s are out of order", a, b)
	case order != 0 && bytes.HasPrefix(y, x):
		t.Fatalf("the key of %s starts that of %s", a, b)
	case order == 0 && document.Hash(a, c) != document.Hash(b, c):
		t.Fatalf("%s and %s are equal, but hash apart", a, b)
	}
}

func TestKeysSortAsValuesAndArePrefixFree(t *testing.T) {
	for name, draw := range map[string]func(*rapid.T) document.Value{
		"numbers": doctest.Number,
		"scalars": doctest.Scalar,
		"nested":  func(t *rapid.T) document.Value { return anyShape.Value(t, 2) },
		"similar": func(t *rapid.T) document.Value {
			return doctest.Shape{Leaf: doctest.Common, Names: anyShape.Names, Arrays: true}.Value(t, 2)
		},
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			values := rapid.SliceOfN(rapid.Custom(draw), 6, 6).Draw(t, "values")
			c := doctest.Pick[document.Collation](t, nil, folding{})
			for _, a := range values {
				for _, b := range values {
					checkKeys(t, a, b, c)
				}
			}
		}))
	}
}

func TestNumbersCompareExactly(t *testing.T) {
	exact := func(v document.Value) *big.Rat {
		if v.Type() == document.TypeDouble {
			return new(big.Rat).SetFloat64(v.Double())
		}
		r, _ := new(big.Rat).SetString(v.AsDecimal().String())
		return r
	}
	finite := rapid.Custom(doctest.Number).Filter(func(v document.Value) bool { return v.AsDecimal().Form == apd.Finite })
	rapid.Check(t, func(t *rapid.T) {
		a, b := finite.Draw(t, "a"), finite.Draw(t, "b")
		if got, want := document.Compare(a, b, nil), exact(a).Cmp(exact(b)); got != want {
			t.Fatalf("%s and %s: got %d, want %d", a, b, got, want)
		}
	})
}

// frozen lists values in MongoDB's order, with their keys and hashes. These are
// on people's disks: a change here is a change to the stored format.
var frozen = [][2]string{
	{`{"$minKey":1}`, "08 4836601571719512743"},
	{`{"$undefined":true}`, "10 541352606174998649"},
	{`null`, "18 6710314935782834531"},
	{`{"$numberDouble":"NaN"}`, "20000000000000000000 -4147117853979447453"},
	{`{"$numberDouble":"-Infinity"}`, "20000fffffffffffff00 -6083289793308059226"},
	{`{"$numberDecimal":"-0.1"}`, "20404666666666666501e7dfceff 4139305829617954579"},
	{`0`, "20800000000000000000 -1603816278136088876"},
	{`{"$numberDecimal":"0.1"}`, "20bfb99999999999990118203100 -993737546692765804"},
	{`0.1`, "20bfb999999999999a00 4002905569309175812"},
	{`1`, "20bff000000000000000 493988010651570361"},
	{`9007199254740993`, "20c3400000000000000118303930303731393932353437343039393300 5610828763210595074"},
	{`{"$numberDecimal":"1E+400"}`, "20ffefffffffffffff0119b13100 2209115197909642563"},
	{`""`, "280000 -2055617309735321195"},
	{`"a\u0000é"`, "286100ffc3a90000 -9094966243031082984"},
	{`{}`, "3000 4524964720609260989"},
	{`{"b":1}`, "30206200bff00000000000000000 3658129267617824015"},
	{`{"a":"x"}`, "3028610078000000 -8745396120318323776"},
	{`[]`, "3800 -2639821442212583630"},
	{`[1,"a"]`, "3820bff0000000000000002861000000 -8781967609327107892"},
	{`{"$binary":{"base64":"/w==","subType":"80"}}`, "400000000680ff -6612206022620310428"},
	{`{"$binary":{"base64":"AAE=","subType":"00"}}`, "4000000007000001 3517094801070931900"},
	{`{"$oid":"0102030405060708090a0b0c"}`, "480102030405060708090a0b0c -6275301729030424256"},
	{`false`, "5000 8133379698862916177"},
	{`true`, "5001 -7960631936469359943"},
	{`{"$date":{"$numberLong":"-1"}}`, "587fffffffffffffff 2926519455326906786"},
	{`{"$timestamp":{"t":1,"i":2}}`, "600000000100000002 -2098444177925409654"},
	{`{"$regularExpression":{"pattern":"a","options":"i"}}`, "6861006900 8003276811970578701"},
	{`{"$dbPointer":{"$ref":"c","$id":{"$oid":"0102030405060708090a0b0c"}}}`, "700000001263000102030405060708090a0b0c -1726919731600595346"},
	{`{"$code":"f"}`, "78660000 7967448157922875313"},
	{`{"$code":"f","$scope":{"a":null}}`, "8066000018610000 -2672710752461223963"},
	{`{"$maxKey":1}`, "f0 -7447775740979211641"},
}

func TestKeysAndHashesAreFrozen(t *testing.T) {
	for i, row := range frozen {
		v := doctest.Value(row[0])
		if got := fmt.Sprintf("%x %d", document.AppendKey(nil, v, nil), document.Hash(v, nil)); got != row[1] {
			t.Errorf("%s: got %s, want %s", row[0], got, row[1])
		}
		if i > 0 && document.Compare(doctest.Value(frozen[i-1][0]), v, nil) >= 0 {
			t.Errorf("%s does not sort after %s", row[0], frozen[i-1][0])
		}
	}
}

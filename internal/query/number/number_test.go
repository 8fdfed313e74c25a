package number

import (
	"math"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"github.com/tranchedb/tranche/internal/document"
)

var integers = rapid.OneOf(
	rapid.Map(rapid.Int32(), document.Int32),
	rapid.Map(rapid.Int64(), document.Int64),
	rapid.Map(rapid.SampledFrom([]int64{math.MinInt64, math.MaxInt64, math.MinInt32, math.MaxInt32, -1, 0}), document.Int),
)

// checkWhole checks that got is exact in the narrowest type allowed, or else a double close to it.
func checkWhole(t *rapid.T, got document.Value, exact *big.Int, widest document.Type) {
	if exact.IsInt64() {
		if want := Integer(widest, exact.Int64()); !got.Identical(want) {
			t.Fatalf("got %s %v, want %s %v", got.Type(), got, want.Type(), want)
		}
	} else if want, _ := exact.Float64(); got.Type() != document.TypeDouble || math.Abs(got.Double()/want-1) > 1e-15 {
		t.Fatalf("got %s %v, want the double %v", got.Type(), got, want)
	}
}

func TestIntegersWidenOnlyOnOverflow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := integers.Draw(t, "a"), integers.Draw(t, "b")
		x, y, widest := big.NewInt(a.Int()), big.NewInt(b.Int()), Wider(a.Type(), b.Type())
		checkWhole(t, Add(a, b), new(big.Int).Add(x, y), widest)
		checkWhole(t, Subtract(a, b), new(big.Int).Sub(x, y), widest)
		product := new(big.Int).Mul(x, y)
		checkWhole(t, Multiply(a, b), product, widest)
		if Overflowed(a, b, Multiply(a, b)) == product.IsInt64() {
			t.Fatalf("Overflowed is wrong about %v", product)
		}
	})
}

func TestSumOfIntegersIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sum Sum
		exact, widest := new(big.Int), document.TypeInt32
		for _, piece := range rapid.SliceOf(rapid.SliceOf(integers)).Draw(t, "pieces") {
			var part Sum
			for _, v := range piece {
				part.Add(v)
				exact.Add(exact, big.NewInt(v.Int()))
				widest = Wider(widest, v.Type())
			}
			sum.Merge(part.Partial())
		}
		checkWhole(t, sum.Total(), exact, widest)
	})
}

func TestSumCompensates(t *testing.T) {
	var tenths Sum
	for range 1000 {
		tenths.Add(document.Double(0.1))
	}
	if got := tenths.Total(); !got.Identical(document.Double(100)) {
		t.Errorf("a thousand tenths make %v", got)
	}
}

func decimal(text string) document.Value { return document.Decimal(mustParse(text)) }

var functions = map[string]Function{
	"exp": Exp, "ln": Ln, "log10": Log10, "sin": Sin, "cos": Cos, "tan": Tan, "asin": Asin, "acos": Acos, "atan": Atan,
	"sinh": Sinh, "cosh": Cosh, "tanh": Tanh, "asinh": Asinh, "acosh": Acosh, "atanh": Atanh,
}

func TestDecimalFunctionsAgreeWithDoubles(t *testing.T) {
	for name, f := range functions {
		for _, text := range []string{"0", "1", "-1", "0.375", "-0.5", "1E-30", "3", "-40", "1024", "1E+15", "Infinity", "-Infinity"} {
			v := decimal(text)
			want := f.double(v.AsDouble())
			if math.IsNaN(want) || math.Abs(v.AsDouble()) == 1024 && math.IsInf(want, 0) {
				continue // outside the domain, or the range of doubles
			}
			if got := f.Of(v).AsDouble(); got != want && !(math.Abs(got/want-1) < 1e-12) {
				t.Errorf("%s(%s) = %v, want %v", name, text, got, want)
			}
		}
	}
}

func TestDecimalFunctionsAreCorrectlyRounded(t *testing.T) {
	for _, test := range []struct {
		got  document.Value
		want string
	}{
		{Acos.Of(decimal("-1")), "3.141592653589793238462643383279503"},
		{Atan2(decimal("-1"), decimal("-1")), "-2.356194490192344928846982537459627"},
		{Ln.Of(decimal("2")), "0.6931471805599453094172321214581766"},
		{Sin.Of(decimal("1")), "0.8414709848078965066525023216302990"},
		{Sin.Of(decimal("1E+22")), "-0.8522008497671888017727058937530294"},
		{Pow(decimal("1.5"), document.Int32(2)), "2.25"},
		{Pow(decimal("9E+6000"), decimal("9E+6000")), "Infinity"},
		{Tanh.Of(decimal("9E+6000")), "1"},
	} {
		if !document.Equal(test.got, decimal(test.want), nil) {
			t.Errorf("got %v, want %s", test.got, test.want)
		}
	}
}

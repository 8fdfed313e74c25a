package number

import (
	"math"
	"strconv"

	"github.com/cockroachdb/apd/v3"

	"github.com/tranchedb/tranche/internal/document"
)

// unlimited has room for every digit of any two decimals laid side by side.
var unlimited = withPrecision(13000)

func withPrecision(digits uint32) *apd.Context {
	return &apd.Context{Precision: digits, MaxExponent: apd.MaxExponent, MinExponent: apd.MinExponent, Rounding: apd.RoundHalfEven}
}

// ToDecimal returns v as MongoDB widens it to a decimal: a double keeps 15
// significant digits, trailing zeros included, so that 0.1 stays a tenth.
func ToDecimal(v document.Value) *apd.Decimal {
	f := v.Double()
	if v.Type() != document.TypeDouble || f == 0 || !isFinite(f) {
		return v.AsDecimal()
	}
	return mustParse(strconv.FormatFloat(f, 'e', 14, 64))
}

func isFinite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

func mustParse(text string) *apd.Decimal {
	d, _, err := apd.NewFromString(text)
	if err != nil {
		panic(err)
	}
	return d
}

// A decimalOp sets result from x and y, as the methods of apd.Context do.
type decimalOp func(result, x, y *apd.Decimal) (apd.Condition, error)

// of returns op's result. The contexts here trap nothing and decimal128's
// exponents are far inside apd's, so an error means that there is no answer.
func (op decimalOp) of(x, y *apd.Decimal) *apd.Decimal {
	result := new(apd.Decimal)
	if _, err := op(result, x, y); err != nil || result.Form == apd.NaN {
		return &apd.Decimal{Form: apd.NaN}
	}
	return result
}

func onDecimals(op decimalOp, a, b document.Value) document.Value {
	return document.Decimal(op.of(ToDecimal(a), ToDecimal(b)))
}

// quotient divides as IEEE 754 does. apd alone would pad an exact result with zeros.
func quotient(result, x, y *apd.Decimal) (apd.Condition, error) {
	condition, err := document.DecimalContext.Quo(result, x, y)
	if !condition.Inexact() && y.Form == apd.Finite {
		trimZeros(result, x.Exponent-y.Exponent)
	}
	return condition, err
}

// trimZeros drops trailing zeros from d until it has the preferred exponent.
func trimZeros(d *apd.Decimal, preferred int32) {
	if d.Form != apd.Finite {
		return
	}
	if d.IsZero() {
		d.Exponent = preferred
	}
	var shorter, digit apd.BigInt
	for ten := apd.NewBigInt(10); d.Exponent < preferred; d.Exponent++ {
		if shorter.QuoRem(&d.Coeff, ten, &digit); digit.Sign() != 0 {
			return
		}
		d.Coeff.Set(&shorter)
	}
}

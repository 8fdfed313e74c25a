package number

import (
	"math"
	"strconv"

	"github.com/cockroachdb/apd/v3"

	"github.com/tranchedb/tranche/internal/document"
)

// Rounding is a direction to round in.
type Rounding struct {
	double  func(float64) float64
	decimal apd.Rounder
}

// The directions.
var (
	HalfEven   = Rounding{math.RoundToEven, apd.RoundHalfEven}
	TowardZero = Rounding{math.Trunc, apd.RoundDown}
	Ceiling    = Rounding{math.Ceil, apd.RoundCeiling}
	Floor      = Rounding{math.Floor, apd.RoundFloor}

	halfAway = Rounding{math.Round, apd.RoundHalfUp}
)

// Round rounds v to a number of decimal places, which may be negative. It keeps
// the type of v, and returns false if the result does not fit a long.
func Round(v document.Value, places int, r Rounding) (document.Value, bool) {
	isDouble := v.Type() == document.TypeDouble
	switch {
	case IsInteger(v) && places >= 0:
		return v, true
	case isDouble && (places == 0 || !isFinite(v.Double())):
		return document.Double(r.double(v.Double())), true
	case isDouble && places > 0 && r.decimal == apd.RoundHalfEven:
		var buf [32]byte
		f, err := strconv.ParseFloat(string(strconv.AppendFloat(buf[:0], v.Double(), 'f', places, 64)), 64)
		return document.Double(f), err == nil
	}
	rounded := document.Decimal(quantize(v.AsDecimal(), int32(-places), r.decimal))
	switch {
	case isDouble:
		return document.Double(rounded.AsDouble()), true
	case IsInteger(v):
		i, ok := rounded.AsInt()
		return Integer(v.Type(), i), ok
	}
	return rounded, true
}

// quantize returns d with the given exponent, and as many digits as that takes.
// apd's Quantize ignores the direction when every digit is dropped.
func quantize(d *apd.Decimal, exponent int32, r apd.Rounder) *apd.Decimal {
	if d.Form != apd.Finite {
		return d
	}
	result := &apd.Decimal{Negative: d.Negative, Exponent: exponent}
	if d.Exponent >= exponent {
		result.Coeff.Mul(&d.Coeff, powerOfTen(d.Exponent-exponent))
		return result
	}
	var dropped apd.BigInt
	unit := powerOfTen(exponent - d.Exponent)
	result.Coeff.QuoRem(&d.Coeff, unit, &dropped)
	if dropped.Sign() != 0 && r.ShouldAddOne(&result.Coeff, d.Negative, dropped.Lsh(&dropped, 1).Cmp(unit)) {
		result.Coeff.Add(&result.Coeff, apd.NewBigInt(1))
	}
	return result
}

func powerOfTen(n int32) *apd.BigInt {
	return new(apd.BigInt).Exp(apd.NewBigInt(10), apd.NewBigInt(int64(n)), nil)
}

// Truncate returns the whole part of v, if that fits a long.
func Truncate(v document.Value) (int64, bool) {
	whole, _ := Round(v, 0, TowardZero)
	return whole.AsInt()
}

// Nearest returns the long nearest to v, if there is one. As in MongoDB's date
// arithmetic, a tie goes away from zero for a double and to even for a decimal.
func Nearest(v document.Value) (int64, bool) {
	r := HalfEven
	if v.Type() == document.TypeDouble {
		r = halfAway
	}
	whole, _ := Round(v, 0, r)
	return whole.AsInt()
}

// Abs returns the magnitude of v, or false if that does not fit a long.
func Abs(v document.Value) (document.Value, bool) {
	switch v.Type() {
	case document.TypeDecimal:
		d := v.AsDecimal()
		d.Negative = false
		return document.Decimal(d), true
	case document.TypeDouble:
		return document.Double(math.Abs(v.Double())), true
	}
	return Integer(v.Type(), max(v.Int(), -v.Int())), v.Int() != math.MinInt64
}

package number

import (
	"math"

	"github.com/cockroachdb/apd/v3"

	"github.com/tranchedb/tranche/internal/document"
)

// Function is a real function. It gives a decimal for a decimal, and a double
// for any other number.
type Function struct {
	double func(float64) float64
	// decimal takes a finite, non-zero number in the function's domain.
	decimal func(precise) precise
}

// The real functions.
var (
	Exp   = Function{math.Exp, precise.exp}
	Ln    = Function{ln, precise.ln}
	Log10 = Function{log10, precise.log10}
	Sin   = Function{math.Sin, precise.sin}
	Cos   = Function{math.Cos, precise.cos}
	Tan   = Function{math.Tan, precise.tan}
	Asin  = Function{math.Asin, precise.asin}
	Acos  = Function{math.Acos, precise.acos}
	Atan  = Function{math.Atan, precise.atan}
	Sinh  = Function{math.Sinh, precise.sinh}
	Cosh  = Function{math.Cosh, precise.cosh}
	Tanh  = Function{math.Tanh, precise.tanh}
	Asinh = Function{math.Asinh, precise.asinh}
	Acosh = Function{math.Acosh, precise.acosh}
	Atanh = Function{math.Atanh, precise.atanh}
)

// Of applies f to v, which must be in its domain or NaN.
func (f Function) Of(v document.Value) document.Value {
	if v.Type() != document.TypeDecimal {
		return document.Double(f.double(v.AsDouble()))
	}
	x := precise{v.AsDecimal()}
	if x.isOrdinary() {
		return f.decimal(x).value()
	}
	return special(f.double(v.AsDouble()))
}

// special returns as a decimal what a function gives at zero, an infinity or
// NaN: one of those, a small integer or a multiple of π/4.
func special(f float64) document.Value {
	if f == math.Trunc(f) || math.IsNaN(f) {
		return document.Decimal(document.Double(f).AsDecimal())
	}
	return pi().mul(whole(int64(math.Round(4 * f / math.Pi)))).div(whole(4)).value()
}

// ln takes care of subnormal numbers, which math.Log gets wrong on some processors.
func ln(f float64) float64 {
	if f < 0x1p-1022 {
		return math.Log(f*0x1p64) - 64*math.Ln2
	}
	return math.Log(f)
}

// log10 is exact at powers of ten, which math.Log10 is not.
func log10(f float64) float64 {
	log := ln(f) / math.Ln10
	if n := math.Round(log); isFinite(n) && math.Pow10(int(n)) == f {
		return n
	}
	return log
}

// Sqrt returns the square root of v, which must not be negative.
func Sqrt(v document.Value) document.Value {
	if v.Type() != document.TypeDecimal {
		return document.Double(math.Sqrt(v.AsDouble()))
	}
	x := precise{v.AsDecimal()}
	if x.Form != apd.Finite {
		return v
	}
	root := precise{x.sqrt().value().AsDecimal()}
	if root.mul(root).Cmp(x.Decimal) == 0 {
		trimZeros(root.Decimal, x.Exponent>>1)
	}
	return document.Decimal(root.Decimal)
}

// Log returns the logarithm of v to a base.
func Log(v, base document.Value) document.Value {
	v, base = widenBoth(v, base)
	return Divide(Ln.Of(v), Ln.Of(base))
}

// widenBoth turns both numbers into decimals if either is one.
func widenBoth(a, b document.Value) (document.Value, document.Value) {
	if Wider(a.Type(), b.Type()) != document.TypeDecimal {
		return a, b
	}
	return document.Decimal(ToDecimal(a)), document.Decimal(ToDecimal(b))
}

// Atan2 returns the angle of the point (x, y).
func Atan2(y, x document.Value) document.Value {
	if Wider(y.Type(), x.Type()) != document.TypeDecimal {
		return document.Double(math.Atan2(y.AsDouble(), x.AsDouble()))
	}
	rise, run := precise{ToDecimal(y)}, precise{ToDecimal(x)}
	if !rise.isOrdinary() || !run.isOrdinary() {
		return special(math.Atan2(rise.likeness(), run.likeness()))
	}
	angle := rise.div(run).atan()
	if run.Negative {
		angle = angle.add(pi().withSignOf(rise))
	}
	return angle.value()
}

// Pow raises base to a power. A result of integers is an integer if it can be.
func Pow(base, exponent document.Value) document.Value {
	switch t := Wider(base.Type(), exponent.Type()); t {
	case document.TypeDecimal:
		x, y := precise{ToDecimal(base)}, precise{ToDecimal(exponent)}
		if !x.isOrdinary() || !y.isOrdinary() {
			return special(math.Pow(x.likeness(), y.likeness()))
		}
		return x.pow(y)
	case document.TypeInt32, document.TypeInt64:
		if power, ok := powInts(base.Int(), exponent.Int()); ok {
			return Integer(t, power)
		}
	}
	return document.Double(math.Pow(base.AsDouble(), exponent.AsDouble()))
}

func powInts(base, exponent int64) (power int64, ok bool) {
	switch base {
	case 1, -1:
		exponent &= 1
	case 0:
		exponent = min(exponent, 1)
	}
	// Any other base overflows within 64 steps.
	for power, ok = 1, exponent >= 0; ok && exponent > 0; exponent-- {
		power, ok = MultiplyInts(power, base)
	}
	return power, ok
}

// Radians converts an angle in degrees.
func Radians(v document.Value) document.Value {
	if v.Type() == document.TypeDecimal {
		return Multiply(v, Divide(pi().value(), document.Int32(180)))
	}
	return document.Double(v.AsDouble() * (math.Pi / 180))
}

// Degrees converts an angle in radians.
func Degrees(v document.Value) document.Value {
	if v.Type() == document.TypeDecimal {
		return Multiply(v, Divide(document.Int32(180), pi().value()))
	}
	return document.Double(v.AsDouble() * (180 / math.Pi))
}

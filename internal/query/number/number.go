// Package number does arithmetic on BSON numbers as MongoDB does. A result has
// the widest type of its operands (int, long, double, decimal), and a whole
// result that outgrows its type widens from int to long to double.
//
// Every operand must be a number: the caller has checked.
package number

import (
	"math"
	"math/bits"

	"github.com/tranchedb/tranche/internal/document"
)

var width = [256]uint8{document.TypeInt32: 1, document.TypeInt64: 2, document.TypeDouble: 3, document.TypeDecimal: 4}

// Wider returns the numeric type that holds results of a and b.
func Wider(a, b document.Type) document.Type {
	if width[a] < width[b] {
		return b
	}
	return a
}

// IsInteger reports whether v is an int or a long.
func IsInteger(v document.Value) bool {
	return v.Type() == document.TypeInt32 || v.Type() == document.TypeInt64
}

// Overflowed reports whether result, which Add, Subtract or Multiply made of
// the integers a and b, became a double because it does not fit a long.
func Overflowed(a, b, result document.Value) bool {
	return IsInteger(a) && IsInteger(b) && !IsInteger(result)
}

// Integer returns i as a long if t is long or i needs one, and else as an int.
func Integer(t document.Type, i int64) document.Value {
	if t == document.TypeInt64 {
		return document.Int64(i)
	}
	return document.Int(i)
}

// Add returns a + b.
func Add(a, b document.Value) document.Value {
	switch t := Wider(a.Type(), b.Type()); t {
	case document.TypeDecimal:
		return onDecimals(document.DecimalContext.Add, a, b)
	case document.TypeInt32, document.TypeInt64:
		if sum, ok := AddInts(a.Int(), b.Int()); ok {
			return Integer(t, sum)
		}
	}
	return document.Double(a.AsDouble() + b.AsDouble())
}

// Subtract returns a - b.
func Subtract(a, b document.Value) document.Value {
	switch t := Wider(a.Type(), b.Type()); t {
	case document.TypeDecimal:
		return onDecimals(document.DecimalContext.Sub, a, b)
	case document.TypeInt32, document.TypeInt64:
		if difference, ok := SubtractInts(a.Int(), b.Int()); ok {
			return Integer(t, difference)
		}
	}
	return document.Double(a.AsDouble() - b.AsDouble())
}

// Multiply returns a * b.
func Multiply(a, b document.Value) document.Value {
	switch t := Wider(a.Type(), b.Type()); t {
	case document.TypeDecimal:
		return onDecimals(document.DecimalContext.Mul, a, b)
	case document.TypeInt32, document.TypeInt64:
		if product, ok := MultiplyInts(a.Int(), b.Int()); ok {
			return Integer(t, product)
		}
	}
	return document.Double(a.AsDouble() * b.AsDouble())
}

// Divide returns a / b, which is a decimal if either is and else a double.
func Divide(a, b document.Value) document.Value {
	if Wider(a.Type(), b.Type()) == document.TypeDecimal {
		return onDecimals(quotient, a, b)
	}
	return document.Double(a.AsDouble() / b.AsDouble())
}

// Mod returns the remainder of a / b, with the sign of a. b must not be zero.
func Mod(a, b document.Value) document.Value {
	switch t := Wider(a.Type(), b.Type()); t {
	case document.TypeDecimal:
		return onDecimals(unlimited.Rem, a, b)
	case document.TypeDouble:
		return document.Double(math.Mod(a.AsDouble(), b.AsDouble()))
	default:
		return Integer(t, a.Int()%b.Int())
	}
}

// AddInts returns a + b, and whether it fits.
func AddInts(a, b int64) (int64, bool) {
	sum := a + b
	return sum, (sum > a) == (b > 0)
}

// SubtractInts returns a - b, and whether it fits.
func SubtractInts(a, b int64) (int64, bool) {
	difference := a - b
	return difference, (difference < a) == (b > 0)
}

// MultiplyInts returns a * b, and whether it fits.
func MultiplyInts(a, b int64) (int64, bool) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	high -= uint64(a>>63&b + b>>63&a) // from the unsigned product to the signed one
	return int64(low), int64(high) == int64(low)>>63
}

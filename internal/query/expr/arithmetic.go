package expr

import (
	"math"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/number"
)

var arithmeticOperators = table{
	"$add":      chain(document.Int32(0), number.Add, addToDate),
	"$multiply": chain(document.Int32(1), number.Multiply, refuseFactor),
	"$subtract": binary(subtract),
	"$divide":   division(number.Divide),
	"$mod":      division(number.Mod),
	"$abs":      numeric(abs),
	"$ceil":     rounding(1, number.Ceiling),
	"$floor":    rounding(1, number.Floor),
	"$round":    rounding(2, number.HalfEven),
	"$trunc":    rounding(2, number.TowardZero),
	"$pow":      numericPair(pow),
	"$log":      numericPair(logarithm),
	"$atan2":    numericPair(func(_ *call, y, x value) (value, error) { return number.Atan2(y, x), nil }),

	"$sqrt":  realFunction(number.Sqrt, notNegative),
	"$exp":   realFunction(number.Exp.Of, anyReal),
	"$ln":    realFunction(number.Ln.Of, positive),
	"$log10": realFunction(number.Log10.Of, positive),
	"$sin":   realFunction(number.Sin.Of, finite),
	"$cos":   realFunction(number.Cos.Of, finite),
	"$tan":   realFunction(number.Tan.Of, finite),
	"$asin":  realFunction(number.Asin.Of, unit),
	"$acos":  realFunction(number.Acos.Of, unit),
	"$atan":  realFunction(number.Atan.Of, anyReal),
	"$sinh":  realFunction(number.Sinh.Of, anyReal),
	"$cosh":  realFunction(number.Cosh.Of, anyReal),
	"$tanh":  realFunction(number.Tanh.Of, anyReal),
	"$asinh": realFunction(number.Asinh.Of, anyReal),
	"$acosh": realFunction(number.Acosh.Of, fromOne),
	"$atanh": realFunction(number.Atanh.Of, unit),

	"$degreesToRadians": realFunction(number.Radians, anyReal),
	"$radiansToDegrees": realFunction(number.Degrees, anyReal),

	"$bitAnd": bitwise(0, many, -1, func(a, b int64) int64 { return a & b }),
	"$bitOr":  bitwise(0, many, 0, func(a, b int64) int64 { return a | b }),
	"$bitXor": bitwise(0, many, 0, func(a, b int64) int64 { return a ^ b }),
	"$bitNot": bitwise(1, 1, 0, func(_, b int64) int64 { return ^b }),
}

// chain makes an operator that combines operands from the left: by onNumbers
// while it can, and else by onOthers. A null operand makes the result null.
func chain(identity value, onNumbers func(a, b value) value, onOthers func(c *call, a, b value) (value, error)) operator {
	return listed(0, many, func(c *call) (node, error) {
		return c.fold(c.operands, func(root document.Doc) (value, error) {
			total, sawLong := identity, false
			for i := range c.operands {
				v, err := c.operands[i].eval(root)
				switch {
				case err != nil:
					return value{}, err
				case v.IsNumber() && total.IsNumber():
					total, sawLong = onNumbers(total, v), sawLong || v.Type() == document.TypeInt64
				case v.IsNullish():
					return document.Null, nil
				default:
					if total, err = onOthers(c, total, v); err != nil {
						return value{}, err
					}
				}
			}
			if total.Type() == document.TypeInt64 && !sawLong { // ints may have overflowed only on the way
				return document.Int(total.Int()), nil
			}
			return total, nil
		})
	})
}

func refuseFactor(c *call, _, factor value) (value, error) {
	return value{}, c.needs(dberr.TypeMismatch, "numbers", factor)
}

func isDate(v value) bool { return v.Type() == document.TypeDate }

func addToDate(c *call, total, v value) (value, error) {
	switch {
	case isDate(total) && v.IsNumber():
		return c.moveDate(total, v, number.AddInts)
	case isDate(v) && total.IsNumber():
		return c.moveDate(v, total, number.AddInts)
	case isDate(v):
		return value{}, c.fail(16612, "takes only one date")
	}
	return value{}, c.needs(dberr.TypeMismatch, "numbers or a date", v)
}

func (c *call) moveDate(date, millis value, move func(a, b int64) (int64, bool)) (value, error) {
	step, whole := number.Nearest(millis)
	moved, fits := move(date.Int(), step)
	return c.dateIf(moved, whole && fits)
}

func subtract(c *call, a, b value) (value, error) {
	switch {
	case a.IsNumber() && b.IsNumber():
		return number.Subtract(a, b), nil
	case a.IsNullish() || b.IsNullish():
		return document.Null, nil
	case isDate(a) && isDate(b):
		return document.Int64(a.Int() - b.Int()), nil
	case isDate(a) && b.IsNumber():
		return c.moveDate(a, b, number.SubtractInts)
	}
	return value{}, c.fail(dberr.TypeMismatch, "cannot take %s from %s", b.Type(), a.Type())
}

// numeric makes an operator of a function of a number. Null gives null.
func numeric(f func(c *call, v value) (value, error)) operator {
	return unaryOn("a number", value.IsNumber, f)
}

// numericPair makes an operator of a function of two numbers. Null gives null.
func numericPair(f func(c *call, a, b value) (value, error)) operator {
	return binary(func(c *call, a, b value) (value, error) {
		switch {
		case a.IsNumber() && b.IsNumber():
			return f(c, a, b)
		case a.IsNullish() || b.IsNullish():
			return document.Null, nil
		}
		return value{}, c.fail(dberr.TypeMismatch, "needs numbers, not %s and %s", a.Type(), b.Type())
	})
}

func division(divide func(a, b value) value) operator {
	return numericPair(func(c *call, a, b value) (value, error) {
		if !b.Truthy() {
			return value{}, c.fail(dberr.BadValue, "cannot divide by zero")
		}
		return divide(a, b), nil
	})
}

func abs(c *call, v value) (value, error) {
	magnitude, ok := number.Abs(v)
	if !ok {
		return value{}, c.fail(28680, "of the lowest long does not fit a long")
	}
	return magnitude, nil
}

// rounding makes an operator whose second operand, if it takes one, is a number of decimal places.
func rounding(most int, r number.Rounding) operator {
	return positional(1, most, func(c *call, args []value) (value, error) {
		if v := args[0]; !v.IsNumber() && !v.IsNullish() {
			return value{}, c.needs(51081, "a number", v)
		}
		if anyNullish(args) {
			return document.Null, nil
		}
		places := 0
		if len(args) == 2 {
			var ok bool
			if places, ok = asInt32(args[1]); !ok || places < -20 || places > 100 {
				return value{}, c.needs(51083, "a whole number of places from -20 to 100", args[1])
			}
		}
		rounded, ok := number.Round(args[0], places, r)
		if !ok {
			return value{}, c.fail(51080, "of %d does not fit a long", args[0].Int())
		}
		return rounded, nil
	})
}

// versus compares the number v with i.
func versus(v value, i int32) int { return document.Compare(v, document.Int32(i), nil) }

func pow(c *call, base, exponent value) (value, error) {
	if !base.Truthy() && !notNegative.holds(exponent) {
		return value{}, c.fail(28764, "cannot raise 0 to a negative power")
	}
	return number.Pow(base, exponent), nil
}

func logarithm(c *call, v, base value) (value, error) {
	if !positive.holds(v) {
		return value{}, c.needs(28758, positive.name, v)
	}
	if !positive.holds(base) || versus(base, 1) == 0 {
		return value{}, c.needs(28759, "a positive base other than 1", base)
	}
	return number.Log(v, base), nil
}

// A domain is the numbers that a function is defined on.
type domain struct {
	name     string
	contains func(value) bool
}

// holds admits NaN too, which every function passes on.
func (d domain) holds(v value) bool { return d.contains(v) || v.IsNaN() }

var (
	anyReal     = domain{"a number", value.IsNumber}
	positive    = domain{"a positive number", func(v value) bool { return versus(v, 0) > 0 }}
	notNegative = domain{"a number that is not negative", func(v value) bool { return versus(v, 0) >= 0 }}
	fromOne     = domain{"a number of at least 1", func(v value) bool { return versus(v, 1) >= 0 }}
	unit        = domain{"a number from -1 to 1", func(v value) bool { return versus(v, -1) >= 0 && versus(v, 1) <= 0 }}
	finite      = domain{"a finite number", func(v value) bool {
		return !math.IsInf(v.AsDouble(), 0) || !number.Subtract(v, v).IsNaN() // a finite decimal can exceed every double
	}}
)

func realFunction(f func(value) value, d domain) operator {
	return numeric(func(c *call, v value) (value, error) {
		if !d.holds(v) {
			return value{}, c.needs(50989, d.name, v)
		}
		return f(v), nil
	})
}

func bitwise(least, most int, identity int64, op func(a, b int64) int64) operator {
	return positional(least, most, func(c *call, args []value) (value, error) {
		bits, widest := identity, document.TypeInt32
		for _, v := range args {
			if v.IsNullish() {
				return document.Null, nil
			}
			if !number.IsInteger(v) {
				return value{}, c.needs(dberr.TypeMismatch, "an int or a long", v)
			}
			bits, widest = op(bits, v.Int()), number.Wider(widest, v.Type())
		}
		return number.Integer(widest, bits), nil
	})
}

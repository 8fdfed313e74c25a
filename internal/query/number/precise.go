package number

import (
	"math"
	"sync"

	"github.com/cockroachdb/apd/v3"

	"github.com/tranchedb/tranche/internal/document"
)

// precise is an immutable decimal with digits to spare, so that a chain of
// operations is still right to the 34 that are kept. apd has no trigonometry.
type precise struct{ *apd.Decimal }

const preciseDigits = 80

var (
	working = withPrecision(preciseDigits)
	one     = whole(1)
	two     = whole(2)
)

func whole(i int64) precise { return precise{apd.New(i, 0)} }

func (x precise) add(y precise) precise { return x.with(working.Add, y) }
func (x precise) sub(y precise) precise { return x.with(working.Sub, y) }
func (x precise) mul(y precise) precise { return x.with(working.Mul, y) }
func (x precise) div(y precise) precise { return x.with(working.Quo, y) }
func (x precise) neg() precise          { return precise{new(apd.Decimal).Neg(x.Decimal)} }
func (x precise) abs() precise          { return x.withSignOf(one) }
func (x precise) sqrt() precise         { return x.through(working.Sqrt) }
func (x precise) ln() precise           { return x.through(working.Ln) }

func (x precise) with(op decimalOp, y precise) precise { return precise{op.of(x.Decimal, y.Decimal)} }

func (x precise) through(f func(result, x *apd.Decimal) (apd.Condition, error)) precise {
	return x.with(func(result, x, _ *apd.Decimal) (apd.Condition, error) { return f(result, x) }, x)
}

func (x precise) withSignOf(y precise) precise {
	d := new(apd.Decimal).Set(x.Decimal)
	d.Negative = y.Negative
	return precise{d}
}

func (x precise) value() document.Value {
	if x.IsZero() {
		return document.Decimal(&apd.Decimal{Negative: x.Negative})
	}
	return document.Decimal(x.Decimal)
}

func (x precise) isOrdinary() bool { return x.Form == apd.Finite && !x.IsZero() }

// magnitude returns the number of digits before the point, or minus the zeros after it.
func (x precise) magnitude() int64 { return x.NumDigits() + int64(x.Exponent) }

// likeness returns the double nearest to x that is zero or infinite only if x is.
func (x precise) likeness() float64 {
	f := document.Decimal(x.Decimal).AsDouble()
	if x.isOrdinary() {
		return math.Copysign(min(max(math.Abs(f), math.SmallestNonzeroFloat64), math.MaxFloat64), f)
	}
	return f
}

// isTiny reports whether x squared is lost beside 1, so that an odd function
// with slope 1 leaves x as it is. Computing it would cancel every digit.
func (x precise) isTiny() bool { return x.magnitude() < -preciseDigits/4 }

// series sums terms, each made from the one before, until they no longer count.
func series(first precise, next func(term precise, k int64) precise) precise {
	sum := first
	for k, term := int64(1), first; term.isOrdinary() && term.magnitude() > first.magnitude()-preciseDigits; k++ {
		term = next(term, k)
		sum = sum.add(term)
	}
	return sum
}

func (x precise) exp() precise {
	// Beyond this, the result is out of decimal128's range either way.
	if limit := whole(20000); x.abs().Cmp(limit.Decimal) > 0 {
		x = limit.withSignOf(x)
	}
	const halvings = 16
	x = x.div(whole(1 << halvings))
	power := series(one, func(term precise, k int64) precise { return term.mul(x).div(whole(k)) })
	for range halvings {
		power = power.mul(power)
	}
	return power
}

func (x precise) log10() precise {
	if reduced, _ := new(apd.Decimal).Reduce(x.Decimal); reduced.Coeff.Cmp(&one.Coeff) == 0 {
		return whole(int64(reduced.Exponent))
	}
	return x.ln().div(whole(10).ln())
}

func (x precise) pow(y precise) document.Value {
	parity := y.with(unlimited.Rem, two).abs()
	odd := parity.Cmp(one.Decimal) == 0
	if x.Negative && !odd && !parity.IsZero() {
		return special(math.NaN())
	}
	power := x.abs().ln().mul(y).exp()
	if x.Negative && odd {
		power = power.neg()
	}
	return power.value()
}

// pi has enough digits to reduce the largest decimal to one turn. It comes
// from Machin's formula, in fixed point.
var pi = sync.OnceValue(func() precise {
	const digits = 6400
	arccot := func(factor, n int64) *apd.BigInt {
		var sum, term apd.BigInt
		power := powerOfTen(digits)
		power.Mul(power, apd.NewBigInt(factor*n))
		for k := int64(1); power.Sign() != 0; k += 2 {
			power.Quo(power, apd.NewBigInt(-n*n))
			sum.Sub(&sum, term.Quo(power, apd.NewBigInt(k)))
		}
		return &sum
	}
	sum := arccot(16, 5)
	return precise{apd.NewWithBigInt(sum.Sub(sum, arccot(4, 239)), -digits)}
})

// wave sums the series of the sine if it starts at the first power, and of the cosine at the zeroth.
func (x precise) wave(start int64) precise {
	if x.magnitude() > 1 {
		x = x.with(unlimited.Rem, pi().with(unlimited.Mul, two)).mul(one)
	}
	first, step := one, x.mul(x).neg()
	if start == 1 {
		first = x
	}
	return series(first, func(term precise, k int64) precise {
		n := 2*k + start
		return term.mul(step).div(whole(n * (n - 1)))
	})
}

func (x precise) sin() precise { return x.wave(1) }
func (x precise) cos() precise { return x.wave(0) }
func (x precise) tan() precise { return x.sin().div(x.cos()) }

func (x precise) atan() precise {
	// Halve the angle until the series is short.
	const halvings = 4
	for range halvings {
		x = x.div(one.add(one.add(x.mul(x)).sqrt()))
	}
	step := x.mul(x).neg()
	return series(x, func(term precise, k int64) precise {
		return term.mul(step).mul(whole(2*k - 1)).div(whole(2*k + 1))
	}).mul(whole(1 << halvings))
}

func (x precise) asin() precise {
	return x.div(one.add(one.sub(x.mul(x)).sqrt())).atan().mul(two)
}

func (x precise) acos() precise {
	if x.Cmp(one.Decimal) == 0 {
		return whole(0)
	}
	return pi().div(two).sub(x.asin())
}

func (x precise) sinh() precise {
	if x.isTiny() {
		return x
	}
	return x.exp().sub(x.neg().exp()).div(two)
}

func (x precise) cosh() precise { return x.exp().add(x.neg().exp()).div(two) }
func (x precise) tanh() precise { return x.sinh().div(x.cosh()) }

func (x precise) asinh() precise {
	if x.isTiny() {
		return x
	}
	return x.abs().add(x.mul(x).add(one).sqrt()).ln().withSignOf(x)
}

func (x precise) acosh() precise { return x.add(x.mul(x).sub(one).sqrt()).ln() }

func (x precise) atanh() precise {
	if x.isTiny() {
		return x
	}
	return one.add(x.abs()).div(one.sub(x.abs())).ln().div(two).withSignOf(x)
}

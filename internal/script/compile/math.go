package compile

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/dop251/goja/ftoa"

	"github.com/tranchedb/tranche/internal/script/lang"
)

var mathFunctions = map[string]builtin{
	"Math.abs": unary(math.Abs), "Math.floor": unary(math.Floor), "Math.ceil": unary(math.Ceil), "Math.trunc": unary(math.Trunc),
	"Math.round": unary(roundHalfUp), "Math.sign": unary(sign), "Math.sqrt": unary(math.Sqrt), "Math.cbrt": unary(math.Cbrt),
	"Math.exp": unary(math.Exp), "Math.expm1": unary(math.Expm1), "Math.log": unary(math.Log), "Math.log1p": unary(math.Log1p),
	"Math.log2": unary(math.Log2), "Math.log10": unary(lang.Log10),
	"Math.sin": unary(math.Sin), "Math.cos": unary(math.Cos), "Math.tan": unary(math.Tan),
	"Math.asin": unary(math.Asin), "Math.acos": unary(math.Acos), "Math.atan": unary(math.Atan),
	"Math.sinh": unary(math.Sinh), "Math.cosh": unary(math.Cosh), "Math.tanh": unary(math.Tanh),
	"Math.atan2": dyadic(math.Atan2), "Math.pow": dyadic(power),
	"Math.imul":   dyadic(func(x, y float64) float64 { return float64(lang.ToInt32(x) * lang.ToInt32(y)) }),
	"Math.max":    extreme(math.Inf(-1), func(x, y float64) float64 { return max(x, y) }),
	"Math.min":    extreme(math.Inf(1), func(x, y float64) float64 { return min(x, y) }),
	"Math.hypot":  hypot,
	"Math.random": func(*Machine, value, arguments) value { return number(rand.Float64()) },

	"Number": func(m *Machine, _ value, args arguments) value {
		if len(args) == 0 {
			return number(0)
		}
		return number(m.toNumber(args[0]))
	},
	"isNaN":    func(m *Machine, _ value, args arguments) value { return boolean(math.IsNaN(m.toNumber(args.at(0)))) },
	"isFinite": func(m *Machine, _ value, args arguments) value { return boolean(finite(m.toNumber(args.at(0)))) },

	"Number.isNaN":     numberTest(math.IsNaN),
	"Number.isFinite":  numberTest(finite),
	"Number.isInteger": numberTest(func(f float64) bool { return finite(f) && f == math.Trunc(f) }),

	"parseInt": parseInt, "Number.parseInt": parseInt, "parseFloat": parseFloat, "Number.parseFloat": parseFloat,
}

var numberMethods = map[string]builtin{
	"valueOf":       valueOfMethod,
	"toFixed":       formatting(ftoa.ModeFixed, 0, 0),
	"toPrecision":   formatting(ftoa.ModePrecision, 1, 0),
	"toExponential": formatting(ftoa.ModeExponential, 0, 1),
	"toString": func(m *Machine, this value, args arguments) value {
		radix := m.integerOr(args.at(0), 10)
		if radix == 10 {
			return str(m.toString(this))
		}
		if radix < 2 || radix > 36 || math.Abs(this.num) > 1<<53 || this.num != math.Trunc(this.num) {
			panic(giveUp("this number in this radix"))
		}
		return m.keep(strconv.AppendInt(m.reserve(65), int64(this.num), radix))
	},
}

func formatting(mode ftoa.FToStrMode, least, extra int) builtin {
	return func(m *Machine, this value, args arguments) value {
		digits := m.toInteger(args.at(0))
		if digits < least || digits > 100 || mode != ftoa.ModeFixed && args.at(0).kind == kindUndefined {
			panic(giveUp("this number of digits"))
		}
		if !finite(this.num) {
			return str(m.toString(this))
		}
		return m.formatNumber(this.num, mode, digits+extra)
	}
}

// integerOr converts an argument that has a default.
func (m *Machine) integerOr(v value, fallback int) int {
	if v.kind == kindUndefined {
		return fallback
	}
	return m.toInteger(v)
}

func finite(f float64) bool { return f-f == 0 }

func unary(f func(float64) float64) builtin {
	return func(m *Machine, _ value, args arguments) value { return number(f(m.toNumber(args.at(0)))) }
}

func dyadic(f func(x, y float64) float64) builtin {
	return func(m *Machine, _ value, args arguments) value {
		return number(f(m.toNumber(args.at(0)), m.toNumber(args.at(1))))
	}
}

func extreme(start float64, pick func(x, y float64) float64) builtin {
	return func(m *Machine, _ value, args arguments) value {
		best := start
		for _, arg := range args {
			best = pick(best, m.toNumber(arg))
		}
		return number(best)
	}
}

func numberTest(test func(float64) bool) builtin {
	return func(_ *Machine, _ value, args arguments) value {
		return boolean(args.at(0).kind == kindNumber && test(args[0].num))
	}
}

func roundHalfUp(f float64) float64 {
	whole := math.Floor(f)
	if f-whole >= 0.5 {
		whole++
	}
	return math.Copysign(whole, f)
}

func sign(f float64) float64 {
	if f == 0 || f != f {
		return f
	}
	return math.Copysign(1, f)
}

// hypot scales and compensates as the interpreter does, to round alike.
func hypot(m *Machine, _ value, args arguments) value {
	largest := 0.0
	for _, arg := range args {
		largest = max(largest, math.Abs(m.toNumber(arg)))
	}
	if !finite(largest) {
		panic(giveUp("Math.hypot of a number that is not finite"))
	}
	if largest == 0 {
		return number(0)
	}
	var sum, lost float64
	for _, arg := range args {
		x := math.Abs(m.toNumber(arg)) / largest
		term := x*x - lost
		next := sum + term
		sum, lost = next, next-sum-term
	}
	return number(math.Sqrt(sum) * largest)
}

func parseFloat(m *Machine, _ value, args arguments) value {
	if f, size := decimalPrefix(m.numeral(m.toString(args.at(0)))); size > 0 {
		return number(f)
	}
	return number(math.NaN())
}

func parseInt(m *Machine, _ value, args arguments) value {
	s, radix := m.numeral(m.toString(args.at(0))), int(m.toInt32(args.at(1)))
	if radix == 0 {
		radix = 10
	}
	digits, negative := strings.CutPrefix(s, "-")
	if !negative {
		digits = strings.TrimPrefix(s, "+")
	}
	n, count := 0.0, 0
	for ; count < len(digits) && radix >= 2 && radix <= 36; count++ {
		digit := strings.IndexByte("0123456789abcdefghijklmnopqrstuvwxyz"[:radix], lower(digits[count]))
		if digit < 0 {
			break
		}
		n = n*float64(radix) + float64(digit)
	}
	switch {
	case count == 0:
		return number(math.NaN())
	case n >= 1<<53 || negative && n == 0:
		panic(giveUp("parseInt beyond the exact integers"))
	case negative:
		return number(-n)
	}
	return number(n)
}

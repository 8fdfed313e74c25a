package document

import (
	"encoding/binary"
	"math"
	"math/big"
	"strconv"

	"github.com/cockroachdb/apd/v3"
)

// The IEEE 754 decimal128 format, in its binary-integer encoding.
const (
	decimalDigits  = 34
	decimalBias    = 6176
	decimalMaxExp  = 6111 // of the coefficient read as an integer
	decimalSignBit = 1 << 63
	decimalNaN     = 0x1F << 58
	decimalInf     = 0x1E << 58
	decimalExpBit  = 49
)

// DecimalContext rounds as decimal128 does and traps nothing. It is read-only.
var DecimalContext = &apd.Context{
	Precision:   decimalDigits,
	MaxExponent: decimalMaxExp + decimalDigits - 1,
	MinExponent: -decimalBias + decimalDigits - 1,
	Rounding:    apd.RoundHalfEven,
}

// Decimal returns d rounded to a decimal128 value.
func Decimal(d *apd.Decimal) Value {
	var r apd.Decimal
	if _, err := DecimalContext.Round(&r, d); err != nil { // the exponent is beyond even apd's range
		r = apd.Decimal{Negative: d.Negative, Exponent: -decimalBias}
		if d.Exponent > 0 {
			r.Form = apd.Infinite
		}
	}
	var high, low uint64
	switch r.Form {
	case apd.Finite:
		coefficient := r.Coeff.MathBigInt()
		if excess := int64(r.Exponent) - decimalMaxExp; excess > 0 {
			coefficient.Mul(coefficient, new(big.Int).Exp(big.NewInt(10), big.NewInt(excess), nil))
		}
		var raw [16]byte
		coefficient.FillBytes(raw[:])
		exponent := min(max(r.Exponent, -decimalBias), decimalMaxExp)
		high = binary.BigEndian.Uint64(raw[:]) | uint64(exponent+decimalBias)<<decimalExpBit
		low = binary.BigEndian.Uint64(raw[8:])
	case apd.Infinite:
		high = decimalInf
	default:
		high = decimalNaN
	}
	if r.Negative {
		high |= decimalSignBit
	}
	payload := binary.LittleEndian.AppendUint64(make([]byte, 0, 16), low)
	return pointing(TypeDecimal, binary.LittleEndian.AppendUint64(payload, high))
}

// AsDecimal returns the exact value of any number.
func (v Value) AsDecimal() *apd.Decimal {
	switch v.typ {
	case TypeDecimal:
		p := v.payload()
		return decodeDecimal(binary.LittleEndian.Uint64(p[8:]), binary.LittleEndian.Uint64(p))
	case TypeDouble:
		return exactDecimal(v.Double())
	default:
		return apd.New(v.Int(), 0)
	}
}

func decodeDecimal(high, low uint64) *apd.Decimal {
	d := &apd.Decimal{Negative: high&decimalSignBit != 0}
	switch {
	case high&decimalNaN == decimalNaN:
		d.Form = apd.NaN
	case high&decimalNaN == decimalInf:
		d.Form = apd.Infinite
	case high>>61&3 == 3: // a coefficient too large to be canonical reads as zero
		d.Exponent = int32(high>>(decimalExpBit-2)&0x3FFF) - decimalBias
	default:
		d.Exponent = int32(high>>decimalExpBit&0x3FFF) - decimalBias
		var raw [16]byte
		binary.BigEndian.PutUint64(raw[:], high&(1<<decimalExpBit-1))
		binary.BigEndian.PutUint64(raw[8:], low)
		if d.Coeff.SetBytes(raw[:]); d.NumDigits() > decimalDigits {
			d.Coeff.SetInt64(0)
		}
	}
	return d
}

func exactDecimal(f float64) *apd.Decimal {
	d := &apd.Decimal{Negative: math.Signbit(f)}
	switch {
	case math.IsNaN(f):
		return &apd.Decimal{Form: apd.NaN}
	case math.IsInf(f, 0):
		d.Form = apd.Infinite
		return d
	}
	// The denominator is 2^k, and n / 2^k = n * 5^k / 10^k.
	ratio := new(big.Rat).SetFloat64(math.Abs(f))
	k := int64(ratio.Denom().BitLen() - 1)
	scale := new(big.Int).Exp(big.NewInt(5), big.NewInt(k), nil)
	d.Coeff.SetMathBigInt(scale.Mul(scale, ratio.Num()))
	d.Exponent = int32(-k)
	return d
}

func nearestDouble(d *apd.Decimal) float64 {
	if d.Form == apd.NaN {
		return math.NaN()
	}
	f, _ := strconv.ParseFloat(d.String(), 64) // out of range, it returns the infinity that we want
	return f
}

package number

import (
	"math/bits"

	"github.com/cockroachdb/apd/v3"

	"github.com/tranchedb/tranche/internal/document"
)

// Sum is a running total. Integers add up exactly and doubles with twice their
// precision, so the order of the terms hardly matters. The zero Sum is the int 0.
type Sum struct {
	high    int64 // high and low are the 128-bit total of the ints and longs
	low     uint64
	doubles compensated
	decimal *apd.Decimal // nil until a decimal is added
	widest  document.Type
}

// compensated is a sum of doubles with the error that rounding it has made.
type compensated struct{ sum, lost float64 }

func (c *compensated) add(f float64) {
	sum := c.sum + f
	if isFinite(sum) {
		taken := sum - c.sum
		c.lost += (c.sum - (sum - taken)) + (f - taken)
	}
	c.sum = sum
}

// Add adds v if it is a number, and reports whether it is.
func (s *Sum) Add(v document.Value) bool {
	switch v.Type() {
	case document.TypeInt32, document.TypeInt64:
		s.addInteger(v.Int()>>63, uint64(v.Int()))
	case document.TypeDouble:
		s.doubles.add(v.Double())
	case document.TypeDecimal:
		if s.decimal == nil {
			s.decimal = new(apd.Decimal)
		}
		s.decimal = decimalOp(document.DecimalContext.Add).of(s.decimal, v.AsDecimal())
	default:
		return false
	}
	if s.widest != v.Type() {
		s.widest = Wider(s.widest, v.Type())
	}
	return true
}

func (s *Sum) addInteger(high int64, low uint64) {
	var carry uint64
	s.low, carry = bits.Add64(s.low, low, 0)
	s.high += high + int64(carry)
}

// Partial returns the whole state of s, for Merge. A total that one number
// holds exactly, the common case, is just that number.
func (s *Sum) Partial() document.Value {
	if total, ok := s.integer(); ok {
		return total
	}
	if s.widest == document.TypeDouble && s.high == 0 && s.low == 0 && s.doubles.lost == 0 {
		return document.Double(s.doubles.sum)
	}
	decimal := document.Null
	if s.decimal != nil {
		decimal = document.Decimal(s.decimal)
	}
	return document.ArrayOf(document.Int(int64(s.widest)), document.Int(s.high), document.Int(int64(s.low)),
		document.Double(s.doubles.sum), document.Double(s.doubles.lost), decimal)
}

// Merge adds the terms of the Sum that partial came from.
func (s *Sum) Merge(partial document.Value) {
	if s.Add(partial) {
		return
	}
	var parts [6]document.Value
	fields := partial.Doc().Fields()
	for i := range parts {
		_, parts[i], _ = fields.Next()
	}
	s.widest = Wider(s.widest, document.Type(parts[0].Int()))
	s.addInteger(parts[1].Int(), uint64(parts[2].Int()))
	s.doubles.add(parts[3].Double())
	s.doubles.add(parts[4].Double())
	s.Add(parts[5])
}

// integer returns the total if it has the very type of its widest term.
func (s *Sum) integer() (document.Value, bool) {
	total := Integer(s.widest, int64(s.low))
	return total, s.fitsLong() && total.Type() == Wider(s.widest, document.TypeInt32)
}

func (s *Sum) fitsLong() bool { return s.high == int64(s.low)>>63 }

// Total returns the sum.
func (s *Sum) Total() document.Value {
	if s.decimal == nil && s.widest != document.TypeDouble && s.fitsLong() {
		return Integer(s.widest, int64(s.low))
	}
	// Each of these three pieces of the integer total is exactly a double.
	all := s.doubles
	all.add(float64(s.high-int64(s.low)>>63) * (1 << 64))
	all.add(float64(int64(s.low)>>32) * (1 << 32))
	all.add(float64(uint32(s.low)))
	total := compensated{sum: all.sum}
	total.add(all.lost)
	if s.decimal == nil {
		return document.Double(total.sum)
	}
	exact := func(f float64) document.Value { return document.Decimal(document.Double(f).AsDecimal()) }
	return Add(document.Decimal(s.decimal), Add(exact(total.sum), exact(total.lost)))
}

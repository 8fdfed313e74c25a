package query

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
)

// How many of the chosen bits must be in the wanted state.
const (
	allBits = true
	anyBit  = false
)

// A maskByte is the chosen bits of one byte. A mask lists only the bytes that
// have some, since one position may lie billions of bits out.
type maskByte struct {
	index int
	bits  byte
}

func bitTest(all, set bool) func(parser, clause) (node, error) {
	return func(_ parser, c clause) (node, error) {
		mask, ok := parseMask(c.operand)
		if !ok {
			return nil, c.invalid("a whole number, binary data or an array of bit positions, none of them negative")
		}
		return c.condition(&classTest{[]document.Class{document.ClassNumber, document.ClassBinary}, func(v document.Value) bool {
			var data []byte
			number, ok := v.AsInt()
			if v.Type() == document.TypeBinary {
				_, data = v.Binary()
			} else if !ok {
				return false
			}
			// All bits are as wanted unless one is not; any is unless none is.
			return all != slices.ContainsFunc(mask, func(m maskByte) bool {
				b := byte(number >> min(8*m.index, 63)) // a number's sign extends forever
				if m.index < len(data) {
					b = data[m.index]
				}
				if set == all {
					b = ^b
				}
				return b&m.bits != 0
			})
		}}), nil
	}
}

func parseMask(v document.Value) (mask []maskByte, ok bool) {
	switch v.Type() {
	case document.TypeArray:
		for element := range v.Doc().Values() {
			position, ok := element.AsInt()
			if !ok || position < 0 || position > math.MaxInt32 {
				return nil, false
			}
			mask = append(mask, maskByte{int(position / 8), 1 << (position % 8)})
		}
	case document.TypeBinary:
		_, data := v.Binary()
		for i, b := range data {
			if b != 0 {
				mask = append(mask, maskByte{i, b})
			}
		}
	default:
		number, ok := v.AsInt()
		if !ok || number < 0 {
			return nil, false
		}
		for i := 0; 8*i < bits.Len64(uint64(number)); i++ {
			mask = append(mask, maskByte{i, byte(number >> (8 * i))})
		}
	}
	return mask, true
}

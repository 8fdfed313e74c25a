// Package columnar holds one top-level field of neighbouring documents as a
// dictionary of its distinct values and a code for each document.
//
// Values are distinct by type and bytes, so 1 and 1.0 have different codes, as
// do null and a missing field, and a column loses nothing.
package columnar

import (
	"sync"
	"unsafe"

	"github.com/tranchedb/tranche/internal/document"
)

// MaxRows is the most documents in a column.
const MaxRows = 4096

// A Column never changes, and is safe for concurrent use.
type Column struct {
	// Codes has each row's place in the dictionary.
	Codes []uint16
	// data has each value's type and payload, from its offset to the next, and then padding.
	data    []byte
	offsets []uint32
	widest  int // the most bytes that a value takes in data

	measure  sync.Once
	min, max document.Value
	ranged   bool
}

// padding lets a short value be copied as a block of fixed size.
const padding = 16

// Distinct returns the number of values in the dictionary.
func (c *Column) Distinct() int { return len(c.offsets) - 1 }

// Value returns the value that has the given code.
func (c *Column) Value(code uint16) document.Value {
	stored := c.data[c.offsets[code]:]
	v, _ := document.ReadPayload(document.Type(stored[0]), stored[1:])
	return v
}

// Size returns the number of bytes that c holds.
func (c *Column) Size() int {
	return int(unsafe.Sizeof(*c)) + 2*cap(c.Codes) + cap(c.data) + 4*cap(c.offsets)
}

// Range returns the least and the greatest value without a collation, taking a
// missing one for null. It returns false if some value is an array or undefined,
// which filters match in ways of their own.
func (c *Column) Range() (least, greatest document.Value, ok bool) {
	c.measure.Do(func() { // not while building, since most columns are never filtered
		c.min, c.max = document.MaxKey, document.MinKey
		for code := range c.Distinct() {
			v := c.Value(uint16(code))
			switch v.Type() {
			case document.TypeArray, document.TypeUndefined:
				return
			case document.TypeMissing:
				v = document.Null
			}
			if document.Compare(v, c.max, nil) > 0 {
				c.max = v
			}
			if document.Compare(v, c.min, nil) < 0 {
				c.min = v
			}
		}
		c.ranged = true
	})
	return c.min, c.max, c.ranged
}

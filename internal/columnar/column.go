// Package columnar holds one top-level field of neighbouring documents as a
// dictionary of its distinct values and a code for each document.
//
// Values are distinct by type and bytes, so 1 and 1.0 have different codes, as
// do null and a missing field, and a column loses nothing.
package columnar

import (
	"encoding/binary"
	"slices"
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

// A Joiner puts some columns of a row together again, as a document with just those fields.
type Joiner struct {
	fields []joined
	buf    []byte
}

type joined struct {
	column int
	name   []byte // with its NUL, and padding as spare capacity
}

// NewJoiner returns a joiner of the columns at the given positions among those called names.
func NewJoiner(names []string, positions []int) *Joiner {
	j := &Joiner{buf: make([]byte, 256)}
	for _, i := range positions {
		j.fields = append(j.fields, joined{i, slices.Grow([]byte(names[i]+"\x00"), padding)})
	}
	return j
}

// Doc returns the document of a row, which is valid until the next call.
func (j *Joiner) Doc(columns []*Column, row uint16) document.Doc {
	buf, n := j.buf, 4
	for i := range j.fields {
		f := &j.fields[i]
		c := columns[f.column]
		code := int(c.Codes[row])
		stored := c.data[c.offsets[code]:c.offsets[code+1]]
		if document.Type(stored[0]) == document.TypeMissing {
			continue
		}
		if need := n + len(f.name) + len(stored) + padding; need > len(buf) {
			buf = append(buf, make([]byte, need)...)
			j.buf = buf
		}
		buf[n] = stored[0]
		n = put(buf, put(buf, n+1, f.name), stored[1:])
	}
	buf[n] = 0
	binary.LittleEndian.PutUint32(buf, uint32(n+1))
	return buf[:n+1]
}

// put copies src to dst[at:], and returns where it ends. Both have padding to spare.
func put(dst []byte, at int, src []byte) int {
	if len(src) <= padding {
		block := [padding]byte(src[:padding])
		*(*[padding]byte)(dst[at:]) = block
	} else {
		copy(dst[at:], src)
	}
	return at + len(src)
}

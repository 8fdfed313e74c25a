package document

import (
	"encoding/binary"
	"slices"
	"strconv"
)

// Builder writes one document, field by field. The zero Builder is ready for
// use. While an array is open, field names are ignored and positions are
// written in their place. Names must not contain a NUL byte.
type Builder struct {
	buf     []byte
	current level
	outer   []level
}

// A level is a document or array that is still open.
type level struct {
	start int // where its length goes
	count int
	array bool
}

// Build returns an empty builder, for use in a chain of calls.
func Build() *Builder { return &Builder{} }

// Reset starts a new document in the same memory, overwriting the last one.
func (b *Builder) Reset() *Builder {
	b.buf, b.current, b.outer = b.buf[:0], level{}, b.outer[:0]
	return b
}

// ResetArray is Reset for building an array, which Value then returns.
func (b *Builder) ResetArray() *Builder {
	b.Reset().current.array = true
	return b
}

// Grow makes room for n more bytes.
func (b *Builder) Grow(n int) *Builder {
	b.buf = slices.Grow(b.buf, n)
	return b
}

func (b *Builder) begin() {
	if len(b.buf) == 0 {
		if b.buf == nil {
			b.buf = make([]byte, 0, 64)
		}
		b.buf = append(b.buf, 0, 0, 0, 0)
	}
}

func (b *Builder) header(t Type, name string) {
	b.begin()
	b.buf = append(b.buf, byte(t))
	if b.current.array {
		b.buf = strconv.AppendInt(b.buf, int64(b.current.count), 10)
	} else {
		b.buf = append(b.buf, name...)
	}
	b.buf = append(b.buf, 0)
	b.current.count++
}

// Add writes a field. A missing value is left out of a document and becomes
// null in an array.
func (b *Builder) Add(name string, v Value) *Builder {
	if v.IsMissing() {
		if !b.current.array {
			return b
		}
		v = Null
	}
	b.header(v.typ, name)
	b.buf = v.AppendPayload(b.buf)
	return b
}

// Push writes the next element of the open array.
func (b *Builder) Push(v Value) *Builder { return b.Add("", v) }

// Str writes a string field.
func (b *Builder) Str(name, s string) *Builder { return b.Add(name, String(s)) }

// Int writes an int field, or a long if i needs one.
func (b *Builder) Int(name string, i int64) *Builder { return b.Add(name, Int(i)) }

// Bool writes a bool field.
func (b *Builder) Bool(name string, v bool) *Builder { return b.Add(name, Bool(v)) }

// Object writes d as a field, unless d is nil.
func (b *Builder) Object(name string, d Doc) *Builder {
	if d == nil {
		return b
	}
	return b.Add(name, Object(d))
}

// Concat writes every field of d.
func (b *Builder) Concat(d Doc) *Builder {
	for name, v := range d.All() {
		b.Add(name, v)
	}
	return b
}

// OpenObject starts a nested document, which End closes.
func (b *Builder) OpenObject(name string) *Builder { return b.open(TypeObject, name) }

// OpenArray starts a nested array, which End closes.
func (b *Builder) OpenArray(name string) *Builder { return b.open(TypeArray, name) }

func (b *Builder) open(t Type, name string) *Builder {
	b.header(t, name)
	b.outer = append(b.outer, b.current)
	b.current = level{start: len(b.buf), array: t == TypeArray}
	b.buf = append(b.buf, 0, 0, 0, 0)
	return b
}

// End closes the innermost nested document or array.
func (b *Builder) End() *Builder {
	b.seal()
	last := len(b.outer) - 1
	b.current, b.outer = b.outer[last], b.outer[:last]
	return b
}

func (b *Builder) seal() {
	b.buf = append(b.buf, 0)
	binary.LittleEndian.PutUint32(b.buf[b.current.start:], uint32(len(b.buf)-b.current.start))
}

// Size returns the number of bytes written so far.
func (b *Builder) Size() int { return len(b.buf) }

// Count returns the number of fields in the innermost open document or array.
func (b *Builder) Count() int { return b.current.count }

// Doc closes whatever is open and returns the document, which is valid until
// Reset. Nothing more may be written before then.
func (b *Builder) Doc() Doc {
	b.begin()
	for len(b.outer) > 0 {
		b.End()
	}
	b.seal()
	return b.buf
}

// Value is Doc for callers that want an object value, or after ResetArray an array.
func (b *Builder) Value() Value {
	d := b.Doc()
	if b.current.array {
		return Array(d)
	}
	return Object(d)
}

// ArrayOf returns a new array of the given values.
func ArrayOf(values ...Value) Value {
	b := Build().ResetArray()
	for _, v := range values {
		b.Push(v)
	}
	return b.Value()
}

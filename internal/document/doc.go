package document

import (
	"bytes"
	"iter"
)

// MaxSize is the size of the largest document that can be stored or returned.
const MaxSize = 16 << 20

// Doc is a well-formed BSON document. A nil Doc reads as an empty one.
type Doc []byte

// Empty returns the document with no fields.
func Empty() Doc { return Doc{5, 0, 0, 0, 0} }

// IsEmpty reports whether d has no fields.
func (d Doc) IsEmpty() bool { return len(d) <= 5 }

// Clone returns a copy of d.
func (d Doc) Clone() Doc { return bytes.Clone(d) }

// Get returns the first field called name, or Missing.
func (d Doc) Get(name string) Value {
	for i := 4; i < len(d)-1; {
		t := Type(d[i])
		start := i + 1
		i = d.endOfName(start) + 1
		if i-1-start == len(name) && string(d[start:i-1]) == name {
			v, _ := ReadPayload(t, d[i:])
			return v
		}
		if l := layouts[t]; l.prefixed {
			i += int(l.fixed) + length(d[i:])
		} else if t == TypeRegex {
			i += regexSize(d[i:])
		} else {
			i += int(l.fixed)
		}
	}
	return Missing
}

// Lookup follows path through nested objects. It does not enter arrays.
func (d Doc) Lookup(path ...string) Value {
	v := Object(d)
	for _, name := range path {
		if v.typ != TypeObject {
			return Missing
		}
		v = v.Doc().Get(name)
	}
	return v
}

// endOfName returns the position of the NUL that ends the name at i. Names are
// short, so a loop beats bytes.IndexByte.
func (d Doc) endOfName(i int) int {
	for d[i] != 0 {
		i++
	}
	return i
}

// First returns the first field of d, or Missing if there is none.
func (d Doc) First() (string, Value) {
	fields := d.Fields()
	name, v, _ := fields.Next()
	return name, v
}

// Len counts the fields of d.
func (d Doc) Len() int {
	n := 0
	for range d.All() {
		n++
	}
	return n
}

// At returns the value at position i, or Missing.
func (d Doc) At(i int) Value {
	for v := range d.Values() {
		if i == 0 {
			return v
		}
		i--
	}
	return Missing
}

// All yields the names and values of d in order.
func (d Doc) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for fields := d.Fields(); ; {
			if name, v, ok := fields.Next(); !ok || !yield(name, v) {
				return
			}
		}
	}
}

// Values yields the values of d in order: for an array, its elements.
func (d Doc) Values() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for fields := d.Fields(); ; {
			if _, v, ok := fields.Next(); !ok || !yield(v) {
				return
			}
		}
	}
}

// Fields steps through a document, for callers that cannot use All.
type Fields struct {
	doc Doc
	pos int
}

// Fields returns a position before the first field of d.
func (d Doc) Fields() Fields { return Fields{doc: d, pos: 4} }

// Next returns the next field, or false after the last.
func (f *Fields) Next() (name string, v Value, ok bool) {
	d, i := f.doc, f.pos
	if i >= len(d)-1 {
		return "", Missing, false
	}
	end := d.endOfName(i + 1)
	v, size := ReadPayload(Type(d[i]), d[end+1:])
	f.pos = end + 1 + size
	return aliasString(d[i+1 : end]), v, true
}

// Cut splits the document that starts b from the bytes that follow it.
func Cut(b []byte) (first Doc, rest []byte) {
	n := length(b)
	return Doc(b[:n:n]), b[n:]
}

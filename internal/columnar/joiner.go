package columnar

import (
	"encoding/binary"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
)

// A Joiner puts some columns of a row together again, as a document with just those fields.
type Joiner struct {
	fields []joined
	buf    []byte
}

type joined struct {
	position int
	header   []byte // room for the type, then the name and its NUL; padding is spare capacity
	// These are of the column in use.
	codes   []uint16
	offsets []uint32
	data    []byte
}

// NewJoiner returns a joiner of the columns at the given positions among those called names.
func NewJoiner(names []string, positions []int) *Joiner {
	j := &Joiner{}
	for _, i := range positions {
		j.fields = append(j.fields, joined{position: i, header: slices.Grow([]byte("?"+names[i]+"\x00"), padding)})
	}
	return j
}

// Use says which columns the next rows are of.
func (j *Joiner) Use(columns []*Column) {
	size := len(document.Empty()) + padding
	for i := range j.fields {
		f := &j.fields[i]
		c := columns[f.position]
		f.codes, f.offsets, f.data = c.Codes, c.offsets, c.data
		size += len(f.header) + c.widest
	}
	j.buf = slices.Grow(j.buf[:0], size)[:size]
}

// Doc returns the document of a row, which is valid until the next call.
func (j *Joiner) Doc(row uint16) document.Doc {
	// Moving a block of fixed size is much cheaper than calling copy.
	type block = [padding]byte
	buf, n := j.buf, 4
	for i := range j.fields {
		f := &j.fields[i]
		code := int(f.codes[row])
		end, start := int(f.offsets[code+1]), int(f.offsets[code])+1
		t := f.data[start-1]
		if document.Type(t) == document.TypeMissing {
			continue
		}
		at := n + len(f.header)
		if len(f.header) <= padding && end-start <= padding {
			header, payload := block(f.header[:padding]), block(f.data[start:start+padding])
			*(*block)(buf[n : n+padding]), *(*block)(buf[at : at+padding]) = header, payload
		} else {
			copy(buf[n:], f.header)
			copy(buf[at:], f.data[start:end])
		}
		buf[n], n = t, at+end-start
	}
	buf[n] = 0
	binary.LittleEndian.PutUint32(buf, uint32(n+1))
	return buf[:n+1]
}

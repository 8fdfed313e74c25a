package compile

import (
	"encoding/binary"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
)

const (
	maxPicked    = 64  // names: the bits of picker.found
	maxPredicted = 128 // positions
)

// A picker finds the fields of one document after another, by the slots of
// their names. It walks a document at most once and only as far as it must,
// expecting each field to have the type and name that the last one there had.
type picker struct {
	names    []string
	expected []header // by position

	doc          document.Doc
	at, position int // of the first field not yet passed
	found        uint64
	places       [maxPicked]place
}

// A header is the bytes of a field before its value.
type header struct {
	word, mask uint64 // the first eight of them
	bytes      []byte
	bit        uint64 // of its slot, or 0
	slot       uint8
	typ        document.Type
	// The value takes size bytes, or more by the length that starts it. If size is -1, it is read to find out.
	size     int
	prefixed bool
}

type place struct {
	at  int32
	typ document.Type
}

// pick returns the slot of a name, or -1 if there are no more.
func (c *compiler) pick(name string) int {
	if len(c.code.picked) < maxPicked && !slices.Contains(c.code.picked, name) {
		c.code.picked = append(c.code.picked, name)
	}
	return slices.Index(c.code.picked, name)
}

func (p *picker) start(d document.Doc) { p.doc, p.at, p.position, p.found = d, 4, 0, 0 }

// field is Doc.Get.
func (p *picker) field(slot int) document.Value {
	slot &= maxPicked - 1
	d, wanted := p.doc, uint64(1)<<slot
	at, position, found := p.at, p.position, p.found
	for found&wanted == 0 && at < len(d)-1 {
		var h *header
		if position < len(p.expected) && p.expected[position].starts(d[at:]) {
			h = &p.expected[position]
		} else {
			h = p.learn(position, d[at:])
		}
		if at += len(h.bytes); h.bit&^found != 0 {
			p.places[h.slot%maxPicked], found = place{int32(at), h.typ}, found|h.bit
		}
		switch position++; {
		case h.prefixed:
			at += h.size + int(binary.LittleEndian.Uint32(d[at:]))
		case h.size >= 0:
			at += h.size
		default:
			_, size := document.ReadPayload(h.typ, d[at:])
			at += size
		}
	}
	if p.at, p.position, p.found = at, position, found; found&wanted == 0 {
		return document.Missing
	}
	v, _ := document.ReadPayload(p.places[slot].typ, d[p.places[slot].at:])
	return v
}

func (h *header) starts(b []byte) bool {
	if len(b) >= 8 && len(h.bytes) <= 8 {
		return binary.LittleEndian.Uint64(b)&h.mask == h.word
	}
	return len(b) >= len(h.bytes) && string(b[:len(h.bytes)]) == string(h.bytes)
}

// learn returns the header that starts b, and expects it at this position from now on.
func (p *picker) learn(position int, b []byte) *header {
	if position = min(position, maxPredicted-1); position == len(p.expected) {
		p.expected = append(p.expected, header{})
	}
	h, end := &p.expected[position], 1
	for b[end] != 0 {
		end++
	}
	*h = header{bytes: append(h.bytes[:0], b[:end+1]...), typ: document.Type(b[0]), size: -1}
	var first [8]byte
	h.mask = ^uint64(0) >> (64 - 8*copy(first[:], h.bytes))
	h.word = binary.LittleEndian.Uint64(first[:])
	for slot, name := range p.names {
		if name == string(b[1:end]) {
			h.slot, h.bit = uint8(slot), 1<<slot
		}
	}
	switch h.typ {
	case document.TypeString:
		h.size, h.prefixed = 4, true
	case document.TypeObject, document.TypeArray:
		h.size, h.prefixed = 0, true
	case document.TypeDouble, document.TypeInt32, document.TypeInt64, document.TypeDate, document.TypeObjectID, document.TypeBool:
		_, h.size = document.ReadPayload(h.typ, b[end+1:])
	}
	return h
}

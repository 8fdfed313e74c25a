package document

import (
	"encoding/binary"
	"math/bits"
)

// A Picker finds several fields in one pass over a document. It compares names
// as words, where Get compares them byte by byte.
type Picker struct {
	names []string
	words []uint64 // the first eight bytes of each, with zeros after a shorter one
}

// NewPicker returns a picker of at most 64 different names.
func NewPicker(names []string) *Picker {
	p := &Picker{names: names, words: make([]uint64, len(names))}
	for i, name := range names {
		p.words[i] = binary.LittleEndian.Uint64(append([]byte(name), make([]byte, 8)...))
	}
	return p
}

// Pick sets each of values to what d.Get returns for the name at its position.
func (p *Picker) Pick(d Doc, values []Value) {
	left := uint64(1)<<len(p.words) - 1
	for i := 4; i < len(d)-1 && left != 0; {
		t, start := Type(d[i]), i+1
		var word uint64
		if start+16 > len(d) {
			if i = d.endOfName(start) + 1; i-start > 8 {
				word = binary.LittleEndian.Uint64(d[start:])
			} else {
				word = pack(d[start : i-1])
			}
		} else if word = binary.LittleEndian.Uint64(d[start:]); firstZero(word) < 8 {
			n := firstZero(word)
			word, i = word&(1<<(8*n&63)-1), start+n+1
		} else if n := firstZero(binary.LittleEndian.Uint64(d[start+8:])); n < 8 {
			i = start + 8 + n + 1
		} else {
			i = d.endOfName(start+16) + 1
		}
		size := -1
		for k, wanted := range p.words {
			if word == wanted && left>>(k&63)&1 != 0 && (i-start <= 8 || string(d[start:i-1]) == p.names[k]) {
				values[k], size = ReadPayload(t, d[i:])
				left &^= 1 << (k & 63)
				break
			}
		}
		if size >= 0 {
			i += size
		} else if l := layouts[t]; l.prefixed {
			i += int(l.fixed) + length(d[i:])
		} else if t == TypeRegex {
			i += regexSize(d[i:])
		} else {
			i += int(l.fixed)
		}
	}
	for ; left != 0; left &= left - 1 {
		values[bits.TrailingZeros64(left)] = Missing
	}
}

// firstZero returns the position of a word's first zero byte, or 8.
func firstZero(word uint64) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	return bits.TrailingZeros64((word-ones)&^word&highs) >> 3
}

// Word returns v as one word if it is that small. Small values of one type are
// Identical if, and only if, their words are equal.
func (v Value) Word() (word uint64, small bool) {
	if v.ptr == nil {
		return v.n, true
	}
	if v.n >= 8 {
		return 0, false
	}
	return pack(v.payload()) | v.n<<56, true
}

// Bytes returns the content of a value that is too large for Word.
func (v Value) Bytes() []byte { return v.payload() }

// pack returns fewer than eight bytes as a little-endian number, from loads that overlap.
func pack(b []byte) uint64 {
	switch n := uint(len(b)); {
	case n >= 4:
		return uint64(binary.LittleEndian.Uint32(b)) | uint64(binary.LittleEndian.Uint32(b[n-4:]))<<(8*(n-4)&63)
	case n > 0:
		return uint64(b[0]) | uint64(b[n/2])<<(8*(n/2)&63) | uint64(b[n-1])<<(8*(n-1)&63)
	default:
		return 0
	}
}

package document

import (
	"encoding/binary"
	"math/bits"
)

// A Picker finds several fields in one pass over a document. It compares short
// names as words, where Get compares them byte by byte.
type Picker struct {
	names []string
	words []uint64 // of the names shorter than a word
}

// longName is no word of a short name, whose last byte is zero.
const longName = 1 << 63

// NewPicker returns a picker of at most 64 different names.
func NewPicker(names []string) *Picker {
	p := &Picker{names: names, words: make([]uint64, len(names))}
	for i, name := range names {
		if p.words[i] = longName; len(name) < 8 {
			p.words[i] = pack([]byte(name))
		}
	}
	return p
}

// Pick sets each of values to what d.Get returns for the name at its position.
func (p *Picker) Pick(d Doc, values []Value) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	left := uint64(1)<<len(p.words) - 1
	for i := 4; i < len(d)-1 && left != 0; {
		t, start := Type(d[i]), i+1
		var word, zeros uint64
		if start+8 <= len(d) {
			word = binary.LittleEndian.Uint64(d[start:])
			zeros = (word - ones) &^ word & highs
		}
		if zeros != 0 {
			n := bits.TrailingZeros64(zeros) >> 3
			word, i = word&(1<<(8*n&63)-1), start+n+1
		} else if i = d.endOfName(start) + 1; i-start > 8 {
			word = longName
		} else {
			word = pack(d[start : i-1])
		}
		size := -1
		for k, wanted := range p.words {
			if word == wanted && left>>(k&63)&1 != 0 && (word != longName || string(d[start:i-1]) == p.names[k]) {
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

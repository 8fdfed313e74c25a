package compile

import (
	"slices"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
)

// text addresses a string by UTF-16 code units, as scripts do.
type text struct {
	s string
	// offsets has the byte offset of each unit, and of the end. That of the
	// second half of a pair is inside its character. It is nil for ASCII.
	offsets []int32
}

// textCache remembers the last few strings that took work to index, so that
// a loop over one stays linear.
type textCache struct {
	recent [4]text
	used   int
}

func isASCII(s string) bool {
	var all byte
	for i := range len(s) {
		all |= s[i]
	}
	return all < utf8.RuneSelf
}

func (m *Machine) text(s string) text {
	if len(s) <= 16 && isASCII(s) {
		return text{s: s}
	}
	cache := &m.texts
	for _, t := range cache.recent[:min(cache.used, len(cache.recent))] {
		if len(t.s) == len(s) && unsafe.StringData(t.s) == unsafe.StringData(s) {
			return t
		}
	}
	m.step(len(s) >> 3)
	t := text{s: s}
	if !isASCII(s) {
		m.charge(4 * len(s))
		t.offsets = make([]int32, 0, len(s)+1)
		for i, r := range s {
			if t.offsets = append(t.offsets, int32(i)); utf16.RuneLen(r) == 2 {
				t.offsets = append(t.offsets, int32(i+2))
			}
		}
		t.offsets = append(t.offsets, int32(len(s)))
	}
	cache.recent[cache.used%len(cache.recent)] = t
	cache.used++
	return t
}

func (t text) length() int {
	if t.offsets == nil {
		return len(t.s)
	}
	return len(t.offsets) - 1
}

// splitsPair reports whether a position lies between the halves of a surrogate pair.
func (t text) splitsPair(i int) bool {
	return t.offsets != nil && i < t.length() && !utf8.RuneStart(t.s[t.offsets[i]])
}

// offset converts a position to bytes.
func (t text) offset(i int) int {
	if t.offsets == nil {
		return i
	}
	if t.splitsPair(i) {
		panic(giveUp("half of a surrogate pair"))
	}
	return int(t.offsets[i])
}

// position converts a byte offset, or -1, to code units.
func (t text) position(offset int) int {
	if t.offsets == nil || offset < 0 {
		return offset
	}
	i, _ := slices.BinarySearch(t.offsets, int32(offset))
	return i
}

func (t text) slice(from, to int) value {
	if from >= to {
		return str("")
	}
	return str(t.s[t.offset(from):t.offset(to)])
}

// codePoint returns the character that starts at i, or the second half of a pair.
func (t text) codePoint(i int) rune {
	if t.splitsPair(i) {
		_, low := utf16.EncodeRune(t.codePoint(i - 1))
		return low
	}
	r, _ := utf8.DecodeRuneInString(t.s[t.offset(i):])
	return r
}

func (t text) unit(i int) rune {
	r := t.codePoint(i)
	if utf16.RuneLen(r) == 2 {
		r, _ = utf16.EncodeRune(r)
	}
	return r
}

func lower(b byte) byte {
	if b-'A' < 26 {
		b += 'a' - 'A'
	}
	return b
}

func upper(b byte) byte {
	if b-'a' < 26 {
		b -= 'a' - 'A'
	}
	return b
}

func isSpace(r rune) bool { return spaces.contains(r) }

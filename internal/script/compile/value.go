package compile

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"unsafe"

	"github.com/dop251/goja/ftoa"

	"github.com/tranchedb/tranche/internal/script/lang"
)

type kind uint8

const (
	kindUndefined kind = iota
	kindNull
	kindBool
	kindNumber
	kindString
	kindObject
	// kindAbsent is never seen by scripts. It marks a variable before its
	// declaration, a deleted entry, and an optional chain that was cut short.
	kindAbsent
)

// value is a JavaScript value that fits in registers. A string is valid UTF-8,
// so whatever would split a surrogate pair gives up.
type value struct {
	ptr  unsafe.Pointer // an object, or the bytes of a string
	num  float64        // a number, or 1 for true
	size uint32         // the length of a string
	kind kind
}

var (
	undefined = value{}
	null      = value{kind: kindNull}
	absent    = value{kind: kindAbsent}
)

func number(f float64) value { return value{num: f, kind: kindNumber} }
func integer(i int) value    { return number(float64(i)) }

func boolean(b bool) value {
	if b {
		return value{num: 1, kind: kindBool}
	}
	return value{kind: kindBool}
}

func str(s string) value {
	return value{ptr: unsafe.Pointer(unsafe.StringData(s)), size: uint32(len(s)), kind: kindString}
}

func (o *object) value() value { return value{ptr: unsafe.Pointer(o), kind: kindObject} }

func (v value) str() string     { return unsafe.String((*byte)(v.ptr), v.size) }
func (v value) object() *object { return (*object)(v.ptr) }
func (v value) nullish() bool   { return v.kind <= kindNull }

func (v value) orUndefined() value {
	if v.kind == kindAbsent {
		return undefined
	}
	return v
}

// is reports whether v is an object of the given class.
func (v value) is(c class) bool { return v.kind == kindObject && v.object().class == c }

func (v value) class() class {
	switch v.kind {
	case kindObject:
		return v.object().class
	case kindString:
		return classString
	case kindNumber:
		return classNumber
	case kindBool:
		return classBool
	}
	return classNone
}

func (v value) truthy() bool {
	switch v.kind {
	case kindBool, kindNumber:
		return v.num != 0 && v.num == v.num
	case kindString:
		return v.size > 0
	}
	return v.kind == kindObject
}

func (v value) typeOf() string {
	if v.is(classFunction) {
		return "function"
	}
	return [...]string{"undefined", "object", "boolean", "number", "string", "object"}[v.kind]
}

// A hint is the kind of primitive that a conversion would like.
type hint uint8

const (
	hintNone hint = iota
	hintNumber
	hintString
)

func (m *Machine) primitive(v value, h hint) value {
	if v.kind != kindObject {
		return v
	}
	switch o := v.object(); o.class {
	case classPlain:
		if !o.bare && m.own(o, "valueOf").kind == kindAbsent && m.own(o, "toString").kind == kindAbsent {
			return str("[object Object]")
		}
	case classArray:
		return m.join(o, ",")
	case classDate:
		if h == hintNumber {
			return number(o.num)
		}
		return dateToString(m, v, nil)
	case classInteger:
		if h != hintString {
			return number(o.bson.AsDouble())
		}
		return m.copied(lang.Describe(o.bson))
	case classObjectID:
		if h != hintString {
			return m.copied(lang.Hex(o.bson))
		}
		return m.copied(lang.Describe(o.bson))
	case classBoxed:
		return m.copied(lang.Describe(o.bson))
	}
	panic(giveUp("converting this object to a primitive"))
}

func (m *Machine) toNumber(v value) float64 {
	if v.kind == kindNumber {
		return v.num
	}
	return m.convertToNumber(v)
}

func (m *Machine) convertToNumber(v value) float64 {
	switch v = m.primitive(v, hintNumber); v.kind {
	case kindUndefined:
		return math.NaN()
	case kindString:
		s := m.numeral(v.str())
		if f, size := decimalPrefix(s); size == len(s) {
			return f
		}
		return math.NaN()
	}
	return v.num
}

// numeral trims s, and gives up on the rarer ways to spell a number.
func (m *Machine) numeral(s string) string {
	m.step(len(s))
	s = strings.TrimFunc(s, isSpace)
	digits := strings.TrimLeft(s, "+-")
	if len(digits) > 1 && digits[0] == '0' && strings.IndexByte("xXoObB", digits[1]) >= 0 ||
		len(digits) > 2 && strings.EqualFold(digits[:3], "inf") {
		panic(giveUp("a number that is not in decimal notation"))
	}
	return s
}

// decimalPrefix reads the longest decimal number that starts s.
func decimalPrefix(s string) (f float64, size int) {
	skip := func(i int, set string, most int) int {
		for ; most != 0 && i < len(s) && strings.IndexByte(set, s[i]) >= 0; most-- {
			i++
		}
		return i
	}
	const digits, all = "0123456789", -1
	start := skip(0, "+-", 1)
	size = skip(skip(skip(start, digits, all), ".", 1), digits, all)
	if mantissa := s[start:size]; mantissa == "" || mantissa == "." {
		return 0, 0
	}
	if e := skip(size, "eE", 1); e > size {
		sign := skip(e, "+-", 1)
		if end := skip(sign, digits, all); end > sign {
			size = end
		}
	}
	f, _ = strconv.ParseFloat(s[:size], 64) // out of range gives the infinity that is wanted
	return f, size
}

// toInteger truncates v, to within a range that no length reaches.
func (m *Machine) toInteger(v value) int {
	f := m.toNumber(v)
	if f != f {
		return 0
	}
	return int(max(-math.MaxInt32, min(f, math.MaxInt32)))
}

func (m *Machine) toInt32(v value) int32 { return lang.ToInt32(m.toNumber(v)) }

func (m *Machine) toString(v value) string {
	if v.kind == kindString {
		return v.str()
	}
	return m.convertToString(v)
}

func (m *Machine) convertToString(v value) string {
	switch v = m.primitive(v, hintString); v.kind {
	case kindUndefined:
		return "undefined"
	case kindNull:
		return "null"
	case kindBool:
		return strconv.FormatBool(v.truthy())
	case kindNumber:
		if i := int64(v.num); float64(i) == v.num && i > -1<<53 && i < 1<<53 {
			return m.keep(strconv.AppendInt(m.reserve(20), i, 10)).str()
		}
		return m.formatNumber(v.num, ftoa.ModeStandard, 0).str()
	}
	return v.str()
}

func (m *Machine) formatNumber(f float64, mode ftoa.FToStrMode, precision int) value {
	m.step(16)
	m.digits = ftoa.FToStr(f, mode, precision, m.digits[:0])
	return m.keep(append(m.reserve(len(m.digits)), m.digits...))
}

func (m *Machine) strictEquals(a, b value) bool {
	if a.kind != b.kind {
		return false
	}
	if a.kind == kindString {
		m.step(int(a.size >> 6))
		return a.str() == b.str()
	}
	return a.num == b.num && a.ptr == b.ptr
}

// sameValueZero is the equality of includes, Set and Map.
func (m *Machine) sameValueZero(a, b value) bool {
	return m.strictEquals(a, b) || a.num != a.num && b.num != b.num
}

func (m *Machine) looseEquals(a, b value) bool {
	switch {
	case a.kind == b.kind:
		return m.strictEquals(a, b)
	case a.nullish() || b.nullish():
		return a.nullish() && b.nullish()
	case a.kind == kindObject || b.kind == kindObject:
		return m.looseEquals(m.primitive(a, hintNone), m.primitive(b, hintNone))
	}
	return m.toNumber(a) == m.toNumber(b)
}

// order returns two numbers that compare as a and b do.
func (m *Machine) order(a, b value) (x, y float64) {
	if a.kind == kindNumber && b.kind == kindNumber {
		return a.num, b.num
	}
	a, b = m.primitive(a, hintNumber), m.primitive(b, hintNumber)
	if a.kind == kindString && b.kind == kindString {
		return float64(m.compareStrings(a.str(), b.str())), 0
	}
	return m.toNumber(a), m.toNumber(b)
}

// compareStrings orders by UTF-16 code units. That is byte order, except that
// surrogate pairs come before U+E000 to U+FFFF.
func (m *Machine) compareStrings(a, b string) int {
	shorter := min(len(a), len(b))
	m.step(shorter >> 3)
	for i := range shorter {
		if x, y := a[i], b[i]; x != y {
			if x >= 0xEE && y >= 0xEE && (x >= 0xF0) != (y >= 0xF0) {
				return cmp.Compare(y, x)
			}
			return cmp.Compare(x, y)
		}
	}
	return cmp.Compare(len(a), len(b))
}

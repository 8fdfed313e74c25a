package document

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// AppendKey appends the key encoding of v. It is part of the stored format,
// and has these properties:
//
//   - Keys sort by their bytes as Compare sorts the values, so equal values
//     (1, 1.0 and NumberLong(1)) have one key. A key cannot be decoded.
//   - No key is a prefix of another, so keys can be concatenated into compound
//     keys, and inverted to reverse their order.
//   - The first byte is the value's Class. It is never 0x00 or 0xFF, inverted or not.
func AppendKey(dst []byte, v Value, c Collation) []byte {
	return appendKeyBody(append(dst, byte(v.typ.Class())), v, c)
}

// AppendDescendingKey appends a key that sorts in the reverse of AppendKey's order.
func AppendDescendingKey(dst []byte, v Value, c Collation) []byte {
	start := len(dst)
	dst = AppendKey(dst, v, c)
	Invert(dst[start:])
	return dst
}

// Invert turns an ascending key into the descending key of the same value, or back.
func Invert(key []byte) {
	for i := range key {
		key[i] = ^key[i]
	}
}

// Hash returns what hashed shard keys and indexes store in place of v. Equal
// values hash alike. It is part of the stored format.
func Hash(v Value, c Collation) int64 {
	if v.typ == TypeObject || v.typ == TypeArray || v.typ == TypeCodeWithScope {
		return int64(xxhash.Sum64(AppendKey(nil, v, c)))
	}
	// Outside the recursion of AppendKey, the buffer can stay on the stack.
	return int64(xxhash.Sum64(appendScalarKey(append(make([]byte, 0, 128), byte(v.typ.Class())), v, c)))
}

// AppendStringPrefix appends the bytes that start the key of every string
// that starts with prefix, when there is no collation.
func AppendStringPrefix(dst []byte, prefix string) []byte {
	return appendEscaped(append(dst, byte(ClassString)), prefix)
}

func appendKeyBody(dst []byte, v Value, c Collation) []byte {
	switch v.typ {
	case TypeObject:
		return appendObjectKey(dst, v.Doc(), c)
	case TypeArray:
		for element := range v.Doc().Values() {
			dst = AppendKey(dst, element, c)
		}
		return append(dst, 0)
	case TypeCodeWithScope:
		source, scope := v.CodeWithScope()
		return appendObjectKey(appendText(dst, source), scope, nil)
	default:
		return appendScalarKey(dst, v, c)
	}
}

func appendScalarKey(dst []byte, v Value, c Collation) []byte {
	switch v.typ.Class() {
	case ClassNumber:
		return appendNumberKey(dst, v)
	case ClassString:
		if c != nil {
			return appendText(dst, aliasString(c.AppendKey(nil, v.Str())))
		}
		return appendText(dst, v.Str())
	case ClassDate:
		return binary.BigEndian.AppendUint64(dst, v.n^1<<63)
	case ClassTimestamp:
		return binary.BigEndian.AppendUint64(dst, v.n)
	case ClassBool:
		return append(dst, byte(v.n))
	case ClassBinary, ClassDBPointer:
		return append(binary.BigEndian.AppendUint32(dst, uint32(v.n)), v.payload()[4:]...)
	case ClassCode:
		return appendText(dst, v.Str())
	default:
		return append(dst, v.payload()...)
	}
}

func appendObjectKey(dst []byte, d Doc, c Collation) []byte {
	for name, v := range d.All() {
		dst = append(append(append(dst, byte(v.typ.Class())), name...), 0)
		dst = appendKeyBody(dst, v, c)
	}
	return append(dst, 0)
}

// appendText ends s with 00 00, having written each NUL in it as 00 FF.
func appendText(dst []byte, s string) []byte { return append(appendEscaped(dst, s), 0, 0) }

func appendEscaped(dst []byte, s string) []byte {
	for {
		i := strings.IndexByte(s, 0)
		if i < 0 {
			return append(dst, s...)
		}
		dst, s = append(append(dst, s[:i]...), 0, 0xFF), s[i+1:]
	}
}

// appendNumberKey writes the greatest double that does not exceed v, then 00
// if that is v itself. Otherwise (a long past 2^53, most decimals) it writes 01
// and v in full, which orders the numbers that lie between two doubles.
func appendNumberKey(dst []byte, v Value) []byte {
	f := v.AsDouble()
	order := 0
	if v.typ == TypeInt64 || v.typ == TypeDecimal {
		order = compareNumbers(v, Double(f))
	}
	if order == 0 {
		return append(appendDoubleKey(dst, f), 0)
	}
	if order < 0 {
		f = math.Nextafter(f, math.Inf(-1))
	}
	dst = append(appendDoubleKey(dst, f), 1)

	digits, exponent, start := make([]byte, 0, decimalDigits), 0, len(dst)
	if v.typ == TypeInt64 { // nearly every hash is such a long, so it must not allocate
		digits = bytes.TrimPrefix(strconv.AppendInt(digits, v.Int(), 10), []byte("-"))
	} else {
		d := v.AsDecimal()
		digits, exponent = append(digits, d.Coeff.String()...), int(d.Exponent)
	}
	dst = binary.BigEndian.AppendUint16(dst, uint16(exponent+len(digits)+decimalBias))
	dst = append(append(dst, bytes.TrimRight(digits, "0")...), 0)
	if f < 0 {
		Invert(dst[start:])
	}
	return dst
}

func appendDoubleKey(dst []byte, f float64) []byte {
	var bits uint64 // NaN stays zero, below negative infinity
	switch {
	case f >= 0: // negative zero too
		bits = math.Float64bits(f) | 1<<63
	case f < 0:
		bits = ^math.Float64bits(f)
	}
	return binary.BigEndian.AppendUint64(dst, bits)
}

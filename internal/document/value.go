// Package document reads, builds, validates, orders and key-encodes BSON
// without decoding it.
//
// A Value, and any string or Doc taken from one, points into the bytes that it
// was read from. It is valid only while they are, and whoever keeps it longer
// must Clone it. Everything but Validate assumes well-formed BSON.
package document

import (
	"bytes"
	"encoding/binary"
	"math"
	"strings"
	"unsafe"
)

// Value is one BSON value in three machine words. The zero Value is missing.
// Accessors do not check the type: the caller has.
type Value struct {
	ptr *byte  // the payload of a variable-length value, else nil
	n   uint64 // its length, or the bits of a value of at most eight bytes
	typ Type
}

// The values that have no payload.
var (
	Missing   = Value{}
	Null      = Value{typ: TypeNull}
	Undefined = Value{typ: TypeUndefined}
	MinKey    = Value{typ: TypeMinKey}
	MaxKey    = Value{typ: TypeMaxKey}
)

func pointing(t Type, payload []byte) Value {
	return Value{ptr: unsafe.SliceData(payload), n: uint64(len(payload)), typ: t}
}

func text(t Type, s string) Value {
	return Value{ptr: unsafe.StringData(s), n: uint64(len(s)), typ: t}
}

// aliasString returns b as a string without copying it.
func aliasString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Double returns f as a value.
func Double(f float64) Value { return Value{n: math.Float64bits(f), typ: TypeDouble} }

// Int32 returns i as a value.
func Int32(i int32) Value { return Value{n: uint64(int64(i)), typ: TypeInt32} }

// Int64 returns i as a value.
func Int64(i int64) Value { return Value{n: uint64(i), typ: TypeInt64} }

// Int returns i as an int if it fits one, and as a long otherwise.
func Int(i int64) Value {
	if i == int64(int32(i)) {
		return Int32(int32(i))
	}
	return Int64(i)
}

// Bool returns b as a value.
func Bool(b bool) Value {
	if b {
		return Value{n: 1, typ: TypeBool}
	}
	return Value{typ: TypeBool}
}

// Date returns the date that lies millis after the Unix epoch.
func Date(millis int64) Value { return Value{n: uint64(millis), typ: TypeDate} }

// Timestamp returns a BSON timestamp.
func Timestamp(seconds, increment uint32) Value {
	return Value{n: uint64(seconds)<<32 | uint64(increment), typ: TypeTimestamp}
}

// String returns s as a value.
func String(s string) Value { return text(TypeString, s) }

// StringOf returns the string value that points at b.
func StringOf(b []byte) Value { return pointing(TypeString, b) }

// Code returns JavaScript source as a value.
func Code(source string) Value { return text(TypeCode, source) }

// Object returns d as a value.
func Object(d Doc) Value { return pointing(TypeObject, d) }

// Array returns d, whose field names must be 0, 1, 2 and so on, as an array.
func Array(d Doc) Value { return pointing(TypeArray, d) }

// ObjectID returns id as a value.
func ObjectID(id [12]byte) Value { return pointing(TypeObjectID, id[:]) }

// SubtypeUUID is the binary subtype of a UUID.
const SubtypeUUID = 4

// Binary returns a copy of data as a binary value.
func Binary(subtype byte, data []byte) Value {
	payload := binary.LittleEndian.AppendUint32(make([]byte, 0, 5+len(data)), uint32(len(data)))
	return pointing(TypeBinary, append(append(payload, subtype), data...))
}

// Regex returns a regular expression. Neither part may contain a NUL byte.
func Regex(pattern, options string) Value { return text(TypeRegex, pattern+"\x00"+options+"\x00") }

// Type returns the type of v.
func (v Value) Type() Type { return v.typ }

// IsMissing reports whether v stands for an absent field.
func (v Value) IsMissing() bool { return v.typ == TypeMissing }

// IsNullish reports whether v is missing, null or undefined.
func (v Value) IsNullish() bool {
	return v.typ == TypeMissing || v.typ == TypeNull || v.typ == TypeUndefined
}

// IsNumber reports whether v is an int, long, double or decimal.
func (v Value) IsNumber() bool { return v.typ.Class() == ClassNumber }

// Int returns an int or a long, or the milliseconds of a date.
func (v Value) Int() int64 { return int64(v.n) }

// Double returns a double.
func (v Value) Double() float64 { return math.Float64frombits(v.n) }

// Bool returns a bool.
func (v Value) Bool() bool { return v.n != 0 }

// Timestamp returns the parts of a timestamp.
func (v Value) Timestamp() (seconds, increment uint32) { return uint32(v.n >> 32), uint32(v.n) }

// Str returns the text of a string, symbol or code value.
func (v Value) Str() string { return aliasString(v.payload()) }

// Doc returns an object, or an array as the document that encodes it.
func (v Value) Doc() Doc { return v.payload() }

// ObjectID returns an object id.
func (v Value) ObjectID() [12]byte { return [12]byte(v.payload()) }

// Binary returns the parts of a binary value.
func (v Value) Binary() (subtype byte, data []byte) {
	p := v.payload()
	return p[4], p[5:]
}

// Regex returns the parts of a regular expression.
func (v Value) Regex() (pattern, options string) {
	pattern, options, _ = strings.Cut(v.Str(), "\x00")
	return pattern, options[:len(options)-1]
}

// CodeWithScope returns the parts of JavaScript with a scope.
func (v Value) CodeWithScope() (source string, scope Doc) {
	p := v.payload()
	end := 8 + length(p[4:])
	return aliasString(p[8 : end-1]), p[end:]
}

func (v Value) payload() []byte {
	if v.ptr == nil {
		return nil
	}
	return unsafe.Slice(v.ptr, v.n)
}

// AsDouble returns any number as the nearest float64.
func (v Value) AsDouble() float64 {
	switch v.typ {
	case TypeDouble:
		return v.Double()
	case TypeDecimal:
		return nearestDouble(v.AsDecimal())
	default:
		return float64(v.Int())
	}
}

// AsInt returns v as an int64 if it is a number that equals one.
func (v Value) AsInt() (int64, bool) {
	switch v.typ {
	case TypeInt32, TypeInt64:
		return v.Int(), true
	case TypeDouble:
		if f := v.Double(); f >= -(1<<63) && f < 1<<63 && f == math.Trunc(f) {
			return int64(f), true
		}
	case TypeDecimal:
		if i, err := v.AsDecimal().Int64(); err == nil {
			return i, true
		}
	}
	return 0, false
}

// IsNaN reports whether v is a double or decimal NaN.
func (v Value) IsNaN() bool {
	return (v.typ == TypeDouble || v.typ == TypeDecimal) && math.IsNaN(v.AsDouble())
}

// Truthy reports whether v is anything but false, zero, null, undefined or missing.
func (v Value) Truthy() bool {
	switch v.typ {
	case TypeBool, TypeInt32, TypeInt64:
		return v.n != 0
	case TypeDouble:
		return v.Double() != 0
	case TypeDecimal:
		return !v.AsDecimal().IsZero()
	default:
		return !v.IsNullish()
	}
}

// Clone returns v with a payload of its own.
func (v Value) Clone() Value {
	if v.ptr == nil {
		return v
	}
	return pointing(v.typ, bytes.Clone(v.payload()))
}

// Identical reports whether v and w have the same type and the same bytes.
func (v Value) Identical(w Value) bool {
	return v.typ == w.typ && v.n == w.n && bytes.Equal(v.payload(), w.payload())
}

// Size returns the number of bytes that v takes in a document, without its tag and name.
func (v Value) Size() int {
	switch v.typ {
	case TypeString, TypeSymbol, TypeCode:
		return int(v.n) + 5
	case TypeInt32:
		return 4
	case TypeDouble, TypeInt64, TypeDate, TypeTimestamp:
		return 8
	case TypeBool:
		return 1
	default:
		return int(v.n)
	}
}

// AppendPayload appends v as it stands in a document, without its tag and name.
func (v Value) AppendPayload(dst []byte) []byte {
	switch v.typ {
	case TypeString, TypeSymbol, TypeCode:
		dst = binary.LittleEndian.AppendUint32(dst, uint32(v.n+1))
		return append(append(dst, v.payload()...), 0)
	case TypeInt32:
		return binary.LittleEndian.AppendUint32(dst, uint32(v.n))
	case TypeDouble, TypeInt64, TypeDate, TypeTimestamp:
		return binary.LittleEndian.AppendUint64(dst, v.n)
	case TypeBool:
		return append(dst, byte(v.n))
	default:
		return append(dst, v.payload()...)
	}
}

// ReadPayload reads the value of type t that starts b, and returns its size.
func ReadPayload(t Type, b []byte) (Value, int) {
	switch t {
	case TypeString, TypeSymbol, TypeCode:
		n := length(b)
		return pointing(t, b[4:3+n]), 4 + n
	case TypeInt32:
		return Int32(int32(binary.LittleEndian.Uint32(b))), 4
	case TypeDouble, TypeInt64, TypeDate, TypeTimestamp:
		return Value{n: binary.LittleEndian.Uint64(b), typ: t}, 8
	case TypeBool:
		return Bool(b[0] != 0), 1
	case TypeMissing, TypeNull, TypeUndefined, TypeMinKey, TypeMaxKey:
		return Value{typ: t}, 0
	default:
		n := payloadSize(t, b)
		return pointing(t, b[:n]), n
	}
}

// A layout gives the size of a payload: a fixed part, plus the length that
// starts it if it has one.
type layout struct {
	fixed    uint8
	prefixed bool
}

var layouts = [256]layout{
	TypeDouble: {8, false}, TypeInt64: {8, false}, TypeDate: {8, false}, TypeTimestamp: {8, false},
	TypeInt32: {4, false}, TypeBool: {1, false}, TypeObjectID: {12, false}, TypeDecimal: {16, false},
	TypeString: {4, true}, TypeSymbol: {4, true}, TypeCode: {4, true},
	TypeObject: {0, true}, TypeArray: {0, true}, TypeCodeWithScope: {0, true},
	TypeBinary: {5, true}, TypeDBPointer: {16, true},
}

func payloadSize(t Type, b []byte) int {
	l := layouts[t]
	if l.prefixed {
		return int(l.fixed) + length(b)
	}
	if t == TypeRegex {
		return regexSize(b)
	}
	return int(l.fixed)
}

func regexSize(b []byte) int {
	pattern := bytes.IndexByte(b, 0) + 1
	return pattern + bytes.IndexByte(b[pattern:], 0) + 1
}

func length(b []byte) int { return int(int32(binary.LittleEndian.Uint32(b))) }

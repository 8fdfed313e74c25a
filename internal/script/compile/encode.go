package compile

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// Encoding is the innermost loop of most jobs. So it appends to Machine.encoded,
// where a document.Builder would need its result copied there.

func (m *Machine) emit(key, v value) {
	pair := m.emitKey(key)
	if v.kind == kindNumber && !math.IsNaN(v.num) {
		pair.Value = document.Double(v.num)
	} else {
		pair.Value = m.export(v, false)
	}
}

// emitKey adds a pair, whose value the caller sets.
func (m *Machine) emitKey(key value) *Pair {
	n := len(m.emitted)
	if n == cap(m.emitted) {
		m.emitted = reallocate(m, m.emitted, 1)
	}
	m.emitted = m.emitted[:n+1]
	pair := &m.emitted[n]
	if key.kind == kindString && key.size < document.MaxSize/2 {
		pair.Key = document.String(key.str())
	} else {
		pair.Key = m.export(key, false)
	}
	return pair
}

// export returns the BSON for a whole key, value or result. A result that the
// script built has its _id first.
func (m *Machine) export(v value, result bool) document.Value {
	if v.kind == kindUndefined {
		return document.Null
	}
	leaf := leaf(v, document.TypeMissing)
	if !leaf.IsMissing() {
		checkSize(leaf.Size())
		return leaf
	}
	o, start := v.object(), len(m.encoded)
	m.encodedLimit = start + min(document.MaxSize, m.budget-m.spent)
	b := m.appendContents(m.encoded, o, result && o.class == classPlain && !o.stored && m.find(o, "_id") >= 0)
	m.charge(len(b) - start)
	m.step((len(b) - start) >> 5)
	m.encoded, m.retained = b, max(m.retained, len(b))
	if o.class != classPlain {
		return document.Array(b[start:])
	}
	return document.Object(b[start:])
}

func validName(name string) bool { return strings.IndexByte(name, 0) < 0 }

const tooLarge = GaveUp("a value that is too large")

func checkSize(size int) {
	if size > document.MaxSize {
		panic(tooLarge)
	}
}

// leaf converts v, or returns Missing for an object or array to be filled in.
func leaf(v value, stored document.Type) document.Value {
	switch v.kind {
	case kindNumber:
		return lang.Number(v.num, stored)
	case kindString:
		return document.String(v.str())
	case kindBool:
		return document.Bool(v.num != 0)
	case kindNull:
		return document.Null
	case kindUndefined:
		return document.Undefined
	}
	switch o := v.object(); o.class {
	case classPlain, classArray, classSparse:
		return document.Missing
	case classInteger, classObjectID, classBoxed:
		return o.bson
	case classDate:
		if math.IsNaN(o.num) {
			return document.Date(0)
		}
		return document.Date(int64(o.num))
	}
	panic(giveUp("converting this object to BSON"))
}

// appendContents appends o as a document or array. Its names are valid, or they could not have been set.
func (m *Machine) appendContents(b []byte, o *object, idFirst bool) []byte {
	m.enter()
	start := len(b)
	b = openDocument(b)
	if o.class == classPlain {
		if idFirst {
			b = m.appendMember(b, "_id", m.own(o, "_id"), document.TypeMissing)
		}
		properties := m.ordered(o)
		for i := range properties {
			if p := &properties[i]; p.value.kind != kindAbsent && (!idFirst || p.name != "_id") {
				b = m.appendMember(b, p.name, p.value, p.stored)
			}
		}
	} else {
		m.step(len(o.items))
		var digits [10]byte
		for i, item := range o.items {
			b = m.appendMember(b, string(strconv.AppendInt(digits[:0], int64(i), 10)), item, document.TypeMissing)
		}
	}
	m.depth--
	if len(b) >= m.encodedLimit {
		panic(tooLarge)
	}
	return closeDocument(b, start)
}

func (m *Machine) appendMember(b []byte, name string, v value, stored document.Type) []byte {
	if len(b)+len(name)+int(v.size) > m.encodedLimit {
		panic(tooLarge)
	}
	switch leaf := leaf(v, stored); {
	case !leaf.IsMissing():
		return appendField(b, name, leaf)
	case v.is(classPlain):
		b = appendHeader(b, document.TypeObject, name)
	default:
		b = appendHeader(b, document.TypeArray, name)
	}
	return m.appendContents(b, v.object(), false)
}

func openDocument(b []byte) []byte { return append(b, 0, 0, 0, 0) }

func closeDocument(b []byte, start int) []byte {
	b = append(b, 0)
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start))
	return b
}

func appendHeader(b []byte, t document.Type, name string) []byte {
	return append(append(append(b, byte(t)), name...), 0)
}

func appendField(b []byte, name string, v document.Value) []byte {
	if b = appendHeader(b, v.Type(), name); v.Type() == document.TypeDouble {
		return binary.LittleEndian.AppendUint64(b, math.Float64bits(v.Double()))
	}
	return v.AppendPayload(b)
}

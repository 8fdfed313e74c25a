package compile

import (
	"math"
	"strings"
	"unsafe"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// lazyReads is how many fields are searched for in the BSON before an object
// is decoded, which keeps a walk over a wide one linear.
const lazyReads = 16

func (m *Machine) decode(v document.Value) value {
	switch v.Type() {
	case document.TypeString, document.TypeSymbol:
		return str(v.Str())
	case document.TypeDouble:
		return number(v.Double())
	case document.TypeInt32:
		return number(float64(v.Int()))
	case document.TypeBool:
		return boolean(v.Bool())
	case document.TypeNull:
		return null
	case document.TypeMissing, document.TypeUndefined:
		return undefined
	case document.TypeObject:
		return m.newStored(v).value()
	case document.TypeArray:
		o := m.newObject(classArray)
		if len(v.Doc()) > 4<<10 {
			o.items = grow(m, o.items, v.Doc().Len())
		}
		for item := range v.Doc().Values() {
			m.step(1)
			m.append(o, m.decode(item))
		}
		return o.value()
	case document.TypeDate:
		return m.newDate(float64(v.Int()))
	case document.TypeInt64:
		return m.box(classInteger, v)
	case document.TypeObjectID:
		return m.box(classObjectID, v)
	case document.TypeDecimal, document.TypeBinary, document.TypeTimestamp:
		return m.box(classBoxed, v)
	}
	panic(giveUp("a value of a rare BSON type"))
}

func (m *Machine) box(c class, v document.Value) value {
	o := m.newObject(c)
	o.bson = v
	return o.value()
}

func (m *Machine) newStored(v document.Value) *object {
	o := m.newObject(classPlain)
	o.stored, o.lazy, o.bson = true, true, v
	return o
}

// readStored finds a field of a lazy object. It remembers objects, which have an identity.
func (m *Machine) readStored(o *object, name string) value {
	if o.reads++; o.reads > lazyReads {
		m.expand(o)
		return m.own(o, name)
	}
	raw := o.bson.Doc().Get(name)
	switch raw.Type() {
	case document.TypeMissing:
		return absent
	case document.TypeString:
		return str(raw.Str())
	}
	v := m.decode(raw)
	if v.kind == kindObject {
		m.add(o, property{name: name, value: v})
	}
	return v
}

// expand decodes every field of o, if it is lazy.
func (m *Machine) expand(o *object) {
	if o.lazy {
		m.decodeFields(o)
	}
}

func (m *Machine) decodeFields(o *object) {
	base := len(m.stack)
	for _, p := range o.properties {
		m.push(str(p.name))
		m.push(p.value)
	}
	read := m.stack[base:]
	o.lazy, o.indexed, o.properties = false, false, o.properties[:0]
	for name, raw := range o.bson.Doc().All() {
		m.step(1)
		if m.find(o, name) >= 0 {
			continue
		}
		v := absent
		for i := 0; i < len(read); i += 2 {
			if read[i].str() == name {
				v = read[i+1]
			}
		}
		if v.kind == kindAbsent {
			v = m.decode(raw)
		}
		m.add(o, property{name, v, raw.Type()})
	}
	o.original, m.stack = len(o.properties), m.stack[:base]
}

func (m *Machine) emit(key, v value) {
	n := len(m.emitted)
	m.emitted = grow(m, m.emitted, 1)[:n+1]
	// Filled in place, and the commonest pair without a call: this is the innermost loop of most jobs.
	pair := &m.emitted[n]
	if key.kind == kindString && key.size < document.MaxSize/2 {
		pair.Key = document.String(key.str())
	} else {
		pair.Key = m.export(key, false)
	}
	if v.kind == kindNumber && !math.IsNaN(v.num) {
		pair.Value = document.Double(v.num)
	} else {
		pair.Value = m.export(v, false)
	}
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
	o := v.object()
	if o.class != classPlain {
		m.builder.ResetArray()
	} else {
		m.builder.Reset()
	}
	if result && o.class == classPlain && !o.stored && m.find(o, "_id") >= 0 {
		m.write("_id", m.own(o, "_id"), document.TypeMissing)
		m.fill(o, true)
	} else {
		m.fill(o, false)
	}
	encoded := m.builder.Doc()
	m.retained = max(m.retained, len(encoded))
	kept := m.keep(append(m.reserve(len(encoded)), encoded...))
	d := unsafe.Slice((*byte)(kept.ptr), kept.size)
	if o.class != classPlain {
		return document.Array(d)
	}
	return document.Object(d)
}

func validName(name string) bool { return strings.IndexByte(name, 0) < 0 }

func checkSize(size int) {
	if size > document.MaxSize {
		panic(giveUp("a value that is too large"))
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

// fill writes the contents of o to the builder's open document or array.
func (m *Machine) fill(o *object, withoutID bool) {
	m.enter()
	if o.class == classPlain {
		for _, p := range m.ordered(o) {
			if !validName(p.name) {
				panic(giveUp("a name with a NUL character"))
			}
			if p.value.kind != kindAbsent && (!withoutID || p.name != "_id") {
				m.write(p.name, p.value, p.stored)
			}
		}
	} else {
		m.step(len(o.items))
		for _, item := range o.items {
			m.write("", item, document.TypeMissing)
		}
	}
	m.depth--
}

func (m *Machine) write(name string, v value, stored document.Type) {
	b := &m.builder
	leaf := leaf(v, stored)
	checkSize(b.Size() + len(name) + leaf.Size())
	switch {
	case !leaf.IsMissing():
		b.Add(name, leaf)
		return
	case v.is(classPlain):
		b.OpenObject(name)
	default:
		b.OpenArray(name)
	}
	m.fill(v.object(), false)
	b.End()
}

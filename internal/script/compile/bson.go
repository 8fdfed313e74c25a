package compile

import (
	"github.com/tranchedb/tranche/internal/document"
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
		for items := v.Doc().Fields(); ; {
			_, item, ok := items.Next()
			if !ok {
				m.step(len(o.items))
				return o.value()
			}
			m.append(o, m.decode(item))
		}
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
	return m.remember(o, name, o.bson.Doc().Get(name))
}

// readPicked is field for the document of a map, while that is lazy.
func (m *Machine) readPicked(slot int, name string) value {
	switch raw := m.picker.field(slot); raw.Type() {
	case document.TypeString:
		return str(raw.Str())
	case document.TypeDouble:
		return number(raw.Double())
	case document.TypeInt32:
		return number(float64(raw.Int()))
	default:
		if i := m.find(m.document, name); i >= 0 {
			return m.document.properties[i].value
		}
		return m.remember(m.document, name, raw).orUndefined()
	}
}

func (m *Machine) remember(o *object, name string, raw document.Value) value {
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

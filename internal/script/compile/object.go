package compile

import (
	"math"
	"slices"
	"unsafe"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// A class decides which methods a value has.
type class uint8

const (
	classNone class = iota // null, undefined, and namespaces such as Math
	classString
	classNumber
	classBool
	classPlain
	classArray
	classSparse // an array with holes, which can only be indexed, filled and emitted
	classFunction
	classDate
	classRegExp
	classSet
	classMap
	classIterator
	classInteger // NumberInt and NumberLong
	classObjectID
	classBoxed // NumberDecimal, BinData and Timestamp
	classCount
)

// indexFrom is the number of properties or entries from which a hash table pays.
const indexFrom = 24

type object struct {
	class     class
	frozen    bool // it outlives the call, or the script froze it
	bare      bool // it has no prototype
	stored    bool // it came from BSON
	lazy      bool // properties has only the objects read from the BSON so far
	indexed   bool // names or entries is up to date
	unordered bool // properties may not be in JavaScript's order
	reads     int  // of a lazy object
	original  int  // how many properties came from BSON; they keep their place even when deleted

	properties []property
	names      map[string]int
	items      []value // of an array; keys and values in turn of a Set or Map; a bound function's `this` and arguments
	entries    map[entryKey]int

	bson     document.Value // what it came from or boxes
	num      float64        // a Date's time, a RegExp's lastIndex, a Set's or Map's size
	pattern  *pattern
	function *function
	env      *frame
	native   builtin
	source   *object // of an iterator
	view     view    // of an iterator
}

type property struct {
	name   string
	value  value
	stored document.Type // the type that it had in BSON
}

func (m *Machine) newObject(c class) *object {
	if m.nextObject == len(m.objects) {
		m.hold(int(unsafe.Sizeof(object{})))
		m.objects = append(m.objects, &object{})
	}
	o := m.objects[m.nextObject]
	m.nextObject++
	o.class, o.bare, o.stored, o.lazy, o.indexed, o.unordered, o.reads, o.original = c, false, false, false, false, false, 0, 0
	o.frozen, o.properties, o.items = false, o.properties[:0], o.items[:0]
	return o
}

func (m *Machine) newArray(items ...value) *object {
	o := m.newObject(classArray)
	m.extend(o, items)
	return o
}

func (m *Machine) append(array *object, v value) { m.appendTo(&array.items, v) }

func (m *Machine) extend(array *object, items []value) {
	m.step(len(items) >> 2)
	array.items = append(grow(m, array.items, len(items)), items...)
}

// writable returns o, which is about to be changed.
func writable(o *object) *object {
	if o.frozen {
		panic(giveUp("a change to an object that is frozen or outlives the call"))
	}
	return o
}

// find returns the position of a property, or -1.
func (m *Machine) find(o *object, name string) int {
	if len(o.properties) < indexFrom {
		for i := range o.properties {
			if o.properties[i].name == name {
				return i
			}
		}
		return -1
	}
	if !o.indexed {
		m.step(len(o.properties))
		m.hold(64 * len(o.properties))
		o.names, o.indexed = make(map[string]int, len(o.properties)), true
		for i, p := range o.properties {
			o.names[p.name] = i
		}
	}
	if i, ok := o.names[name]; ok {
		return i
	}
	return -1
}

// add appends a property that o does not have.
func (m *Machine) add(o *object, p property) {
	if o.indexed {
		m.hold(64)
		o.names[p.name] = len(o.properties)
	}
	o.properties = append(grow(m, o.properties, 1), p)
}

// own returns an own property of a plain object, or absent.
func (m *Machine) own(o *object, name string) value {
	if i := m.find(o, name); i >= 0 {
		return o.properties[i].value
	}
	if o.lazy {
		return m.readStored(o, name)
	}
	return absent
}

// setOwn assigns to a property of a plain object.
func (m *Machine) setOwn(o *object, name string, v value) {
	m.expand(writable(o))
	if i := m.find(o, name); i >= 0 {
		o.properties[i].value = v
		return
	}
	if name == "__proto__" && !o.bare {
		panic(giveUp("__proto__"))
	}
	if !validName(name) {
		panic(giveUp("a name with a NUL character"))
	}
	if _, isIndex := lang.Index(name); isIndex {
		o.unordered = true
	}
	m.add(o, property{name: name, value: v})
}

func (m *Machine) deleteOwn(target value, name string) {
	if !target.is(classPlain) {
		panic(giveUp("delete on anything but a plain object"))
	}
	o := writable(target.object())
	m.expand(o)
	if i := m.find(o, name); i >= o.original {
		m.step(len(o.properties))
		o.properties, o.indexed = slices.Delete(o.properties, i, i+1), false
	} else if i >= 0 {
		o.properties[i].value = absent
	}
}

// ordered returns the properties of a plain object in JavaScript's order. Deleted ones are absent.
func (m *Machine) ordered(o *object) []property {
	m.expand(o)
	m.step(len(o.properties))
	if o.unordered {
		lang.OrderProperties(o.properties[o.original:], func(p property) string { return p.name })
		o.unordered, o.indexed = false, false
	}
	return o.properties
}

// enumerate yields the enumerable properties of v. yield must not change v.
func (m *Machine) enumerate(v value, yield func(name string, v value)) {
	switch c := v.class(); {
	case c == classPlain:
		for _, p := range m.ordered(v.object()) {
			if p.value.kind != kindAbsent {
				yield(p.name, p.value)
			}
		}
	case c == classArray && len(v.object().properties) == 0:
		m.step(len(v.object().items))
		for i, item := range v.object().items {
			yield(m.toString(integer(i)), item)
		}
	case !v.nullish() && c != classNumber && c != classBool && c != classDate && c != classInteger && c != classObjectID:
		panic(giveUp("the properties of this value"))
	}
}

// get is v.name.
func (m *Machine) get(v value, name string) value {
	switch v.class() {
	case classPlain:
		o := v.object()
		if found := m.own(o, name); found.kind != kindAbsent {
			return found
		}
		if o.bare || !lang.Inherited(name) {
			return undefined
		}
	case classArray, classSparse:
		o := v.object()
		if name == "length" {
			return integer(len(o.items))
		}
		if i, ok := lang.Index(name); ok {
			return m.getIndex(v, number(float64(i)))
		}
		if i := m.find(o, name); i >= 0 {
			return o.properties[i].value
		}
	case classString:
		if name == "length" {
			return integer(m.text(v.str()).length())
		}
		if i, ok := lang.Index(name); ok {
			return m.getIndex(v, number(float64(i)))
		}
	case classNumber, classBool:
		if name == "length" {
			return undefined
		}
	case classSet, classMap:
		if name == "size" {
			return number(v.object().num)
		}
	case classRegExp:
		if name == "lastIndex" {
			return number(v.object().num)
		}
	case classObjectID:
		if name == "str" {
			return m.primitive(v, hintNone)
		}
	case classNone:
		if v.kind == kindAbsent {
			return v
		}
	}
	switch v.class() {
	case classString, classNumber, classBool, classArray:
		if !inheritedByValues[name] && !lang.Inherited(name) {
			return undefined
		}
	}
	panic(giveUp("a property that is inherited, or of a value that has none"))
}

// getIndex is v[key].
func (m *Machine) getIndex(v, key value) value {
	if key.kind == kindNumber {
		i := int(key.num)
		whole := float64(i) == key.num && i >= 0
		switch v.class() {
		case classArray, classSparse:
			if items := v.object().items; whole && i < len(items) {
				return items[i]
			}
			return undefined
		case classString:
			if t := m.text(v.str()); whole && i < t.length() {
				return t.slice(i, i+1)
			}
			return undefined
		}
	}
	return m.get(v, m.toName(key))
}

func (m *Machine) toName(key value) string {
	name := m.toString(key)
	m.step(len(name) >> 4)
	return name
}

// set is target.name = v.
func (m *Machine) set(target value, name string, v value) {
	switch target.class() {
	case classPlain:
		m.setOwn(target.object(), name, v)
		return
	case classArray, classSparse:
		if i, ok := lang.Index(name); ok {
			m.setIndex(target, number(float64(i)), v)
			return
		}
		if name == "length" {
			m.resize(target.object(), arrayLength(v))
			return
		}
	case classRegExp:
		if name == "lastIndex" {
			setLastIndex(target.object(), arrayLength(v))
			return
		}
	}
	panic(giveUp("setting a property of this value"))
}

// setIndex is target[key] = v.
func (m *Machine) setIndex(target, key, v value) {
	if key.kind != kindNumber || !target.is(classArray) && !target.is(classSparse) {
		m.set(target, m.toName(key), v)
		return
	}
	o, i := writable(target.object()), arrayLength(key)
	if i < len(o.items) {
		o.items[i] = v
		return
	}
	m.resize(o, i)
	m.append(o, v)
}

// arrayLength returns v if it is a whole number that an array's length can be.
func arrayLength(v value) int {
	if v.kind != kindNumber || !(v.num >= 0 && v.num < math.MaxInt32) || v.num != math.Trunc(v.num) {
		panic(giveUp("an odd length or index"))
	}
	return int(v.num)
}

func (m *Machine) resize(array *object, length int) {
	old := len(writable(array).items)
	if length <= old {
		array.items = array.items[:length]
		return
	}
	m.step(length - old)
	array.class, array.items = classSparse, grow(m, array.items, length-old)[:length]
	clear(array.items[old:])
}

// hasOwn is Object.hasOwn(target, name).
func (m *Machine) hasOwn(target value, name string) bool {
	if target.is(classPlain) {
		return m.own(target.object(), name).kind != kindAbsent
	}
	if i, ok := lang.Index(name); ok && target.is(classArray) {
		return int64(i) < int64(len(target.object().items))
	}
	panic(giveUp("looking for a property of this value"))
}

// has is `key in target`.
func (m *Machine) has(key, target value) bool {
	name := m.toName(key)
	if m.hasOwn(target, name) {
		return true
	}
	if !target.object().bare && lang.Inherited(name) {
		panic(giveUp("an inherited property"))
	}
	return false
}

package compile

import (
	"math"
	"unicode/utf8"
	"unsafe"
)

// A view is what an iterator yields of each entry.
type view uint8

const (
	viewValues view = iota
	viewKeys
	viewEntries
)

func iterator(v view) builtin {
	return func(m *Machine, this value, _ arguments) value { return m.newIterator(this.object(), v) }
}

func (m *Machine) newIterator(source *object, v view) value {
	o := m.newObject(classIterator)
	o.source, o.view, o.num = source, v, 0
	return o.value()
}

// iterate is for-of. It sees the changes that yield makes.
func (m *Machine) iterate(v value, yield func(value) bool) {
	switch o := v.object(); v.class() {
	case classArray:
		for i := 0; i < len(o.items) && yield(o.items[i]); i++ {
			m.step(1)
		}
	case classString:
		for s := v.str(); s != ""; {
			_, size := utf8.DecodeRuneInString(s)
			if m.step(1); !yield(str(s[:size])) {
				return
			}
			s = s[size:]
		}
	case classSet:
		m.iterate(m.newIterator(o, viewKeys), yield)
	case classMap:
		m.iterate(m.newIterator(o, viewEntries), yield)
	case classIterator:
		for item := m.next(o); item.kind != kindAbsent && yield(item); {
			item = m.next(o)
		}
	default:
		panic(giveUp("iterating over this value"))
	}
}

// next advances an iterator, and returns absent for ever once it has ended.
func (m *Machine) next(it *object) value {
	for writable(it).source != nil {
		m.step(1)
		i, items := int(it.num), it.source.items
		if i >= len(items) {
			it.source = nil
			break
		}
		key, item := integer(i), items[i]
		if it.num++; it.source.class == classSet || it.source.class == classMap {
			key, item = items[i], items[i+1]
			it.num++
		}
		switch {
		case key.kind == kindAbsent:
		case it.view == viewKeys:
			return key
		case it.view == viewValues:
			return item
		default:
			return m.newArray(key, item).value()
		}
	}
	return absent
}

func (m *Machine) pushAll(iterable value) {
	m.iterate(iterable, func(item value) bool {
		m.push(item)
		return true
	})
}

// entryKey is equal for keys that a Set or Map takes to be the same.
type entryKey struct {
	kind   kind
	bits   uint64
	text   string
	object unsafe.Pointer
}

func keyOf(v value) entryKey {
	switch {
	case v.kind == kindString:
		return entryKey{kind: kindString, text: v.str()}
	case v.num != v.num:
		return entryKey{kind: kindNumber, bits: math.MaxUint64}
	}
	return entryKey{kind: v.kind, bits: math.Float64bits(withoutMinusZero(v).num), object: v.ptr}
}

// findEntry returns the position of key in the items of a Set or Map, or -1.
func (m *Machine) findEntry(o *object, key value) int {
	m.step(int(key.size >> 4))
	if o.indexed {
		if i, ok := o.entries[keyOf(key)]; ok && o.items[i].kind != kindAbsent {
			return i
		}
		return -1
	}
	for i := 0; i < len(o.items); i += 2 {
		if m.sameValueZero(o.items[i], key) {
			return i
		}
	}
	return -1
}

func (m *Machine) setEntry(o *object, key, v value) {
	if i := m.findEntry(writable(o), key); i >= 0 {
		o.items[i+1] = v
		return
	}
	m.extend(o, []value{withoutMinusZero(key), v})
	o.num++
	unindexed := len(o.items) - 2
	if !o.indexed && len(o.items) >= 2*indexFrom {
		o.entries, o.indexed, unindexed = map[entryKey]int{}, true, 0
	}
	for i := unindexed; o.indexed && i < len(o.items); i += 2 {
		m.hold(128)
		o.entries[keyOf(o.items[i])] = i
	}
}

func withoutMinusZero(v value) value {
	if v.num == 0 {
		v.num = 0
	}
	return v
}

func (m *Machine) newCollection(c class, source value, add func(o *object, item value)) value {
	o := m.newObject(c)
	o.num = 0
	if !source.nullish() {
		m.iterate(source, func(item value) bool {
			add(o, item)
			return true
		})
	}
	return o.value()
}

func newSet(m *Machine, _ value, args arguments) value {
	return m.newCollection(classSet, args.at(0), func(o *object, item value) { m.setEntry(o, item, withoutMinusZero(item)) })
}

func newMap(m *Machine, _ value, args arguments) value {
	return m.newCollection(classMap, args.at(0), func(o *object, item value) {
		pair := arguments(arrayOf(item).items)
		m.setEntry(o, pair.at(0), pair.at(1))
	})
}

var collectionMethods = map[string]builtin{
	"keys": iterator(viewKeys), "values": iterator(viewValues), "entries": iterator(viewEntries),
	"has": func(m *Machine, this value, args arguments) value {
		return boolean(m.findEntry(this.object(), args.at(0)) >= 0)
	},
	"delete": func(m *Machine, this value, args arguments) value {
		o := writable(this.object())
		i := m.findEntry(o, args.at(0))
		if i >= 0 {
			o.items[i] = absent
			o.num--
		}
		return boolean(i >= 0)
	},
	"forEach": func(m *Machine, this value, args arguments) value {
		o, callback := this.object(), callable(args.at(0))
		for i := 0; i < len(o.items); i += 2 {
			if m.step(1); o.items[i].kind != kindAbsent {
				m.call(callback, args.at(1), o.items[i+1], o.items[i], this)
			}
		}
		return undefined
	},
}

var setMethods = merged(collectionMethods, map[string]builtin{
	"add": func(m *Machine, this value, args arguments) value {
		m.setEntry(this.object(), args.at(0), withoutMinusZero(args.at(0)))
		return this
	},
})

var mapMethods = merged(collectionMethods, map[string]builtin{
	"set": func(m *Machine, this value, args arguments) value {
		m.setEntry(this.object(), args.at(0), args.at(1))
		return this
	},
	"get": func(m *Machine, this value, args arguments) value {
		if i := m.findEntry(this.object(), args.at(0)); i >= 0 {
			return this.object().items[i+1]
		}
		return undefined
	},
})

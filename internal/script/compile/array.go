package compile

import (
	"math"
	"slices"
	"sort"
)

// arrayOf returns v, which must be an array without holes.
func arrayOf(v value) *object {
	if !v.is(classArray) {
		panic(giveUp("a value that is not a dense array"))
	}
	return v.object()
}

// popArray pops the values above base into a new array.
func (m *Machine) popArray(base int) *object {
	array := m.newArray(m.stack[base:]...)
	m.stack = m.stack[:base]
	return array
}

func newArray(m *Machine, _ value, args arguments) value {
	if len(args) != 1 || args[0].kind != kindNumber {
		return m.newArray(args...).value()
	}
	array := m.newArray()
	m.resize(array, arrayLength(args[0]))
	return array.value()
}

var arrayFunctions = map[string]builtin{
	"Array":    newArray,
	"Array.of": func(m *Machine, _ value, args arguments) value { return m.newArray(args...).value() },
	"Array.isArray": func(_ *Machine, _ value, args arguments) value {
		return boolean(args.at(0).is(classArray) || args.at(0).is(classSparse))
	},
	"Array.from": arrayFrom,
	"Array.sum":  func(m *Machine, _ value, args arguments) value { return m.sum(arrayOf(args.at(0)).items) },
	"Array.avg":  func(m *Machine, _ value, args arguments) value { return m.average(arrayOf(args.at(0)).items) },
	"Array.stdDev": func(m *Machine, _ value, args arguments) value {
		items := arrayOf(args.at(0)).items
		mean, squares := m.average(items).num, 0.0
		for _, item := range items {
			deviation := m.toNumber(item) - mean
			squares += float64(deviation * deviation) // the conversion forbids a fused multiply-add
		}
		return number(math.Sqrt(squares / float64(len(items))))
	},
	"Array.contains": func(m *Machine, _ value, args arguments) value {
		return boolean(m.indexOf(arrayOf(args.at(0)).items, args.at(1), (*Machine).sameValueZero) >= 0)
	},
	"Array.unique": func(m *Machine, _ value, args arguments) value {
		base := len(m.stack)
		m.pushAll(newSet(m, undefined, arguments{arrayOf(args.at(0)).value()}))
		return m.popArray(base).value()
	},
}

func (m *Machine) sum(items []value) value {
	if len(items) == 0 {
		return null
	}
	m.step(len(items))
	total := items[0]
	for _, item := range items[1:] {
		total = m.plus(total, item)
	}
	return total
}

func (m *Machine) average(items []value) value {
	if len(items) == 0 {
		return null
	}
	return number(m.toNumber(m.sum(items)) / float64(len(items)))
}

func arrayFrom(m *Machine, _ value, args arguments) value {
	result := m.newArray()
	add := func(item value) bool {
		if convert := args.at(1); convert.kind != kindUndefined {
			item = m.call(callable(convert), args.at(2), item, integer(len(result.items)))
		}
		m.append(result, item)
		return true
	}
	if convert := args.at(1); convert.kind != kindUndefined {
		callable(convert)
	}
	if source := args.at(0); source.is(classPlain) {
		for i := range arrayLength(m.get(source, "length")) {
			add(m.getIndex(source, integer(i)))
		}
	} else {
		m.iterate(source, add)
	}
	return result.value()
}

var arrayMethods = merged(callbackMethods, map[string]builtin{
	"toString": toStringMethod,
	"keys":     iterator(viewKeys), "values": iterator(viewValues), "entries": iterator(viewEntries),
	"fill": arrayFill,
	"sort": arraySort,
	"join": func(m *Machine, this value, args arguments) value {
		if args.at(0).kind == kindUndefined {
			return m.join(this.object(), ",")
		}
		return m.join(this.object(), m.toString(args[0]))
	},
	"at": func(m *Machine, this value, args arguments) value {
		return m.getIndex(this, integer(fromEnd(m.toInteger(args.at(0)), len(this.object().items))))
	},
	"push": func(m *Machine, this value, args arguments) value {
		m.extend(writable(this.object()), args)
		return integer(len(this.object().items))
	},
	"pop": func(_ *Machine, this value, _ arguments) value {
		o := writable(this.object())
		last := max(0, len(o.items)-1)
		item := arguments(o.items).at(last)
		o.items = o.items[:last]
		return item
	},
	"shift": func(_ *Machine, this value, _ arguments) value {
		o := writable(this.object())
		item := arguments(o.items).at(0)
		o.items = o.items[min(1, len(o.items)):]
		return item
	},
	"unshift": func(m *Machine, this value, args arguments) value {
		m.splice(this.object(), 0, 0, args)
		return integer(len(this.object().items))
	},
	"splice": func(m *Machine, this value, args arguments) value {
		o := this.object()
		from, count := m.relative(args.at(0), 0, len(o.items)), m.toInteger(args.at(1))
		if len(args) == 1 {
			count = len(o.items)
		}
		to := from + clamp(count, len(o.items)-from)
		removed := m.newArray(o.items[from:to]...)
		m.splice(o, from, to, args[min(2, len(args)):])
		return removed.value()
	},
	"reverse": func(m *Machine, this value, _ arguments) value {
		m.step(len(this.object().items))
		slices.Reverse(writable(this.object()).items)
		return this
	},
	"slice": func(m *Machine, this value, args arguments) value {
		from, to := m.span(args, len(this.object().items))
		return m.newArray(this.object().items[from:to]...).value()
	},
	"concat": func(m *Machine, this value, args arguments) value {
		result := m.newArray(this.object().items...)
		m.flatten(result, args, 1)
		return result.value()
	},
	"flat": func(m *Machine, this value, args arguments) value {
		result := m.newArray()
		m.flatten(result, this.object().items, m.integerOr(args.at(0), 1))
		return result.value()
	},
	"includes": func(m *Machine, this value, args arguments) value {
		items := this.object().items
		return boolean(m.indexOf(items[m.relative(args.at(1), 0, len(items)):], args.at(0), (*Machine).sameValueZero) >= 0)
	},
	"indexOf": func(m *Machine, this value, args arguments) value {
		items := this.object().items
		from := m.relative(args.at(1), 0, len(items))
		if i := m.indexOf(items[from:], args.at(0), (*Machine).strictEquals); i >= 0 {
			return integer(from + i)
		}
		return integer(-1)
	},
	"lastIndexOf": func(m *Machine, this value, args arguments) value {
		items := this.object().items
		i := len(items) - 1
		if len(args) > 1 {
			i = min(i, fromEnd(m.toInteger(args[1]), len(items)))
		}
		for m.step(len(items)); i >= 0 && !m.strictEquals(items[i], args.at(0)); {
			i--
		}
		return integer(max(i, -1))
	},
})

func (m *Machine) indexOf(items []value, wanted value, equal func(m *Machine, a, b value) bool) int {
	m.step(len(items))
	for i, item := range items {
		if equal(m, item, wanted) {
			return i
		}
	}
	return -1
}

func (m *Machine) splice(array *object, from, to int, inserted []value) {
	m.step(len(array.items)>>3 + len(inserted))
	array.items = slices.Replace(grow(m, writable(array).items, len(inserted)), from, to, inserted...)
}

func (m *Machine) flatten(into *object, items []value, depth int) {
	m.enter()
	m.step(len(items))
	for _, item := range items {
		if depth > 0 && (item.is(classArray) || item.is(classSparse)) {
			m.flatten(into, arrayOf(item).items, depth-1)
		} else {
			m.append(into, item)
		}
	}
	m.depth--
}

func (m *Machine) join(array *object, separator string) value {
	m.enter()
	base := len(m.stack)
	for _, item := range array.items {
		if item.nullish() {
			item = str("")
		}
		m.push(str(m.toString(item)))
	}
	m.depth--
	return m.popJoined(base, separator)
}

func arrayFill(m *Machine, this value, args arguments) value {
	o := writable(this.object())
	from, to := m.span(args[min(1, len(args)):], len(o.items))
	m.step(to - from)
	for i := from; i < to; i++ {
		o.items[i] = args.at(0)
	}
	if to-from == len(o.items) {
		o.class = classArray
	}
	return this
}

// sorter compares in the same sequence as the interpreter, which also uses
// sort.Stable, so even an inconsistent comparison gives the same order.
type sorter struct {
	m       *Machine
	array   *object
	length  int
	compare *object
}

func (s *sorter) Len() int { return s.length }
func (s *sorter) Swap(i, j int) {
	s.array.items[i], s.array.items[j] = s.array.items[j], s.array.items[i]
}

func (s *sorter) Less(i, j int) bool {
	m, a, b := s.m, s.array.items[i], s.array.items[j]
	m.step(4)
	if a.kind == kindUndefined || b.kind == kindUndefined {
		return a.kind != kindUndefined
	}
	if s.compare == nil {
		return m.compareStrings(m.toString(a), m.toString(b)) < 0
	}
	less := m.toNumber(m.call(s.compare, undefined, a, b)) < 0
	s.array.checkLength(s.length)
	return less
}

func arraySort(m *Machine, this value, args arguments) value {
	s := &sorter{m: m, array: writable(this.object()), length: len(this.object().items)}
	if args.at(0).kind != kindUndefined {
		s.compare = callable(args[0])
	}
	sort.Stable(s)
	return this
}

// checkLength gives up on an array that a callback has resized.
func (o *object) checkLength(length int) {
	if len(o.items) != length || o.class != classArray {
		panic(giveUp("an array that a callback resized"))
	}
}

package compile

// callbackMethods are the methods of arrays that call a function for each item.
var callbackMethods = map[string]builtin{
	"forEach": func(m *Machine, this value, args arguments) value {
		m.visit(this, args, func(value, value) bool { return true })
		return undefined
	},
	"map": collecting(func(m *Machine, into *object, _, result value) { m.append(into, result) }),
	"filter": collecting(func(m *Machine, into *object, item, result value) {
		if result.truthy() {
			m.append(into, item)
		}
	}),
	"flatMap": collecting(func(m *Machine, into *object, _, result value) { m.flatten(into, []value{result}, 1) }),
	"some": func(m *Machine, this value, args arguments) value {
		return boolean(m.visit(this, args, func(_, result value) bool { return !result.truthy() }) >= 0)
	},
	"every": func(m *Machine, this value, args arguments) value {
		return boolean(m.visit(this, args, func(_, result value) bool { return result.truthy() }) < 0)
	},
	"findIndex": func(m *Machine, this value, args arguments) value {
		return integer(m.visit(this, args, func(_, result value) bool { return !result.truthy() }))
	},
	"find": func(m *Machine, this value, args arguments) (found value) {
		m.visit(this, args, func(item, result value) bool {
			if result.truthy() {
				found = item
			}
			return !result.truthy()
		})
		return found
	},
	"reduce": func(m *Machine, this value, args arguments) value { return m.reduce(this, args, 0, 1) },
	"reduceRight": func(m *Machine, this value, args arguments) value {
		return m.reduce(this, args, len(this.object().items)-1, -1)
	},
}

// visit calls back with each item until goOn says no, and returns the index of that item or -1.
func (m *Machine) visit(this value, args arguments, goOn func(item, result value) bool) int {
	array, callback, receiver := this.object(), callable(args.at(0)), args.at(1)
	length := len(array.items)
	for i := range length {
		item := array.items[i]
		result := m.call(callback, receiver, item, integer(i), this)
		if array.checkLength(length); !goOn(item, result) {
			return i
		}
	}
	return -1
}

func collecting(add func(m *Machine, into *object, item, result value)) builtin {
	return func(m *Machine, this value, args arguments) value {
		into := m.newArray()
		m.visit(this, args, func(item, result value) bool {
			add(m, into, item, result)
			return true
		})
		return into.value()
	}
}

func (m *Machine) reduce(this value, args arguments, i, direction int) value {
	array, callback, total := this.object(), callable(args.at(0)), args.at(1)
	length := len(array.items)
	if len(args) < 2 {
		if length == 0 {
			panic(giveUp("reducing an empty array"))
		}
		total = array.items[i]
		i += direction
	}
	for ; i >= 0 && i < length; i += direction {
		total = m.call(callback, undefined, total, array.items[i], integer(i), this)
		array.checkLength(length)
	}
	return total
}

package compile

import (
	"crypto/md5"
	"encoding/hex"
	"math"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

var constants = map[string]value{
	"undefined": undefined, "NaN": number(math.NaN()), "Infinity": number(math.Inf(1)),

	"Math.E": number(math.E), "Math.PI": number(math.Pi), "Math.SQRT2": number(math.Sqrt2),
	"Math.LN2": number(math.Ln2), "Math.LN10": number(math.Ln10), "Math.LOG2E": number(math.Log2E), "Math.LOG10E": number(math.Log10E),

	"Number.NaN": number(math.NaN()), "Number.EPSILON": number(0x1p-52),
	"Number.MAX_VALUE": number(math.MaxFloat64), "Number.MIN_VALUE": number(math.SmallestNonzeroFloat64),
	"Number.MAX_SAFE_INTEGER": number(1<<53 - 1), "Number.MIN_SAFE_INTEGER": number(1 - 1<<53),
	"Number.POSITIVE_INFINITY": number(math.Inf(1)), "Number.NEGATIVE_INFINITY": number(math.Inf(-1)),
}

// functions has the global functions and the static methods, by their paths.
var functions = merged(mathFunctions, arrayFunctions, dateFunctions, bsonConstructors, map[string]builtin{
	"emit": func(m *Machine, _ value, args arguments) value {
		if len(args) != 2 {
			panic(giveUp("emit without two arguments"))
		}
		m.emit(args[0], args[1])
		return undefined
	},
	"print":     func(*Machine, value, arguments) value { return undefined },
	"printjson": func(*Machine, value, arguments) value { return undefined },
	"Boolean":   func(_ *Machine, _ value, args arguments) value { return boolean(args.at(0).truthy()) },
	"String": func(m *Machine, _ value, args arguments) value {
		if len(args) == 0 {
			return str("")
		}
		return str(m.toString(args[0]))
	},
	"String.fromCharCode": fromCharCode,
	"RegExp":              newRegExp,
	"JSON.parse":          parseJSON,
	"JSON.stringify":      stringify,
	"decodeURIComponent":  decodeURIComponent,
	"encodeURIComponent":  encodeURIComponent,
	"hex_md5": func(m *Machine, _ value, args arguments) value {
		s := m.toName(args.at(0))
		sum := md5.Sum(bytesOf(s))
		return m.keep(hex.AppendEncode(m.reserve(2*len(sum)), sum[:]))
	},

	"Object.keys":               listing(func(_ *Machine, name string, _ value) value { return str(name) }),
	"Object.values":             listing(func(_ *Machine, _ string, v value) value { return v }),
	"Object.entries":            listing(func(m *Machine, name string, v value) value { return m.newArray(str(name), v).value() }),
	"Object.prototype.toString": typeTag,
	"Object.hasOwn": func(m *Machine, _ value, args arguments) value {
		return boolean(m.hasOwn(args.at(0), m.toName(args.at(1))))
	},
	"Object.is": func(m *Machine, _ value, args arguments) value {
		a, b := args.at(0), args.at(1)
		return boolean(m.sameValueZero(a, b) && (a.num != 0 || math.Signbit(a.num) == math.Signbit(b.num)))
	},
	"Object.create": func(m *Machine, _ value, args arguments) value {
		if len(args) != 1 || args[0].kind != kindNull {
			panic(giveUp("Object.create with a prototype"))
		}
		o := m.newObject(classPlain)
		o.bare = true
		return o.value()
	},
	"Object.freeze": func(_ *Machine, _ value, args arguments) value {
		if v := args.at(0); !v.is(classArray) && (!v.is(classPlain) || v.object().stored) {
			panic(giveUp("freezing this value"))
		}
		args[0].object().frozen = true
		return args[0]
	},
	"Object.assign": func(m *Machine, _ value, args arguments) value {
		if !args.at(0).is(classPlain) {
			panic(giveUp("Object.assign to anything but a plain object"))
		}
		for _, source := range args[1:] {
			m.copyProperties(args[0].object(), source)
		}
		return args[0]
	},
	"Object.fromEntries": func(m *Machine, _ value, args arguments) value {
		o := m.newObject(classPlain)
		m.iterate(args.at(0), func(entry value) bool {
			pair := arguments(arrayOf(entry).items)
			m.setOwn(o, m.toName(pair.at(0)), pair.at(1))
			return true
		})
		return o.value()
	},
})

// constructors has what may follow `new`.
var constructors = merged(bsonConstructors, map[string]builtin{
	"Array": newArray, "Date": newDate, "RegExp": newRegExp, "Set": newSet, "Map": newMap,
	"Object": func(m *Machine, _ value, args arguments) value {
		if len(args) > 0 {
			panic(giveUp("new Object with an argument"))
		}
		return m.newObject(classPlain).value()
	},
})

func merged(tables ...map[string]builtin) map[string]builtin {
	all := map[string]builtin{}
	for _, table := range tables {
		for name, b := range table {
			all[name] = b
		}
	}
	return all
}

// listing returns a function that makes an array with an item for each property.
func listing(item func(m *Machine, name string, v value) value) builtin {
	return func(m *Machine, _ value, args arguments) value {
		if args.at(0).nullish() {
			panic(giveUp("the properties of null or undefined"))
		}
		list := m.newArray()
		m.enumerate(args[0], func(name string, v value) { m.append(list, item(m, name, v)) })
		return list.value()
	}
}

func toStringMethod(m *Machine, this value, _ arguments) value { return str(m.toString(this)) }

func valueOfMethod(m *Machine, this value, _ arguments) value { return m.primitive(this, hintNumber) }

func typeTag(_ *Machine, this value, _ arguments) value {
	tag := [classCount]string{
		classString: "[object String]", classNumber: "[object Number]", classBool: "[object Boolean]",
		classPlain: "[object Object]", classArray: "[object Array]", classDate: "[object Date]",
	}[this.class()]
	switch {
	case this.kind == kindNull:
		tag = "[object Null]"
	case this.kind == kindUndefined:
		tag = "[object Undefined]"
	case tag == "":
		panic(giveUp("the tag of this object"))
	}
	return str(tag)
}

var objectMethods = map[string]builtin{
	"hasOwnProperty": func(m *Machine, this value, args arguments) value {
		return boolean(m.hasOwn(this, m.toName(args.at(0))))
	},
}

var integerMethods = map[string]builtin{"toString": toStringMethod, "toNumber": valueOfMethod, "valueOf": valueOfMethod}

var objectIDMethods = map[string]builtin{
	"toString": toStringMethod,
	"valueOf":  valueOfMethod,
	"getTimestamp": func(m *Machine, this value, _ arguments) value {
		return m.newDate(lang.CreationTime(this.object().bson))
	},
	"equals": func(m *Machine, this value, args arguments) value {
		return boolean(m.strictEquals(m.get(this, "str"), m.get(args.at(0), "str")))
	},
}

var bsonConstructors = map[string]builtin{
	"NumberInt": func(m *Machine, _ value, args arguments) value {
		return m.box(classInteger, document.Int32(m.toInt32(args.at(0))))
	},
	"NumberLong": func(m *Machine, _ value, args arguments) value {
		var i int64
		var ok bool
		switch v := args.at(0); v.class() {
		case classInteger:
			i, ok = v.object().bson.Int(), true
		case classNumber:
			i, ok = document.Double(v.num).AsInt()
		case classString:
			parsed, err := strconv.ParseInt(shortString(v), 10, 64)
			i, ok = parsed, err == nil
		}
		return m.box(classInteger, parsed(document.Int64(i), ok))
	},
	"NumberDecimal": func(m *Machine, _ value, args arguments) value {
		m.charge(64)
		return m.box(classBoxed, parsed(lang.ParseDecimal(shortString(args.at(0)))))
	},
	"ObjectId": func(m *Machine, _ value, args arguments) value {
		m.charge(16)
		return m.box(classObjectID, parsed(lang.ParseObjectID(shortString(args.at(0)))))
	},
}

func shortString(v value) string {
	if v.kind != kindString || v.size > 64 {
		panic(giveUp("an argument that is not a short string"))
	}
	return v.str()
}

func parsed(v document.Value, ok bool) document.Value {
	if !ok {
		panic(giveUp("this argument of a BSON constructor"))
	}
	return v
}

func fromCharCode(m *Machine, _ value, args arguments) value {
	base := len(m.stack)
	for _, arg := range args {
		unit := rune(uint16(m.toInt32(arg)))
		if !utf8.ValidRune(unit) {
			panic(giveUp("half of a surrogate pair"))
		}
		m.push(m.keep(utf8.AppendRune(m.reserve(utf8.UTFMax), unit)))
	}
	return m.popJoined(base, "")
}

func decodeURIComponent(m *Machine, _ value, args arguments) value {
	s := m.toString(args.at(0))
	m.charge(len(s))
	m.step(len(s))
	decoded, err := url.PathUnescape(s)
	if err != nil || strings.ContainsRune(decoded, utf8.RuneError) {
		panic(giveUp("a malformed URI"))
	}
	return str(decoded)
}

func encodeURIComponent(m *Machine, _ value, args arguments) value {
	const hexDigits = "0123456789ABCDEF"
	s := m.toString(args.at(0))
	m.step(len(s))
	encoded := m.reserve(3 * len(s))
	for i := range len(s) {
		if b := s[i]; wordLetter.contains(rune(b)) || strings.IndexByte("-.!~*'()", b) >= 0 {
			encoded = append(encoded, b)
		} else {
			encoded = append(encoded, '%', hexDigits[b>>4], hexDigits[b&15])
		}
	}
	return m.keep(encoded)
}

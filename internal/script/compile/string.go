package compile

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

var stringMethods = map[string]builtin{
	"toString":    toStringMethod,
	"valueOf":     valueOfMethod,
	"toLowerCase": toLowerCase, "toLocaleLowerCase": toLowerCase,
	"toUpperCase": toUpperCase, "toLocaleUpperCase": toUpperCase,
	"trim":      trimming(strings.TrimFunc),
	"trimStart": trimming(strings.TrimLeftFunc),
	"trimLeft":  trimming(strings.TrimLeftFunc),
	"trimRight": trimming(strings.TrimRightFunc),
	"trimEnd":   trimming(strings.TrimRightFunc),

	"charAt":      character(str(""), func(t text, i int) value { return t.slice(i, i+1) }),
	"charCodeAt":  character(number(math.NaN()), func(t text, i int) value { return integer(int(t.unit(i))) }),
	"codePointAt": character(undefined, func(t text, i int) value { return integer(int(t.codePoint(i))) }),
	"at": func(m *Machine, this value, args arguments) value {
		return m.getIndex(this, integer(fromEnd(m.toInteger(args.at(0)), m.text(this.str()).length())))
	},

	"slice": func(m *Machine, this value, args arguments) value {
		t := m.text(this.str())
		return t.slice(m.span(args, t.length()))
	},
	"substring": func(m *Machine, this value, args arguments) value {
		t := m.text(this.str())
		a, b := clamp(m.toInteger(args.at(0)), t.length()), clamp(m.integerOr(args.at(1), t.length()), t.length())
		return t.slice(min(a, b), max(a, b))
	},
	"substr": func(m *Machine, this value, args arguments) value {
		t := m.text(this.str())
		from := m.relative(args.at(0), 0, t.length())
		return t.slice(from, from+clamp(m.integerOr(args.at(1), t.length()), t.length()-from))
	},

	"indexOf": func(m *Machine, this value, args arguments) value {
		t, wanted, from := m.search(this, args, 0)
		if i := strings.Index(t.s[from:], wanted); i >= 0 {
			m.step(i >> 4)
			return integer(t.position(from + i))
		}
		m.step(len(t.s) >> 4)
		return integer(-1)
	},
	"lastIndexOf": func(m *Machine, this value, args arguments) value {
		if math.IsNaN(m.toNumber(args.at(1))) {
			args = args[:min(1, len(args))]
		}
		t, wanted, from := m.search(this, args, math.MaxInt32)
		m.step(from >> 2)
		return integer(t.position(strings.LastIndex(t.s[:min(from+len(wanted), len(t.s))], wanted)))
	},
	"includes": func(m *Machine, this value, args arguments) value {
		t, wanted, from := m.search(this, args, 0)
		m.step(len(t.s) >> 4)
		return boolean(strings.Contains(t.s[from:], wanted))
	},
	"startsWith": func(m *Machine, this value, args arguments) value {
		t, wanted, from := m.search(this, args, 0)
		return boolean(strings.HasPrefix(t.s[from:], wanted))
	},
	"endsWith": func(m *Machine, this value, args arguments) value {
		t, wanted, end := m.search(this, args, math.MaxInt32)
		return boolean(strings.HasSuffix(t.s[:end], wanted))
	},

	"concat": func(m *Machine, this value, args arguments) value {
		for _, arg := range args {
			this = m.concat(this.str(), m.toString(arg))
		}
		return this
	},
	"repeat": func(m *Machine, this value, args arguments) value {
		return m.repeat(this.str(), arrayLength(args.at(0)))
	},
	"padStart": func(m *Machine, this value, args arguments) value { return m.concat(m.padding(this, args), this.str()) },
	"padEnd":   func(m *Machine, this value, args arguments) value { return m.concat(this.str(), m.padding(this, args)) },

	"split":      split,
	"match":      match,
	"matchAll":   matchAll,
	"search":     searchRegExp,
	"replace":    func(m *Machine, this value, args arguments) value { return m.replace(this.str(), args, false) },
	"replaceAll": func(m *Machine, this value, args arguments) value { return m.replace(this.str(), args, true) },
}

func clamp(i, length int) int { return max(0, min(i, length)) }

func fromEnd(i, length int) int {
	if i < 0 {
		return i + length
	}
	return i
}

// relative converts a position that counts from the end if it is negative.
func (m *Machine) relative(v value, fallback, length int) int {
	return clamp(fromEnd(m.integerOr(v, fallback), length), length)
}

// span converts the arguments of slice.
func (m *Machine) span(args arguments, length int) (from, to int) {
	from = m.relative(args.at(0), 0, length)
	return from, max(from, m.relative(args.at(1), length, length))
}

// search converts the arguments of indexOf and its kin. The position is in bytes.
func (m *Machine) search(this value, args arguments, fallback int) (t text, wanted string, position int) {
	t, wanted = m.text(this.str()), m.toName(args.at(0))
	return t, wanted, t.offset(clamp(m.integerOr(args.at(1), fallback), t.length()))
}

func character(outside value, read func(t text, i int) value) builtin {
	return func(m *Machine, this value, args arguments) value {
		if t, i := m.text(this.str()), m.toInteger(args.at(0)); i >= 0 && i < t.length() {
			return read(t, i)
		}
		return outside
	}
}

func trimming(trim func(string, func(rune) bool) string) builtin {
	return func(m *Machine, this value, _ arguments) value {
		trimmed := trim(this.str(), isSpace)
		m.step(int(this.size) - len(trimmed))
		return str(trimmed)
	}
}

var lowerCase, upperCase = byteTable(lower), byteTable(upper)

func byteTable(f func(byte) byte) (table [256]byte) {
	for i := range table {
		table[i] = f(byte(i))
	}
	return table
}

func toLowerCase(m *Machine, this value, _ arguments) value {
	return m.changeCase(this.str(), &lowerCase, cases.Lower)
}

func toUpperCase(m *Machine, this value, _ arguments) value {
	return m.changeCase(this.str(), &upperCase, cases.Upper)
}

func (m *Machine) changeCase(s string, table *[256]byte, caser func(language.Tag, ...cases.Option) cases.Caser) value {
	changed := m.reserve(len(s))[:len(s)]
	var all byte
	for i := range changed {
		changed[i] = table[s[i]]
		all |= s[i]
	}
	if all < utf8.RuneSelf {
		return m.keep(changed)
	}
	if table == &lowerCase && strings.ContainsRune(s, 'Σ') {
		panic(giveUp("a capital sigma, whose lower case depends on its place"))
	}
	m.charge(3 * len(s))
	m.step(len(s))
	return str(caser(language.Und).String(s))
}

func (m *Machine) repeat(s string, times int) value {
	b := m.reserve(len(s) * times)
	for len(b) < len(s)*times {
		b = append(b, s...)
	}
	return m.keep(b)
}

func (m *Machine) padding(this value, args arguments) string {
	missing, filler := m.toInteger(args.at(0))-m.text(this.str()).length(), m.text(" ")
	if args.at(1).kind != kindUndefined {
		filler = m.text(m.toString(args[1]))
	}
	if missing <= 0 || filler.s == "" {
		return ""
	}
	return m.concat(m.repeat(filler.s, missing/filler.length()).str(), filler.slice(0, missing%filler.length()).str()).str()
}

func split(m *Machine, this value, args arguments) value {
	s, parts := this.str(), m.newArray()
	m.step(len(s) >> 2)
	switch separator := args.at(0); {
	case separator.is(classRegExp):
		m.splitByPattern(parts, s, separator.object().pattern)
	case separator.kind == kindUndefined:
		m.append(parts, this)
	default:
		m.splitByString(parts, s, m.toString(separator))
	}
	if limit := args.at(1); limit.kind != kindUndefined {
		parts.items = parts.items[:min(len(parts.items), arrayLength(limit))]
	}
	return parts.value()
}

func (m *Machine) splitByString(parts *object, s, separator string) {
	switch len(separator) {
	case 0:
		t := m.text(s)
		for i := range t.length() {
			m.append(parts, t.slice(i, i+1))
		}
	case 1:
		parts.items = m.splitByByte(parts.items, s, separator[0])
	default:
		for part := range strings.SplitSeq(s, separator) {
			m.append(parts, str(part))
		}
	}
}

// splitByByte looks at eight bytes at once. Words are short, so that beats a search for each.
func (m *Machine) splitByByte(parts []value, s string, separator byte) []value {
	const ones, low = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	start := 0
	for from := 0; from < len(s); from += 64 {
		var separators uint64 // a bit for each byte of the block
		block, i := bytesOf(s[from:min(from+64, len(s))]), 0
		for ; i+8 <= len(block); i += 8 {
			x := binary.LittleEndian.Uint64(block[i:]) ^ ones*uint64(separator)
			zeros := ^(x&low + low | x | low) >> 7 // 1 in each byte of x that is 0
			separators |= zeros * 0x0102040810204080 >> 56 << (i & 63)
		}
		for ; i < len(block); i++ {
			separators |= (uint64(block[i]^separator) - 1) >> 63 << (i & 63)
		}
		for parts = grow(m, parts, bits.OnesCount64(separators)); separators != 0; separators &= separators - 1 {
			end := from + bits.TrailingZeros64(separators)
			parts, start = append(parts, str(s[start:end])), end+1
		}
	}
	return append(grow(m, parts, 1), str(s[start:]))
}

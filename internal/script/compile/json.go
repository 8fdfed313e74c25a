package compile

import (
	"math"
	"strings"
)

func stringify(m *Machine, _ value, args arguments) value {
	if len(args) != 1 {
		panic(giveUp("JSON.stringify with a replacer or an indent"))
	}
	if args[0].kind == kindUndefined {
		return undefined
	}
	base := len(m.stack)
	m.pushJSON(args[0])
	return m.popJoined(base, "")
}

// pushJSON pushes the pieces of the text for v.
func (m *Machine) pushJSON(v value) {
	m.enter()
	switch v.class() {
	case classString:
		m.pushQuoted(v.str())
	case classDate:
		m.pushJSON(dateToJSON(m, v, nil))
	case classArray:
		m.push(str("["))
		for i, item := range v.object().items {
			if i > 0 {
				m.push(str(","))
			}
			m.pushJSON(item)
		}
		m.push(str("]"))
	case classPlain:
		m.push(str("{"))
		start := len(m.stack)
		m.enumerate(v, func(name string, v value) {
			if v.kind == kindUndefined {
				return
			}
			if len(m.stack) > start {
				m.push(str(","))
			}
			m.pushQuoted(name)
			m.push(str(":"))
			m.pushJSON(v)
		})
		m.push(str("}"))
	default:
		switch {
		case v.kind == kindObject:
			panic(giveUp("this object as JSON"))
		case v.nullish() || math.IsNaN(v.num) || math.IsInf(v.num, 0):
			m.push(str("null"))
		default:
			m.push(str(m.toString(v)))
		}
	}
	m.depth--
}

var jsonEscapes = map[byte]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

func (m *Machine) pushQuoted(s string) {
	m.step(len(s))
	m.push(str(`"`))
	for {
		i := strings.IndexFunc(s, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' })
		if i < 0 {
			break
		}
		escape, ok := jsonEscapes[s[i]]
		if !ok {
			panic(giveUp("a control character in JSON"))
		}
		m.push(str(s[:i]))
		m.push(str(escape))
		s = s[i+1:]
	}
	m.push(str(s))
	m.push(str(`"`))
}

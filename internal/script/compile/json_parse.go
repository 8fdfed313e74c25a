package compile

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"
)

func parseJSON(m *Machine, _ value, args arguments) value {
	text := m.toString(args.at(0))
	m.step(len(text))
	if len(args) != 1 || !json.Valid(bytesOf(text)) {
		panic(giveUp("JSON.parse with a reviver, or of invalid text"))
	}
	r := jsonReader{m, text}
	return r.value()
}

// bytesOf returns bytes that must not be changed.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// jsonReader reads text that is known to be valid, so it takes punctuation for space.
type jsonReader struct {
	m    *Machine
	rest string
}

// value returns the next value, or absent at the end of an object or array.
func (r *jsonReader) value() value {
	for c := r.rest[0]; c <= ' ' || c == ',' || c == ':'; c = r.rest[0] {
		r.rest = r.rest[1:]
	}
	switch r.rest[0] {
	case '}', ']':
		return r.take(1, absent)
	case '{', '[':
		return r.container()
	case '"':
		return r.text()
	case 't':
		return r.take(len("true"), boolean(true))
	case 'f':
		return r.take(len("false"), boolean(false))
	case 'n':
		return r.take(len("null"), null)
	}
	size := 1
	for size < len(r.rest) && strings.IndexByte("0123456789.eE+-", r.rest[size]) >= 0 {
		size++
	}
	f, err := strconv.ParseFloat(r.rest[:size], 64)
	if err != nil {
		panic(giveUp("a number out of range"))
	}
	return r.take(size, number(f))
}

func (r *jsonReader) take(size int, v value) value {
	r.rest = r.rest[size:]
	return v
}

func (r *jsonReader) container() value {
	m, o := r.m, r.m.newObject(classPlain)
	if r.rest[0] == '[' {
		o.class = classArray
	}
	m.enter()
	r.rest = r.rest[1:]
	for v := r.value(); v.kind != kindAbsent; v = r.value() {
		if o.class == classArray {
			m.append(o, v)
		} else {
			m.setOwn(o, v.str(), r.value())
		}
	}
	m.depth--
	return o.value()
}

func (r *jsonReader) text() value {
	end, escaped := 1, false
	for ; r.rest[end] != '"'; end++ {
		if r.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	if !escaped {
		return r.take(end+1, str(r.rest[1:end]))
	}
	var s string
	r.m.charge(2 * end)
	if json.Unmarshal(bytesOf(r.rest[:end+1]), &s) != nil || strings.ContainsRune(s, utf8.RuneError) {
		panic(giveUp("half of a surrogate pair"))
	}
	return r.take(end+1, str(s))
}

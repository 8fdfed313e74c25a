package compile

import (
	"errors"
	"strings"

	"github.com/dop251/goja/ast"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

const (
	maxCachedPatterns = 32                  // that a machine keeps of those made at run time
	maxScriptPatterns = 32 * maxPatternSize // the size of all the others
)

func (c *compiler) regExpLiteral(n *ast.RegExpLiteral) expr {
	p, err := compilePattern(n.Pattern, n.Flags)
	if err != nil {
		panic(c.decline(n, "%v", err))
	}
	if c.patternSize += len(n.Pattern) + p.terms; c.patternSize > maxScriptPatterns {
		panic(c.decline(n, "so many regular expressions"))
	}
	return func(f *frame) value { return f.m.newRegExp(p) }
}

func (c *compiler) storedRegExp(name string, v document.Value) expr {
	source, options := v.Regex()
	p, err := compilePattern(source, lang.RegexFlags(options))
	if c.patternSize += maxPatternSize; err == nil && c.patternSize > maxScriptPatterns {
		err = errors.New("so many regular expressions")
	}
	if err != nil {
		panic(declined{err.Error() + " in the scope's " + name})
	}
	return func(f *frame) value { return f.m.newRegExp(p) }
}

func (m *Machine) newRegExp(p *pattern) value {
	o := m.newObject(classRegExp)
	o.pattern, o.num = p, 0
	return o.value()
}

func newRegExp(m *Machine, _ value, args arguments) value {
	source, flags := args.at(0), args.at(1)
	if source.kind != kindString || flags.kind != kindString && flags.kind != kindUndefined {
		panic(giveUp("RegExp of anything but strings"))
	}
	m.step(int(source.size))
	p := m.patterns[[2]string{source.str(), flags.str()}]
	if p == nil {
		m.step(64 * int(source.size))
		m.charge(1024 * int(source.size))
		key := [2]string{strings.Clone(source.str()), strings.Clone(flags.str())}
		var err error
		if p, err = compilePattern(key[0], key[1]); err != nil {
			panic(giveUp(err.Error()))
		}
		m.step(p.terms)
		m.charge(64 * p.terms)
		if m.patterns == nil || len(m.patterns) == maxCachedPatterns {
			m.patterns = map[[2]string]*pattern{}
		}
		m.patterns[key] = p
	}
	return m.newRegExp(p)
}

func regExpOf(v value) *object {
	if !v.is(classRegExp) {
		panic(giveUp("a pattern that is not a RegExp"))
	}
	return v.object()
}

func setLastIndex(re *object, i int) {
	if re.num != float64(i) {
		writable(re).num = float64(i)
	}
}

var regExpMethods = map[string]builtin{
	"test": func(m *Machine, this value, args arguments) value {
		return boolean(m.advance(this.object(), m.toString(args.at(0))) != nil)
	},
	"exec": func(m *Machine, this value, args arguments) value {
		s := m.toString(args.at(0))
		return m.matchResult(this.object().pattern, s, m.advance(this.object(), s))
	},
}

// advance finds the next match of re, which a global one remembers.
func (m *Machine) advance(re *object, s string) (captures []int) {
	if !re.pattern.global {
		return m.exec(re.pattern, s, 0)
	}
	t, end := m.text(s), 0
	if from := int(re.num); from <= t.length() {
		if captures = m.exec(re.pattern, s, t.offset(from)); captures != nil {
			end = t.position(captures[1])
		}
	}
	setLastIndex(re, end)
	return captures
}

func captured(s string, captures []int, n int) value {
	if captures[2*n] < 0 {
		return undefined
	}
	return str(s[captures[2*n]:captures[2*n+1]])
}

func (m *Machine) matchResult(p *pattern, s string, captures []int) value {
	if captures == nil {
		return null
	}
	result, groups := m.newArray(), undefined
	if p.named {
		groups = m.newObject(classPlain).value()
		groups.object().bare = true
	}
	for n, name := range p.names {
		if m.append(result, captured(s, captures, n)); name != "" {
			m.setOwn(groups.object(), name, result.items[n])
		}
	}
	m.add(result, property{name: "index", value: integer(m.text(s).position(captures[0]))})
	m.add(result, property{name: "input", value: str(s)})
	m.add(result, property{name: "groups", value: groups})
	return result.value()
}

func match(m *Machine, this value, args arguments) value {
	re, s := regExpOf(args.at(0)), this.str()
	if !re.pattern.global {
		return m.matchResult(re.pattern, s, m.exec(re.pattern, s, 0))
	}
	setLastIndex(re, 0)
	all := m.newArray()
	m.each(re.pattern, s, func(start, end int) { m.append(all, str(s[start:end])) })
	if len(all.items) == 0 {
		return null
	}
	return all.value()
}

// capturesOf returns the captures of the match that each has just yielded.
func (m *Machine) capturesOf(p *pattern, start, end int) []int {
	if p == nil || p.run != nil {
		m.matcher.captures = append(m.matcher.captures[:0], start, end)
	}
	return m.matcher.captures
}

func matchAll(m *Machine, this value, args arguments) value {
	re, s := regExpOf(args.at(0)), this.str()
	if !re.pattern.global || re.num != 0 {
		panic(giveUp("matchAll that is not global, or not from the start"))
	}
	all := m.newArray()
	m.each(re.pattern, s, func(start, end int) {
		m.append(all, m.matchResult(re.pattern, s, m.capturesOf(re.pattern, start, end)))
	})
	return m.newIterator(all, viewValues)
}

func searchRegExp(m *Machine, this value, args arguments) value {
	if captures := m.exec(regExpOf(args.at(0)).pattern, this.str(), 0); captures != nil {
		return integer(m.text(this.str()).position(captures[0]))
	}
	return integer(-1)
}

func (m *Machine) splitByPattern(parts *object, s string, p *pattern) {
	if s == "" && m.exec(p, s, 0) != nil {
		return
	}
	from := 0
	m.each(p, s, func(start, end int) {
		if end == from || start == len(s) {
			return
		}
		m.append(parts, str(s[from:start]))
		for n := 1; n < len(p.names); n++ {
			m.append(parts, captured(s, m.matcher.captures, n))
		}
		from = end
	})
	m.append(parts, str(s[from:]))
}

// replace is the method by that name, or with all, replaceAll.
func (m *Machine) replace(s string, args arguments, all bool) value {
	with := args.at(1)
	if !with.is(classFunction) {
		with = str(m.toName(with))
	}
	base, from := len(m.stack), 0
	var p *pattern
	substitute := func(start, end int) {
		m.push(str(s[from:start]))
		m.pushReplacement(s, p, m.capturesOf(p, start, end), with)
		from = end
	}
	if args.at(0).is(classRegExp) {
		switch p = args[0].object().pattern; {
		case p.global:
			setLastIndex(args[0].object(), 0)
			m.each(p, s, substitute)
		case all:
			panic(giveUp("replaceAll that is not global"))
		default:
			if captures := m.exec(p, s, 0); captures != nil {
				substitute(captures[0], captures[1])
			}
		}
	} else {
		wanted := m.toString(args.at(0))
		if wanted == "" {
			panic(giveUp("replacing the empty string"))
		}
		m.step(len(s) >> 3)
		for more := true; more; more = all {
			i := strings.Index(s[from:], wanted)
			if i < 0 {
				break
			}
			substitute(from+i, from+i+len(wanted))
		}
	}
	m.push(str(s[from:]))
	return m.popJoined(base, "")
}

func (m *Machine) pushReplacement(s string, p *pattern, captures []int, with value) {
	if p != nil && p.named {
		panic(giveUp("replacing with named groups"))
	}
	if with.kind != kindString {
		base := len(m.stack)
		for n := range len(captures) / 2 {
			m.push(captured(s, captures, n))
		}
		m.push(integer(m.text(s).position(captures[0])))
		m.push(str(s))
		m.push(str(m.toString(m.invoke(with.object(), undefined, base))))
		return
	}
	m.step(int(with.size))
	for template := with.str(); ; template = template[1:] {
		before, after, found := strings.Cut(template, "$")
		if m.push(str(before)); !found {
			return
		}
		template = after
		switch {
		case strings.HasPrefix(after, "$"):
			m.push(str("$"))
		case strings.HasPrefix(after, "&"):
			m.push(captured(s, captures, 0))
		case after != "" && after[0] > '0' && int(after[0]-'0') < len(captures)/2 && len(captures)/2 <= 10:
			m.push(str(captured(s, captures, int(after[0]-'0')).str()))
		default:
			panic(giveUp("this use of $ in a replacement"))
		}
	}
}

package compile

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// maxRecursion bounds, in terms, how deeply repeated groups recurse.
const maxRecursion = 10000

// anySurrogate stands for all of them: a set has all or none.
const anySurrogate = 0xD800

// pattern is a regular expression as a chain of backtracking closures over
// UTF-8. It gives up wherever a surrogate pair would be matched by halves.
type pattern struct {
	global, ignoreCase, multiline bool
	names                         []string // of the captures; the first is the whole match
	named                         bool

	match      matcher
	terms      int       // how many closures that is
	first      [256]bool // the bytes that a match can start with, if it cannot be empty
	mayBeEmpty bool
	anchored   bool
	run        *charSet // if the whole pattern is a set, repeated without bound
	runLeast   int      // the fewest bytes that run must match
}

// A matcher reports whether the rest of the pattern matches at a byte offset.
type matcher func(m *Machine, at int) bool

type matchState struct {
	subject  string
	captures []int // start and end of each, or -1
	opened   []int // the starts of groups in progress
	depth    int
}

type charSet struct {
	ascii       [256]bool
	ranges      runeRanges
	negated     bool
	beyondASCII bool // it may have other characters
	ignoreCase  bool
}

func (p *patternParser) setTerm(ranges runeRanges, negated bool) term {
	set := &charSet{ranges: ranges, negated: negated, ignoreCase: p.ignoreCase}
	for b := range byte(utf8.RuneSelf) {
		in := ranges.contains(rune(b)) || p.ignoreCase && (ranges.contains(rune(lower(b))) || ranges.contains(rune(upper(b))))
		set.ascii[b] = in != negated
	}
	set.beyondASCII = negated || p.ignoreCase || slices.ContainsFunc(ranges, func(span [2]rune) bool { return span[1] >= utf8.RuneSelf })
	return term{kind: termSet, set: set}
}

// width returns the size of the character at s[at:] if it is in the set, and otherwise 0.
func (set *charSet) width(s string, at int) int {
	if at < len(s) {
		if set.ascii[s[at]] {
			return 1
		}
		if s[at] >= utf8.RuneSelf {
			return set.wideWidth(s[at:])
		}
	}
	return 0
}

func (set *charSet) wideWidth(s string) int {
	r, size := utf8.DecodeRuneInString(s)
	if set.ignoreCase && strings.ContainsRune("\u0130\u0131\u017F\u212A", r) {
		panic(giveUp("a letter whose other case is in ASCII"))
	}
	if size == utf8.UTFMax {
		r = anySurrogate
	}
	if set.ranges.contains(r) == set.negated {
		return 0
	}
	return size
}

// span returns the end of the characters from at on that are in the set.
func (set *charSet) span(s string, at int) int {
	for {
		for at < len(s) && set.ascii[s[at]] {
			at++
		}
		if at == len(s) || s[at] < utf8.RuneSelf {
			return at
		}
		size := set.wideWidth(s[at:])
		if size == 0 {
			return at
		}
		at += size
	}
}

func wholeUnit(size int) int {
	if size == utf8.UTFMax {
		panic(giveUp("half of a surrogate pair"))
	}
	return size
}

func (p *patternParser) link(whole term) {
	p.match = p.once(whole, func(m *Machine, at int) bool {
		m.matcher.captures[1] = at
		return true
	})
	p.mayBeEmpty = whole.addFirst(&p.first)
	if terms := whole.alternatives[0]; len(whole.alternatives) == 1 && len(terms) > 0 {
		t := terms[0]
		p.anchored = t.assertion == '^' && !p.multiline
		if len(terms) == 1 && t.kind == termSet && t.most == unbounded && !t.lazy && (t.least == 1 || t.least > 1 && !t.set.beyondASCII) {
			p.run, p.runLeast = t.set, t.least
		}
	}
}

// repeated links t with its quantifier.
func (p *patternParser) repeated(t term, next matcher) matcher {
	if t.kind == termSet && !t.lazy && t.most != t.least {
		return greedy(t, next)
	}
	choose := func(more, done matcher) matcher {
		if t.lazy {
			return either(done, more)
		}
		return either(more, done)
	}
	rest := next
	if t.most == unbounded {
		var round matcher
		size := -p.terms
		rest = choose(func(m *Machine, at int) bool {
			if m.matcher.depth += size; m.matcher.depth > maxRecursion {
				panic(giveUp("a group that repeats very often"))
			}
			matched := round(m, at)
			m.matcher.depth -= size
			return matched
		}, next)
		round = p.once(t, rest)
		size += p.terms
	}
	for range t.most - t.least {
		rest = choose(p.once(t, rest), next)
	}
	for range t.least {
		rest = p.once(t, rest)
	}
	return rest
}

func either(a, b matcher) matcher {
	return func(m *Machine, at int) bool {
		m.step(1)
		return a(m, at) || b(m, at)
	}
}

func greedy(t term, next matcher) matcher {
	set := t.set
	return func(m *Machine, at int) bool {
		s, end, count := m.matcher.subject, at, 0
		for ; count != t.most; count++ {
			if end < len(s) && set.ascii[s[end]] {
				end++
				continue
			}
			size := set.width(s, end)
			if size == 0 {
				break
			}
			if t.most != unbounded || t.least > 1 {
				wholeUnit(size)
			}
			end += size
		}
		for m.step(count); count >= t.least; count-- {
			if next(m, end) {
				return true
			}
			if count > 0 {
				_, size := utf8.DecodeLastRuneInString(s[:end])
				end -= wholeUnit(size)
			}
		}
		return false
	}
}

// once links t without its quantifier.
func (p *patternParser) once(t term, next matcher) matcher {
	if p.terms++; p.terms > maxPatternSize {
		panic(refusal("so many repetitions"))
	}
	switch t.kind {
	case termSet:
		return func(m *Machine, at int) bool {
			size := t.set.width(m.matcher.subject, at)
			return size > 0 && next(m, at+wholeUnit(size))
		}
	case termAssertion:
		holds := p.assertion(t.assertion)
		return func(m *Machine, at int) bool { return holds(m.matcher.subject, at) && next(m, at) }
	case termLookahead:
		ahead := p.choice(t.alternatives, func(*Machine, int) bool { return true })
		return func(m *Machine, at int) bool { return ahead(m, at) != t.negated && next(m, at) }
	}
	if t.capture == 0 {
		return p.choice(t.alternatives, next)
	}
	n := t.capture
	body := p.choice(t.alternatives, func(m *Machine, at int) bool {
		span := m.matcher.captures[2*n:]
		start, end := span[0], span[1]
		if span[0], span[1] = m.matcher.opened[n], at; next(m, at) {
			return true
		}
		span[0], span[1] = start, end
		return false
	})
	return func(m *Machine, at int) bool {
		before := m.matcher.opened[n]
		if m.matcher.opened[n] = at; body(m, at) {
			return true
		}
		m.matcher.opened[n] = before
		return false
	}
}

func (p *patternParser) choice(alternatives [][]term, next matcher) (all matcher) {
	for _, terms := range slices.Backward(alternatives) {
		one := next
		for _, t := range slices.Backward(terms) {
			one = p.repeated(t, one)
		}
		if all != nil {
			one = either(one, all)
		}
		all = one
	}
	return all
}

func (p *patternParser) assertion(kind rune) func(s string, at int) bool {
	multiline := p.multiline
	switch kind {
	case '^':
		return func(s string, at int) bool {
			before, _ := utf8.DecodeLastRuneInString(s[:at])
			return at == 0 || multiline && lineEnds.contains(before)
		}
	case '$':
		return func(s string, at int) bool {
			after, _ := utf8.DecodeRuneInString(s[at:])
			return at == len(s) || multiline && lineEnds.contains(after)
		}
	}
	isWord := func(s string, i int) bool { return i >= 0 && i < len(s) && wordLetter.contains(rune(s[i])) }
	return func(s string, at int) bool { return (isWord(s, at-1) != isWord(s, at)) == (kind == 'b') }
}

// exec finds the first match from a byte offset on, and returns its captures,
// which the next search overwrites. It returns nil if there is none.
func (m *Machine) exec(p *pattern, s string, from int) []int {
	state := &m.matcher
	state.subject, state.depth = s, 0
	state.captures = slices.Grow(state.captures[:0], 2*len(p.names))[:2*len(p.names)]
	state.opened = slices.Grow(state.opened[:0], len(p.names))[:len(p.names)]
	for i := range state.captures {
		state.captures[i] = -1
	}
	for at := from; at <= len(s) && (at == 0 || !p.anchored); {
		if !p.mayBeEmpty && !p.anchored {
			start := at
			for at < len(s) && !p.first[s[at]] {
				at++
			}
			m.step((at - start) >> 3)
		}
		if m.step(1); p.match(m, at) {
			state.captures[0] = at
			return state.captures
		}
		at = p.after(s, at)
	}
	return nil
}

// after returns where to look next when nothing, or nothing but the empty string, matches at an offset.
func (p *pattern) after(s string, at int) int {
	_, size := utf8.DecodeRuneInString(s[at:])
	if p.mayBeEmpty || size > 0 && p.first[s[at]] {
		wholeUnit(size) // a match might start at the second half
	}
	return at + max(size, 1)
}

// each yields the start and end of every match, as a global search finds them.
func (m *Machine) each(p *pattern, s string, yield func(start, end int)) {
	if p.run != nil {
		m.step(len(s) >> 1)
		for at := 0; at < len(s); at++ {
			if p.first[s[at]] {
				end := p.run.span(s, at)
				if end-at >= p.runLeast {
					yield(at, end)
				}
				at = end
			}
		}
		return
	}
	for at := 0; at <= len(s); {
		captures := m.exec(p, s, at)
		if captures == nil {
			return
		}
		start, end := captures[0], captures[1]
		yield(start, end)
		if at = end; start == end {
			at = p.after(s, end)
		}
	}
}

package compile

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	maxPatternSize = 2000 // in bytes, and in terms once repetitions are written out
	maxGroupDepth  = 12
	unbounded      = -1
)

// runeRanges is a set of UTF-16 code units, as pairs of first and last.
type runeRanges [][2]rune

var (
	digits     = runeRanges{{'0', '9'}}
	wordLetter = runeRanges{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}
	lineEnds   = runeRanges{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}
	spaces     = runeRanges{
		{'\t', '\r'}, {' ', ' '}, {0xA0, 0xA0}, {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
		{0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF},
	}
	classEscapes = map[rune]runeRanges{
		'd': digits, 'D': digits.complement(), 'w': wordLetter, 'W': wordLetter.complement(), 's': spaces, 'S': spaces.complement(),
	}
	controlEscapes = map[rune]rune{'t': '\t', 'n': '\n', 'v': '\v', 'f': '\f', 'r': '\r'}
)

func (set runeRanges) contains(r rune) bool {
	for _, span := range set {
		if r >= span[0] && r <= span[1] {
			return true
		}
	}
	return false
}

// complement needs the ranges to be in order.
func (set runeRanges) complement() (others runeRanges) {
	next := rune(0)
	for _, span := range set {
		others, next = append(others, [2]rune{next, span[0] - 1}), span[1]+1
	}
	return append(others, [2]rune{next, 0xFFFF})
}

type termKind uint8

const (
	termSet       termKind = iota
	termGroup              // of alternatives
	termLookahead          // of alternatives
	termAssertion
)

type term struct {
	kind         termKind
	set          *charSet
	alternatives [][]term
	capture      int  // the number of a group that captures, or 0
	inner        int  // how many groups inside it capture
	negated      bool // of a lookahead
	assertion    rune // ^, $, b or B
	least, most  int
	lazy         bool
}

// patternParser reads the part of the syntax that it can match exactly. It panics with a refusal.
type patternParser struct {
	*pattern
	rest   string
	dotAll bool
	depth  int
}

type refusal string

// compilePattern returns an error that names what it does not support, which may be a syntax error.
func compilePattern(source, flags string) (p *pattern, err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case refusal:
			p, err = nil, errors.New("a regular expression with "+string(failure))
		default:
			panic(failure)
		}
	}()
	parser := &patternParser{pattern: &pattern{names: []string{""}}, rest: source}
	for _, flag := range flags {
		option := map[rune]*bool{'g': &parser.global, 'i': &parser.ignoreCase, 'm': &parser.multiline, 's': &parser.dotAll}[flag]
		if option == nil || *option {
			panic(refusal("the flag " + string(flag)))
		}
		*option = true
	}
	if len(source) > maxPatternSize {
		panic(refusal("so many characters"))
	}
	whole := term{kind: termGroup, alternatives: parser.alternatives(), least: 1, most: 1}
	if parser.rest != "" {
		panic(refusal("an unmatched parenthesis"))
	}
	parser.link(whole)
	return parser.pattern, nil
}

func (p *patternParser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *patternParser) next() rune {
	r, size := utf8.DecodeRuneInString(p.rest)
	if size == 0 {
		panic(refusal("a missing end"))
	}
	p.rest = p.rest[size:]
	return r
}

func (p *patternParser) alternatives() (all [][]term) {
	for more := true; more; more = p.take("|") {
		var terms []term
		for p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')' {
			terms = append(terms, p.quantified(p.atom()))
		}
		all = append(all, terms)
	}
	return all
}

func (p *patternParser) atom() term {
	switch r := p.next(); r {
	case '^', '$':
		return term{kind: termAssertion, assertion: r}
	case '(':
		return p.group()
	case '[':
		return p.class()
	case '.':
		if p.dotAll {
			return p.setTerm(nil, true)
		}
		return p.setTerm(lineEnds, true)
	case '*', '+', '?', '{', '}', ']':
		panic(refusal("a stray " + string(r)))
	case '\\':
		for _, assertion := range "bB" {
			if p.take(string(assertion)) {
				return term{kind: termAssertion, assertion: assertion}
			}
		}
		set, _ := p.escape()
		return p.setTerm(set, false)
	default:
		return p.setTerm(p.literal(r), false)
	}
}

func (p *patternParser) literal(r rune) runeRanges {
	if utf16.RuneLen(r) != 1 || p.ignoreCase && r >= utf8.RuneSelf {
		panic(refusal("the character " + strconv.QuoteRuneToASCII(r)))
	}
	return runeRanges{{r, r}}
}

// escape reads what follows a backslash, and says whether it is a single character.
func (p *patternParser) escape() (set runeRanges, single bool) {
	r := p.next()
	if set, ok := classEscapes[r]; ok {
		return set, false
	}
	if control, ok := controlEscapes[r]; ok {
		return p.literal(control), true
	}
	if size := map[rune]int{'x': 2, 'u': 4}[r]; size > 0 && len(p.rest) >= size {
		if code, err := strconv.ParseUint(p.rest[:size], 16, 16); err == nil {
			p.rest = p.rest[size:]
			return p.literal(rune(code)), true
		}
	}
	if r >= utf8.RuneSelf || wordLetter.contains(r) {
		panic(refusal(`the escape \` + string(r)))
	}
	return p.literal(r), true
}

func (p *patternParser) class() term {
	negated := p.take("^")
	member := func() (runeRanges, bool) {
		if p.take(`\`) {
			return p.escape()
		}
		if p.rest != "" && p.rest[0] == '[' {
			panic(refusal("an unescaped [ in a class"))
		}
		return p.literal(p.next()), true
	}
	var set runeRanges
	for !p.take("]") {
		first, single := member()
		if strings.HasPrefix(p.rest, "-]") || !p.take("-") {
			set = append(set, first...)
			continue
		}
		last, lastSingle := member()
		if !single || !lastSingle || first[0][0] > last[0][0] {
			panic(refusal("an odd range"))
		}
		set = append(set, [2]rune{first[0][0], last[0][0]})
	}
	if set == nil {
		panic(refusal("an empty class"))
	}
	return p.setTerm(set, negated)
}

func (p *patternParser) group() term {
	t := term{kind: termGroup}
	switch {
	case p.take("?:"):
	case p.take("?="):
		t.kind = termLookahead
	case p.take("?!"):
		t.kind, t.negated = termLookahead, true
	default:
		t.capture = len(p.names)
		p.names = append(p.names, p.groupName())
	}
	before := len(p.names)
	if p.depth++; p.depth > maxGroupDepth {
		panic(refusal("deeply nested groups"))
	}
	if t.alternatives = p.alternatives(); !p.take(")") {
		panic(refusal("an unmatched parenthesis"))
	}
	p.depth--
	if t.inner = len(p.names) - before; t.kind == termLookahead && t.inner > 0 {
		panic(refusal("a capture in a lookahead"))
	}
	return t
}

func (p *patternParser) groupName() string {
	if !p.take("?<") {
		return ""
	}
	name, rest, _ := strings.Cut(p.rest, ">")
	if name == "" || name[0] <= '9' || strings.ContainsFunc(name, func(r rune) bool { return !wordLetter.contains(r) }) {
		panic(refusal("a lookbehind or an odd group name"))
	}
	for _, other := range p.names {
		if other == name {
			panic(refusal("a repeated group name"))
		}
	}
	p.rest, p.named = rest, true
	return name
}

func (p *patternParser) quantified(t term) term {
	switch t.least, t.most = 1, 1; {
	case p.take("*"):
		t.least, t.most = 0, unbounded
	case p.take("+"):
		t.most = unbounded
	case p.take("?"):
		t.least = 0
	case p.take("{"):
		t.least = p.count()
		if t.most = t.least; p.take(",}") {
			t.most = unbounded
			break
		}
		if p.take(",") {
			t.most = p.count()
		}
		if !p.take("}") || t.most < t.least {
			panic(refusal("an odd repetition"))
		}
	default:
		return t
	}
	t.lazy = p.take("?")
	// JavaScript has special rules for a round that matches nothing, and forgets inner captures in each round.
	if once := (term{kind: t.kind, set: t.set, alternatives: t.alternatives, least: 1}); once.mayBeEmpty() || t.inner > 0 && t.most != 1 {
		panic(refusal("a repeated group that may be empty or holds captures"))
	}
	return t
}

func (p *patternParser) count() int {
	size := len(p.rest) - len(strings.TrimLeft(p.rest, "0123456789"))
	n, err := strconv.ParseUint(p.rest[:size], 10, 16)
	if err != nil {
		panic(refusal("an odd repetition"))
	}
	p.rest = p.rest[size:]
	return int(n)
}

func (t term) mayBeEmpty() bool { return t.addFirst(&[256]bool{}) }

// addFirst marks the bytes that a match of t can start with, and reports whether it may be empty.
func (t term) addFirst(first *[256]bool) (mayBeEmpty bool) {
	switch t.kind {
	case termSet:
		pairs := t.set.ranges.contains(anySurrogate) != t.set.negated
		for b := range first {
			first[b] = first[b] || t.set.ascii[b] || b >= 0xC0 && b < 0xF0 && t.set.beyondASCII || b >= 0xF0 && pairs
		}
	case termGroup:
		for _, terms := range t.alternatives {
			empty := true
			for i := 0; empty && i < len(terms); i++ {
				empty = terms[i].addFirst(first)
			}
			mayBeEmpty = mayBeEmpty || empty
		}
	default:
		return true
	}
	return mayBeEmpty || t.least == 0
}

package regex

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tranchedb/tranche/internal/dberr"
)

const maxGroupDepth = 250 // PCRE's own limit

// traits say when Go's engine would differ from PCRE.
type traits struct {
	backtracks       bool // always
	seesFinalNewline bool // on a subject that ends in a newline, before which PCRE's $ also matches
	looksBack        bool // when a search starts inside the subject
}

// A scope is an open group and the modes that hold outside it.
type scope struct {
	start int
	modes modes
}

type modes struct{ multiline, extended bool }

// A translator rewrites a PCRE pattern for one of the two engines.
type translator struct {
	rest         string
	out          []byte
	backtracking bool
	modes        modes
	open         []scope
	atom         int // where in out the item that a quantifier would repeat starts
	traits       traits
}

// The members of PCRE's classes that the engines lack or define otherwise.
var classEscapes = map[byte]string{
	's': `\t-\r `,
	'S': `\x00-\x08\x0e-\x1f!-\x{10ffff}`,
	'h': `\t \xa0\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}`,
	'v': `\n-\r\x85\x{2028}\x{2029}`,
	'e': `\x1b`,
}

var (
	quantifier    = regexp.MustCompile(`^(?:[*+?]|\{\d+(?:,\d*)?\})`)
	modeGroup     = regexp.MustCompile(`^\(\?([imsxU]*)(?:-([imsxU]*))?([:)])`)
	groupOpening  = regexp.MustCompile(`^\((?:\?(?:<?[=!]|>|P?<\w+>|'\w+')?)?`)
	namedRecall   = regexp.MustCompile(`^(?:\(\?P=(\w+)\)|\\[gk]\{(\w+)\}|\\g(\d+))`)
	posixClass    = regexp.MustCompile(`^\[:\^?[a-z]+:\]`)
	longEscape    = regexp.MustCompile(`^\\(?:[pPx]\{[^}]*\}|[pP].|x[[:xdigit:]]{2}|k<\w+>|k'\w+'|c.|\d+)`)
	unimplemented = regexp.MustCompile(`^(?:\(\?(?:[R&|+]|-?\d|P>)|\(\*[A-Za-z]+|\\[KXCg])`)
)

func translate(pattern, options string, backtracking bool) (string, traits, error) {
	t := translator{rest: strings.TrimPrefix(pattern, "(*UTF)"), backtracking: backtracking}
	t.modes = modes{multiline: strings.Contains(options, "m"), extended: strings.Contains(options, "x")}
	for _, option := range "is" {
		if strings.ContainsRune(options, option) {
			t.out = fmt.Appendf(t.out, "(?%c)", option)
		}
	}
	for t.rest != "" {
		if err := t.item(); err != nil {
			return "", traits{}, err
		}
	}
	return string(t.out), t.traits, nil
}

func (t *translator) take(n int) string {
	taken := t.rest[:n]
	t.rest = t.rest[n:]
	return taken
}

func (t *translator) write(s string) { t.out = append(t.out, s...) }

// either writes the form that the target engine needs.
func (t *translator) either(linear, backtracking string) {
	if t.backtracking {
		linear = backtracking
	}
	t.write(linear)
}

func (t *translator) item() error {
	c := t.rest[0]
	switch {
	case t.modes.extended && strings.IndexByte(" \t\n\v\f\r", c) >= 0:
		t.take(1)
	case t.modes.extended && c == '#':
		_, t.rest, _ = strings.Cut(t.rest, "\n")
	case strings.HasPrefix(t.rest, "(?#"):
		var closed bool
		if _, t.rest, closed = strings.Cut(t.rest, ")"); !closed {
			return invalid("a comment lacks its closing parenthesis")
		}
	case strings.HasPrefix(t.rest, `\Q`), strings.HasPrefix(t.rest, `\E`):
		t.quotation()
	case quantifier.MatchString(t.rest):
		t.repeat()
	case c == ')':
		if len(t.open) == 0 {
			return invalid("unmatched closing parenthesis")
		}
		last := t.open[len(t.open)-1]
		t.atom, t.modes, t.open = last.start, last.modes, t.open[:len(t.open)-1]
		t.write(t.take(1))
	default:
		t.atom = len(t.out)
		return t.startAtom()
	}
	return nil
}

func (t *translator) startAtom() error {
	if m := namedRecall.FindStringSubmatch(t.rest); m != nil {
		t.take(len(m[0]))
		t.write(`\k<` + m[1] + m[2] + m[3] + ">")
		return nil
	}
	if construct := unimplemented.FindString(t.rest); construct != "" {
		return dberr.Unsupported("%s in a regular expression", construct)
	}
	switch t.rest[0] {
	case '(':
		return t.group()
	case '[':
		return t.class()
	case '\\':
		return t.escape()
	case '^', '$':
		t.anchor(t.take(1))
	default:
		_, size := utf8.DecodeRuneInString(t.rest)
		t.write(t.take(size))
	}
	return nil
}

func (t *translator) anchor(symbol string) {
	switch {
	case symbol == "^" && t.modes.multiline:
		t.traits.looksBack, t.traits.seesFinalNewline = true, true
		t.either(`(?m:^)`, `(?:\A|(?<=\n)(?!\z))`)
	case symbol == "^":
		t.traits.looksBack = true
		t.write(`\A`)
	case symbol == "$" && t.modes.multiline:
		t.either(`(?m:$)`, `(?=\n|\z)`)
	default:
		t.traits.seesFinalNewline = true
		t.either(`\z`, `(?=\n?\z)`)
	}
}

// quotation handles \Q...\E, and a stray \E, which means nothing.
func (t *translator) quotation() {
	if t.take(2) == `\E` {
		return
	}
	var text string
	text, t.rest, _ = strings.Cut(t.rest, `\E`)
	for _, c := range text {
		t.atom = len(t.out)
		t.out = fmt.Appendf(t.out, `\x{%x}`, c)
	}
}

func (t *translator) repeat() {
	t.write(t.take(len(quantifier.FindString(t.rest))))
	if strings.HasPrefix(t.rest, "+") { // possessive
		t.take(1)
		t.traits.backtracks = true
		t.out = append(t.out[:t.atom], "(?>"+string(t.out[t.atom:])+")"...)
	}
}

func (t *translator) group() error {
	if len(t.open) == maxGroupDepth {
		return invalid("parentheses are too deeply nested")
	}
	outer := scope{start: len(t.out), modes: t.modes}
	m := modeGroup.FindStringSubmatch(t.rest)
	if m == nil {
		t.open = append(t.open, outer)
		t.write(t.take(len(groupOpening.FindString(t.rest))))
		return nil
	}
	t.take(len(m[0]))
	on, off, end := m[1], m[2], m[3]
	for letter, mode := range map[string]*bool{"m": &t.modes.multiline, "x": &t.modes.extended} {
		*mode = (*mode || strings.Contains(on, letter)) && !strings.Contains(off, letter)
		on, off = strings.ReplaceAll(on, letter, ""), strings.ReplaceAll(off, letter, "")
	}
	if off != "" {
		on += "-" + off
	}
	if end == ":" {
		t.open = append(t.open, outer)
	}
	if end == ":" || on != "" {
		t.write("(?" + on + end)
	}
	return nil
}

func (t *translator) escape() error {
	if len(t.rest) == 1 {
		return invalid(`\ at the end of the pattern`)
	}
	const word = `[0-9A-Za-z_]`
	switch c := t.rest[1]; c {
	case 's', 'S', 'h', 'v', 'e':
		t.write("[" + classEscapes[c] + "]")
	case 'H', 'V':
		t.write("[^" + classEscapes[c-'A'+'a'] + "]")
	case 'N':
		t.write(`[^\n]`)
	case 'R':
		t.write(`(?:\r\n|[` + classEscapes['v'] + "])")
	case 'A':
		t.traits.looksBack = true
		t.write(`\A`)
	case 'Z':
		t.anchor(`\Z`)
	case 'b':
		t.traits.looksBack = true
		t.either(`\b`, "(?(?<="+word+")(?!"+word+")|(?="+word+"))")
	case 'B':
		t.traits.looksBack = true
		t.either(`\B`, "(?(?<="+word+")(?="+word+")|(?!"+word+"))")
	default:
		return t.plainEscape()
	}
	t.take(2)
	return nil
}

// plainEscape copies an escape that means the same inside and outside a class.
func (t *translator) plainEscape() error {
	if long := longEscape.FindString(t.rest); long != "" {
		// Go's engine would read a back reference such as \12 as an octal character.
		t.traits.backtracks = t.traits.backtracks || long[1] >= '1' && long[1] <= '9'
		t.write(t.take(len(long)))
		return nil
	}
	c, size := utf8.DecodeRuneInString(t.rest[1:])
	switch {
	case c >= utf8.RuneSelf || !isAlphanumeric(byte(c)):
		t.out = fmt.Appendf(t.out, `\x{%x}`, c)
	case strings.ContainsRune("adDfGnrtwWz", c):
		t.write(t.rest[:2])
	default:
		return invalid(`unrecognized character follows \`)
	}
	t.take(1 + size)
	return nil
}

func (t *translator) class() error {
	t.write(t.take(1))
	if strings.HasPrefix(t.rest, "^") {
		t.write(t.take(1))
	}
	defer func(atom int) { t.atom = atom }(t.atom)
	for first := true; t.rest != ""; first = false {
		switch c := t.rest[0]; {
		case c == ']' && !first:
			t.write(t.take(1))
			return nil
		case posixClass.MatchString(t.rest):
			t.write(t.take(len(posixClass.FindString(t.rest))))
		case c == '[' || c == ']':
			t.write(`\` + t.take(1))
		case c != '\\' || len(t.rest) == 1:
			t.write(t.take(1))
		case t.rest[1] == 'Q' || t.rest[1] == 'E':
			t.quotation()
		case t.rest[1] == 'b':
			t.take(2)
			t.write(`\x08`)
		case classEscapes[t.rest[1]] != "":
			t.write(classEscapes[t.take(2)[1]])
		default:
			if err := t.plainEscape(); err != nil {
				return err
			}
		}
	}
	return invalid("missing terminating ] for character class")
}

func isAlphanumeric(c byte) bool {
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
}

func isPunctuation(c byte) bool { return c < utf8.RuneSelf && !isAlphanumeric(c) }

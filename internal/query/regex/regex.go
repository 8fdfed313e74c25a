// Package regex runs MongoDB's regular expressions, whose syntax is PCRE's.
//
// A pattern runs in linear time on Go's engine wherever that gives PCRE's
// answer, and otherwise on a backtracking engine with limits on time and memory.
package regex

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"

	"github.com/tranchedb/tranche/internal/dberr"
)

// Limits on one pattern, and on one search by the backtracking engine.
const (
	MaxPatternSize = 32764
	searchTimeout  = 2 * time.Second
	maxStackSlots  = 1 << 22
)

// Estimates of memory, in bytes.
const (
	baseSize      = 1 << 10
	sizePerByte   = 64
	maxLinearSize = 4 << 20
)

// Regex is a compiled regular expression. It is safe for concurrent use.
type Regex struct {
	pattern      string
	prefix       string
	size         int
	traits       traits
	linear       *regexp.Regexp // nil if the pattern needs backtracking
	backtracking func() (*regexp2.Regexp, error)
}

// Compile compiles a pattern with any of the options i, m, s, u and x.
func Compile(pattern, options string) (*Regex, error) {
	if len(pattern) > MaxPatternSize {
		return nil, dberr.New(51091, "regular expression of %d bytes is longer than the limit of %d", len(pattern), MaxPatternSize)
	}
	if strings.ContainsRune(pattern, 0) {
		return nil, dberr.New(dberr.BadValue, "a regular expression cannot contain a NUL byte")
	}
	if !utf8.ValidString(pattern) {
		return nil, invalid("it is not UTF-8")
	}
	if rest := strings.Trim(options, "imsux"); rest != "" {
		return nil, dberr.New(51108, "invalid flag in regex options: %q", rest[:1])
	}
	pattern, options = strings.Clone(pattern), strings.Clone(options)
	source, found, err := translate(pattern, options, false)
	if err != nil {
		return nil, err
	}
	r := &Regex{pattern: pattern, prefix: literalPrefix(pattern, options), traits: found}
	r.backtracking = sync.OnceValues(func() (*regexp2.Regexp, error) { return compileBacktracking(pattern, options) })
	r.size = baseSize + len(source)*sizePerByte
	// What Go's engine refuses, the other judges. That one also does not unroll counted repetitions.
	if tree, err := syntax.Parse(source, syntax.Perl); err == nil && !found.backtracks {
		if size := programSize(tree); size <= maxLinearSize {
			r.linear, _ = regexp.Compile(source)
			r.size += size
		}
	}
	if r.linear == nil {
		if _, err := r.backtracking(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// programSize estimates the bytes that Go's engine needs for a pattern.
func programSize(tree *syntax.Regexp) int {
	size := sizePerByte
	if tree.Op == syntax.OpLiteral {
		size *= len(tree.Rune)
	} else {
		size += 4 * len(tree.Rune)
	}
	for _, part := range tree.Sub {
		size += programSize(part)
	}
	return size * max(1, tree.Min, tree.Max)
}

// Size estimates the bytes that r holds, which a short pattern can make many.
func (r *Regex) Size() int { return r.size }

func compileBacktracking(pattern, options string) (*regexp2.Regexp, error) {
	source, _, err := translate(pattern, options, true)
	if err != nil {
		return nil, err
	}
	re, err := regexp2.Compile(source, regexp2.RE2, regexp2.OptionMaintainCaptureOrder(), regexp2.OptionMaxBacktrackingStackSize(maxStackSlots))
	if err != nil {
		return nil, invalid(err.Error())
	}
	re.MatchTimeout = searchTimeout
	return re, nil
}

func invalid(cause string) error { return dberr.New(51091, "regular expression is invalid: %s", cause) }

// tooCostly stands in for the engine's own error, which quotes the whole subject.
func (r *Regex) tooCostly() error {
	return dberr.New(51156, "regular expression /%.100s/ backtracks too much: simplify its nested repetitions", r.pattern)
}

// Prefix returns text that every matching string starts with. It may be empty.
func (r *Regex) Prefix() string { return r.prefix }

func (r *Regex) isLinearOn(s string) bool {
	return r.linear != nil && (!r.traits.seesFinalNewline || !strings.HasSuffix(s, "\n"))
}

// Match reports whether s contains a match.
func (r *Regex) Match(s string) (bool, error) {
	if !strings.HasPrefix(s, r.prefix) {
		return false, nil
	}
	if r.isLinearOn(s) {
		return r.linear.MatchString(s), nil
	}
	re, err := r.backtracking()
	if err != nil {
		return false, err
	}
	found, err := re.MatchString(s)
	if err != nil {
		return false, r.tooCostly()
	}
	return found, nil
}

// Find returns the first match in s, or nil. A match is a list of byte offsets:
// the start and end of the whole, then of each group, with -1 for a group that
// took no part.
func (r *Regex) Find(s string) (match []int, err error) {
	if r.isLinearOn(s) {
		return r.linear.FindStringSubmatchIndex(s), nil
	}
	err = r.backtrackAll(s, func(m []int) bool { match = m; return false })
	return match, err
}

// FindAll yields the matches in s, as Find describes them, until yield returns
// false. Each search starts where the last match ended, or one character later
// if that match was empty. As in MongoDB, only the first may start at the end of s.
func (r *Regex) FindAll(s string, yield func(match []int) bool) error {
	if !r.isLinearOn(s) || r.traits.looksBack {
		return r.backtrackAll(s, yield)
	}
	for start := 0; ; {
		match := r.linear.FindStringSubmatchIndex(s[start:])
		if match == nil {
			return nil
		}
		for i, offset := range match {
			if offset >= 0 {
				match[i] += start
			}
		}
		if start = nextStart(s, match); !yield(match) || start >= len(s) {
			return nil
		}
	}
}

func nextStart(s string, match []int) int {
	if match[0] < match[1] {
		return match[1]
	}
	_, size := utf8.DecodeRuneInString(s[match[1]:])
	return match[1] + size
}

func (r *Regex) backtrackAll(s string, yield func(match []int) bool) error {
	re, err := r.backtracking()
	if err != nil {
		return err
	}
	m, err := re.FindStringMatch(s)
	for ; m != nil; m, err = re.FindNextMatch(m) {
		var match []int
		for _, group := range m.Groups() {
			start, size := -1, 0
			if len(group.Captures) > 0 {
				start, size = group.ByteRange()
			}
			match = append(match, start, start+size)
		}
		if next := nextStart(s, match); !yield(match) || next >= len(s) {
			return nil
		}
	}
	if err != nil {
		return r.tooCostly()
	}
	return nil
}

// literalPrefix finds the plain text that follows a leading anchor.
func literalPrefix(pattern, options string) string {
	rest, anchored := strings.CutPrefix(pattern, `\A`)
	if !anchored && !strings.Contains(options, "m") {
		rest, anchored = strings.CutPrefix(pattern, "^")
	}
	if !anchored || strings.ContainsAny(options, "ix") || strings.Contains(rest, "|") {
		return ""
	}
	var prefix []rune
	for rest != "" {
		c, size := utf8.DecodeRuneInString(rest)
		if c == '\\' && len(rest) > 1 && isPunctuation(rest[1]) {
			c, size = rune(rest[1]), 2
		} else if strings.ContainsRune(`\^$.[]()?*+{}`, c) {
			break
		}
		prefix, rest = append(prefix, c), rest[size:]
	}
	// A quantifier, even one behind something that matches nothing, may drop the last character.
	for _, start := range []string{"?", "*", "{", "++", "(?", `\Q`, `\E`} {
		if len(prefix) > 0 && strings.HasPrefix(rest, start) {
			return string(prefix[:len(prefix)-1])
		}
	}
	return string(prefix)
}

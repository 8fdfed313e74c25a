package expr

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/regex"
)

var regexOperators = table{
	"$regexMatch":   searching(no, regexMatch),
	"$regexFind":    searching(document.Null, regexFind),
	"$regexFindAll": searching(document.ArrayOf(), regexFindAll),
}

// searching makes a regular-expression operator, which gives onNull for a null input or pattern.
func searching(onNull value, search func(c *call, re *regex.Regex, s string) (value, error)) operator {
	return func(c *call) (node, error) {
		if err := c.compileNamed(2, "input", "regex", "options"); err != nil {
			return node{}, err
		}
		var last lastRegex
		if pattern, options := c.operands[1], c.operands[2]; pattern.constant && options.constant {
			if _, err := last.compile(c, pattern.value, options.value); err != nil {
				return node{}, err
			}
		}
		return c.apply(func(c *call, args []value) (value, error) {
			input := args[0]
			if !isString(input) && !input.IsNullish() {
				return value{}, c.needs(51104, "a string as input", input)
			}
			re, err := last.compile(c, args[1], args[2])
			if err != nil || re == nil || input.IsNullish() {
				return onNull, err
			}
			return search(c, re, input.Str())
		})
	}
}

// lastRegex spares an operator from compiling the same pattern for each document.
type lastRegex struct {
	pattern, options string
	compiled         *regex.Regex
}

// compile returns nil for a null pattern.
func (l *lastRegex) compile(c *call, patternArg, optionsArg value) (*regex.Regex, error) {
	var pattern, options string
	switch {
	case patternArg.Type() == document.TypeRegex:
		pattern, options = patternArg.Regex()
	case isString(patternArg):
		pattern = patternArg.Str()
	case !patternArg.IsNullish():
		return nil, c.needs(51105, "a string or a regular expression as regex", patternArg)
	}
	switch {
	case optionsArg.IsNullish():
	case !isString(optionsArg):
		return nil, c.needs(51106, "a string as options", optionsArg)
	case options != "":
		return nil, c.fail(51107, "has options in both regex and options; keep one")
	default:
		options = optionsArg.Str()
	}
	if patternArg.IsNullish() {
		return nil, nil
	}
	if l.compiled == nil || pattern != l.pattern || options != l.options {
		pattern, options = strings.Clone(pattern), strings.Clone(options)
		compiled, err := regex.Compile(pattern, options)
		if err != nil {
			return nil, err
		}
		*l = lastRegex{pattern, options, compiled}
	}
	return l.compiled, nil
}

func regexMatch(_ *call, re *regex.Regex, s string) (value, error) {
	found, err := re.Match(s)
	return document.Bool(found), err
}

func regexFind(c *call, re *regex.Regex, s string) (value, error) {
	match, err := re.Find(s)
	if err != nil || match == nil {
		return document.Null, err
	}
	c.object()
	if err := c.describeMatch(s, match, utf8.RuneCountInString(s[:match[0]])); err != nil {
		return value{}, err
	}
	return c.built()
}

func regexFindAll(c *call, re *regex.Regex, s string) (value, error) {
	out := c.array()
	var offset, index int
	var stopped error
	err := re.FindAll(s, func(match []int) bool {
		offset, index = max(offset, match[0]), index+utf8.RuneCountInString(s[min(offset, match[0]):match[0]])
		out.OpenObject("")
		if stopped = c.describeMatch(s, match, index); stopped != nil {
			return false
		}
		out.End()
		stopped = c.interrupted()
		return stopped == nil
	})
	if err = cmp.Or(err, stopped); err != nil {
		return value{}, err
	}
	return c.built()
}

// describeMatch writes the fields of a match that starts at the given code point.
func (c *call) describeMatch(s string, match []int, index int) error {
	c.out.Str("match", s[match[0]:match[1]]).Int("idx", int64(index)).OpenArray("captures")
	for i := 2; i < len(match); i += 2 {
		capture := document.Null
		if match[i] >= 0 {
			capture = document.String(s[match[i]:match[i+1]])
		}
		if err := c.push(capture); err != nil {
			return err
		}
	}
	if c.out.End().Size() > maxValue {
		return c.tooLarge()
	}
	return nil
}

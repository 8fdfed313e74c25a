package expr

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr/convert"
	"github.com/tranchedb/tranche/internal/query/number"
)

var stringOperators = table{
	"$concat":       joining("strings", isString, concat),
	"$toLower":      changeCase('A', 'a'),
	"$toUpper":      changeCase('a', 'A'),
	"$strcasecmp":   binary(compareFolded),
	"$strLenBytes":  stringLength(func(s string) int { return len(s) }),
	"$strLenCP":     stringLength(utf8.RuneCountInString),
	"$substr":       positional(3, 3, substrBytes),
	"$substrBytes":  positional(3, 3, substrBytes),
	"$substrCP":     positional(3, 3, substrCodePoints),
	"$indexOfBytes": stringSearch(indexOfBytes),
	"$indexOfCP":    stringSearch(indexOfCodePoints),
	"$split":        binary(split),
	"$trim":         trimming(strings.TrimFunc),
	"$ltrim":        trimming(strings.TrimLeftFunc),
	"$rtrim":        trimming(strings.TrimRightFunc),
	"$replaceOne":   replacing(1),
	"$replaceAll":   replacing(math.MaxInt),
}

// joining makes an operator of any number of operands of one kind. They are
// evaluated in turn, up to the first that is null and makes the result null.
func joining(kind string, is func(value) bool, f function) operator {
	return listed(0, many, func(c *call) (node, error) {
		args := make([]value, len(c.operands))
		return c.fold(c.operands, func(root document.Doc) (_ value, err error) {
			defer clear(args)
			for i := range args {
				if args[i], err = c.operands[i].eval(root); err != nil {
					return value{}, err
				}
				if !is(args[i]) {
					return c.nullOrRefuse(kind, args[i])
				}
			}
			return f(c, args)
		})
	})
}

func concat(c *call, args []value) (_ value, err error) {
	text := c.text[:0]
	for _, v := range args {
		if text, err = c.write(text, v.Str()); err != nil {
			return value{}, err
		}
	}
	return c.written(text)
}

// coerceString returns v as the operators see it that take more than strings.
func (c *call) coerceString(v value) (string, error) {
	switch v.Type() {
	case document.TypeString, document.TypeSymbol, document.TypeCode:
		return v.Str(), nil
	case document.TypeMissing, document.TypeNull, document.TypeUndefined:
		return "", nil
	case document.TypeDouble:
		return strings.TrimPrefix(strings.ToLower(strconv.FormatFloat(v.Double(), 'g', 6, 64)), "+"), nil
	case document.TypeInt32, document.TypeInt64, document.TypeDecimal, document.TypeDate:
		text, err := convert.To(document.TypeString, v)
		return text.Str(), err
	case document.TypeTimestamp:
		seconds, increment := v.Timestamp()
		return fmt.Sprintf("%s:%d", time.Unix(int64(seconds), 0).UTC().Format(time.Stamp), increment), nil
	}
	return "", c.needs(16007, "a string, number or date", v)
}

// appendRecased appends s with the ASCII letters of one case, which starts at from, put in the other.
func appendRecased(dst []byte, s string, from, to byte) []byte {
	start := len(dst)
	dst = append(dst, s...)
	for i, b := range dst[start:] {
		if b-from < 26 {
			dst[start+i] = b - from + to
		}
	}
	return dst
}

func changeCase(from, to byte) operator {
	return unary(func(c *call, v value) (value, error) {
		s, err := c.coerceString(v)
		if err != nil {
			return value{}, err
		}
		return c.written(appendRecased(c.text[:0], s, from, to))
	})
}

func compareFolded(c *call, a, b value) (value, error) {
	left, err := c.coerceString(a)
	if err != nil {
		return value{}, err
	}
	right, err := c.coerceString(b)
	both := appendRecased(appendRecased(make([]byte, 0, 128), left, 'a', 'A'), right, 'a', 'A')
	return integer(bytes.Compare(both[:len(left)], both[len(left):])), err
}

func stringLength(length func(string) int) operator {
	return unary(func(c *call, v value) (value, error) {
		if !isString(v) {
			return value{}, c.needs(34471, "a string", v)
		}
		return integer(length(v.Str())), nil
	})
}

func substrBytes(c *call, args []value) (value, error) {
	s, err := c.coerceString(args[0])
	if err != nil {
		return value{}, err
	}
	start, ok := number.Truncate(args[1])
	if !args[1].IsNumber() || !ok || start < 0 {
		return value{}, c.needs(16034, "a start that is a number and not negative", args[1])
	}
	length, ok := number.Truncate(args[2])
	if !args[2].IsNumber() {
		return value{}, c.needs(16035, "a length that is a number", args[2])
	}
	s = s[min(start, int64(len(s))):]
	if !ok || length < 0 || length > int64(len(s)) {
		length = int64(len(s))
	}
	if s != "" && !utf8.RuneStart(s[0]) || length < int64(len(s)) && !utf8.RuneStart(s[length]) {
		return value{}, c.fail(28656, "would cut a UTF-8 character in two; use $substrCP to count characters")
	}
	return document.String(s[:length]), nil
}

// offsetOf returns where the code point with the given index starts in s, or else the length of s.
func offsetOf(s string, index int) int {
	for offset := range s {
		if index--; index < 0 {
			return offset
		}
	}
	return len(s)
}

func substrCodePoints(c *call, args []value) (value, error) {
	s, err := c.coerceString(args[0])
	if err != nil {
		return value{}, err
	}
	start, length, err := c.searchRange(args[1:])
	if err != nil {
		return value{}, err
	}
	s = s[offsetOf(s, start):]
	return document.String(s[:offsetOf(s, length)]), nil
}

func stringSearch(index func(s, token string, start, end int) int) operator {
	return positional(2, 4, func(c *call, args []value) (value, error) {
		if !isString(args[0]) {
			return c.nullOrRefuse("a string to search", args[0])
		}
		if !isString(args[1]) {
			return value{}, c.needs(40092, "a string to search for", args[1])
		}
		start, end, err := c.searchRange(args[2:])
		if err != nil {
			return value{}, err
		}
		return integer(index(args[0].Str(), args[1].Str(), start, end)), nil
	})
}

func indexOfBytes(s, token string, start, end int) int {
	if end = min(end, len(s)); start <= end {
		if i := strings.Index(s[start:end], token); i >= 0 {
			return start + i
		}
	}
	return -1
}

// indexOfCodePoints finds a token that starts before end, wherever it stops.
func indexOfCodePoints(s, token string, start, end int) int {
	if s == "" && token == "" && start == 0 {
		return 0
	}
	s = s[offsetOf(s, start):]
	if i := strings.Index(s, token); i >= 0 && s != "" {
		if index := start + utf8.RuneCountInString(s[:i]); index < end {
			return index
		}
	}
	return -1
}

func split(c *call, s, separator value) (value, error) {
	switch {
	case s.IsNullish() || separator.IsNullish():
		return document.Null, nil
	case !isString(s) || !isString(separator):
		return value{}, c.fail(40085, "needs two strings, not %s and %s", s.Type(), separator.Type())
	case separator.Str() == "":
		return value{}, c.fail(40087, "needs a separator that is not empty")
	}
	c.array()
	for part := range strings.SplitSeq(s.Str(), separator.Str()) {
		if err := c.push(document.String(part)); err != nil {
			return value{}, err
		}
	}
	return c.built()
}

func isBlank(r rune) bool {
	return r == 0 || r == ' ' || '\t' <= r && r <= '\r' || r == 0xA0 || r == 0x1680 || 0x2000 <= r && r <= 0x200A
}

// maxTrimSet bounds chars, which is searched for every character trimmed.
const maxTrimSet = 4096

func trimming(trim func(string, func(rune) bool) string) operator {
	return named(func(c *call, args []value) (value, error) {
		input, chars := args[0], args[1]
		switch {
		case !isString(input):
			return c.nullOrRefuse("a string as input", input)
		case !c.given(1):
			return document.String(trim(input.Str(), isBlank)), nil
		case !isString(chars):
			return c.nullOrRefuse("a string as chars", chars)
		case len(chars.Str()) > maxTrimSet:
			return value{}, c.fail(dberr.BadValue, "takes at most %d bytes of chars", maxTrimSet)
		}
		return document.String(trim(input.Str(), func(r rune) bool { return strings.ContainsRune(chars.Str(), r) })), nil
	}, 1, "input", "chars")
}

func replacing(most int) operator {
	return named(func(c *call, args []value) (value, error) {
		for _, v := range args {
			if !isString(v) && !v.IsNullish() {
				return value{}, c.needs(51746, "strings", v)
			}
		}
		if anyNullish(args) {
			return document.Null, nil
		}
		input, find, replacement := args[0].Str(), args[1].Str(), args[2].Str()
		count := min(most, strings.Count(input, find))
		if len(input)+count*(len(replacement)-len(find)) > maxValue {
			return value{}, c.tooLarge()
		}
		return c.account(document.String(strings.Replace(input, find, replacement, count)))
	}, 3, "input", "find", "replacement")
}

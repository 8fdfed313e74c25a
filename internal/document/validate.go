package document

import (
	"unicode/utf8"

	"github.com/tranchedb/tranche/internal/dberr"
)

// Limits on the nesting of objects and arrays, the same as MongoDB's.
const (
	MaxDepth       = 200 // in a command or a result
	MaxStoredDepth = 180 // in a stored document, which must fit inside either
)

// Validate checks that b is exactly one well-formed BSON document, with valid
// UTF-8 in every name and string, nested no deeper than maxDepth. Bytes from
// outside the cluster must pass it before anything else reads them.
func Validate(b []byte, maxDepth int) error {
	return validator{maxDepth}.doc(b, 1)
}

// ValidateFirst validates the document that starts b, and splits it from the
// bytes that follow.
func ValidateFirst(b []byte, maxDepth int) (first Doc, rest []byte, err error) {
	if len(b) < 5 || length(b) < 5 || length(b) > len(b) {
		return nil, nil, malformed("a document's length runs past the end of the message")
	}
	first, rest = Cut(b)
	return first, rest, Validate(first, maxDepth)
}

type validator struct{ maxDepth int }

func malformed(cause string) error { return dberr.New(dberr.InvalidBSON, "invalid BSON: %s", cause) }

func (c validator) doc(b []byte, depth int) error {
	if depth > c.maxDepth {
		return dberr.New(dberr.Overflow, "document is nested more than %d levels deep", c.maxDepth)
	}
	if len(b) < 5 || length(b) != len(b) || b[len(b)-1] != 0 {
		return malformed("a document's length does not match its contents")
	}
	for b = b[4 : len(b)-1]; len(b) > 0; {
		t := Type(b[0])
		if t == TypeMissing || t.String() == "" {
			return malformed("a field has an unknown type")
		}
		name, ok := cstringSize(b[1:])
		if !ok {
			return malformed("a field name is not terminated or is not UTF-8")
		}
		b = b[1+name:]
		size := int(layouts[t].fixed)
		if anyBytes := t == TypeInt32 || t == TypeDouble || t == TypeInt64 || t == TypeDate; !anyBytes || size > len(b) {
			var err error
			if size, err = c.value(t, b, depth); err != nil {
				return err
			}
		}
		b = b[size:]
	}
	return nil
}

// value checks the payload that starts b and returns its size.
func (c validator) value(t Type, b []byte, depth int) (int, error) {
	if t == TypeRegex {
		pattern, ok := cstringSize(b)
		options, ok2 := cstringSize(b[pattern:])
		if !ok || !ok2 {
			return 0, malformed("a regular expression is not terminated or is not UTF-8")
		}
		return pattern + options, nil
	}
	if layouts[t].prefixed && (len(b) < 4 || length(b) < 0) || payloadSize(t, b) > len(b) {
		return 0, malformed("a value of type " + t.String() + " runs past the end of its document")
	}
	b = b[:payloadSize(t, b)]
	var err error
	switch t {
	case TypeString, TypeSymbol, TypeCode:
		err = validateString(b)
	case TypeDBPointer:
		err = validateString(b[:len(b)-12])
	case TypeObject, TypeArray:
		err = c.doc(b, depth+1)
	case TypeCodeWithScope:
		err = c.codeWithScope(b, depth)
	case TypeBool:
		if b[0] > 1 {
			err = malformed("a bool is neither 0 nor 1")
		}
	case TypeBinary:
		const oldBinary = 2 // repeats the length inside the data
		if b[4] == oldBinary && (len(b) < 9 || length(b[5:]) != len(b)-9) {
			err = malformed("the two lengths of a binary value of subtype 2 disagree")
		}
	}
	return len(b), err
}

func (c validator) codeWithScope(b []byte, depth int) error {
	if len(b) < 4 {
		return malformed("JavaScript with a scope is too short")
	}
	source, err := c.value(TypeCode, b[4:], depth)
	if err != nil {
		return err
	}
	return c.doc(b[4+source:], depth+1)
}

func validateString(b []byte) error {
	if len(b) < 5 || b[len(b)-1] != 0 {
		return malformed("a string is not terminated")
	}
	if !utf8.Valid(b[4:]) {
		return malformed("a string is not UTF-8")
	}
	return nil
}

func cstringSize(b []byte) (int, bool) {
	var seen byte // names are short and nearly always ASCII, so one loop beats two calls
	for i, c := range b {
		if c == 0 {
			return i + 1, seen < utf8.RuneSelf || utf8.Valid(b[:i])
		}
		seen |= c
	}
	return 0, false
}

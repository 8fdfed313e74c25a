package query

import (
	"math"
	"slices"

	"github.com/cockroachdb/apd/v3"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/regex"
)

// classTest is a test that only values of certain classes can pass.
type classTest struct {
	classes []document.Class
	check   func(document.Value) bool
}

func (t *classTest) passes(v document.Value, _ *run) bool { return t.check(v) }

func (t *classTest) keys(e encoder) keySet { return e.someOf(e.classes(t.classes...)) }

func (p parser) notOperand(c clause) (node, error) {
	switch {
	case c.operand.Type() == document.TypeRegex:
		return p.literal(c.path, c.operand)
	case c.operand.Type() != document.TypeObject || c.operand.Doc().IsEmpty():
		return nil, c.invalid("a regular expression or an object of operators")
	}
	return p.operators(c.path, c.operand.Doc())
}

func (p parser) all(c clause) (node, error) {
	if c.operand.Type() != document.TypeArray {
		return nil, c.invalid("an array")
	}
	if c.operand.Doc().IsEmpty() {
		return never, nil
	}
	var all conjunction
	first, _ := leadingOperator(c.operand.Doc().At(0))
	for v := range c.operand.Doc().Values() {
		var n node
		var err error
		switch operator, operand := leadingOperator(v); {
		case operator != first || operator != "" && operator != "$elemMatch":
			err = c.invalid("only values or only $elemMatch conditions")
		case operator == "":
			n, err = p.literal(c.path, v)
		default:
			n, err = p.elemMatch(clause{operator: operator, operand: operand, path: c.path})
		}
		if err != nil {
			return nil, err
		}
		all.add(n)
	}
	return all.node(), nil
}

// leadingOperator returns the field operator that v starts with, if any.
func leadingOperator(v document.Value) (string, document.Value) {
	if v.Type() == document.TypeObject {
		if name, operand := v.Doc().First(); IsFieldOperator(name) {
			return name, operand
		}
	}
	return "", document.Missing
}

// elementMatch is $elemMatch.
type elementMatch struct {
	element  node
	byFields bool // element is a filter on objects, not operators on the element itself
}

func (p parser) elemMatch(c clause) (node, error) {
	if c.operand.Type() != document.TypeObject {
		return nil, c.invalid("an object")
	}
	p.nested = true
	operator, _ := leadingOperator(c.operand)
	t := &elementMatch{byFields: operator == ""}
	var err error
	if t.byFields {
		t.element, err = p.filter(c.operand.Doc())
	} else {
		t.element, err = p.operators(path{}, c.operand.Doc())
	}
	n := c.condition(t)
	n.whole = true
	return n, err
}

func (t *elementMatch) passes(v document.Value, r *run) bool {
	if v.Type() != document.TypeArray {
		return false
	}
	i := -1
	for element := range v.Doc().Values() {
		if i++; t.byFields {
			if !isContainer(element) {
				continue
			}
			element = document.Object(element.Doc())
		}
		if r.step() && t.element.match(element, r) {
			r.position = i
			return true
		}
	}
	return false
}

func (t *elementMatch) keys(e encoder) keySet { return e.someOf(e.classes(document.ClassArray)) }

// presence is $exists.
type presence struct{}

func (parser) exists(c clause) (node, error) {
	if c.operand.Truthy() {
		return c.condition(presence{}), nil
	}
	return negation{c.condition(presence{})}, nil
}

func (presence) passes(v document.Value, _ *run) bool { return !v.IsMissing() }

func (presence) keys(e encoder) keySet {
	if e.certain {
		return e.classes(document.ClassNull).complement() // a missing value has the key of null
	}
	return everyKey
}

// A typeSet is the operand of $type.
type typeSet [256]bool

func (s *typeSet) addNamed(name string) bool {
	if name == "number" {
		s[document.TypeInt32], s[document.TypeInt64], s[document.TypeDouble], s[document.TypeDecimal] = true, true, true, true
		return true
	}
	t, ok := document.TypeNamed(name)
	s[t] = ok
	return ok
}

func (s *typeSet) add(v document.Value) bool {
	if v.Type() == document.TypeString {
		return s.addNamed(v.Str())
	}
	code, ok := v.AsInt()
	return ok && code == int64(int8(code)) && s.addNamed(document.Type(code).String())
}

// oneOrMany returns the elements of an array, or else v alone.
func oneOrMany(v document.Value) document.Doc {
	if v.Type() != document.TypeArray {
		v = document.ArrayOf(v)
	}
	return v.Doc()
}

func (parser) hasType(c clause) (node, error) {
	var types typeSet
	for v := range oneOrMany(c.operand).Values() {
		if !types.add(v) {
			return nil, c.invalid("the names or numbers of BSON types")
		}
	}
	if types == (typeSet{}) {
		return nil, c.invalid("at least one type")
	}
	return c.condition(&types), nil
}

func (s *typeSet) passes(v document.Value, _ *run) bool { return s[v.Type()] }

func (s *typeSet) keys(e encoder) keySet {
	var classes []document.Class
	mixed := []document.Class{document.ClassNull} // a missing value has the key of null
	for code, wanted := range s {
		if t := document.Type(code); wanted {
			classes = append(classes, t.Class())
		} else if t != document.TypeMissing && t.Class() != 0 {
			mixed = append(mixed, t.Class())
		}
	}
	if e.certain {
		if e.field.Hashed {
			return noKey
		}
		classes = slices.DeleteFunc(classes, func(c document.Class) bool { return slices.Contains(mixed, c) })
	}
	return e.classes(classes...)
}

func (parser) size(c clause) (node, error) {
	size, ok := c.operand.AsInt()
	if !ok || size < 0 || size > math.MaxInt32 {
		return nil, c.invalid("a whole number that is not negative")
	}
	n := c.condition(&classTest{[]document.Class{document.ClassArray}, func(v document.Value) bool {
		return v.Type() == document.TypeArray && v.Doc().Len() == int(size)
	}})
	n.whole = true
	return n, nil
}

// truncate returns the whole part of a number, if a long can hold it.
func truncate(v document.Value) (int64, bool) {
	switch v.Type() {
	case document.TypeDouble:
		v = document.Double(math.Trunc(v.Double()))
	case document.TypeDecimal:
		if d := v.AsDecimal(); d.Form == apd.Finite {
			var whole apd.Decimal
			d.Modf(&whole, nil)
			v = document.Decimal(&whole)
		}
	}
	return v.AsInt()
}

func (parser) mod(c clause) (node, error) {
	if c.operand.Type() != document.TypeArray || c.operand.Doc().Len() != 2 {
		return nil, c.invalid("an array of a divisor and a remainder")
	}
	divisor, _ := truncate(c.operand.Doc().At(0))
	remainder, ok := truncate(c.operand.Doc().At(1))
	if !ok || divisor == 0 {
		return nil, c.invalid("two numbers that fit a long, with a divisor other than 0")
	}
	return c.condition(&classTest{[]document.Class{document.ClassNumber}, func(v document.Value) bool {
		dividend, ok := truncate(v)
		return ok && dividend%divisor == remainder
	}}), nil
}

// textMatch is $regex. It also passes a stored regular expression that is the same.
type textMatch struct {
	compiled *regex.Regex
	literal  document.Value
}

// maxRegexBytes limits the memory of all the regular expressions in one filter.
const maxRegexBytes = 128 << 20

func (p parser) compileRegex(pattern, options string) (*regex.Regex, error) {
	compiled, err := regex.Compile(pattern, options)
	if err != nil {
		return nil, err
	}
	if p.into.regexBytes += compiled.Size(); p.into.regexBytes > maxRegexBytes {
		return nil, dberr.New(dberr.ExceededMemoryLimit, "the regular expressions in this filter need more than %d bytes", maxRegexBytes)
	}
	return compiled, nil
}

func (p parser) textMatch(pattern, options string) (*textMatch, error) {
	compiled, err := p.compileRegex(pattern, options)
	return &textMatch{compiled, document.Regex(pattern, options)}, err
}

func (p parser) regex(c clause) (node, error) {
	var pattern, options string
	switch c.operand.Type() {
	case document.TypeString:
		pattern = c.operand.Str()
	case document.TypeRegex:
		pattern, options = c.operand.Regex()
	default:
		return nil, c.invalid("a string or a regular expression")
	}
	if extra := c.siblings.Get("$options"); extra.Type() == document.TypeString {
		if options != "" {
			return nil, dberr.New(51075, "options are set in both $regex and $options")
		}
		options = extra.Str()
	}
	t, err := p.textMatch(pattern, options)
	return c.condition(t), err
}

func (parser) regexOptions(c clause) (node, error) {
	if c.operand.Type() != document.TypeString || c.siblings.Get("$regex").IsMissing() {
		return nil, c.invalid("a string, and a $regex beside it")
	}
	return always, nil
}

func (t *textMatch) passes(v document.Value, r *run) bool {
	if v.Type().Class() == document.ClassString {
		return r.search(t.compiled, v.Str())
	}
	return v.Identical(t.literal)
}

func (t *textMatch) keys(e encoder) keySet {
	prefix := t.compiled.Prefix()
	if e.collation != nil {
		prefix = ""
	}
	start := edge{document.AppendStringPrefix(nil, prefix), true}
	return e.someOf(union(e.between(start, start), e.equalTo(t.literal)))
}

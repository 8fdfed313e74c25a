package update

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/number"
)

// A modifier is what an operator does to one field.
type modifier struct {
	// modify returns the new value, or Missing to remove the field.
	modify  func(old document.Value) (document.Value, error)
	when    func(*writer) bool // whether it applies to this document; nil: always
	creates bool               // it also applies to a missing field, and makes the path to it
	lenient bool               // a path that cannot exist is no error
}

// A clause is one field of an operator's object.
type clause struct {
	operator string
	path     string
	operand  document.Value
	update   *operators
}

func (c clause) invalid(code dberr.Code, need string) error {
	return dberr.New(code, "%s on %q needs %s, not %.200s", c.operator, c.path, need, c.operand)
}

func (c clause) inapplicable(code dberr.Code, need string, old document.Value) error {
	return dberr.New(code, "%s needs the field %q to be %s, but it is of type %s", c.operator, c.path, need, old.Type())
}

var modifiers = map[string]func(clause) (modifier, error){
	"$set":         func(c clause) (modifier, error) { return setTo(c.operand), nil },
	"$setOnInsert": setOnInsert,
	"$unset":       func(clause) (modifier, error) { return modifier{modify: remove, lenient: true}, nil },
	"$inc":         arithmetic(number.Add),
	"$mul":         arithmetic(number.Multiply),
	"$min":         extreme(-1),
	"$max":         extreme(1),
	"$bit":         bitwise,
	"$currentDate": currentDate,
	"$rename":      rename,
	"$push":        push,
	"$addToSet":    addToSet,
	"$pop":         pop,
	"$pull":        pull,
	"$pullAll":     pullAll,
}

func setTo(v document.Value) modifier {
	return modifier{creates: true, modify: func(document.Value) (document.Value, error) { return v, nil }}
}

func remove(document.Value) (document.Value, error) { return document.Missing, nil }

func setOnInsert(c clause) (modifier, error) {
	m := setTo(c.operand)
	m.when = func(w *writer) bool { return w.inserting }
	return m, nil
}

func arithmetic(combine func(a, b document.Value) document.Value) func(clause) (modifier, error) {
	return func(c clause) (modifier, error) {
		if !c.operand.IsNumber() {
			return modifier{}, c.invalid(dberr.TypeMismatch, "a number")
		}
		return modifier{creates: true, modify: func(old document.Value) (document.Value, error) {
			switch {
			case old.IsMissing() && c.operator == "$inc":
				return c.operand, nil
			case old.IsMissing():
				old = document.Int32(0)
			case !old.IsNumber():
				return old, c.inapplicable(dberr.TypeMismatch, "a number", old)
			}
			result := combine(old, c.operand)
			if number.Overflowed(old, c.operand, result) {
				return old, dberr.New(dberr.BadValue, "%s by %s would take %q, which is %s, past the range of a long", c.operator, c.operand, c.path, old)
			}
			return result, nil
		}}, nil
	}
}

// extreme keeps the operand if it compares to the old value as side says.
func extreme(side int) func(clause) (modifier, error) {
	return func(c clause) (modifier, error) {
		return modifier{creates: true, modify: func(old document.Value) (document.Value, error) {
			if old.IsMissing() || document.Compare(c.operand, old, c.update.env.Collation) == side {
				return c.operand, nil
			}
			return old, nil
		}}, nil
	}
}

var bitOperations = map[string]func(a, b int64) int64{
	"and": func(a, b int64) int64 { return a & b },
	"or":  func(a, b int64) int64 { return a | b },
	"xor": func(a, b int64) int64 { return a ^ b },
}

func bitwise(c clause) (modifier, error) {
	const need = "an object such as {and: 5}, with and, or or xor and an int or a long"
	if c.operand.Type() != document.TypeObject || c.operand.Doc().IsEmpty() {
		return modifier{}, c.invalid(dberr.BadValue, need)
	}
	for name, mask := range c.operand.Doc().All() {
		if bitOperations[name] == nil || !number.IsInteger(mask) {
			return modifier{}, c.invalid(dberr.BadValue, need)
		}
	}
	return modifier{creates: true, modify: func(v document.Value) (document.Value, error) {
		if v.IsMissing() {
			v = document.Int32(0)
		}
		if !number.IsInteger(v) {
			return v, c.inapplicable(dberr.BadValue, "an int or a long", v)
		}
		for name, mask := range c.operand.Doc().All() {
			v = number.Integer(number.Wider(v.Type(), mask.Type()), bitOperations[name](v.Int(), mask.Int()))
		}
		return v, nil
	}}, nil
}

// increments tells apart the timestamps that this process makes in one second.
var increments atomic.Uint32

func newTimestamp(now time.Time) document.Value {
	return document.Timestamp(uint32(now.Unix()), increments.Add(1))
}

func currentDate(c clause) (modifier, error) {
	kind := "date"
	if c.operand.Type() != document.TypeBool {
		kind = ""
		if v := field(c.operand, "$type"); v.Type() == document.TypeString && c.operand.Doc().Len() == 1 {
			kind = v.Str()
		}
	}
	switch now := c.update.env.Now; kind {
	case "date":
		return setTo(document.DateOf(now)), nil
	case "timestamp":
		return modifier{creates: true, modify: func(document.Value) (document.Value, error) {
			return newTimestamp(now), nil
		}}, nil
	}
	return modifier{}, c.invalid(dberr.BadValue, `true, {$type: "date"} or {$type: "timestamp"}`)
}

// field returns a field of v, or Missing if v is not an object.
func field(v document.Value, name string) document.Value {
	if v.Type() != document.TypeObject {
		return document.Missing
	}
	return v.Doc().Get(name)
}

// rename is two edits: it adds one that sets the target, and returns one that removes the source.
func rename(c clause) (modifier, error) {
	if c.operand.Type() != document.TypeString || strings.ContainsRune(c.operand.Str(), 0) {
		return modifier{}, c.invalid(dberr.BadValue, "a field path")
	}
	source, err := splitPath(c.path)
	if err != nil {
		return modifier{}, err
	}
	target, err := splitPath(c.operand.Str())
	if err != nil {
		return modifier{}, err
	}
	shared := min(len(source), len(target))
	if slices.Equal(source[:shared], target[:shared]) || slices.ContainsFunc(slices.Concat(source, target), isDynamic) {
		return modifier{}, c.invalid(dberr.BadValue, "a path that neither holds it nor lies in it, and no positional operators")
	}
	w := &c.update.writer
	err = c.update.add(c.operand.Str(), modifier{
		creates: true,
		when:    func(w *writer) bool { return !w.old.Lookup(source...).IsMissing() && !entersArray(w.old, target) },
		modify:  func(document.Value) (document.Value, error) { return w.old.Lookup(source...), nil },
	})
	return modifier{modify: func(document.Value) (document.Value, error) {
		if entersArray(w.old, source) || entersArray(w.old, target) {
			return document.Missing, dberr.New(dberr.BadValue, "$rename cannot move %q to %s: one of them lies inside an array", c.path, c.operand)
		}
		return document.Missing, nil
	}}, err
}

func entersArray(d document.Doc, names []string) bool {
	v := document.Object(d)
	for _, name := range names[:len(names)-1] {
		if v = field(v, name); v.Type() == document.TypeArray {
			return true
		}
	}
	return false
}

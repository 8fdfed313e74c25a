package monoid

import (
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// entryOverhead is roughly what a map or slice spends on an entry beside its bytes.
const entryOverhead = 48

// list keeps values end to end, each as its type and payload.
type list struct {
	packed []byte
	count  int
}

// Push gathers values in order, and ignores missing ones.
func Push() Reusable { return &list{} }

func (l *list) Add(v document.Value) error {
	if v.IsMissing() {
		return nil
	}
	l.packed = v.AppendPayload(append(l.packed, byte(v.Type())))
	l.count++
	return checkSize(len(l.packed) + 8*l.count) // in an array, each also has its position as a name
}

func (l *list) Partial() document.Value {
	out := document.Build().ResetArray()
	for rest := l.packed; len(rest) > 0; {
		var v document.Value
		v, rest = unpack(rest)
		out.Push(v)
	}
	return out.Value()
}

func unpack(packed []byte) (first document.Value, rest []byte) {
	first, size := document.ReadPayload(document.Type(packed[0]), packed[1:])
	return first, packed[1+size:]
}

func (l *list) Merge(partial document.Value) error { return AddEach(l, partial) }
func (l *list) Result() (document.Value, error)    { return l.Partial(), nil }
func (l *list) Size() int                          { return entryOverhead + cap(l.packed) }
func (l *list) Reset()                             { l.packed, l.count = l.packed[:0], 0 }

type set struct {
	list
	collation document.Collation
	seen      map[string]struct{}
	key       []byte
	keyBytes  int
}

// Set gathers the first of each run of equal values, and ignores missing ones.
func Set(c document.Collation) Reusable { return &set{collation: c, seen: map[string]struct{}{}} }

func (s *set) Add(v document.Value) error {
	if v.IsMissing() {
		return nil
	}
	s.key = document.AppendKey(s.key[:0], v, s.collation)
	if _, ok := s.seen[string(s.key)]; ok {
		return nil
	}
	s.seen[string(s.key)] = struct{}{}
	s.keyBytes += len(s.key) + entryOverhead
	return s.list.Add(v)
}

func (s *set) Merge(partial document.Value) error { return AddEach(s, partial) }
func (s *set) Size() int                          { return s.list.Size() + s.keyBytes + cap(s.key) }

func (s *set) Reset() {
	s.list.Reset()
	clear(s.seen)
	s.keyBytes = 0
}

type flattened struct {
	Reusable
	operator string
}

// Flatten feeds s the elements of arrays, for the named operator. It ignores
// missing values and refuses all others.
func Flatten(operator string, s Reusable) Reusable { return flattened{s, operator} }

func (f flattened) Add(v document.Value) error {
	switch v.Type() {
	case document.TypeMissing:
		return nil
	case document.TypeArray:
		return AddEach(f.Reusable, v)
	}
	return dberr.New(dberr.TypeMismatch, "%s needs arrays, not %s", f.operator, v.Type())
}

// Object gathers fields. Each keeps the place of its first value and has its
// last. The zero Object is ready for use.
type Object struct {
	fields   []field
	position map[string]int
	bytes    int
}

type field struct {
	name string
	Copy
}

// MergeObjects overlays objects, and ignores null and missing values.
func MergeObjects() Reusable { return &Object{} }

// Put sets one field.
func (o *Object) Put(name string, v document.Value) error {
	i, ok := o.position[name]
	if !ok {
		if o.position == nil {
			o.position = map[string]int{}
		}
		i, name = len(o.fields), strings.Clone(name)
		o.fields, o.position[name] = append(o.fields, field{name: name}), i
		o.bytes += len(name) + 2*entryOverhead
	}
	f := &o.fields[i]
	o.bytes += v.Size() - f.value.Size()
	f.Set(v)
	return checkSize(o.bytes)
}

// Add implements State.
func (o *Object) Add(v document.Value) error {
	if v.IsNullish() {
		return nil
	}
	if v.Type() != document.TypeObject {
		return dberr.New(40400, "$mergeObjects needs objects, not %s", v.Type())
	}
	for name, field := range v.Doc().All() {
		if err := o.Put(name, field); err != nil {
			return err
		}
	}
	return nil
}

// Partial implements State.
func (o *Object) Partial() document.Value {
	out := document.Build()
	for i := range o.fields {
		out.Add(o.fields[i].name, o.fields[i].value)
	}
	return out.Value()
}

// Merge implements State.
func (o *Object) Merge(partial document.Value) error { return o.Add(partial) }

// Result implements State.
func (o *Object) Result() (document.Value, error) { return o.Partial(), nil }

// Size implements State.
func (o *Object) Size() int { return entryOverhead + o.bytes }

// Reset implements Reusable.
func (o *Object) Reset() { *o = Object{} }

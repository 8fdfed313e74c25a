package query

import (
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// MaxPatternFields is the most fields that a key pattern or a sort may have.
const MaxPatternFields = 32

// PatternField is one field of a key pattern or a sort.
type PatternField struct {
	Path               string
	Descending, Hashed bool
}

// Pattern is a shard key or an index key, such as {a: 1, b: -1} or {a: "hashed"}.
// A document's key is the keys of its fields, concatenated, with null for a
// missing one. A Pattern is safe for concurrent use.
type Pattern struct {
	fields    []PatternField
	names     [][]string // each field's path, split
	collation document.Collation
}

// ParsePattern parses a key pattern whose strings are ordered by c.
func ParsePattern(spec document.Doc, c document.Collation) (*Pattern, error) {
	if spec.IsEmpty() {
		return nil, dberr.New(dberr.CannotCreateIndex, "a key pattern cannot be empty")
	}
	p := &Pattern{collation: c}
	for name, kind := range spec.Clone().All() {
		field := PatternField{Path: name}
		switch text := kind.Type() == document.TypeString; {
		case name == "$**" || strings.HasSuffix(name, ".$**"):
			return nil, dberr.Unsupported("the wildcard index on %s", name)
		case text && slices.Contains([]string{"text", "2d", "2dsphere"}, kind.Str()):
			return nil, dberr.Unsupported("the index type %q", kind.Str())
		case text && kind.Str() == "hashed":
			if slices.ContainsFunc(p.fields, func(f PatternField) bool { return f.Hashed }) {
				return nil, dberr.New(31303, "key pattern %s has more than one hashed field", spec)
			}
			field.Hashed = true
		case kind.IsNumber() && kind.Truthy() && !kind.IsNaN():
			field.Descending = kind.AsDouble() < 0
		default:
			return nil, dberr.New(dberr.CannotCreateIndex, `key pattern field %q must be 1, -1 or "hashed", not %s`, name, kind)
		}
		if err := p.add(field); err != nil {
			return nil, dberr.New(dberr.CannotCreateIndex, "invalid key pattern: %v", err)
		}
	}
	return p, nil
}

func (p *Pattern) add(field PatternField) error {
	at, err := parseFieldPath(field.Path)
	switch {
	case err != nil:
		return err
	case len(p.fields) == MaxPatternFields:
		return dberr.New(13103, "a compound key cannot have more than %d fields", MaxPatternFields)
	case p.index(field.Path) >= 0:
		return dberr.New(dberr.BadValue, "the field %q appears twice", field.Path)
	}
	p.fields, p.names = append(p.fields, field), append(p.names, at.names)
	return nil
}

// index returns the position of the field with the given path, or -1.
func (p *Pattern) index(dotted string) int {
	return slices.IndexFunc(p.fields, func(f PatternField) bool { return f.Path == dotted })
}

// Fields returns the fields of the pattern, which the caller must not change.
func (p *Pattern) Fields() []PatternField { return p.fields }

// stored returns what a key holds for the value v of the field.
func (f PatternField) stored(v document.Value, c document.Collation) document.Value {
	if f.Hashed {
		return document.Int64(document.Hash(orNull(v), c))
	}
	return orNull(v)
}

func (f PatternField) appendStored(dst []byte, v document.Value, c document.Collation) []byte {
	if f.Descending {
		return document.AppendDescendingKey(dst, v, c)
	}
	return document.AppendKey(dst, v, c)
}

func (f PatternField) appendKey(dst []byte, v document.Value, c document.Collation) []byte {
	return f.appendStored(dst, f.stored(v, c), c)
}

// single returns the one value that field i has in d.
func (p *Pattern) single(d document.Doc, i int) (document.Value, error) {
	v, _ := descend(document.Object(d), p.names[i])
	if v.Type() == document.TypeArray {
		return v, dberr.New(dberr.ShardKeyNotFound, "the shard key field %q cannot be an array or lie inside one", p.fields[i].Path)
	}
	return v, nil
}

// AppendKey appends the shard key of d. An array on a field's path is an error.
func (p *Pattern) AppendKey(dst []byte, d document.Doc) ([]byte, error) {
	for i, field := range p.fields {
		v, err := p.single(d, i)
		if err != nil {
			return dst, err
		}
		dst = field.appendKey(dst, v, p.collation)
	}
	return dst, nil
}

// Bound returns the shard key of d in the form of a chunk bound: one field for
// each of the pattern's, under its dotted name and hashed if need be.
func (p *Pattern) Bound(d document.Doc) (document.Doc, error) {
	b := document.Build()
	for i, field := range p.fields {
		v, err := p.single(d, i)
		if err != nil {
			return nil, err
		}
		b.Add(field.Path, field.stored(v, p.collation))
	}
	return b.Doc(), nil
}

// AppendBound appends the key of a chunk bound.
func (p *Pattern) AppendBound(dst []byte, bound document.Doc) ([]byte, error) {
	if bound.Len() != len(p.fields) {
		return dst, dberr.New(dberr.BadValue, "the bound %s must have the %d fields of the shard key", bound, len(p.fields))
	}
	values := bound.Fields()
	for _, field := range p.fields {
		name, v, _ := values.Next()
		switch t := v.Type(); {
		case name != field.Path:
			return dst, dberr.New(dberr.BadValue, "the bound %s has %q where the shard key has %q", bound, name, field.Path)
		case t == document.TypeArray:
			return dst, dberr.New(dberr.BadValue, "the bound %s cannot hold an array", bound)
		case field.Hashed && !v.IsNumber() && t != document.TypeMinKey && t != document.TypeMaxKey:
			return dst, dberr.New(dberr.BadValue, "the bound %s needs a long for the hashed field %q", bound, name)
		}
		dst = field.appendStored(dst, v, p.collation)
	}
	return dst, nil
}

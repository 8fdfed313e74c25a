package query

import (
	"bytes"
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// MaxKeyBytes limits the keys of one document under one pattern. A long array
// beside a large value would otherwise cost their product.
const MaxKeyBytes = 64 << 20

// Keys receives the index keys of a document. It can be used again, which
// overwrites them.
type Keys struct {
	List       [][]byte // sorted and distinct, never empty
	Multikey   bool     // an array lies on the path of some field
	AllMissing bool     // the document has none of the fields

	bytes   []byte
	cursors []cursor // a stack, with one per field for each array being expanded
}

// A cursor is a field's progress along its path.
type cursor struct {
	value document.Value
	names []string
	final bool // value is the field's key, even if it is an array
}

// IndexKeys finds the keys of d in an index. An array gives a key for each of
// its elements, or undefined if it has none. Fields that pass through the same
// array take their values from the same element; two different arrays are an error.
func (p *Pattern) IndexKeys(d document.Doc, into *Keys) error {
	if err := p.allKeys(d, into); err != nil {
		return err
	}
	if len(into.List) > 1 {
		slices.SortFunc(into.List, bytes.Compare)
		into.List = slices.CompactFunc(into.List, bytes.Equal)
	}
	return nil
}

// allKeys is IndexKeys with the keys in no order, and perhaps repeated.
func (p *Pattern) allKeys(d document.Doc, k *Keys) error {
	*k = Keys{List: k.List[:0], AllMissing: true, bytes: k.bytes[:0], cursors: k.cursors[:0]}
	for _, names := range p.names {
		k.cursors = append(k.cursors, cursor{value: document.Object(d), names: names})
	}
	return p.expand(k)
}

// expand adds the keys that the topmost cursors lead to.
func (p *Pattern) expand(k *Keys) error {
	base := len(k.cursors) - len(p.fields)
	cursors := k.cursors[base:]
	var array document.Doc
	for i := range cursors {
		c := &cursors[i]
		if err := c.advance(p.fields[i], k); err != nil {
			return err
		}
		if c.final {
			continue
		}
		if array != nil && &array[0] != &c.value.Doc()[0] {
			return dberr.New(dberr.CannotIndexParallelArrays, "cannot index parallel arrays: %q and an earlier field are both arrays", p.fields[i].Path)
		}
		array = c.value.Doc()
	}
	if array == nil {
		return p.emit(cursors, k)
	}
	if array.IsEmpty() {
		return p.expandElement(cursors, document.Undefined, k)
	}
	for element := range array.Values() {
		if err := p.expandElement(cursors, element, k); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pattern) expandElement(cursors []cursor, element document.Value, k *Keys) error {
	for _, c := range cursors {
		switch {
		case c.final:
		case c.names == nil:
			c = cursor{value: element, final: true}
		case element.Type() == document.TypeObject:
			c.value = element
		default:
			c = cursor{final: true}
		}
		k.cursors = append(k.cursors, c)
	}
	err := p.expand(k)
	k.cursors = k.cursors[:len(k.cursors)-len(cursors)]
	return err
}

// advance moves c to its final value, or to an array that must be expanded.
func (c *cursor) advance(field PatternField, k *Keys) error {
	for !c.final {
		c.value, c.names = descend(c.value, c.names)
		if c.final = c.value.Type() != document.TypeArray; c.final {
			break
		}
		if field.Hashed {
			return dberr.New(16766, "the hashed field %q cannot be an array or lie inside one", field.Path)
		}
		k.Multikey = true
		if c.names == nil || ArrayIndex(c.names[0]) < 0 {
			break
		}
		chosen := c.value.Doc().At(ArrayIndex(c.names[0]))
		if chosen.IsMissing() {
			break
		}
		for element := range c.value.Doc().Values() {
			if !objectOrEmpty(element).Get(c.names[0]).IsMissing() {
				return dberr.New(16746, "in the path %q, %s names both an array's element and a field of one", field.Path, c.names[0])
			}
		}
		*c = cursor{value: chosen, names: c.names[1:], final: len(c.names) == 1}
		if c.final && chosen.Type() == document.TypeArray && chosen.Doc().IsEmpty() {
			c.value = document.Undefined
		}
	}
	return nil
}

func (p *Pattern) emit(cursors []cursor, k *Keys) error {
	start := len(k.bytes)
	for i, c := range cursors {
		k.bytes = p.fields[i].appendKey(k.bytes, c.value, p.collation)
		k.AllMissing = k.AllMissing && c.value.IsMissing()
	}
	if len(k.bytes) > MaxKeyBytes {
		return dberr.New(dberr.ExceededMemoryLimit, "the keys of one document on %q take more than %d bytes", p.fields[0].Path, MaxKeyBytes)
	}
	k.List = append(k.List, slices.Clip(k.bytes[start:]))
	return nil
}

package query

import (
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// MaxProjectedSize limits the result of a projection. It is above the size of a
// stored document because a later stage may shrink the result again.
const MaxProjectedSize = 4 * document.MaxSize

// Projection reshapes documents.
type Projection struct {
	root       shape
	keepOthers bool       // fields that the spec does not name are kept
	inPlace    bool       // a computed field takes the place of the one that it replaces
	newRoot    *expr.Expr // if set, it gives the whole result
	filter     *Filter    // finds the element for the positional operator

	input document.Doc
	out   document.Builder
}

type action uint8

const (
	enter action = iota // the field's own fields are named
	include
	exclude
	compute
	slice
)

// A shape says what becomes of one field.
type shape struct {
	name        string
	action      action
	children    []*shape // in the order of the spec
	byName      map[string]*shape
	value       func(root document.Doc) (document.Value, error)
	skip, limit int  // of a slice; a negative skip counts from the end
	computes    bool // this field or one inside it is computed
	positional  bool // the field lies on the positional operator's path
	written     bool // in the object now being written
}

func (s *shape) child(name string) *shape {
	if s.byName != nil {
		return s.byName[name]
	}
	for _, child := range s.children {
		if child.name == name {
			return child
		}
	}
	return nil
}

// Apply returns the projection of d.
func (p *Projection) Apply(d document.Doc) (document.Doc, error) {
	if p.newRoot != nil {
		v, err := p.newRoot.Eval(d)
		if err == nil && v.Type() != document.TypeObject {
			err = dberr.New(40228, "the new root must be an object, not %s: %.200s", v.Type(), v)
		}
		return objectOrEmpty(v), err
	}
	if p.keepOthers && p.root.children == nil {
		return d, nil
	}
	p.input = d
	p.out.Reset()
	if err := p.writeFields(&p.root, d, true); err != nil {
		return nil, err
	}
	return p.out.Doc(), nil
}

// writeFields writes what s makes of an object. The positional operator picks
// from the first array on its path, so it is off once one has been entered.
func (p *Projection) writeFields(s *shape, d document.Doc, positional bool) error {
	if s.computes {
		for _, child := range s.children {
			child.written = false
		}
	}
	for name, v := range d.All() {
		switch child := s.child(name); {
		case child == nil:
			if p.keepOthers {
				p.out.Add(name, v)
			}
		case child.action == compute && !p.inPlace:
		default:
			child.written = true
			if err := p.write(child, v, positional); err != nil {
				return err
			}
		}
	}
	if s.computes {
		for _, child := range s.children {
			if child.computes && !child.written {
				if err := p.write(child, document.Missing, false); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// write writes what s makes of v, which is a field or an element of an array.
func (p *Projection) write(s *shape, v document.Value, positional bool) error {
	isArray := v.Type() == document.TypeArray
	switch {
	case s.action == exclude:
	case s.action == compute:
		return p.writeComputed(s)
	case isArray && s.positional && positional:
		return p.writeMatchedElement(s, v.Doc())
	case isArray && s.action == slice:
		p.writeSlice(s, v.Doc())
	case s.action != enter:
		p.out.Add(s.name, v)
	case isArray:
		p.out.OpenArray(s.name)
		for element := range v.Doc().Values() {
			if err := p.write(s, element, false); err != nil {
				return err
			}
		}
		p.out.End()
	case v.Type() == document.TypeObject || s.computes:
		p.out.OpenObject(s.name)
		if err := p.writeFields(s, objectOrEmpty(v), positional); err != nil {
			return err
		}
		p.out.End()
	case p.keepOthers:
		p.out.Add(s.name, v)
	}
	return nil
}

func (p *Projection) writeComputed(s *shape) error {
	v, err := s.value(p.input)
	if err != nil {
		return err
	}
	if p.out.Size()+v.Size() > MaxProjectedSize {
		return dberr.New(dberr.BSONObjectTooLarge, "computing %q makes a document of more than %d bytes", s.name, MaxProjectedSize)
	}
	p.out.Add(s.name, v)
	return nil
}

func (p *Projection) writeSlice(s *shape, array document.Doc) {
	skip, left := s.skip, s.limit
	if skip < 0 {
		skip += array.Len()
	}
	p.out.OpenArray(s.name)
	for element := range array.Values() {
		if left == 0 {
			break
		}
		if skip--; skip < 0 {
			p.out.Push(element)
			left--
		}
	}
	p.out.End()
}

func (p *Projection) writeMatchedElement(s *shape, array document.Doc) error {
	position, err := p.filter.Position(p.input)
	if err != nil {
		return err
	}
	if position < 0 {
		return dberr.New(51246, "the positional operator on %q needs a filter that matches an element of the array", s.name)
	}
	element := array.At(position)
	if element.IsMissing() || s.action == enter && !isContainer(element) && !s.computes {
		return dberr.New(51247, "the positional operator finds no element %d in %q", position, s.name)
	}
	p.out.OpenArray(s.name)
	err = p.write(s, element, false)
	p.out.End()
	return err
}

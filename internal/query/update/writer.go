package update

import (
	"context"
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
)

// maxPadding is the most nulls that setting an element past the end of an array may add.
const maxPadding = 1_500_000

// A writer copies a document in one pass, changing the fields that a tree names.
// Its output only grows, so it stops as soon as that is too large to store.
type writer struct {
	ctx       context.Context // may be nil
	filters   map[string]*elementFilter
	old       document.Doc
	inserting bool
	out       document.Builder
}

func (w *writer) document(root *node, old document.Doc, inserting bool) (document.Doc, error) {
	w.old, w.inserting = old, inserting
	w.out.Reset().Grow(len(old) + 64)
	if err := w.fields(root, old); err != nil {
		return nil, err
	}
	for i := range root.children {
		if child := &root.children[i]; isReserved(child.name) && w.creates(child) {
			return nil, reservedName(child.name)
		}
	}
	return w.out.Doc(), nil
}

// creates reports whether n makes its field when that is missing.
func (w *writer) creates(n *node) bool {
	return slices.ContainsFunc(n.edits, func(e edit) bool { return e.creates && w.applies(e) })
}

func (w *writer) applies(e edit) bool { return e.when == nil || e.when(w) }

// value writes what n makes of v, which may be missing.
func (w *writer) value(n *node, v document.Value) error {
	if w.out.Size() > document.MaxSize {
		return dberr.New(dberr.BSONObjectTooLarge, "the updated document would be larger than the limit of %d bytes", document.MaxSize)
	}
	var err error
	switch t := v.Type(); {
	case n.isLeaf():
		if e := n.edits[0]; w.applies(e) && (e.creates || !v.IsMissing()) {
			v, err = e.modify(v)
		}
		w.out.Add(n.name, v)
	case t == document.TypeArray:
		w.out.OpenArray(n.name)
		if n.elements {
			err = w.chosenElements(n, v.Doc())
		} else {
			err = w.numberedElements(n, v.Doc())
		}
		w.out.End()
	case t == document.TypeObject && !n.elements, t == document.TypeMissing && !n.elements && w.creates(n):
		w.out.OpenObject(n.name)
		err = w.fields(n, v.Doc())
		w.out.End()
	default:
		err = w.checkUnreachable(n, v)
		w.out.Add(n.name, v)
	}
	return err
}

// checkUnreachable decides whether it is an error that the edits of n cannot go on into v.
func (w *writer) checkUnreachable(n *node, v document.Value) error {
	for _, e := range n.edits {
		if slices.ContainsFunc(e.rest, isDynamic) {
			return dberr.New(dberr.BadValue, "the update path %q needs an array that the document does not have", e.path)
		}
		if !v.IsMissing() && !e.lenient && w.applies(e) {
			return dberr.New(dberr.PathNotViable, "the update path %q cannot go on into the %s %.200s", e.path, v.Type(), v)
		}
	}
	return nil
}

func (w *writer) fields(n *node, d document.Doc) error {
	for i := range n.children {
		n.children[i].present = false
	}
	for name, v := range d.All() {
		child := n.child(name)
		if child == nil || child.present {
			w.out.Add(name, v)
			continue
		}
		child.present = true
		if err := w.value(child, v); err != nil {
			return err
		}
	}
	for i := range n.children {
		if child := &n.children[i]; !child.present {
			if err := w.value(child, document.Missing); err != nil {
				return err
			}
		}
	}
	return nil
}

// numberedElements writes an array whose elements the children of n name by position.
func (w *writer) numberedElements(n *node, array document.Doc) error {
	elements := array.Fields()
	_, element, _ := elements.Next()
	for i := range n.children {
		child := &n.children[i]
		index := query.ArrayIndex(child.name)
		for ; !element.IsMissing() && w.out.Count() < index; _, element, _ = elements.Next() {
			w.out.Push(element)
		}
		var err error
		switch {
		case index < 0:
			err = w.checkUnreachable(child, document.Array(array))
		case !element.IsMissing():
			err = w.value(child, element)
			_, element, _ = elements.Next()
		case !w.creates(child):
			err = w.checkUnreachable(child, document.Missing)
		case index-w.out.Count() > maxPadding:
			err = dberr.New(34, "the update path %q would pad an array with more than %d nulls", child.edits[0].path, maxPadding)
		default:
			for w.out.Count() < index {
				w.out.Push(document.Null)
			}
			err = w.value(child, document.Missing)
		}
		if err != nil {
			return err
		}
	}
	for ; !element.IsMissing(); _, element, _ = elements.Next() {
		w.out.Push(element)
	}
	return nil
}

// chosenElements writes an array whose elements the children of n choose by $[] and $[id].
func (w *writer) chosenElements(n *node, array document.Doc) error {
	var chosen, lastChosen []*node
	var merged *node // of lastChosen
	for element := range array.Values() {
		var err error
		if chosen, err = w.choose(n, element, chosen[:0]); err != nil {
			return err
		}
		if len(chosen) == 0 {
			w.out.Push(element)
			continue
		}
		if !slices.Equal(chosen, lastChosen) {
			if merged, err = merge(chosen); err != nil {
				return err
			}
			lastChosen = append(lastChosen[:0], chosen...)
		}
		if err := w.value(merged, element); err != nil {
			return err
		}
	}
	return nil
}

// choose appends the children of n that apply to element.
func (w *writer) choose(n *node, element document.Value, chosen []*node) ([]*node, error) {
	for i := range n.children {
		child := &n.children[i]
		if id, _ := elementsName(child.name); id != "" {
			if matched, err := w.filters[id].match(element); err != nil {
				return nil, err
			} else if !matched {
				continue
			}
		}
		chosen = append(chosen, child)
	}
	if w.ctx != nil {
		return chosen, w.ctx.Err()
	}
	return chosen, nil
}

func merge(nodes []*node) (*node, error) {
	if len(nodes) == 1 {
		return nodes[0], nil
	}
	var edits []edit
	for _, n := range nodes {
		edits = append(edits, n.edits...)
	}
	return buildTree(edits)
}

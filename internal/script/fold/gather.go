package fold

import (
	"slices"

	"github.com/tranchedb/tranche/internal/document"
)

// list holds values in order, each as its type and payload.
type list struct{ elements []byte }

func (l *list) add(v document.Value) {
	if v.IsMissing() {
		v = document.Null
	}
	if size := 1 + v.Size(); len(l.elements)+size > cap(l.elements) {
		l.elements = slices.Grow(l.elements, size)
	}
	l.elements = v.AppendPayload(append(l.elements, byte(v.Type())))
}

// maxKept is the most memory that a list or an output keeps for the next key.
const maxKept = 4 << 10

func (l *list) reset() {
	if l.elements = l.elements[:0]; cap(l.elements) > maxKept {
		l.elements = nil
	}
}

// output is where a state writes its result. Only a state that serves key
// after key keeps that memory, since the others are as many as the keys.
type output struct{ kept *document.Builder }

func (o *output) reuse() {
	if o.kept == nil || o.kept.Size() > maxKept {
		o.kept = document.Build()
	}
}

// start opens an array for about size bytes of values.
func (o *output) start(size int) *document.Builder {
	b := o.kept
	if b == nil {
		b = document.Build()
	}
	return b.ResetArray().Grow(size + size/4 + 16)
}

func (l *list) addAll(array document.Value) {
	for v := range array.Doc().Values() {
		l.add(v)
	}
}

// pushTo writes the values to the array that is open in b.
func (l *list) pushTo(b *document.Builder) *document.Builder {
	for rest := l.elements; len(rest) > 0; {
		v, size := document.ReadPayload(document.Type(rest[0]), rest[1:])
		b.Push(v)
		rest = rest[1+size:]
	}
	return b
}

// Gathered is the state of a key whose reduce is no fold: all of its values.
type Gathered struct {
	values list
	output output
}

// Add keeps v.
func (g *Gathered) Add(v document.Value) error {
	g.values.add(v)
	return nil
}

// Merge keeps the values of a later state.
func (g *Gathered) Merge(partial document.Value) error {
	g.values.addAll(partial)
	return nil
}

// Partial returns the values as an array.
func (g *Gathered) Partial() document.Value {
	return g.values.pushTo(g.output.start(len(g.values.elements))).Value()
}

// Result returns the values as an array.
func (g *Gathered) Result() (document.Value, error) { return g.Partial(), nil }

// Reset forgets the values.
func (g *Gathered) Reset() {
	g.values.reset()
	g.output.reuse()
}

// Size returns the bytes held.
func (g *Gathered) Size() int { return 32 + cap(g.values.elements) }

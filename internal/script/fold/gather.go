package fold

import (
	"github.com/tranchedb/tranche/internal/document"
)

// list holds values in order, each as its type and payload.
type list struct{ elements []byte }

func (l *list) add(v document.Value) {
	if v.IsMissing() {
		v = document.Null
	}
	l.elements = v.AppendPayload(append(l.elements, byte(v.Type())))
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
type Gathered struct{ values list }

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
	return g.values.pushTo(document.Build().ResetArray()).Value()
}

// Result returns the values as an array.
func (g *Gathered) Result() (document.Value, error) { return g.Partial(), nil }

// Size returns the bytes held.
func (g *Gathered) Size() int { return 24 + cap(g.values.elements) }

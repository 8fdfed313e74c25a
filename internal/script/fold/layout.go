package fold

import (
	"encoding/binary"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
)

// maxLayoutSize bounds the values whose layout is learnt.
const maxLayoutSize = 1024

// A layout describes objects that differ only in their numbers and dates, as
// those from one emit do. Comparing a few words then finds all of the columns.
type layout struct {
	size    int
	words   []word
	columns []cellAt // nil if the values have no layout
}

// A word is eight bytes, of which those in mask are names, types and lengths.
type word struct {
	at         int
	mask, bits uint64
}

type cellAt struct {
	at  int
	typ document.Type
}

// layoutOf returns the layout of v, which has passed the guards.
func (p *Plan) layoutOf(v document.Value) *layout {
	if v.Type() != document.TypeObject || len(v.Doc()) > maxLayoutSize || len(v.Doc()) < 8 {
		return &layout{}
	}
	d := v.Doc()
	l := &layout{size: len(d), columns: make([]cellAt, len(p.columns))}
	mask := slices.Repeat([]byte{0xff}, len(d))
	var visit func(object document.Doc, at int, path []string)
	visit = func(object document.Doc, at int, path []string) {
		at += 4
		for name, field := range object.All() {
			at += len(name) + 2
			if field.Type() == document.TypeObject {
				visit(field.Doc(), at, extend(path, name))
			} else if isNumber(field) || field.Type() == document.TypeDate {
				clear(mask[at : at+field.Size()])
				i := slices.IndexFunc(p.columns, func(c column) bool { return slices.Equal(c.path, extend(path, name)) })
				// Of names that repeat, the first counts.
				if i >= 0 && object.Get(name).Type() == field.Type() && l.columns[i].at == 0 {
					l.columns[i] = cellAt{at, field.Type()}
				}
			}
			at += field.Size()
		}
	}
	visit(d, 0, nil)
	if slices.Contains(l.columns, cellAt{}) {
		return &layout{}
	}
	for at := 0; at < len(d); at += 8 {
		at := min(at, len(d)-8)
		m := binary.LittleEndian.Uint64(mask[at:])
		l.words = append(l.words, word{at, m, binary.LittleEndian.Uint64(d[at:]) & m})
	}
	return l
}

func (c cellAt) read(d document.Doc) float64 {
	switch c.typ {
	case document.TypeDouble:
		return readDouble(d[c.at:])
	case document.TypeInt32:
		return float64(int32(binary.LittleEndian.Uint32(d[c.at:])))
	}
	return float64(int64(binary.LittleEndian.Uint64(d[c.at:])))
}

// foldLaidOut is fold for a state that has folded before. It reports false if v has another layout.
func (s *state) foldLaidOut(l *layout, v document.Value) bool {
	if v.Type() != document.TypeObject || len(v.Doc()) != l.size {
		return false
	}
	d, columns, folded := v.Doc(), s.plan.columns, s.folded
	for _, w := range l.words {
		if binary.LittleEndian.Uint64(d[w.at:])&w.mask != w.bits {
			return false
		}
	}
	for i, cell := range l.columns {
		if c, date := &columns[i], cell.typ == document.TypeDate; c.picky() && (date != folded[i].date || !c.acceptsNumber(cell.read(d), date)) {
			return false
		}
	}
	for i, cell := range l.columns {
		folded[i].take(columns[i].op, cell.read(d))
	}
	return true
}

package fold

import (
	"math"
	"strings"
	"unsafe"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// state stands for these values, in order: first, the folded ones, the rest.
// Its partial and its result are both that array.
type state struct {
	plan   *Plan
	first  document.Value // missing until a value has passed the guards
	folded []partial      // one for each column
	more   bool           // folded stands for at least one value
	rest   list
	held   int // bytes in the lists and tallies of folded
}

// partial is a column's value so far.
type partial struct {
	number float64
	date   bool
	many   *collection
}

type collection struct {
	items  list // of a concatenation
	names  []string
	totals []float64
	index  map[string]int
}

func (s *state) Add(v document.Value) error {
	if len(s.rest.elements) > 0 || !s.fold(v) {
		s.rest.add(v)
	}
	return nil
}

func (s *state) Merge(partial document.Value) error {
	// After a string, + joins digits, and a sum would no longer stand for its
	// terms. So a later sum goes before the values that failed the guards.
	leading := 0
	if rows := partial.Doc(); len(s.rest.elements) > 0 && s.plan.adds() && s.passes(rows.At(0)) && s.passes(rows.At(1)) {
		leading = 2
	}
	for v := range partial.Doc().Values() {
		if leading--; leading < 0 && len(s.rest.elements) > 0 || !s.fold(v) {
			s.rest.add(v)
		}
	}
	return nil
}

func (s *state) passes(v document.Value) bool {
	_, ok := s.guard(v, nil)
	return ok && !v.IsMissing()
}

// guard appends the columns of v to fields, and reports whether all of them can be folded.
func (s *state) guard(v document.Value, fields []document.Value) ([]document.Value, bool) {
	for i := range s.plan.columns {
		c := &s.plan.columns[i]
		field, ok := c.read(v)
		if !ok || !c.op.accepts(field) {
			return nil, false
		}
		if s.more && (c.op == opMin || c.op == opMax) && s.folded[i].date != (field.Type() == document.TypeDate) {
			return nil, false
		}
		fields = append(fields, field)
	}
	return fields, true
}

// fold takes v in, unless it fails a guard.
func (s *state) fold(v document.Value) bool {
	fields, ok := s.guard(v, make([]document.Value, 0, usualColumns))
	if !ok {
		return false
	}
	if s.first.IsMissing() {
		if s.first = v.Clone(); v.IsMissing() {
			s.first = document.Null
		}
		return true
	}
	if !s.more {
		s.folded = make([]partial, len(s.plan.columns))
	}
	for i := range s.folded {
		s.combine(&s.folded[i], s.plan.columns[i].op, fields[i])
	}
	s.more = true
	return true
}

func isNumber(v document.Value) bool {
	return v.Type() == document.TypeDouble || v.Type() == document.TypeInt32
}

func (op operation) accepts(v document.Value) bool {
	switch op {
	case opSum:
		return isNumber(v) || v.IsNullish() || v.Type() == document.TypeInt64 || v.Type() == document.TypeBool
	case opConcat:
		return v.Type() == document.TypeArray
	case opTally:
		return v.Type() == document.TypeObject && isTally(v.Doc())
	}
	// With NaN and -0, the result would depend on how the comparison is written.
	f := toNumber(v)
	return isNumber(v) && f == f && (f != 0 || !math.Signbit(f)) || v.Type() == document.TypeDate && math.Abs(f) <= lang.MaxTime
}

func isTally(d document.Doc) bool {
	for name, v := range d.All() {
		if f := toNumber(v); !isNumber(v) || f-f != 0 || lang.Inherited(name) {
			return false
		}
	}
	return true
}

// toNumber is JavaScript's, for the types that the guards accept.
func toNumber(v document.Value) float64 {
	switch v.Type() {
	case document.TypeDouble:
		return v.Double()
	case document.TypeMissing, document.TypeUndefined:
		return math.NaN()
	case document.TypeNull:
		return 0
	}
	return float64(v.Int())
}

func (s *state) combine(p *partial, op operation, v document.Value) {
	if op == opConcat || op == opTally {
		s.collect(p, op, v)
		return
	}
	switch f := toNumber(v); {
	case !s.more:
		p.number, p.date = f, v.Type() == document.TypeDate
	case op == opSum:
		p.number += f
	case op == opMin:
		p.number = min(p.number, f)
	default:
		p.number = max(p.number, f)
	}
}

func (s *state) collect(p *partial, op operation, v document.Value) {
	if p.many == nil {
		p.many = &collection{}
		s.held += int(unsafe.Sizeof(collection{}))
	}
	c := p.many
	if op == opConcat {
		s.held -= cap(c.items.elements)
		c.items.addAll(v)
		s.held += cap(c.items.elements)
		return
	}
	if c.index == nil {
		c.index = map[string]int{}
	}
	for name, count := range v.Doc().All() {
		if i, ok := c.index[name]; ok {
			c.totals[i] += toNumber(count)
			continue
		}
		name = strings.Clone(name)
		c.index[name] = len(c.names)
		c.names, c.totals = append(c.names, name), append(c.totals, toNumber(count))
		s.held += len(name) + 80
	}
}

func (s *state) Partial() document.Value {
	b := document.Build().ResetArray()
	if !s.first.IsMissing() {
		b.Push(s.first)
	}
	if s.more {
		s.pushFolded(b)
	}
	return s.rest.pushTo(b).Value()
}

// pushFolded writes the one value that stands for all the folded ones.
func (s *state) pushFolded(b *document.Builder) {
	if len(s.folded) == 0 {
		b.Push(document.Null)
		return
	}
	// Each path is taken to start with the array's position, whose name does not matter.
	open := make([]string, 0, 4)
	for i, c := range s.plan.columns {
		path := append(append(make([]string, 0, 4), ""), c.path...)
		parents, name := path[:len(path)-1], path[len(path)-1]
		shared := sharedPrefix(open, parents)
		for range open[shared:] {
			b.End()
		}
		for _, parent := range parents[shared:] {
			b.OpenObject(parent)
		}
		open = append(open[:0], parents...)
		s.folded[i].write(b, name, c.op)
	}
	for range open {
		b.End()
	}
}

func (p *partial) write(b *document.Builder, name string, op operation) {
	switch {
	case op == opConcat:
		p.many.items.pushTo(b.OpenArray(name)).End()
	case op == opTally:
		b.OpenObject(name)
		for i, name := range p.many.names {
			b.Add(name, document.Double(p.many.totals[i]))
		}
		b.End()
	case p.date:
		b.Add(name, document.Date(int64(p.number)))
	default:
		b.Add(name, document.Double(p.number))
	}
}

func (s *state) Result() (document.Value, error) { return s.Partial(), nil }

func (s *state) Size() int {
	return int(unsafe.Sizeof(*s)) + s.first.Size() + len(s.folded)*int(unsafe.Sizeof(partial{})) + s.held + cap(s.rest.elements)
}

// total is state for the commonest plan, a sum of numbers, in a fraction of the time and space.
type total struct {
	plan        *Plan
	first, rest float64
	count       uint8  // 0, 1, or 2 for more
	general     *state // takes over at the first value that is no number
}

func (t *total) Add(v document.Value) error {
	if t.count == 2 && v.Type() == document.TypeDouble {
		t.rest += v.Double()
		return nil
	}
	if t.general != nil || !isNumber(v) {
		return t.generalize().Add(v)
	}
	switch f := toNumber(v); t.count {
	case 0:
		t.first, t.count = f, 1
	case 1:
		t.rest, t.count = f, 2
	default:
		t.rest += f
	}
	return nil
}

func (t *total) generalize() *state {
	if t.general == nil {
		t.general = &state{plan: t.plan}
		for _, f := range []float64{t.first, t.rest}[:t.count] {
			t.general.fold(document.Double(f))
		}
		t.count = 0
	}
	return t.general
}

func (t *total) Merge(partial document.Value) error {
	if t.general != nil {
		return t.general.Merge(partial)
	}
	for v := range partial.Doc().Values() {
		if err := t.Add(v); err != nil {
			return err
		}
	}
	return nil
}

func (t *total) Partial() document.Value {
	if t.general != nil {
		return t.general.Partial()
	}
	return document.ArrayOf([]document.Value{document.Double(t.first), document.Double(t.rest)}[:t.count]...)
}

func (t *total) Result() (document.Value, error) { return t.Partial(), nil }

func (t *total) Size() int {
	if t.general != nil {
		return int(unsafe.Sizeof(*t)) + t.general.Size()
	}
	return int(unsafe.Sizeof(*t))
}

package fold

import (
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// state stands for these values, in order: first, the folded ones, the rest.
// Its partial and its result are both that array.
type state struct {
	plan   *Plan
	first  list      // empty until a value has passed the guards
	folded []partial // one for each column
	more   bool      // folded stands for at least one value
	rest   list
	held   int // bytes in the lists and tallies of folded
	output output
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
		if !ok || !c.accepts(field) {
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
	l := s.plan.layout.Load()
	if s.more && l != nil && s.foldLaidOut(l, v) {
		return true
	}
	fields, ok := s.guard(v, make([]document.Value, 0, usualColumns))
	if !ok {
		return false
	}
	if l == nil {
		s.plan.layout.Store(s.plan.layoutOf(v))
	}
	if len(s.first.elements) == 0 {
		s.first.add(v)
		return true
	}
	if s.folded == nil {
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

// picky reports whether a column of numbers refuses some.
func (c *column) picky() bool { return c.op != opSum || c.demand != anything }

func (c *column) accepts(v document.Value) bool {
	switch date := v.Type() == document.TypeDate; {
	case c.op == opConcat:
		return v.Type() == document.TypeArray
	case c.op == opTally:
		return v.Type() == document.TypeObject && isTally(v.Doc())
	case c.picky():
		return (date || isNumber(v)) && c.acceptsNumber(toNumber(v), date)
	}
	return isNumber(v) || v.IsNullish() || v.Type() == document.TypeInt64 || v.Type() == document.TypeBool
}

// acceptsNumber is accepts for a picky column.
func (c *column) acceptsNumber(f float64, date bool) bool {
	switch {
	case date:
		return c.demand == anything && math.Abs(f) <= lang.MaxTime
	case c.demand == anything:
		return ordinary(f)
	}
	return ordinary(f) && f-f == 0 && (c.demand != whole || f == math.Trunc(f) && math.Abs(f) < maxWhole)
}

// ordinary is false for NaN and -0, with which a result depends on how a comparison is written.
func ordinary(f float64) bool { return f == f && math.Float64bits(f) != 1<<63 }

func isTally(d document.Doc) bool {
	for name, v := range d.All() {
		if f := toNumber(v); !isNumber(v) || f-f != 0 || !ordinary(f) || lang.Inherited(name) {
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
	if s.more {
		p.take(op, toNumber(v))
	} else {
		p.number, p.date = toNumber(v), v.Type() == document.TypeDate
	}
}

func (p *partial) take(op operation, f float64) {
	if op == opSum {
		p.number += f
	} else if op == opMin && f < p.number || op == opMax && f > p.number {
		p.number = f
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
	for name, count := range v.Doc().All() {
		if i := c.find(name); i >= 0 {
			c.totals[i] += toNumber(count)
			continue
		}
		c.names, c.totals = append(c.names, strings.Clone(name)), append(c.totals, toNumber(count))
		s.held += len(name) + 80
	}
}

// find returns the position of a name, or -1. Most tallies are small, and need no index.
func (c *collection) find(name string) int {
	if len(c.names) <= 12 {
		return slices.Index(c.names, name)
	}
	if c.index == nil {
		c.index = map[string]int{}
	}
	for i := len(c.index); i < len(c.names); i++ {
		c.index[c.names[i]] = i
	}
	if i, ok := c.index[name]; ok {
		return i
	}
	return -1
}

func (s *state) Partial() document.Value {
	b := s.first.pushTo(s.output.start(2*len(s.first.elements) + len(s.rest.elements)))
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

func (s *state) Reset() {
	clear(s.folded)
	s.more, s.held = false, 0
	s.first.reset()
	s.rest.reset()
	s.output.reuse()
}

func (s *state) Size() int {
	return int(unsafe.Sizeof(*s)) + cap(s.first.elements) + len(s.folded)*int(unsafe.Sizeof(partial{})) + s.held + cap(s.rest.elements)
}

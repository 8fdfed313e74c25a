package fold

import (
	"slices"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// A round is the one run of a loop's body that stands for all of them.
type round struct {
	source  *term
	read    map[*cell]bool // outer cells whose old value was used
	written map[*cell]bool // outer cells that were assigned: true for a step, false for a temporary
	starts  map[*term]bool // arrays and objects that a step changes in place
	naming  bool           // a loop over the names of an item is running
	named   []*cell        // what it has assigned to
	zeroed  []*cell        // tallies that are known by now to have that name, or to take it as 0
}

// loop runs body for the items of source.
func (a *analysis) loop(source *term, body func(item *term)) {
	require(a.round == nil && source.kind == values && source.skipped <= 1 && !a.disturbed)
	r := &round{source: source, read: map[*cell]bool{}, written: map[*cell]bool{}, starts: map[*term]bool{}}
	a.round = r
	body(&term{kind: item, path: source.path})
	a.round = nil
	for c, stepped := range r.written {
		if c.term = (&term{kind: spent}); stepped {
			c.term = &term{}
		}
	}
}

// load reads a cell.
func (a *analysis) load(c *cell) *term {
	r := a.round
	if r == nil || c.round == r {
		require(c.term.kind != spent)
		return c.term
	}
	if stepped, ok := r.written[c]; ok {
		require(!stepped && c.term.kind != spent)
		return c.term
	}
	r.read[c] = true
	if c.term.kind == values || c.term.kind == length {
		return c.term
	}
	return &term{kind: carried, cell: c}
}

// write assigns to a cell.
func (a *analysis) write(c *cell, t *term) {
	r := a.round
	switch {
	case r == nil:
		// The guards know nothing of what is put into values[0].
		a.disturbed = a.disturbed || c.first
	case c.round == r:
		require(!r.naming || t.kind != step)
		r.noteNaming(c)
	case t.kind == step && t.cell == c && t.op != opTally:
		a.take(t)
		return
	default:
		require(!r.read[c] && !r.written[c] && !c.first && (t.kind == item || t.kind == index || t.kind == name || t.kind == itemEntry || t.kind == text))
		r.written[c] = false
		r.noteNaming(c)
	}
	c.term = t
}

func (r *round) noteNaming(assigned *cell) {
	if r.naming {
		r.named = append(r.named, assigned)
	}
}

// take makes a step, after checking that its cell starts as the guards assume.
func (a *analysis) take(s *term) {
	r, start := a.round, s.cell.term
	_, twice := r.written[s.cell]
	require(!twice && r.naming == (s.op == opTally))
	isFirst := start.first && slices.Equal(start.path, s.path) && len(start.fields) == 0
	switch s.op {
	case opConcat:
		require((isFirst || start.kind == array) && !r.starts[start])
	case opTally:
		require((isFirst || start.kind == record && !start.first) && len(start.fields) == 0 && !r.starts[start])
	default:
		require(isFirst || start.kind == number || start.absent && s.absent)
	}
	// Changed in place, values[0] would be both the total and a term of it.
	inPlace := s.op == opConcat || s.op == opTally
	require(r.source.skipped == 1 || !s.cell.first && (!isFirst || !inPlace))
	r.written[s.cell], r.starts[start] = true, inPlace
	if s.op == opTally {
		start.kind, start.first = same, false
	}
	a.fold(s.op, s.path)
}

// combine returns the step for two operands, one carried and the other an item.
func combine(op operation, x, y *term) *term {
	if x.kind == item && op != opConcat {
		x, y = y, x
	}
	require(x.kind == carried && y.kind == item)
	return &term{kind: step, op: op, cell: x.cell, path: y.path}
}

// add is + inside a round.
func (a *analysis) add(x, y *term) *term {
	if y.kind == orZero {
		x, y = y, x
	}
	if x.kind == orZero {
		// Only NaN would make the total start again.
		s := combine(opSum, &term{kind: carried, cell: x.cell}, y)
		a.expect(s.path, expectation{demand: finite})
		s.absent = true
		return s
	}
	if x.kind == itemEntry {
		x, y = y, x
	}
	if x.kind == tallyOrZero && y.kind == itemEntry {
		return &term{kind: step, op: opTally, cell: x.cell, path: y.path}
	}
	return combine(opSum, x, y)
}

func alike(x, y *term) bool {
	return x.kind == y.kind && x.cell == y.cell && slices.Equal(x.path, y.path)
}

// choose returns the step for `test ? then : otherwise`, which must pick the smaller or the larger.
func (a *analysis) choose(test, thenNode, otherwiseNode ast.Expression) *term {
	comparison, ok := test.(*ast.BinaryExpression)
	require(ok && isPure(test) && isPure(thenNode) && isPure(otherwiseNode))
	if comparison.Operator == token.LOGICAL_OR {
		return a.firstOrBetter(comparison, thenNode, otherwiseNode)
	}
	smaller, larger := a.evaluate(comparison.Left), a.evaluate(comparison.Right)
	switch comparison.Operator {
	case token.GREATER, token.GREATER_OR_EQUAL:
		smaller, larger = larger, smaller
	default:
		require(comparison.Operator == token.LESS || comparison.Operator == token.LESS_OR_EQUAL)
	}
	then, otherwise := a.evaluate(thenNode), a.evaluate(otherwiseNode)
	if alike(then, smaller) && alike(otherwise, larger) {
		return combine(opMin, then, otherwise)
	}
	require(alike(then, larger) && alike(otherwise, smaller))
	return combine(opMax, then, otherwise)
}

// eachName runs body for the names of an object literal, or once for all those
// of an item. With yields set to pair, it goes over an item's entries.
func (a *analysis) eachName(object *term, yields kind, body func(name *term)) {
	r := a.round
	require(!r.naming)
	if object.kind == item {
		r.naming = true
		body(&term{kind: yields, path: object.path})
		for _, c := range r.zeroed {
			require(r.written[c])
		}
		r.naming, r.zeroed = false, nil
		if yields == pair {
			a.expect(object.path, expectation{op: opTally})
		}
		// What the body left behind holds the last name, if there was one.
		for _, c := range r.named {
			c.term = &term{kind: spent}
		}
		r.named = nil
		return
	}
	require(yields == name && object.kind == carried && object.cell.term.kind == record && !object.cell.term.first)
	for _, name := range object.cell.term.names {
		body(&term{kind: text, text: name})
	}
}

// field returns the cell of a record's field.
func (a *analysis) field(object *term, name string) *cell {
	if object.kind == carried {
		_, replaced := a.round.written[object.cell]
		require(!replaced)
		object = object.cell.term
	}
	require(object.kind == record && !lang.Inherited(name))
	if object.fields[name] == nil {
		c := &cell{term: &term{absent: true}, first: object.first}
		if object.first {
			c.term = &term{kind: record, first: true, path: extend(object.path, name), fields: map[string]*cell{}}
		} else {
			object.names = append(object.names, name)
		}
		object.fields[name] = c
	}
	return object.fields[name]
}

func extend(path []string, name string) []string { return append(slices.Clip(path), name) }

// reduceWith follows values.reduce(callback, start).
func (a *analysis) reduceWith(source *term, args []ast.Expression) *term {
	require(len(args) == 1 && source.skipped == 0 || len(args) == 2)
	total, rest := &cell{}, *source
	if len(args) == 2 {
		total.term = a.evaluate(args[1])
	} else {
		total.term, rest.skipped = a.firstOf(source), 1
	}
	a.loop(&rest, func(item *term) {
		next := a.apply(args[0], a.load(total), item)
		if next.kind == record {
			// A step made in place would reach only the object of the first round.
			require(len(a.round.written) == 0)
			a.rebuild(total, next)
			a.round.written[total] = true
		} else if next.kind != carried || next.cell != total {
			require(next.kind == step && next.cell == total)
			a.take(next)
		}
	})
	return total.term
}

// rebuild checks that each field of next is a step from the same field of the old object.
func (a *analysis) rebuild(old *cell, next *term) {
	require(!next.first)
	for _, name := range next.names {
		from := a.field(&term{kind: carried, cell: old}, name)
		if t := next.fields[name].term; t.kind == record {
			a.rebuild(from, t)
		} else {
			require(t.kind == step && t.cell == from)
			a.take(t)
		}
	}
}

// firstOf returns source[0].
func (a *analysis) firstOf(source *term) *term {
	require(source.skipped == 0 && a.round == nil)
	t := a.first
	for _, name := range source.path {
		t = a.member(t, name)
	}
	return t
}

package mrengine

import (
	"context"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/accum"
)

// A folder runs a group, and the steps before it, on the codes of a segment.
//
// The groups that a row joins depend on some columns, and each accumulator's
// input on others. The first row with a code is evaluated as a document would
// be, and what came of it is replayed for the rest. So rows are added in their
// order, and an expression fails only on a row that reaches it.
type folder struct {
	sink   *groupSink
	table  *table
	inputs []input

	key     combination
	plainID bool    // the group's _id is the value of the one key column
	derive  visitor // runs the steps, and joins the groups of what comes out

	// These are of the present segment, and are forgotten when the table spills.
	routes []route       // by the key's code
	states []accum.State // of the routes
	drains int

	segment *Segment
	row     uint16
	skip    int    // groups that row has already joined
	values  []byte // of the inputs
}

// A route is the states of the groups that the rows with one code join.
type route struct {
	from  uint32
	count uint32 // of groups, plus one; zero until it is known
}

// An input is what one accumulator is given.
type input struct {
	combination
	*accum.Accumulator
	plain bool      // it is the value of its one column
	known []operand // by code
}

type operand struct {
	value document.Value
	cost  int // its size plus one; zero until it is known
}

func operandOf(v document.Value) operand { return operand{v, v.Size() + 1} }

// mostRemembered bounds the states in routes, and the bytes of inputs.
const mostRemembered = 1 << 18

// newFolder returns nil unless the outcome of a row depends on its codes alone.
func (c *columnPlan) newFolder(ctx context.Context, to sink) *folder {
	s, ok := to.(*groupSink)
	if !ok || !c.folds() {
		return nil
	}
	f := &folder{sink: s, table: s.table}
	var key fieldSet
	key.addSteps(c.steps)
	var join visitor
	switch r := c.plan.shard.group.reduction.(type) {
	case keyed:
		key.addExpressions(r.idSpec)
		_, buckets := r.id.(*bucketOf)
		f.plainID = len(c.steps) == 0 && !buckets && isField(r.idSpec)
		for _, a := range r.accumulators {
			var read fieldSet
			read.addExpressions(a.spec)
			_, operand := a.spec.Doc().First()
			f.inputs = append(f.inputs, input{combination: c.newCombination(read), Accumulator: a.Accumulator, plain: isField(operand)})
		}
		join = func(_ []byte, d document.Doc) error {
			id, err := r.id.Eval(d)
			if err != nil {
				return err
			}
			return f.join(nullIfMissing(id))
		}
	case distinct:
		key.addPath(r.path)
		join = func(_ []byte, d document.Doc) (err error) {
			query.DistinctValues(d, r.path, func(v document.Value) {
				if err == nil {
					err = f.join(v)
				}
			})
			return err
		}
	}
	f.key, f.derive = c.newCombination(key), push(ctx, c.steps, join)
	return f
}

// folds reports whether nothing is random, and the steps leave the accumulators' fields alone.
func (c *columnPlan) folds() bool {
	if c.plan.shard.group == nil {
		return false
	}
	var inputs fieldSet
	switch r := c.plan.shard.group.reduction.(type) {
	case keyed:
		if isVolatile(r.idSpec) || slices.ContainsFunc(r.accumulators, func(a namedAccumulator) bool {
			return isVolatile(a.spec) || !inputs.addExpressions(a.spec)
		}) {
			return false
		}
	case distinct:
	default:
		return false
	}
	return !slices.ContainsFunc(c.steps, func(s stage) bool {
		var kept preserver
		switch op := s.operator.(type) {
		case match:
			return isVolatile(s.spec)
		case *reshape:
			kept = op
		case *unwind:
			kept = op
		default:
			return true
		}
		return isVolatile(s.spec) || slices.ContainsFunc(inputs, func(field string) bool { return !kept.preserves(field) })
	})
}

// isVolatile reports whether the expressions in spec may give two results for one document.
func isVolatile(spec document.Value) bool {
	if t := spec.Type(); t == document.TypeObject || t == document.TypeArray {
		for name, inner := range spec.Doc().All() {
			if name == "$rand" || name == "$function" || isVolatile(inner) {
				return true
			}
		}
	}
	return false
}

// isField reports whether an expression is just a top-level field.
func isField(spec document.Value) bool {
	return spec.Type() == document.TypeString && strings.HasPrefix(spec.Str(), "$") && !strings.ContainsAny(spec.Str()[1:], "$.")
}

func (f *folder) fold(s *Segment, rows []uint16) error {
	f.segment, f.values = s, f.values[:0]
	f.routes = zeroed(f.routes, f.key.encode(s, rows))
	f.states, f.drains = f.states[:0], f.table.drains
	for i := range f.inputs {
		in := &f.inputs[i]
		if in.known = zeroed(in.known, in.encode(s, rows)); in.plain && len(in.known) <= 8*len(rows) {
			for code := range in.known {
				in.known[code] = operandOf(s.Columns[in.positions[0]].Value(uint16(code)))
			}
		}
	}
	if f.plainID {
		if err := f.findGroups(rows); err != nil {
			return err
		}
	}
	codes, width := f.key.codes, uint32(len(f.inputs))
	for _, row := range rows {
		var err error
		if r := f.routes[codes[row]]; r.count == 2 {
			err = f.add(f.states[r.from:r.from+width], row)
		} else if r.count == 0 {
			err = f.evaluate(row, 0)
		} else {
			err = f.replay(r, row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

// findGroups records the routes of rows whose _id is a column's value. Apart
// from the adding, each loop is short enough for the processor to wait for
// several groups' memory at once.
func (f *folder) findGroups(rows []uint16) error {
	f.startSplit()
	ids := f.segment.Columns[f.key.positions[0]]
	for _, row := range rows {
		code := ids.Codes[row]
		if f.routes[code].count > 0 {
			continue
		}
		states, err := f.table.find(nullIfMissing(ids.Value(code)))
		if err != nil {
			return err
		}
		f.routes[code] = route{uint32(len(f.states)), 2}
		f.states = append(f.states, states...)
		if err := f.table.grew(0); err != nil || f.drains != f.table.drains || len(f.states) > mostRemembered {
			f.forget() // and leave the rows to evaluate
			return err
		}
	}
	return nil
}

func (f *folder) startSplit() {
	if !f.sink.inSplit {
		f.sink.inSplit = true
		f.table.startSplit(f.segment.Start, f.sink.ordered)
	}
}

// evaluate adds a row to its groups, but for the first few, and records its route.
func (f *folder) evaluate(row uint16, skip int) error {
	if len(f.states) > mostRemembered {
		f.forget()
	}
	f.row, f.skip = row, skip
	from, drains := len(f.states), f.drains
	if err := f.derive(nil, f.key.Doc(row)); err != nil {
		return err
	}
	if skip == 0 && drains == f.drains && len(f.states) <= mostRemembered {
		joined := (len(f.states) - from) / max(1, len(f.inputs))
		f.routes[f.key.codes[row]] = route{uint32(from), uint32(joined + 1)}
	}
	return f.table.ctx.Err()
}

func (f *folder) join(id document.Value) error {
	if f.skip > 0 {
		f.skip--
		return nil
	}
	f.startSplit()
	states, err := f.table.find(id)
	if err != nil {
		return err
	}
	if len(f.states) <= mostRemembered {
		f.states = append(f.states, states...)
	}
	return f.add(states, f.row)
}

func (f *folder) replay(r route, row uint16) error {
	width, drains := uint32(len(f.inputs)), f.drains
	for i := range r.count - 1 {
		if drains != f.drains {
			return f.evaluate(row, int(i))
		}
		if err := f.add(f.states[r.from+i*width:][:width], row); err != nil {
			return err
		}
	}
	return nil
}

func (f *folder) add(states []accum.State, row uint16) (err error) {
	size := 0
	for i, s := range states {
		in := &f.inputs[i]
		o := in.known[in.codes[row]]
		if o.cost == 0 {
			if o, err = f.learn(in, row); err != nil {
				return err
			}
		}
		if err := s.Add(o.value); err != nil {
			return err
		}
		size += o.cost
	}
	if err = f.table.grew(size); f.drains != f.table.drains {
		f.forget()
	}
	return err
}

func (f *folder) forget() {
	clear(f.routes)
	clear(f.states)
	f.states, f.drains = f.states[:0], f.table.drains
}

// learn evaluates an input, and remembers it if there is room.
func (f *folder) learn(in *input, row uint16) (operand, error) {
	v, err := in.Input(in.Doc(row))
	if err != nil {
		return operand{}, err
	}
	if start := len(f.values); start+v.Size() <= mostRemembered {
		f.values = v.AppendPayload(f.values)
		v, _ = document.ReadPayload(v.Type(), f.values[start:])
		in.known[in.codes[row]] = operandOf(v)
	}
	return operandOf(v), f.table.ctx.Err()
}

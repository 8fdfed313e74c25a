package mrengine

import (
	"bytes"
	"errors"
	"io"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// window is $setWindowFields, after the sort that it needs.
//
// It reads one partition at a time. The documents may spill. What the
// functions read from them stays in memory, as a column for each.
type window struct {
	partitionOrder
	sortPath  path // the one field of sortBy, if it has exactly one
	ascending bool
	outputs   []windowOutput
}

type windowOutput struct {
	path path
	windowFunction
}

// A windowFunction computes a field from the whole of a partition.
type windowFunction struct {
	input func(d document.Doc) (document.Value, error)
	// start returns the function of a partition's rows, which is called with
	// rising i. Its result is valid until the next call.
	start func(c column) (func(i int) (document.Value, error), error)
}

// A column is what a function sees of a partition.
type column struct {
	inputs []document.Value
	points []document.Value // the values at sortPath, if there is one
}

// partitionOrder sorts by partition, and then by sortBy. Either may be nil.
type partitionOrder struct {
	partitionBy *expr.Expr
	sortBy      *query.Sort
	collation   document.Collation
}

func (o partitionOrder) appendPartition(dst []byte, d document.Doc) ([]byte, error) {
	if o.partitionBy == nil {
		return dst, nil
	}
	v, err := o.partitionBy.Eval(d)
	if v.Type() == document.TypeArray {
		err = dberr.New(dberr.TypeMismatch, "the partitionBy of $setWindowFields cannot be an array")
	}
	return document.AppendKey(dst, nullIfNullish(v), o.collation), err
}

func (o partitionOrder) appendKey(dst, _ []byte, d document.Doc) ([]byte, error) {
	dst, err := o.appendPartition(dst, d)
	if err != nil || o.sortBy == nil {
		return dst, err
	}
	return o.sortBy.AppendKey(dst, d)
}

func parseSetWindowFields(p *Plan, s stage) error {
	o := optionsOf(s.name, s.spec, "partitionBy", "sortBy", "output")
	o.require("output")
	w := &window{partitionOrder: partitionOrder{partitionBy: o.expression("partitionBy", &p.env), collation: p.env.Collation}}
	if sortBy := o.object("sortBy"); !sortBy.IsEmpty() {
		var err error
		if w.sortBy, err = query.CompileSort(sortBy, &p.env); err != nil {
			return err
		}
		if fields := w.sortBy.Fields(); len(fields) == 1 {
			w.sortPath, err = parsePath(fields[0].Path)
			w.ascending = !fields[0].Descending
			o.fail(err)
		}
	}
	for dotted, spec := range o.object("output").All() {
		field, err := parsePath(dotted)
		o.fail(err)
		for _, other := range w.outputs {
			o.check(!field.overlaps(other.path), 6307900, "cannot write both %s and %s", other.path, field)
		}
		function, err := w.parseFunction(spec, &p.env)
		if o.fail(err); o.err != nil {
			return o.err
		}
		w.outputs = append(w.outputs, windowOutput{field, function})
	}
	if w.partitionBy != nil || w.sortBy != nil {
		order := document.Build().Add("partitionBy", o.spec.Get("partitionBy")).Add("sortBy", o.spec.Get("sortBy"))
		p.add(stage{name: "$_sortPartitions", spec: order.Value()}, &sorting{order: w.partitionOrder})
	}
	p.add(s, w)
	return o.err
}

// windowing is one run of a window.
type windowing struct {
	*window
	plan    *Plan
	in      *rows.Peeker
	account rows.Account

	// The present partition.
	spool     *rows.Sorter
	docs      Rows
	position  int
	functions []func(int) (document.Value, error)

	builders [2]document.Builder // each output is copied from one to the other
}

func (w *window) open(p *Plan, in Rows) Rows {
	r := &windowing{window: w, plan: p, in: rows.Peeking(in), docs: rows.Of(), account: p.engine.budget.Account()}
	return rows.Finally(rows.New(r.next, in.Close), r.release)
}

func (r *windowing) release() {
	r.account.Release()
	if r.spool != nil {
		r.spool.Close()
	}
}

func (r *windowing) next() (Row, error) {
	row, err := r.docs.Next()
	if errors.Is(err, io.EOF) {
		if err = r.readPartition(); err == nil {
			row, err = r.docs.Next()
		}
	}
	if err != nil {
		return Row{}, err
	}
	for i, function := range r.functions {
		v, err := function(r.position)
		if err != nil {
			return Row{}, err
		}
		row.Doc = r.outputs[i].path.set(&r.builders[i%2], row.Doc, nullIfMissing(v))
		if err := checkRowSize("the result of $setWindowFields", len(row.Doc)); err != nil {
			return Row{}, err
		}
	}
	r.position++
	return row, r.plan.ctx.Err()
}

// readPartition reads the next partition, which is empty at the end of the input.
func (r *windowing) readPartition() error {
	r.release()
	r.spool, r.position, r.functions = rows.NewSorter(&r.plan.ctx, r.plan.engine.budget, 0), 0, r.functions[:0]
	c := columns{inputs: make([][]document.Value, len(r.outputs))}
	var first, key []byte
	for {
		row, ok, err := r.in.Peek()
		if ok {
			key, err = r.appendPartition(key[:0], row.Doc)
		}
		if err != nil {
			return err
		}
		if first == nil {
			first = bytes.Clone(key)
		}
		if !ok || !bytes.Equal(key, first) {
			break
		}
		r.in.Take()
		if err := r.keep(&c, row.Doc); err != nil {
			return err
		}
	}
	r.docs = r.spool.Sorted()
	for i, output := range r.outputs {
		function, err := output.start(column{c.inputs[i], c.points})
		if err != nil {
			return err
		}
		r.functions = append(r.functions, function)
	}
	return nil
}

// columns are those of a partition that is being read.
type columns struct {
	inputs [][]document.Value
	points []document.Value
	arena  rows.Arena
}

func (r *windowing) keep(c *columns, d document.Doc) error {
	const valueSize = 24
	count := 0
	for i, output := range r.outputs {
		v, err := output.input(d)
		if err != nil {
			return err
		}
		c.inputs[i] = append(c.inputs[i], c.arena.Value(v))
		count += len(c.inputs[i])
	}
	if r.sortPath != nil {
		c.points = append(c.points, c.arena.Value(d.Lookup(r.sortPath...)))
	}
	if size := c.arena.Size() + valueSize*(count+len(c.points)); !r.account.Hold(size) {
		if err := checkRowSize("what the window functions read from one partition", size); err != nil {
			return err
		}
	}
	return r.spool.Add(Row{Doc: d})
}

package mrengine

import (
	"context"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/columnar"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
)

// A ColumnSplit is a split that may have the columns that Plan.Columns names.
type ColumnSplit interface {
	Split
	// ScanColumns is Scan, except that it may give any run of documents to segment instead.
	ScanColumns(ctx context.Context, segment func(*Segment) error, visit func(key []byte, d document.Doc) error) error
}

func (in Input) hasColumns() bool {
	return slices.ContainsFunc(in.Splits, func(s Split) bool {
		_, ok := s.(ColumnSplit)
		return ok
	})
}

// A Segment is neighbouring documents as columns. It is valid during the call that it is given to.
type Segment struct {
	// Start is a key of the split that no row comes before, and every earlier document does.
	Start   []byte
	Rows    int
	Columns []*columnar.Column
	// Fetch visits the documents of some rows, which rise.
	Fetch func(rows []uint16, visit func(key []byte, d document.Doc) error) error
}

// ColumnUse says how a task can use columns.
type ColumnUse struct {
	Fields []string
	// Folds says that the task works on codes, which repays the making of columns
	// at once. Any other task is better served by documents that are at hand.
	Folds bool
}

// Columns returns how the shard part can use columns, or false if it cannot.
func (p *Plan) Columns() (ColumnUse, bool) {
	c := p.planColumns()
	if c == nil {
		return ColumnUse{}, false
	}
	return ColumnUse{Fields: c.fields, Folds: c.folds()}, true
}

// A columnPlan is the shard part, taken apart for columns. The conditions of its
// leading filter that look at one field select rows. Then one of these happens:
//
//   - A group folds the rows by their codes (fold.go).
//   - Any other group, and the steps before it, get documents of just the fields that they read.
//   - A sort or a stream, which returns documents, fetches them.
//
// Columns have no evaluator of their own. Each way runs the compiled filters,
// steps and expressions, where it can once for each distinct value.
type columnPlan struct {
	plan   *Plan
	fields fieldSet
	tests  []*query.FieldTest
	steps  []stage  // what the tests leave to do
	read   fieldSet // by the steps and a group, or by a sort that can turn rows away
}

func (p *Plan) planColumns() *columnPlan {
	s := &p.shard
	c := &columnPlan{plan: p, steps: s.steps}
	if m, ok := operatorAt[match](s.steps, 0); ok {
		var rest *query.Filter
		c.tests, rest = m.ByField()
		if c.steps = s.steps[1:]; rest != nil {
			c.steps = slices.Concat([]stage{{name: "$match", spec: s.steps[0].spec, operator: match{rest}}}, c.steps)
		}
	}
	if s.group != nil {
		if !c.read.addSteps(c.steps) || !c.read.addGroup(s.group) {
			return nil
		}
	} else if order := p.Sort(); order != nil && s.sort.limit > 0 && len(c.steps) == 0 {
		for _, field := range order.Fields() {
			if !c.read.addPath(field.Path) {
				return nil
			}
		}
	} else if len(c.tests) == 0 {
		return nil
	}
	c.fields = slices.Clone(c.read)
	for _, t := range c.tests {
		if !c.fields.addField(t.Field) {
			return nil
		}
	}
	return c
}

// positions returns where some fields are among the columns.
func (c *columnPlan) positions(fields fieldSet) []int {
	positions := make([]int, len(fields))
	for i, field := range fields {
		positions[i] = slices.Index(c.fields, field)
	}
	return positions
}

// addSteps adds fields such that cutting a document down to them, and to those
// that later stages read, changes nothing that those stages see.
func (s *fieldSet) addSteps(steps []stage) bool {
	return !slices.ContainsFunc(steps, func(st stage) bool {
		switch op := st.operator.(type) {
		case match:
			return !op.Reads(s.addPath, s.addExpressions)
		case *reshape:
			return st.name == "$project" && entersFields(st.spec.Doc()) || !s.addExpressions(st.spec)
		case fieldReader:
			return !op.addReads(st.spec, s)
		default:
			return true
		}
	})
}

// entersFields reports whether a projection names fields within fields. It may
// then drop the first of two fields of one name and show the second, which no column has.
func entersFields(spec document.Doc) bool {
	for name, v := range spec.All() {
		if strings.Contains(name, ".") || v.Type() == document.TypeObject && !isComputed(v) {
			return true
		}
	}
	return false
}

func (s *fieldSet) addGroup(g *group) bool {
	switch r := g.reduction.(type) {
	case keyed:
		return s.addExpressions(r.idSpec) && !slices.ContainsFunc(r.accumulators, func(a namedAccumulator) bool { return !s.addExpressions(a.spec) })
	case distinct:
		return s.addPath(r.path)
	case job:
		fields, known := r.program.MapReads()
		return known && !slices.ContainsFunc(fields, func(field string) bool { return !s.addField(field) })
	default:
		return false
	}
}

// A segmentReader runs a columnPlan for one worker.
type segmentReader struct {
	*columnPlan
	pacer    *pacer
	selected []uint16
	verdicts []verdict // by code
	// consume takes the selected rows.
	consume func(s *Segment, rows []uint16) error
}

type verdict uint8

const (
	untested verdict = 2
	passed   verdict = 1
	failed   verdict = 0
)

// everyRow lists the rows of the largest segment.
var everyRow = func() []uint16 {
	rows := make([]uint16, columnar.MaxRows)
	for i := range rows {
		rows[i] = uint16(i)
	}
	return rows
}()

// newSegmentReader returns a reader that feeds a sink, or nil if the plan has no use for columns.
func (p *Plan) newSegmentReader(pace *pacer, to sink) *segmentReader {
	c := p.planColumns()
	if c == nil {
		return nil
	}
	r := &segmentReader{columnPlan: c, pacer: pace}
	if p.shard.group == nil {
		r.consume = r.fetching(push(pace.ctx, p.shard.steps, to.visit), to)
	} else if f := c.newFolder(pace.ctx, to); f != nil {
		r.consume = f.fold
	} else {
		r.consume = r.joining(push(pace.ctx, c.steps, to.visit))
	}
	return r
}

// scanSplit scans split through the reader, which may be nil, as far as it has columns.
func (r *segmentReader) scanSplit(ctx context.Context, split Split, visit visitor) error {
	if columns, ok := split.(ColumnSplit); ok && r != nil {
		return columns.ScanColumns(ctx, r.readSegment, visit)
	}
	return split.Scan(ctx, visit)
}

func (r *segmentReader) readSegment(s *Segment) (err error) {
	if err := r.pacer.pass(s.Rows); err != nil {
		return err
	}
	columnOf := func(t *query.FieldTest) *columnar.Column { return s.Columns[slices.Index(r.fields, t.Field)] }
	for _, t := range r.tests {
		if least, greatest, ok := columnOf(t).Range(); ok && !t.MayPass(least, greatest) {
			return nil
		}
	}
	rows := everyRow[:s.Rows]
	for _, t := range r.tests {
		if rows, err = r.sift(rows, columnOf(t), t); err != nil {
			return err
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return r.consume(s, rows)
}

// room returns the memory for a selection from rows, which it may overwrite as it reads them.
func (r *segmentReader) room(rows []uint16) []uint16 {
	return slices.Grow(r.selected[:0], len(rows))[:len(rows)]
}

func (r *segmentReader) forgetVerdicts(n int) []verdict {
	r.verdicts = slices.Grow(r.verdicts[:0], n)[:n]
	for i := range r.verdicts {
		r.verdicts[i] = untested
	}
	return r.verdicts
}

// sift returns those of rows that pass a test.
func (r *segmentReader) sift(rows []uint16, c *columnar.Column, t *query.FieldTest) ([]uint16, error) {
	r.selected = r.room(rows)
	verdicts, selected, codes, n := r.forgetVerdicts(c.Distinct()), r.selected, c.Codes, 0
	for _, row := range rows {
		code := codes[row]
		v := verdicts[code]
		if v == untested {
			ok, err := t.Passes(c.Value(code))
			if err != nil {
				return nil, err
			}
			v = verdictOf(ok)
			verdicts[code] = v
		}
		selected[n] = row
		n += int(v) // a branch here would be mispredicted
	}
	return selected[:n], nil
}

func verdictOf(ok bool) verdict {
	if ok {
		return passed
	}
	return failed
}

// joining gives next a narrow document for each row.
func (r *segmentReader) joining(next visitor) func(*Segment, []uint16) error {
	joiner := columnar.NewJoiner(r.fields, r.positions(r.read))
	return func(s *Segment, rows []uint16) error {
		joiner.Use(s.Columns)
		for some := range slices.Chunk(rows, docsPerCheck) {
			for _, row := range some {
				if err := next(s.Start, joiner.Doc(row)); err != nil {
					return err
				}
			}
			if err := r.pacer.ctx.Err(); err != nil {
				return err
			}
		}
		return nil
	}
}

// fetching gives next the stored documents of the rows, except those that a
// sort with a limit would turn away.
func (r *segmentReader) fetching(next visitor, to sink) func(*Segment, []uint16) error {
	fetched := 0
	visit := func(key []byte, d document.Doc) error {
		if fetched++; fetched%docsPerCheck == 0 && r.pacer.ctx.Err() != nil {
			return r.pacer.ctx.Err()
		}
		return next(key, d)
	}
	sorter, sorts := to.(*sortSink)
	if !sorts || len(r.read) == 0 {
		return func(s *Segment, rows []uint16) error { return s.Fetch(rows, visit) }
	}
	by := r.newCombination(r.read)
	var key []byte
	return func(s *Segment, rows []uint16) error {
		if best, ok := r.bestKey(key[:0], s); ok && !sorter.sorter.Wants(best) {
			return nil
		}
		verdicts := r.forgetVerdicts(by.encode(s, rows))
		r.selected = r.room(rows)[:0]
		for _, row := range rows {
			v := &verdicts[by.codes[row]]
			if *v == untested {
				var err error // which the document will raise again
				key, err = sorter.key(key[:0], s.Start, by.Doc(row))
				*v = verdictOf(err != nil || sorter.sorter.Wants(key))
			}
			if *v == passed {
				r.selected = append(r.selected, row)
			}
		}
		return s.Fetch(r.selected, visit)
	}
}

// bestKey appends bytes that no sort key of a segment's rows comes before, if its columns tell.
func (r *segmentReader) bestKey(dst []byte, s *Segment) ([]byte, bool) {
	if r.plan.env.Collation != nil {
		return nil, false
	}
	for _, field := range r.plan.Sort().Fields() {
		i := slices.Index(r.fields, field.Path)
		if i < 0 { // it is nested
			return nil, false
		}
		least, greatest, ok := s.Columns[i].Range()
		if !ok {
			return nil, false
		}
		if field.Descending {
			dst = document.AppendDescendingKey(dst, greatest, nil)
		} else {
			dst = document.AppendKey(dst, least, nil)
		}
	}
	return append(dst, s.Start...), true
}

// A combination gives rows codes for some columns together: rows with one code
// have the same values in all of them.
type combination struct {
	*columnar.Joiner
	positions []int
	codes     []uint16 // by row
	mixed     []uint16
}

func (c *columnPlan) newCombination(fields fieldSet) combination {
	positions := c.positions(fields)
	return combination{positions: positions, Joiner: columnar.NewJoiner(c.fields, positions)}
}

var sameCode = make([]uint16, columnar.MaxRows)

// encode turns to a segment, sets the codes of rows, and returns a number above all of them.
func (c *combination) encode(s *Segment, rows []uint16) (limit int) {
	c.Use(s.Columns)
	c.codes, limit = sameCode, 1
	for _, i := range c.positions {
		switch next := s.Columns[i]; {
		case limit == 1:
			c.codes, limit = next.Codes, next.Distinct()
		case limit*next.Distinct() > 2*s.Rows: // too few rows would share a code
			c.codes = everyRow
			return s.Rows
		default:
			c.mixed = slices.Grow(c.mixed[:0], s.Rows)[:s.Rows]
			for _, row := range rows {
				c.mixed[row] = c.codes[row] + uint16(limit)*next.Codes[row]
			}
			c.codes, limit = c.mixed, limit*next.Distinct()
		}
	}
	return limit
}

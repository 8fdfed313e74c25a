package mrengine

import (
	"io"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// maxDensified is how many documents one $densify may add, and how many partitions it may have.
const maxDensified = 500_000

// densify is $densify, after the sort that it needs.
type densify struct {
	field      path
	partitions []path
	axis       *axis
	step       document.Value
	// lower and upper are the explicit bounds, of which upper is exclusive.
	// Without them, full takes the bounds of the whole input, and otherwise
	// each partition has its own.
	lower, upper document.Value
	full         bool
}

func parseDensify(p *Plan, s stage) error {
	o := optionsOf(s.name, s.spec, "field", "partitionByFields", "range")
	o.require("field", "range")
	d := &densify{field: o.path("field"), partitions: o.pathList("partitionByFields", o.array("partitionByFields"))}
	o.fail(d.parseRange(o.spec.Get("range")))
	order := document.Build()
	for _, partition := range d.partitions {
		o.check(!partition.overlaps(d.field), 8993000, "cannot partition by %s, which overlaps its field", partition)
		if !d.full {
			order.Int(partition.String(), 1)
		}
	}
	if o.err == nil {
		o.fail(p.expand(newPipeline().stage("$sort", order.Int(d.field.String(), 1).Value())))
	}
	p.add(s, d)
	return o.err
}

func (d *densify) parseRange(spec document.Value) error {
	o := optionsOf("the range of $densify", spec, "step", "unit", "bounds")
	o.require("step", "bounds")
	d.axis, d.step = o.axis(), o.spec.Get("step")
	o.check(d.axis.isDistance(d.step) && d.step.AsDouble() > 0, 5733401, "needs a positive step, and a whole one with a unit")
	switch bounds := o.spec.Get("bounds"); {
	case bounds.Identical(document.String("full")):
		d.full = true
	case bounds.Identical(document.String("partition")):
		o.check(len(d.partitions) > 0, 5733408, "can have the bounds \"partition\" only with partitionByFields")
	case bounds.Type() == document.TypeArray && bounds.Doc().Len() == 2:
		d.lower, d.upper = bounds.Doc().At(0), bounds.Doc().At(1)
		o.fail(d.axis.check("a bound of $densify", d.lower))
		o.fail(d.axis.check("a bound of $densify", d.upper))
		o.check(d.axis.unit != "" || d.lower.Type() == d.step.Type() && d.upper.Type() == d.step.Type(), 5876900, "needs its bounds and its step to have one type")
		o.check(document.Compare(d.lower, d.upper, nil) <= 0, 5733402, "needs its bounds in ascending order")
	default:
		o.check(false, 5946802, "needs bounds that are \"full\", \"partition\" or an array of two")
	}
	return o.err
}

// A series is one partition's progress along the axis.
type series struct {
	template document.Doc // has the partition's fields
	next     document.Value
}

// densifying is one run of a densify.
type densifying struct {
	*densify
	plan  *Plan
	in    *rows.Peeker
	byKey map[string]*series
	all   []*series // those not yet finished, in the order they were met
	// least and greatest are the extremes of the field so far, if the bounds are full.
	least, greatest document.Value
	added           int
	key             []byte
	builder         document.Builder
}

func (d *densify) open(p *Plan, in Rows) Rows {
	r := &densifying{densify: d, plan: p, in: rows.Peeking(in), byKey: map[string]*series{}}
	if len(d.partitions) == 0 && !d.lower.IsMissing() { // to be filled even without input
		r.begin(nil, d.lower)
	}
	return rows.New(r.next, in.Close)
}

func (r *densifying) next() (Row, error) {
	row, ok, err := r.in.Peek()
	if err != nil {
		return Row{}, err
	}
	if !ok {
		return r.finish()
	}
	if v := row.Doc.Lookup(r.field...); !v.IsNullish() {
		s, err := r.seriesOf(row.Doc, v)
		if err != nil {
			return Row{}, err
		}
		switch order := document.Compare(s.next, v, nil); {
		case order < 0 && (r.upper.IsMissing() || document.Compare(s.next, r.upper, nil) < 0):
			return r.generate(s)
		case order == 0:
			if s.next, err = r.axis.move(s.next, r.step); err != nil {
				return Row{}, err
			}
		}
	}
	r.in.Take()
	return row, nil
}

// seriesOf returns the series of d, whose field is v.
func (r *densifying) seriesOf(d document.Doc, v document.Value) (*series, error) {
	if err := r.axis.check("the field of $densify", v); err != nil {
		return nil, err
	}
	if r.full {
		if r.greatest = v.Clone(); r.least.IsMissing() {
			r.least = r.greatest
		}
	}
	r.key = r.key[:0]
	for _, partition := range r.partitions {
		r.key = document.AppendKey(r.key, d.Lookup(partition...), r.plan.env.Collation)
	}
	if s := r.byKey[string(r.key)]; s != nil {
		return s, nil
	}
	if len(r.all) >= maxDensified {
		return nil, dberr.New(dberr.ExceededMemoryLimit, "$densify can have at most %d partitions", maxDensified)
	}
	var template document.Doc
	for _, partition := range r.partitions {
		if value := d.Lookup(partition...); !value.IsMissing() {
			template = partition.set(document.Build(), template, value)
		}
	}
	switch {
	case r.full:
		return r.begin(template, r.least), nil
	case r.lower.IsMissing():
		return r.begin(template, v.Clone()), nil
	default:
		return r.begin(template, r.lower), nil
	}
}

// begin starts the series whose key is r.key.
func (r *densifying) begin(template document.Doc, first document.Value) *series {
	s := &series{template, first}
	r.byKey[string(r.key)], r.all = s, append(r.all, s)
	return s
}

// finish carries each series to the upper bound.
func (r *densifying) finish() (Row, error) {
	for ; len(r.all) > 0; r.all = r.all[1:] {
		s := r.all[0]
		if r.full && document.Compare(s.next, r.greatest, nil) <= 0 || !r.upper.IsMissing() && document.Compare(s.next, r.upper, nil) < 0 {
			return r.generate(s)
		}
	}
	return Row{}, io.EOF
}

func (r *densifying) generate(s *series) (row Row, err error) {
	if r.added++; r.added > maxDensified {
		return Row{}, dberr.New(5897900, "$densify can add at most %d documents", maxDensified)
	}
	row.Doc = r.field.set(&r.builder, s.template, s.next)
	s.next, err = r.axis.move(s.next, r.step)
	return row, err
}

package mrengine

import (
	"io"
	"math"
	"sort"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// bucketOf computes the _id of a $bucket, which is a group like any other.
type bucketOf struct {
	groupBy    *expr.Expr
	boundaries []document.Value
	fallback   document.Value
	collation  document.Collation
}

// bucketOptions reads what $bucket and $bucketAuto share.
func bucketOptions(o *options, env *expr.Env) (groupBy *expr.Expr, output document.Doc) {
	o.check(isComputed(o.spec.Get("groupBy")), 40202, "needs \"groupBy\" to be a path that starts with '$', or an operator")
	output = o.object("output")
	o.check(output.Get("_id").IsMissing(), dberr.FailedToParse, "cannot have _id in its output")
	return o.expression("groupBy", env), output
}

func parseBucket(p *Plan, s stage) error {
	o := optionsOf(s.name, s.spec, "groupBy", "boundaries", "default", "output")
	groupBy, output := bucketOptions(o, &p.env)
	b := &bucketOf{groupBy: groupBy, collation: p.env.Collation}
	for spec := range o.array("boundaries").Values() {
		v := o.constant("each boundary", spec, &p.env)
		if n := len(b.boundaries); n > 0 {
			previous := b.boundaries[n-1]
			o.check(previous.Type().Class() == v.Type().Class(), 40193, "needs boundaries of one type")
			o.check(document.Compare(previous, v, b.collation) < 0, 40194, "needs its boundaries in ascending order")
		}
		b.boundaries = append(b.boundaries, v)
	}
	o.check(len(b.boundaries) >= 2, 40192, "needs at least two boundaries")
	if o.has("default") {
		b.fallback = o.constant("its default", o.spec.Get("default"), &p.env)
		o.check(b.lowerBound(b.fallback).IsMissing(), 40199, "needs its default to lie outside the boundaries")
	}
	if o.err != nil {
		return o.err
	}
	if output == nil {
		output = object("count", sumOfOnes).Doc()
	}
	_, err := p.addGroup(s, b, output)
	return err
}

// lowerBound returns the boundary that starts v's bucket, or Missing.
func (b *bucketOf) lowerBound(v document.Value) document.Value {
	above := sort.Search(len(b.boundaries), func(i int) bool { return document.Compare(b.boundaries[i], v, b.collation) > 0 })
	if above == 0 || above == len(b.boundaries) {
		return document.Missing
	}
	return b.boundaries[above-1]
}

func (b *bucketOf) Eval(d document.Doc) (document.Value, error) {
	v, err := b.groupBy.Eval(d)
	if err != nil {
		return v, err
	}
	if bound := b.lowerBound(v); !bound.IsMissing() {
		return bound, nil
	}
	if b.fallback.IsMissing() {
		return v, dberr.New(7158303, "$bucket has no default, and %s lies in none of its buckets", v)
	}
	return b.fallback, nil
}

// bucketAuto is $bucketAuto. It sorts its input and cuts it into even parts.
type bucketAuto struct {
	groupBy     *expr.Expr
	buckets     int64
	granularity granularity // may be nil
	output      accumulators
}

func parseBucketAuto(p *Plan, s stage) error {
	o := optionsOf(s.name, s.spec, "groupBy", "buckets", "granularity", "output")
	o.require("buckets")
	groupBy, output := bucketOptions(o, &p.env)
	b := &bucketAuto{groupBy: groupBy, buckets: o.integer("buckets", 1), granularity: granularities[o.text("granularity")]}
	o.check(b.buckets <= math.MaxInt32, 40242, "can make at most %d buckets", math.MaxInt32)
	o.check(b.granularity != nil || !o.has("granularity"), 40257, "has no granularity %q", o.text("granularity"))
	if output.IsEmpty() {
		output = object("count", sumOfOnes).Doc()
	}
	var err error
	b.output, err = compileAccumulators(output, &p.env)
	o.fail(err)
	p.add(s, b)
	return o.err
}

func (b *bucketAuto) open(p *Plan, in Rows) Rows {
	sorter := rows.NewSorter(&p.ctx, p.engine.budget, 0)
	return rows.Finally(rows.After(in, func() (Rows, error) {
		var pair document.Builder
		var key []byte
		count := 0
		if err := rows.Each(&p.ctx, in, func(row Row) error {
			v, err := b.groupBy.Eval(row.Doc)
			if err != nil {
				return err
			}
			if v = nullIfMissing(v); b.granularity != nil && (!v.IsNumber() || !(v.AsDouble() >= 0)) {
				return dberr.New(40258, "$bucketAuto with a granularity needs numbers that are not negative, and found %s", v)
			}
			count, key = count+1, document.AppendKey(key[:0], v, p.env.Collation)
			return sorter.Add(Row{Key: key, Doc: pair.Reset().Add("", v).Object("", row.Doc).Doc()})
		}); err != nil {
			return nil, err
		}
		size := max(1, int64(math.Round(float64(count)/float64(b.buckets))))
		return &bucketCutter{bucketAuto: b, plan: p, in: rows.Peeking(sorter.Sorted()), size: size}, nil
	}), sorter.Close)
}

// A bucketCutter reads sorted pairs of a value and its document.
type bucketCutter struct {
	*bucketAuto
	plan    *Plan
	in      *rows.Peeker
	size    int64
	made    int64
	max     document.Value // of the bucket being filled, or else the last one
	builder document.Builder
}

func (c *bucketCutter) Close() {}

func (c *bucketCutter) Next() (Row, error) {
	least, err := c.takeWhile(nil, func(document.Value) bool { return false })
	if err != nil {
		return Row{}, err
	}
	switch c.made++; {
	case least.IsMissing():
		return Row{}, io.EOF
	case c.granularity != nil && c.made > 1:
		least = c.max
	case c.granularity != nil:
		least = roundDown(c.granularity, least)
	}
	states, err := c.output.appendStates(nil, document.Null)
	if err == nil {
		err = c.fill(states)
	}
	if err != nil {
		return Row{}, err
	}
	d, err := c.output.result(&c.builder, document.Build().Add("min", least).Add("max", c.max).Value(), states)
	return Row{Doc: d}, err
}

// fill takes a bucket's share, then the values that cannot be parted from it, and sets max.
func (c *bucketCutter) fill(states []accum.State) error {
	taken := int64(0)
	_, err := c.takeWhile(states, func(document.Value) bool {
		taken++
		return taken <= c.size || c.made == c.buckets
	})
	if err != nil {
		return err
	}
	bound, inside := c.max, 0
	if c.granularity != nil {
		bound, inside = roundUp(c.granularity, c.max), -1
	}
	next, err := c.takeWhile(states, func(v document.Value) bool { return document.Compare(v, bound, c.plan.env.Collation) == inside })
	switch {
	case next.IsMissing():
		c.max = bound
	case c.granularity == nil:
		c.max = next
	case !bound.Truthy(): // zero rounds to itself, and so bounds nothing
		c.max = roundDown(c.granularity, next)
	default:
		c.max = bound
	}
	return err
}

// takeWhile adds documents to states until it meets a value that is not
// wanted, which it returns. At the end of the input it returns Missing.
func (c *bucketCutter) takeWhile(states []accum.State, wanted func(document.Value) bool) (document.Value, error) {
	for {
		row, ok, err := c.in.Peek()
		if !ok {
			return document.Missing, err
		}
		v := row.Doc.At(0).Clone()
		if !wanted(v) {
			return v, nil
		}
		c.in.Take()
		c.max = v
		if _, err = c.output.add(states, row.Doc.At(1).Doc()); err == nil {
			err = c.plan.ctx.Err()
		}
		if err != nil {
			return document.Missing, err
		}
	}
}

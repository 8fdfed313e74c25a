package mrengine

import (
	"math/bits"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// A frame says which rows of its partition a row's window holds.
type frame struct {
	lower, upper edge
	axis         *axis // nil if offsets count documents
}

// An edge is unbounded, or the current row if it has no offset.
type edge struct {
	unbounded bool
	offset    document.Value
}

func (w *window) parseFrame(spec document.Value, env *expr.Env) (frame, error) {
	f := frame{lower: edge{unbounded: true}, upper: edge{unbounded: true}}
	if spec.IsMissing() {
		return f, nil
	}
	o := optionsOf("a window", spec, "documents", "range", "unit")
	o.check(!o.has("documents") || !o.has("range"), dberr.FailedToParse, "takes \"documents\" or \"range\", not both")
	o.check(!o.has("unit") || o.has("range"), dberr.FailedToParse, "takes a unit only with a range")
	edges := o.array("documents")
	if o.has("range") {
		edges, f.axis = o.array("range"), o.axis()
		o.check(w.sortPath != nil && w.ascending, 5339902, "with a range needs a sortBy of one ascending field")
	}
	if edges == nil {
		return f, o.err
	}
	o.check(edges.Len() == 2, dberr.FailedToParse, "needs an array of two bounds")
	f.lower, f.upper = f.parseEdge(o, edges.At(0), env), f.parseEdge(o, edges.At(1), env)
	o.check(w.sortBy != nil || f.lower.unbounded && f.upper.unbounded, 5339901, "with bounds needs a sortBy")
	o.check(f.lower.unbounded || f.upper.unbounded || document.Compare(f.lower.distance(), f.upper.distance(), nil) <= 0,
		5339900, "cannot have its lower bound above its upper bound")
	return f, o.err
}

func (f frame) parseEdge(o *options, spec document.Value, env *expr.Env) edge {
	if unbounded := spec.Identical(document.String("unbounded")); unbounded || spec.Identical(document.String("current")) {
		return edge{unbounded: unbounded}
	}
	offset := o.constant("each bound", spec, env)
	_, whole := offset.AsInt()
	o.check(whole || f.axis != nil && f.axis.isDistance(offset), dberr.FailedToParse, "cannot have the bound %s", offset)
	return edge{offset: offset}
}

func (e edge) distance() document.Value {
	if e.offset.IsMissing() {
		return document.Int32(0)
	}
	return e.offset
}

// A span is the rows from lo up to hi, which is exclusive.
type span struct{ lo, hi int }

// spans returns the function that gives each row's window. It is called with
// rising i, and neither end of the window ever falls.
func (f frame) spans(c column) (func(i int) (span, error), error) {
	if f.axis != nil {
		for _, point := range c.points {
			if err := f.axis.check("the sortBy field of a range", point); err != nil {
				return nil, err
			}
		}
	}
	var s span
	return func(i int) (_ span, err error) {
		if s.lo, err = f.advance(c, f.lower, s.lo, i, 0); err == nil {
			s.hi, err = f.advance(c, f.upper, s.hi, i, 1)
		}
		return span{s.lo, max(s.lo, s.hi)}, err
	}, nil
}

// advance moves an edge from where it was to its place for row i. past is 1
// for the upper edge, which lies after the rows that are exactly on it.
func (f frame) advance(c column, e edge, was, i, past int) (int, error) {
	n := len(c.inputs)
	if e.unbounded {
		return past * n, nil
	}
	if f.axis == nil || e.offset.IsMissing() {
		offset, _ := e.distance().AsInt()
		return min(max(i+int(min(max(offset, -int64(n)), int64(n)))+past, 0), n), nil
	}
	bound, err := f.axis.move(c.points[i], e.offset)
	for err == nil && was < n && document.Compare(c.points[was], bound, nil) < past {
		was++
	}
	return was, err
}

// A slider accumulates values over a span that only moves forward.
//
// A state cannot forget, so when the span's start moves it begins again. It
// then merges the partials of aligned blocks of 2^k values, which it remembers
// while they can recur, so that a row costs the logarithm of its window.
type slider struct {
	values []document.Value
	start  func() (accum.State, error)

	state  accum.State
	held   span
	result document.Value
	// blocks has, for each k, the last even and the last odd block.
	blocks [][2]block
}

type block struct {
	lo      int
	partial document.Value
}

func (s *slider) over(want span) (_ document.Value, err error) {
	const leastLevel = 3 // smaller blocks are not worth remembering
	if s.state != nil && want == s.held {
		return s.result, nil
	}
	if s.state == nil || want.lo != s.held.lo {
		if s.state, err = s.start(); err != nil {
			return document.Missing, err
		}
		s.held = span{want.lo, want.lo}
	}
	for at := s.held.hi; at < want.hi && err == nil; {
		level := min(bits.TrailingZeros(uint(at)), bits.Len(uint(want.hi-at))-1)
		if level < leastLevel || want.lo == 0 { // a window at the start may stay there
			err, at = s.state.Add(s.values[at]), at+1
		} else {
			err, at = s.mergeBlock(at, level), at+1<<level
		}
	}
	if s.held = want; err == nil {
		s.result, err = s.state.Result()
	}
	return s.result, err
}

func (s *slider) mergeBlock(lo, level int) error {
	for len(s.blocks) <= level {
		s.blocks = append(s.blocks, [2]block{})
	}
	b := &s.blocks[level][lo>>level&1]
	if b.partial.IsMissing() || b.lo != lo {
		state, err := s.start()
		if err != nil {
			return err
		}
		for _, v := range s.values[lo : lo+1<<level] {
			if err := state.Add(v); err != nil {
				return err
			}
		}
		*b = block{lo, state.Partial()}
	}
	return s.state.Merge(b.partial)
}

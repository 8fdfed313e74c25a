// Package fold holds a key's emitted values, combining them early where that
// cannot change what reduce returns.
//
// MongoDB runs reduce on its own results, which is wrong for a function such
// as `return values.length`. Here reduce runs once for each key. Analyze looks
// for proof that it uses every value but the first only by summing fields,
// taking their minimum or maximum, or concatenating them. If so, those values
// can be replaced by one that holds the sums and so on, and reduce is given
// two values: the first, and that one. Guards check at run time that each value
// has the types that the proof assumed, and from the first that does not,
// values are kept as they are.
package fold

import (
	"slices"
	"sync/atomic"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
)

// usualColumns is how many fields can be folded without allocating.
const usualColumns = 12

type operation uint8

const (
	opSum operation = iota
	opMin
	opMax
	opConcat
	opTally // sums each field of an object, whatever their names
)

// A column is a field of the values, or with an empty path the whole of them, and how it folds.
type column struct {
	path   []string
	op     operation
	demand demand
}

// A demand is a guard beyond what the operation needs, under which a
// conversion that reduce applies to the column changes nothing.
type demand uint8

const (
	anything demand = iota
	finite          // for x || 0 and Number(x)
	whole           // for parseInt(x)
)

// maxWhole keeps sums far below 1e21, from which parseInt would read an exponent.
const maxWhole = 1 << 36

// Plan says how the values of a reduce function fold. It is safe for concurrent use.
type Plan struct {
	columns []column               // in order of path; no path is a prefix of another
	layout  atomic.Pointer[layout] // of the first value that was folded
}

// New returns the state of one key. Its result is the array to give to reduce.
func (p *Plan) New() monoid.Reusable {
	if c := p.columns; len(c) == 1 && c[0].op == opSum && len(c[0].path) == 0 && c[0].demand == anything {
		return &total{}
	}
	return &state{plan: p}
}

// adds reports whether the plan relies on + being addition.
func (p *Plan) adds() bool {
	return slices.ContainsFunc(p.columns, func(c column) bool { return c.op == opSum || c.op == opTally })
}

// read returns the column's field of v, and whether the objects above it exist.
func (c *column) read(v document.Value) (document.Value, bool) {
	for _, name := range c.path {
		if v.Type() != document.TypeObject {
			return v, false
		}
		v = v.Doc().Get(name)
	}
	return v, true
}

// sharedPrefix returns how many names two paths start with alike.
func sharedPrefix(a, b []string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

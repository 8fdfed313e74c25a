// Package monoid holds the running values behind $sum, $push, $top and their
// kin, which serve both as $group accumulators and as expressions.
//
// Cut a sequence of values anywhere, Add each piece to a state of its own, and
// Merge their Partials in order: the Result is that of adding the whole
// sequence to one state, apart from floating-point rounding.
package monoid

import (
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// State is one group's running value. It copies whatever it keeps. What it
// returns is valid until it next changes.
type State interface {
	Add(v document.Value) error
	// Merge takes in the Partial of a state that saw later input.
	Merge(partial document.Value) error
	// Partial serialises the state for spilling and shuffling. It loses
	// nothing, and is never Missing.
	Partial() document.Value
	Result() (document.Value, error)
	// Size returns roughly the bytes held. It is cheap.
	Size() int
}

// Reusable is a State that can start again.
type Reusable interface {
	State
	Reset()
}

// slab returns a maker of zero states that allocates several at a time.
func slab[T any, P interface {
	*T
	Reusable
}]() func() Reusable {
	const most = 128
	var free []T
	size := 1
	return func() Reusable {
		if len(free) == 0 {
			free, size = make([]T, size), min(2*size, most)
		}
		s := &free[0]
		free = free[1:]
		return P(s)
	}
}

// MaxSize bounds the bytes that one state gathers.
const MaxSize = 100 << 20

func checkSize(size int) error {
	if size > MaxSize {
		return dberr.New(dberr.ExceededMemoryLimit, "an accumulator gathered more than %d bytes for one group", MaxSize)
	}
	return nil
}

// AddEach adds the elements of an array to s.
func AddEach(s State, array document.Value) error {
	for v := range array.Doc().Values() {
		if err := s.Add(v); err != nil {
			return err
		}
	}
	return nil
}

// Copy holds a copy of a value, and reuses its memory for the next.
type Copy struct {
	value document.Value
	buf   []byte
}

// Set replaces the value with v, which may point into it.
func (c *Copy) Set(v document.Value) {
	switch v.Type() {
	case document.TypeInt32, document.TypeInt64, document.TypeDouble, document.TypeDate, document.TypeBool:
		c.value = v
	default:
		c.buf = v.AppendPayload(c.buf[:0])
		c.value, _ = document.ReadPayload(v.Type(), c.buf)
	}
}

// Value returns the value, which is valid until the next Set.
func (c *Copy) Value() document.Value { return c.value }

// Size returns roughly the bytes held.
func (c *Copy) Size() int { return 64 + cap(c.buf) }

func orNull(v document.Value) document.Value {
	if v.IsMissing() {
		return document.Null
	}
	return v
}

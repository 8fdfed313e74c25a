package rows

import (
	"sync/atomic"

	"github.com/tranchedb/tranche/internal/document"
)

// Budget is the memory that all the sorts and groups of a server share, and
// the place where they put what does not fit. It is safe for concurrent use.
type Budget struct {
	limit int64
	store SpillStore
	used  atomic.Int64
}

// NewBudget returns a budget of limit bytes. Without a store, passing it is an error.
func NewBudget(limit int64, store SpillStore) *Budget { return &Budget{limit: limit, store: store} }

// Limit returns the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the number of bytes now held.
func (b *Budget) Used() int64 { return b.used.Load() }

// Step returns how much a holder may grow between two calls of Account.Hold.
// A holder of several steps or less is never asked to spill, so that a large
// job cannot make small ones write a run for every few rows.
func (b *Budget) Step() int { return int(min(b.limit/64, 256<<10)) }

// Account is one holder's share of a budget.
type Account struct {
	budget *Budget
	held   int64
}

// Account returns an account that holds nothing.
func (b *Budget) Account() Account { return Account{budget: b} }

// Hold records that the holder now has size bytes, and reports whether it may keep them.
func (a *Account) Hold(size int) bool {
	const freeSteps = 8
	used := a.budget.used.Add(int64(size) - a.held)
	a.held = int64(size)
	return used <= a.budget.limit || size <= freeSteps*a.budget.Step()
}

// Release records that the holder has nothing.
func (a *Account) Release() { a.Hold(0) }

// Arena keeps many small byte strings in few allocations. The zero Arena is empty.
type Arena struct {
	free []byte // empty, with the unused part of the newest block as its capacity
	size int
}

// Size returns the number of bytes that the arena has allocated.
func (a *Arena) Size() int { return a.size }

// nextBlock returns the size of the next block for a holder of size bytes.
func nextBlock(size int) int { return min(max(size/4, 256), 256<<10) }

// reserve returns an empty slice with room for exactly n bytes.
func (a *Arena) reserve(n int) []byte {
	if n > cap(a.free) {
		block := nextBlock(a.size)
		if n > block/2 {
			a.size += n
			return make([]byte, 0, n)
		}
		a.free, a.size = make([]byte, 0, block), a.size+block
	}
	room := a.free[:0:n]
	a.free = a.free[n:n]
	return room
}

// Copy returns a copy of b.
func (a *Arena) Copy(b []byte) []byte { return append(a.reserve(len(b)), b...) }

// Value returns a copy of v.
func (a *Arena) Value(v document.Value) document.Value {
	switch v.Type() {
	case document.TypeInt32, document.TypeInt64, document.TypeDouble, document.TypeDate:
		return v
	default:
		v, _ = document.ReadPayload(v.Type(), v.AppendPayload(a.reserve(v.Size())))
		return v
	}
}

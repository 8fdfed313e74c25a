package mrengine

import (
	"bytes"
	"context"
	"hash/maphash"
	"io"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// A table holds the states of one worker's groups, and spills them as sorted
// partial rows when the budget is spent. Finding a group allocates nothing,
// and adding one allocates only its states.
type table struct {
	ctx       context.Context
	reduction reduction
	collation document.Collation
	seed      maphash.Seed

	// slots is an open-addressed index of entries[visible:], at most half full.
	// Its length is a power of two.
	slots   []slot
	entries []entry
	visible int
	states  []accum.State // width for each entry
	width   int
	arena   rows.Arena
	origins [][]byte // the key that starts each split
	key     []byte

	// Asking every state its size is slow, so that is done only when a cheap
	// overestimate of their growth has used up the allowance.
	allowance int
	step      int
	runs      rows.Runs
}

type slot struct {
	hash  uint32
	entry uint32 // its index plus one; zero in an empty slot
}

type entry struct {
	key    []byte
	id     document.Value
	origin int
}

const (
	leastSlots    = 16
	entryOverhead = 56 + 16 // an entry and its rows.Position
	stateOverhead = 16
	// largestStates keeps a partial row small enough to travel, even if the budget has room.
	largestStates = 16 << 20
)

func newTable(ctx context.Context, p *Plan, r reduction) *table {
	budget := p.engine.budget
	return &table{
		ctx: ctx, reduction: r, collation: p.env.Collation, seed: maphash.MakeSeed(),
		slots: make([]slot, leastSlots), allowance: budget.Step(), step: budget.Step(), runs: rows.NewRuns(budget),
	}
}

// startSplit says where the next documents come from. If apart, they join no earlier group.
func (t *table) startSplit(firstKey []byte, apart bool) {
	t.origins = append(t.origins, bytes.Clone(firstKey))
	if apart {
		clear(t.slots)
		t.visible = len(t.entries)
	}
}

// find returns the states of the group id, which are valid until the next find or grew.
func (t *table) find(id document.Value) ([]accum.State, error) {
	// Most keys are strings, which are equal if their bytes are, and so need no encoding.
	plain := id.Type().Class() == document.ClassString && t.collation == nil
	var hash uint32
	if plain {
		hash = uint32(maphash.String(t.seed, id.Str())) | plainBit
	} else {
		t.key = document.AppendKey(t.key[:0], id, t.collation)
		hash = uint32(maphash.Bytes(t.seed, t.key)) &^ plainBit
	}
	mask := uint32(len(t.slots) - 1)
	for i := hash & mask; t.slots[i].entry != 0; i = (i + 1) & mask {
		if s := t.slots[i]; s.hash == hash {
			e := &t.entries[s.entry-1]
			if plain && e.id.Str() == id.Str() || !plain && bytes.Equal(e.key, t.key) {
				return t.statesOf(int(s.entry - 1)), nil
			}
		}
	}
	if plain {
		t.key = document.AppendKey(t.key[:0], id, nil)
	}
	return t.insert(hash, id)
}

// plainBit is set in the hashes of strings that are compared by their bytes.
const plainBit = 1 << 31

func (t *table) statesOf(i int) []accum.State { return t.states[i*t.width : (i+1)*t.width] }

func (t *table) insert(hash uint32, id document.Value) ([]accum.State, error) {
	id = t.arena.Value(id)
	states, err := t.reduction.appendStates(t.states, id)
	if err != nil {
		return nil, err
	}
	t.width, t.states = len(states)-len(t.states), states
	t.entries = append(t.entries, entry{key: t.arena.Copy(t.key), id: id, origin: len(t.origins) - 1})
	if 2*(len(t.entries)-t.visible) > len(t.slots) {
		old := t.slots
		t.slots = make([]slot, 2*len(old))
		for _, s := range old {
			if s.entry != 0 {
				t.place(s)
			}
		}
	}
	t.place(slot{hash, uint32(len(t.entries))})
	states = t.statesOf(len(t.entries) - 1)
	t.allowance -= 2*len(t.key) + entryOverhead + sizeOf(states)
	return states, nil
}

func (t *table) place(s slot) {
	mask := uint32(len(t.slots) - 1)
	i := s.hash & mask
	for t.slots[i].entry != 0 {
		i = (i + 1) & mask
	}
	t.slots[i] = s
}

func sizeOf(states []accum.State) (size int) {
	for _, s := range states {
		size += stateOverhead + s.Size()
	}
	return size
}

// grew follows each find, with the size of the values that were added. It may spill.
func (t *table) grew(size int) error {
	if t.allowance -= size + stateOverhead; t.allowance > 0 {
		return nil
	}
	return t.measure()
}

func (t *table) measure() error {
	size, largest := t.arena.Size()+8*len(t.slots)+entryOverhead*cap(t.entries), 0
	for i := range t.entries {
		n := sizeOf(t.statesOf(i))
		size, largest = size+n, max(largest, n)
	}
	if t.runs.Hold(size) && (largest < largestStates || !t.runs.CanSpill()) {
		t.allowance = max(t.step, size/4)
		return nil
	}
	t.allowance = t.step
	return t.runs.Spill(t.ctx, t.drain())
}

// drain empties the table into a stream of sorted partial rows.
func (t *table) drain() Rows {
	full := *t
	t.slots, t.entries, t.visible, t.states, t.arena = make([]slot, leastSlots), nil, 0, nil, rows.Arena{}
	// Entries with one key were added in the order of their origins.
	order := rows.Order(len(full.entries), func(i int) []byte { return full.entries[i].key })
	var key []byte
	var b document.Builder
	return rows.New(func() (Row, error) {
		if len(order) == 0 {
			return Row{}, io.EOF
		}
		i := order[0].Index
		e := &full.entries[i]
		order, key = order[1:], append(append(key[:0], e.key...), full.origins[e.origin]...)
		return Row{Key: key, Doc: encodePartial(&b, len(e.key), e.id, full.statesOf(i))}, nil
	}, func() {})
}

// sorted returns all the partial rows, which are valid until close.
func (t *table) sorted() Rows { return t.runs.MergeWith(t.drain()) }

func (t *table) close() { t.runs.Close() }

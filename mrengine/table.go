package mrengine

import (
	"bytes"
	"context"
	"hash/maphash"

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

	// slots is an open-addressed index of the entries from visible on, at most
	// half full. Its length is a power of two.
	slots   []slot
	pages   []page
	count   int // of entries
	visible int
	width   int // states in each entry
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

// A page is pageSize entries, or fewer in the last, and their states. Pages let
// a table grow without copying.
type page struct {
	entries []entry
	states  []accum.State
}

type entry struct {
	id     document.Value
	key    []byte // nil for a plain string
	origin int
}

const (
	leastSlots    = 16
	pageSize      = 1024
	entryOverhead = 56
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
		t.visible = t.count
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
			e, states := t.entry(int(s.entry - 1))
			if plain && e.id.Str() == id.Str() || !plain && bytes.Equal(e.key, t.key) {
				return states, nil
			}
		}
	}
	e := entry{id: t.arena.Value(id), origin: len(t.origins) - 1}
	if !plain {
		e.key = t.arena.Copy(t.key)
	}
	return t.insert(hash, e)
}

// plainBit is set in the hashes of strings that are compared by their bytes.
const plainBit = 1 << 31

func (t *table) entry(i int) (*entry, []accum.State) {
	p, i := &t.pages[uint(i)/pageSize], int(uint(i)%pageSize)
	return &p.entries[i], p.states[i*t.width : (i+1)*t.width]
}

func (t *table) insert(hash uint32, e entry) ([]accum.State, error) {
	if t.count%pageSize == 0 {
		room := min(t.count, pageSize) // the first page starts small
		t.pages = append(t.pages, page{make([]entry, 0, room), make([]accum.State, 0, room*t.width)})
	}
	p := &t.pages[len(t.pages)-1]
	all, err := t.reduction.appendStates(p.states, e.id)
	if err != nil {
		return nil, err
	}
	states := all[len(p.states):]
	p.entries, p.states, t.width = append(p.entries, e), all, len(states)
	t.count++
	if 2*(t.count-t.visible) > len(t.slots) {
		old := t.slots
		t.slots = make([]slot, 2*len(old))
		for _, s := range old {
			if s.entry != 0 {
				t.place(s)
			}
		}
	}
	t.place(slot{hash, uint32(t.count)})
	t.allowance -= e.id.Size() + len(e.key) + entryOverhead + sizeOf(states)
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
	size, largest := t.arena.Size()+8*len(t.slots)+entryOverhead*t.count, 0
	for i := range t.count {
		_, states := t.entry(i)
		n := sizeOf(states)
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
	var partials rows.Buffer
	var b document.Builder
	t.slots, t.arena = make([]slot, leastSlots), rows.Arena{}
	for i := range t.count {
		e, states := t.entry(i)
		if t.key = append(t.key[:0], e.key...); e.key == nil {
			t.key = document.AppendKey(t.key, e.id, nil)
		}
		d := encodePartial(&b, len(t.key), e.id, states)
		t.key = append(t.key, t.origins[e.origin]...)
		partials.Add(Row{Key: t.key, Doc: d})
		// The table shrinks as the rows grow.
		clear(states)
		if (i+1)%pageSize == 0 {
			t.pages[i/pageSize] = page{}
		}
	}
	t.pages, t.count, t.visible = nil, 0, 0
	return partials.Sorted()
}

// sorted returns all the partial rows, which are valid until close.
func (t *table) sorted() Rows { return t.runs.MergeWith(t.drain()) }

func (t *table) close() { t.runs.Close() }

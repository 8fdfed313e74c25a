package mrengine

import (
	"bytes"
	"context"
	"hash/maphash"
	"unsafe"

	"github.com/tranchedb/tranche/internal/columnar"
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
	origins []origin
	key     []byte
	// recent guesses the entry of an object from a hash of its bytes, which spares encoding its key.
	recent [1024]uint32
	last   uint32 // the entry that was last probed
	drains int    // states that were found before the last drain are no longer the table's

	// Asking every state its size is slow, so that is done only when a cheap
	// overestimate of their growth has used up the allowance.
	allowance int
	step      int
	largest   int // of one group's states, so that its partial row can travel even if the budget has room for more
	runs      rows.Runs
}

// A slot holds a small key whole, so that finding it need not look at the entry.
type slot struct {
	word  uint64
	entry uint32 // its index plus one; zero in an empty slot
	kind  keyKind
}

// A keyKind says what a slot's word is. Equal ids have the same kind and word.
type keyKind uint8

const (
	wholeNumber keyKind = iota
	shortString
	hashOfString // without a collation, so that equal strings have the same bytes
	hashOfKey
)

// A page is pageSize entries, or fewer in the last. Pages let a table grow without copying.
type page struct {
	ids    []document.Value
	keys   [][]byte // as far as the last entry whose kind is hashOfKey
	states []accum.State
}

// An origin is the key that starts a split, and the first entry that the split added.
type origin struct {
	key   []byte
	entry int
}

const (
	leastSlots    = 16
	pageSize      = 1024
	entryOverhead = int(unsafe.Sizeof(document.Value{}))
	keyOverhead   = int(unsafe.Sizeof([]byte{}))
	slotSize      = int(unsafe.Sizeof(slot{}))
	stateOverhead = 16
)

func newTable(ctx context.Context, p *Plan, r reduction) *table {
	budget := p.engine.budget
	return &table{
		ctx: ctx, reduction: r, collation: p.env.Collation, seed: maphash.MakeSeed(),
		slots: make([]slot, leastSlots), allowance: budget.Step(), step: budget.Step(),
		largest: min(valuesLimit(budget)/2, 16<<20), runs: rows.NewRuns(budget),
	}
}

// startSplit says where the next documents come from. If apart, they join no earlier group.
func (t *table) startSplit(firstKey []byte, apart bool) {
	t.origins = append(t.origins, origin{bytes.Clone(firstKey), t.count})
	if apart {
		clear(t.slots)
		t.visible = t.count
	}
}

// wordOf returns what a slot holds for id, or false if that takes encoding its key.
func (t *table) wordOf(id document.Value) (word uint64, kind keyKind, ok bool) {
	if id.Type().Class() != document.ClassString || t.collation != nil {
		n, whole := id.AsInt()
		return uint64(n), wholeNumber, whole
	}
	if word, short := id.Word(); short {
		return word, shortString, true
	}
	return maphash.String(t.seed, id.Str()), hashOfString, true
}

// find returns the states of the group id, which are valid until the next drain.
func (t *table) find(id document.Value) ([]accum.State, error) {
	if word, kind, ok := t.wordOf(id); ok {
		return t.probe(id, word, kind)
	}
	var recent *uint32
	if id.Type() == document.TypeObject && t.count > 0 {
		recent = &t.recent[maphash.Bytes(t.seed, id.Doc())%uint64(len(t.recent))]
		if n := int(*recent); t.visible <= n && n < t.count {
			if p, at := &t.pages[n/pageSize], n%pageSize; p.ids[at].Identical(id) {
				return p.states[at*t.width : (at+1)*t.width], nil
			}
		}
	}
	t.key = document.AppendKey(t.key[:0], id, t.collation)
	states, err := t.probe(id, maphash.Bytes(t.seed, t.key), hashOfKey)
	if recent != nil {
		*recent = t.last
	}
	return states, err
}

func (t *table) probe(id document.Value, word uint64, kind keyKind) ([]accum.State, error) {
	mask := uint64(len(t.slots) - 1)
	for i := columnar.Mix(word) & mask; ; i = (i + 1) & mask {
		s := &t.slots[i]
		if s.entry == 0 {
			return t.insert(s, slot{word, uint32(t.count + 1), kind}, id)
		}
		if s.word == word && s.kind == kind {
			p, at := &t.pages[(s.entry-1)/pageSize], int((s.entry-1)%pageSize)
			if kind < hashOfString || kind == hashOfString && p.ids[at].Str() == id.Str() || kind == hashOfKey && bytes.Equal(p.keys[at], t.key) {
				t.last = s.entry - 1
				return p.states[at*t.width : (at+1)*t.width], nil
			}
		}
	}
}

func (t *table) insert(empty *slot, s slot, id document.Value) ([]accum.State, error) {
	if t.count == len(t.pages)*pageSize {
		room := min(t.count, pageSize) // the first page starts small
		t.pages = append(t.pages, page{ids: make([]document.Value, 0, room), states: make([]accum.State, 0, room*t.width)})
	}
	p, id := &t.pages[len(t.pages)-1], t.arena.Value(id)
	all, err := t.reduction.appendStates(p.states, id)
	if err != nil {
		return nil, err
	}
	states := all[len(p.states):]
	if s.kind == hashOfKey {
		p.keys = append(append(p.keys, make([][]byte, len(p.ids)-len(p.keys))...), t.arena.Copy(t.key))
		t.allowance -= len(t.key) + keyOverhead
	}
	p.ids, p.states, t.width = append(p.ids, id), all, len(states)
	*empty, t.last = s, s.entry-1
	if t.count++; 2*(t.count-t.visible) > len(t.slots) {
		t.growSlots()
	}
	t.allowance -= id.Size() + entryOverhead + 2*slotSize + sizeOf(states)
	return states, nil
}

func (t *table) growSlots() {
	old, factor := t.slots, 2
	if slotSize*len(old) <= t.step { // while it is small, rehashing costs more than spare room does
		factor = 4
	}
	t.slots = make([]slot, factor*len(old))
	mask := uint64(len(t.slots) - 1)
	for _, s := range old {
		if s.entry != 0 {
			i := columnar.Mix(s.word) & mask
			for t.slots[i].entry != 0 {
				i = (i + 1) & mask
			}
			t.slots[i] = s
		}
	}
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
	size, largest := t.arena.Size()+slotSize*len(t.slots)+entryOverhead*t.count, 0
	for _, p := range t.pages {
		size += keyOverhead * cap(p.keys)
		for i := range p.ids {
			n := sizeOf(p.states[i*t.width : (i+1)*t.width])
			size, largest = size+n, max(largest, n)
		}
	}
	if t.runs.Hold(size) && (largest < t.largest || !t.runs.CanSpill()) {
		t.allowance = max(t.step, size/4)
		return nil
	}
	t.allowance = t.step
	return t.runs.Spill(t.ctx, t.drain())
}

// drain empties the table into a stream of sorted partial rows.
func (t *table) drain() Rows {
	var partials rows.Buffer
	var packed []byte
	t.slots, t.arena = make([]slot, leastSlots), rows.Arena{}
	for n, p := range t.pages {
		for i, id := range p.ids {
			for len(t.origins) > 1 && t.origins[1].entry <= n*pageSize+i {
				t.origins = t.origins[1:]
			}
			if i < len(p.keys) && p.keys[i] != nil {
				t.key = append(t.key[:0], p.keys[i]...)
			} else {
				t.key = document.AppendKey(t.key[:0], id, nil)
			}
			states := p.states[i*t.width : (i+1)*t.width]
			packed = appendPartial(packed[:0], len(t.key), id, states)
			t.key = append(t.key, t.origins[0].key...)
			partials.Add(Row{Key: t.key, Doc: packed})
			clear(states) // the table shrinks as the rows grow
		}
		t.pages[n] = page{}
	}
	if last := len(t.origins) - 1; last >= 0 {
		t.origins = []origin{{key: t.origins[last].key}}
	}
	t.pages, t.count, t.visible = nil, 0, 0
	t.drains++
	return partials.Sorted()
}

// sorted returns all the partial rows, which are valid until close.
func (t *table) sorted() Rows { return t.runs.MergeWith(t.drain()) }

func (t *table) close() { t.runs.Close() }

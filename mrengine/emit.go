package mrengine

import (
	"context"

	"github.com/tranchedb/tranche/internal/columnar"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
	"github.com/tranchedb/tranche/internal/script"
)

const (
	// cachedGroups is about how many groups stay in the processor's cache.
	cachedGroups = 32 << 10
	emitBatch    = 64
)

// An emitter folds what map emits into a table. In a large table, each emit
// would wait for memory three times in turn: for its slot, its entry and its
// state. So numbers are held back, and each of those steps is taken for a
// batch of them, which lets the processor wait for many at once.
type emitter struct {
	*script.Mapper
	table   *table
	pending []emitted
	keys    []byte // of pending
	touched uint32 // keeps the reads that warm the cache from being optimized away
}

type emitted struct {
	id, value document.Value
	word      uint64
	kind      keyKind
	state     accum.State
}

func (j job) newMapper(ctx context.Context, t *table) (_ mapper, err error) {
	e := &emitter{table: t}
	e.Mapper, err = j.program.NewMapper(ctx, e.emit)
	return e, err
}

func (e *emitter) emit(id, value document.Value) error {
	const longestKey = 256
	t := e.table
	if t.count-t.visible > cachedGroups && value.Type() == document.TypeDouble && id.Size() <= longestKey {
		if word, kind, ok := t.wordOf(id); ok {
			if start := len(e.keys); kind != wholeNumber {
				e.keys = id.AppendPayload(e.keys)
				id, _ = document.ReadPayload(id.Type(), e.keys[start:])
			} else if id.Type() == document.TypeDecimal {
				id = id.Clone()
			}
			if e.pending = append(e.pending, emitted{id: id, value: value, word: word, kind: kind}); len(e.pending) < emitBatch {
				return nil
			}
			return e.addPending()
		}
	}
	if len(e.pending) > 0 {
		if err := e.addPending(); err != nil {
			return err
		}
	}
	states, err := t.find(nullIfNullish(id))
	if err == nil {
		err = states[0].Add(value)
	}
	if err != nil {
		return err
	}
	return t.grew(value.Size())
}

func (e *emitter) addPending() error {
	t, pending := e.table, e.pending
	e.pending, e.keys = pending[:0], e.keys[:0]
	touched := e.touched
	for i := range pending {
		touched += t.slots[columnar.Mix(pending[i].word)&uint64(len(t.slots)-1)].entry
	}
	e.touched = touched
	for i := range pending {
		p := &pending[i]
		states, err := t.probe(p.id, p.word, p.kind)
		if err != nil {
			return err
		}
		p.state = states[0]
	}
	for i := range pending {
		if err := pending[i].state.Add(pending[i].value); err != nil {
			return err
		}
	}
	return t.grew(8 * len(pending))
}

// Flush implements mapper.
func (e *emitter) Flush() error {
	if err := e.Mapper.Flush(); err != nil {
		return err
	}
	return e.addPending()
}

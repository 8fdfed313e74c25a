package monoid

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// Count checks the argument n of the named operator.
func Count(operator string, n document.Value) (int, error) {
	count, ok := n.AsInt()
	if !ok || count <= 0 {
		return 0, dberr.New(5787908, "%s needs n to be a positive whole number", operator)
	}
	return int(min(count, math.MaxInt32)), nil // MaxSize is reached long before
}

// window keeps n neighbouring values.
type window struct {
	list
	n     int
	slide bool
}

// FirstN keeps the first n values, missing ones as null.
func FirstN(n int, _ document.Collation) State { return &window{n: n} }

// LastN keeps the last n values, missing ones as null.
func LastN(n int, _ document.Collation) State { return &window{n: n, slide: true} }

func (w *window) Add(v document.Value) error {
	if w.count == w.n {
		if !w.slide {
			return nil
		}
		_, w.packed = unpack(w.packed)
		w.count--
	}
	return w.list.Add(orNull(v))
}

func (w *window) Merge(partial document.Value) error { return AddEach(w, partial) }

// ranking keeps the n values with the lowest keys, and of equals the earliest.
// It gathers up to twice as many between sorts.
type ranking struct {
	n       int
	entries []entry
	cutoff  []byte // if not nil, n entries have this key or a lower one
	bytes   int
}

type entry struct {
	key   []byte
	value document.Value
}

func (e entry) size() int { return len(e.key) + e.value.Size() + entryOverhead }

func (r *ranking) offer(key []byte, v document.Value) error {
	if r.cutoff != nil && bytes.Compare(key, r.cutoff) >= 0 {
		return nil
	}
	e := entry{bytes.Clone(key), v.Clone()}
	r.entries, r.bytes = append(r.entries, e), r.bytes+e.size()
	if len(r.entries) >= 2*r.n || r.bytes > MaxSize {
		r.settle()
	}
	return checkSize(r.bytes)
}

func (r *ranking) settle() {
	slices.SortStableFunc(r.entries, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
	if len(r.entries) >= r.n {
		for _, dropped := range r.entries[r.n:] {
			r.bytes -= dropped.size()
		}
		r.entries = slices.Delete(r.entries, r.n, len(r.entries))
		r.cutoff = r.entries[r.n-1].key
	}
}

func (r *ranking) values() []document.Value {
	r.settle()
	values := make([]document.Value, len(r.entries))
	for i, e := range r.entries {
		values[i] = e.value
	}
	return values
}

func (r *ranking) Size() int { return 2*entryOverhead + r.bytes }

type extremes struct {
	ranking
	appendKey func(dst []byte, v document.Value, c document.Collation) []byte
	collation document.Collation
	key       []byte
}

// MinN keeps the n lowest values, lowest first, and ignores null and missing ones.
func MinN(n int, c document.Collation) State {
	return &extremes{ranking: ranking{n: n}, appendKey: document.AppendKey, collation: c}
}

// MaxN keeps the n highest values, highest first, and ignores null and missing ones.
func MaxN(n int, c document.Collation) State {
	return &extremes{ranking: ranking{n: n}, appendKey: document.AppendDescendingKey, collation: c}
}

func (e *extremes) Add(v document.Value) error {
	if v.IsNullish() {
		return nil
	}
	e.key = e.appendKey(e.key[:0], v, e.collation)
	return e.offer(e.key, v)
}

func (e *extremes) Merge(partial document.Value) error { return AddEach(e, partial) }
func (e *extremes) Partial() document.Value            { return document.ArrayOf(e.values()...) }
func (e *extremes) Result() (document.Value, error)    { return e.Partial(), nil }

// Ranker makes the inputs of Ranked states, each in the memory of the last.
type Ranker struct {
	out document.Builder
	key []byte
}

// Input pairs v, or null if it is missing, with the key that ranks it.
func (r *Ranker) Input(key []byte, v document.Value) document.Value {
	r.key = append(append(binary.LittleEndian.AppendUint32(r.key[:0], uint32(len(key))), 0), key...)
	rank, _ := document.ReadPayload(document.TypeBinary, r.key)
	return r.out.ResetArray().Push(rank).Push(v).Value()
}

type ranked struct {
	ranking
	present func(values []document.Value) document.Value
}

// Ranked keeps the n inputs, made by a Ranker, that have the lowest keys. Its
// result is what present makes of their values, lowest key first.
func Ranked(n int, present func(values []document.Value) document.Value) State {
	return &ranked{ranking{n: n}, present}
}

func (r *ranked) Add(input document.Value) error {
	_, key := input.Doc().At(0).Binary()
	return r.offer(key, input.Doc().At(1))
}

func (r *ranked) Partial() document.Value {
	r.settle()
	var ranker Ranker
	out := document.Build().ResetArray()
	for _, e := range r.entries {
		out.Push(ranker.Input(e.key, e.value))
	}
	return out.Value()
}

func (r *ranked) Merge(partial document.Value) error { return AddEach(r, partial) }
func (r *ranked) Result() (document.Value, error)    { return r.present(r.values()), nil }

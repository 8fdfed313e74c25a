package rows

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"slices"
)

// Sorter sorts rows by key, keeping rows with equal keys in the order they came.
// Given rows without keys, it is a buffer that can spill.
type Sorter struct {
	ctx   context.Context
	runs  Runs
	limit int64
	rows  []Row
	arena Arena
	// cutoff is the key of a row that has limit-1 rows before it, once there is one.
	cutoff    []byte
	nextCheck int
}

// NewSorter returns a sorter that keeps the first limit rows, or all if limit is zero.
func NewSorter(ctx context.Context, b *Budget, limit int64) *Sorter {
	return &Sorter{ctx: ctx, runs: NewRuns(b), limit: limit}
}

// Wants reports whether a row with this key could still be in the result.
func (s *Sorter) Wants(key []byte) bool { return s.cutoff == nil || bytes.Compare(key, s.cutoff) < 0 }

// Add adds a copy of row.
func (s *Sorter) Add(row Row) error {
	const rowOverhead = 48 + 16 // a Row and its Position
	const leastTrimmed = 64
	s.keep(row)
	if s.limit > 0 && int64(len(s.rows))-s.limit >= max(s.limit, leastTrimmed) {
		s.trim()
	}
	size := s.arena.Size() + len(s.rows)*rowOverhead
	if size < s.nextCheck {
		return nil
	}
	if s.nextCheck = size + s.runs.budget.Step(); s.runs.Hold(size) {
		return nil
	}
	run := s.inMemory()
	s.rows, s.arena, s.nextCheck = nil, Arena{}, 0
	return s.runs.Spill(s.ctx, run)
}

func (s *Sorter) keep(row Row) {
	s.rows = append(s.rows, Row{s.arena.Copy(row.Key), s.arena.Copy(row.Doc)})
}

// trim drops the rows past the limit. It runs once per limit rows added, which
// costs no more than a heap and lets the rows live in an arena.
func (s *Sorter) trim() {
	all := s.rows
	s.rows, s.arena = make([]Row, 0, len(all)), Arena{}
	for _, p := range orderRows(all)[:s.limit] {
		s.keep(all[p.Index])
	}
	s.cutoff = s.rows[s.limit-1].Key
}

// inMemory returns the rows that have not been spilled, sorted.
func (s *Sorter) inMemory() Rows {
	all, order := s.rows, orderRows(s.rows)
	return New(func() (Row, error) {
		if len(order) == 0 {
			return Row{}, io.EOF
		}
		row := all[order[0].Index]
		order = order[1:]
		return row, nil
	}, func() {})
}

// Sorted returns the result, which is valid until Close. It may be
// called again, but nothing more may be added.
func (s *Sorter) Sorted() Rows { return Slice(s.runs.MergeWith(s.inMemory()), 0, s.limit) }

// Close frees the sorter's memory and files.
func (s *Sorter) Close() { s.runs.Close() }

func orderRows(all []Row) []Position {
	return Order(len(all), func(i int) []byte { return all[i].Key })
}

// Position is one place in a sorted order.
type Position struct {
	abbreviation uint64
	Index        int
}

// Order returns the indexes below n in the order of their keys, equal keys by
// index. Most comparisons look only at a copy of the eight bytes that follow
// the prefix that all keys share, and so never leave the processor's cache.
func Order(n int, key func(int) []byte) []Position {
	if n == 0 {
		return nil
	}
	shared := key(0)
	for i := 1; i < n && len(shared) > 0; i++ {
		if k := key(i); !bytes.HasPrefix(k, shared) {
			same := 0
			for same < len(k) && k[same] == shared[same] {
				same++
			}
			shared = shared[:same]
		}
	}
	order := make([]Position, n)
	for i := range order {
		var head [8]byte
		copy(head[:], key(i)[len(shared):])
		order[i] = Position{binary.BigEndian.Uint64(head[:]), i}
	}
	slices.SortFunc(order, func(a, b Position) int {
		if a.abbreviation != b.abbreviation {
			return cmp.Compare(a.abbreviation, b.abbreviation)
		}
		return cmp.Or(bytes.Compare(key(a.Index), key(b.Index)), a.Index-b.Index)
	})
	return order
}

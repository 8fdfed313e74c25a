package rows

import (
	"bytes"
	"context"
)

// Sorter sorts rows by key, keeping rows with equal keys in the order they came.
// Given rows without keys, it is a list that can spill.
type Sorter struct {
	ctx    context.Context
	runs   Runs
	limit  int64
	buffer Buffer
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
	const leastTrimmed = 64
	s.buffer.Add(row)
	if s.limit > 0 && int64(s.buffer.Len())-s.limit >= max(s.limit, leastTrimmed) {
		s.trim()
	}
	size := s.buffer.Size()
	if size < s.nextCheck {
		return nil
	}
	if s.nextCheck = size + s.runs.budget.Step(); s.runs.Hold(size) {
		return nil
	}
	run := Slice(s.buffer.Sorted(), 0, s.limit)
	s.buffer, s.nextCheck = Buffer{}, 0
	return s.runs.Spill(s.ctx, run)
}

// trim drops the rows past the limit. It runs once per limit rows added, which
// costs no more than a heap and lets the rows lie end to end.
func (s *Sorter) trim() {
	var kept Buffer
	var row Row
	positions, order := s.buffer.order()
	for _, rank := range order[:s.limit] {
		row = s.buffer.at(positions[rank.Index])
		kept.Add(row)
	}
	s.buffer, s.cutoff = kept, append(s.cutoff[:0], row.Key...)
}

// Sorted returns the result, which is valid until Close. It may be called
// again, but nothing more may be added.
func (s *Sorter) Sorted() Rows { return Slice(s.runs.MergeWith(s.buffer.Sorted()), 0, s.limit) }

// Close frees the sorter's memory and files.
func (s *Sorter) Close() { s.runs.Close() }

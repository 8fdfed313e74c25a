package rows

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tranchedb/tranche/internal/document"
)

// file is a store of one file, which can fill up or lose its end.
type file struct {
	data       []byte
	room, lost int
}

var errFull = errors.New("no room")

func (f *file) Create() (SpillFile, error) { return f, nil }
func (f *file) Close() error               { return nil }

func (f *file) Write(p []byte) (int, error) {
	if f.room > 0 && len(f.data)+len(p) > f.room {
		return 0, errFull
	}
	f.data = append(f.data, p...)
	return len(p), nil
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(f.data[:len(f.data)-f.lost]).ReadAt(p, offset)
}

func randomRows(r *rand.Rand, n int) (all []Row) {
	shared := bytes.Repeat([]byte{7}, r.IntN(12))
	for i := range n {
		key := slices.Clone(shared)
		for range r.IntN(12) {
			key = append(key, byte(r.IntN(2)))
		}
		all = append(all, Row{key, document.Build().Int("i", int64(i)).Doc()})
	}
	return all
}

func sortAll(t *testing.T, b *Budget, limit int64, all []Row) (sorted []Row, err error) {
	s := NewSorter(t.Context(), b, limit)
	defer s.Close()
	for _, row := range all {
		if s.Wants(row.Key) {
			if err := s.Add(row); err != nil {
				return nil, err
			}
		}
	}
	err = Each(t.Context(), s.Sorted(), func(row Row) error {
		sorted = append(sorted, Row{bytes.Clone(row.Key), row.Doc.Clone()})
		return nil
	})
	return sorted, err
}

func TestSorterIsAStableSort(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		all := randomRows(r, r.IntN(1500)) // enough runs of one row for three levels
		budget, limit := NewBudget([]int64{1, 4 << 10, 1 << 30}[seed%3], &file{}), []int64{0, 0, 1, 100}[seed%4]
		got, err := sortAll(t, budget, limit, all)
		slices.SortStableFunc(all, func(a, b Row) int { return bytes.Compare(a.Key, b.Key) })
		if limit > 0 {
			all = all[:min(int(limit), len(all))]
		}
		if err != nil || !slices.EqualFunc(got, all, func(a, b Row) bool { return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Doc, b.Doc) }) {
			t.Fatalf("seed %d: wrong rows, with error %v", seed, err)
		}
		if budget.Used() != 0 {
			t.Fatalf("seed %d: %d bytes are still held", seed, budget.Used())
		}
	}
}

func TestBrokenSpillFileIsAnError(t *testing.T) {
	all := randomRows(rand.New(rand.NewPCG(1, 0)), 10)
	if _, err := sortAll(t, NewBudget(1, &file{room: 100}), 0, all); !errors.Is(err, errFull) {
		t.Errorf("with a full disk: got %v", err)
	}
	last := all[len(all)-1]
	for lost := 1; lost <= headerSize+len(last.Key)+len(last.Doc); lost++ {
		if _, err := sortAll(t, NewBudget(1, &file{lost: lost}), 0, all); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("with %d bytes lost: got %v", lost, err)
		}
	}
}

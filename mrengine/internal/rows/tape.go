package rows

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/tranchedb/tranche/internal/keyspace"
)

const (
	tapeBlock = 64 << 10
	// KeyPrefix is how much of a key is enough to find a place among sorted rows.
	KeyPrefix = 256
)

// Tape keeps rows in the order they came, in memory while the budget allows
// and otherwise on disk. Once it is written, any number of goroutines may read it.
type Tape struct {
	account  Account
	file     SpillFile
	blocks   []block
	onDisk   int // how many of the blocks
	size     int64
	inMemory int
}

type block struct {
	first  []byte // up to KeyPrefix bytes of its first key
	rows   []byte // nil on disk
	offset int64
}

// NewTape returns an empty tape.
func NewTape(b *Budget) *Tape { return &Tape{account: b.Account()} }

// Size returns the bytes of the rows.
func (t *Tape) Size() int64 { return t.size }

// Add adds a copy of row.
func (t *Tape) Add(row Row) error {
	n, last := row.Size(), len(t.blocks)-1
	if last < 0 || cap(t.blocks[last].rows)-len(t.blocks[last].rows) < n {
		room := max(n, min(nextBlock(int(min(t.size, 4*tapeBlock))), t.account.budget.Step()))
		if t.inMemory += room; !t.account.Hold(t.inMemory) {
			if err := t.spill(); err != nil {
				return err
			}
			t.inMemory = room
			t.account.Hold(room)
		}
		first := bytes.Clone(row.Key[:min(len(row.Key), KeyPrefix)])
		t.blocks, last = append(t.blocks, block{first, make([]byte, 0, room), t.size}), last+1
	}
	b := &t.blocks[last]
	b.rows = append(append(appendHeader(b.rows, row), row.Key...), row.Doc...)
	t.size += int64(n)
	return nil
}

func (t *Tape) spill() (err error) {
	if t.file == nil {
		if t.file, err = t.account.budget.createFile(); err != nil {
			return err
		}
	}
	for ; t.onDisk < len(t.blocks); t.onDisk++ {
		b := &t.blocks[t.onDisk]
		if _, err := t.file.Write(b.rows); err != nil {
			return fmt.Errorf("spilling: %w", err)
		}
		b.rows = nil
	}
	return nil
}

// end returns the offset at which a block ends.
func (t *Tape) end(i int) int64 {
	if i+1 < len(t.blocks) {
		return t.blocks[i+1].offset
	}
	return t.size
}

// load returns the rows of a block, read into buf if they are on disk.
func (t *Tape) load(i int, buf *[]byte) ([]byte, error) {
	b := t.blocks[i]
	if b.rows != nil {
		return b.rows, nil
	}
	size := int(t.end(i) - b.offset)
	*buf = slices.Grow((*buf)[:0], size)[:size]
	if n, err := t.file.ReadAt(*buf, b.offset); n < size {
		return nil, fmt.Errorf("reading a spill file: %v", err) //nolint:errorlint // io.EOF must not pass for the end of the rows
	}
	return *buf, nil
}

// All returns every row.
func (t *Tape) All() Rows { return &tapeReader{tape: t} }

// Within returns the rows whose keys lie in a range. The keys must have come in order.
func (t *Tape) Within(keys keyspace.Range) Rows {
	start := keys.Start[:min(len(keys.Start), KeyPrefix)]
	later := sort.Search(len(t.blocks), func(i int) bool { return bytes.Compare(t.blocks[i].first, start) >= 0 })
	r, reached := &tapeReader{tape: t, next: max(later-1, 0)}, false
	return New(func() (Row, error) {
		row, err := r.Next()
		for ; err == nil && !reached && bytes.Compare(row.Key, keys.Start) < 0; row, err = r.Next() { //nolint:revive // it skips
		}
		if reached = true; err == nil && bytes.Compare(row.Key, keys.End) >= 0 {
			return Row{}, io.EOF
		}
		return row, err
	}, func() {})
}

// Sample visits at most n evenly spaced rows, each with the bytes from it to the next.
func (t *Tape) Sample(n int, visit func(row Row, bytes int64)) error {
	var buf []byte
	stride := (len(t.blocks) + n - 1) / n
	for i := 0; i < len(t.blocks); i += stride {
		stored, err := t.load(i, &buf)
		if err != nil {
			return err
		}
		row, _ := cutRow(stored)
		visit(row, t.end(i+stride-1)-t.blocks[i].offset)
	}
	return nil
}

// Close frees the tape. A reader that goes on gets its rows or an error.
func (t *Tape) Close() {
	t.account.Release()
	if t.file != nil {
		_ = t.file.Close() // nothing in it is wanted any more
	}
}

type tapeReader struct {
	tape        *Tape
	next        int // block
	unread, buf []byte
}

func (r *tapeReader) Next() (row Row, err error) {
	if len(r.unread) == 0 {
		if r.next == len(r.tape.blocks) {
			return Row{}, io.EOF
		}
		if r.unread, err = r.tape.load(r.next, &r.buf); err != nil {
			return Row{}, err
		}
		r.next++
	}
	row, r.unread = cutRow(r.unread)
	return row, nil
}

func (r *tapeReader) Close() {}

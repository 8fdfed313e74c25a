package rows

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
)

// SpillStore makes temporary files. It is safe for concurrent use.
type SpillStore interface {
	Create() (SpillFile, error)
}

// SpillFile is written from its start. What has been written can be read while
// more is added. Close deletes it.
type SpillFile interface {
	io.Writer
	io.ReaderAt
	io.Closer
}

const (
	// Up to mostFanIn runs of one level are merged into a run of the next, so the
	// buffers of the final merge grow with the logarithm of the input.
	mostFanIn  = 32
	bufferSize = 32 << 10
)

func (b *Budget) createFile() (SpillFile, error) {
	if b.store == nil {
		return nil, dberr.New(dberr.ExceededMemoryLimit,
			"a sort or group needs more than the memory budget of %d bytes, and this server has nowhere to spill", b.limit)
	}
	file, err := b.store.Create()
	if err != nil {
		return nil, fmt.Errorf("creating a spill file: %w", err)
	}
	return file, nil
}

// Runs is the memory account of one sort or group, and the sorted runs that it
// has spilled, oldest first, all in one file.
type Runs struct {
	Account
	file    SpillFile
	size    int64
	runs    []run
	largest int // row
}

type run struct {
	offset, size int64
	level        int
}

// NewRuns returns an empty set of runs.
func NewRuns(b *Budget) Runs { return Runs{Account: b.Account()} }

// CanSpill reports whether there is anywhere to spill.
func (r *Runs) CanSpill() bool { return r.budget.store != nil }

// Spill writes sorted as a run, and records that the holder now has nothing in memory.
func (r *Runs) Spill(ctx context.Context, sorted Rows) error {
	if err := r.write(ctx, sorted, 0); err != nil {
		return err
	}
	r.Release()
	// A merge holds a row of each run, so large rows allow fewer.
	fanIn := int(min(max(r.budget.limit/8/int64(max(r.largest, 1)), 2), mostFanIn))
	for len(r.runs) >= fanIn {
		first := len(r.runs) - fanIn
		level := r.runs[first].level
		if level != r.runs[len(r.runs)-1].level {
			break
		}
		merged := Merge(r.read(r.runs[first:]))
		r.runs = r.runs[:first]
		if err := r.write(ctx, merged, level+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runs) write(ctx context.Context, sorted Rows, level int) error {
	defer sorted.Close()
	if r.file == nil {
		file, err := r.budget.createFile()
		if err != nil {
			return err
		}
		r.file = file
	}
	w, start := bufio.NewWriterSize(r.file, bufferSize), r.size
	var header []byte
	err := Each(ctx, sorted, func(row Row) error {
		header = appendHeader(header[:0], row)
		r.size, r.largest = r.size+int64(row.Size()), max(r.largest, row.Size())
		_, _ = w.Write(header) // a bufio.Writer repeats its first error
		_, _ = w.Write(row.Key)
		_, err := w.Write(row.Doc)
		return err
	})
	if err == nil {
		err = w.Flush()
	}
	if err != nil {
		return fmt.Errorf("spilling: %w", err)
	}
	r.runs = append(r.runs, run{start, r.size - start, level})
	return nil
}

func (r *Runs) read(runs []run) []Rows {
	streams := make([]Rows, len(runs), len(runs)+1)
	for i, run := range runs {
		section := io.NewSectionReader(r.file, run.offset, run.size)
		streams[i] = &runReader{in: bufio.NewReaderSize(section, int(min(run.size, bufferSize))), left: run.size}
	}
	return streams
}

// MergeWith merges the runs with newest, the rows still in memory. The result
// is valid until Close.
func (r *Runs) MergeWith(newest Rows) Rows { return Merge(append(r.read(r.runs), newest)) }

// Close deletes the runs and releases the account.
func (r *Runs) Close() {
	r.Release()
	if r.file != nil {
		_ = r.file.Close() // nothing in it is wanted any more
		r.file, r.size, r.runs = nil, 0, nil
	}
}

type runReader struct {
	in   *bufio.Reader
	left int64
	buf  []byte
}

func (r *runReader) Next() (Row, error) {
	if r.left == 0 {
		return Row{}, io.EOF
	}
	if err := r.fill(headerSize); err != nil {
		return Row{}, err
	}
	key, doc := readHeader(r.buf)
	if err := r.fill(key + doc); err != nil {
		return Row{}, err
	}
	return Row{r.buf[:key], r.buf[key:]}, nil
}

func (r *runReader) fill(n int) error {
	err := io.ErrUnexpectedEOF
	if r.left -= int64(n); r.left >= 0 {
		r.buf = slices.Grow(r.buf[:0], n)[:n]
		if _, err = io.ReadFull(r.in, r.buf); err == nil {
			return nil
		}
	}
	if errors.Is(err, io.EOF) { // a short file must not pass for the end of the rows
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("reading a spill file: %w", err)
}

func (r *runReader) Close() {}

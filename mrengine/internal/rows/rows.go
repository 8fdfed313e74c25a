// Package rows moves, merges, sorts and spills streams of keyed documents
// within a memory budget. It knows nothing of pipelines.
package rows

import (
	"context"
	"errors"
	"io"

	"github.com/tranchedb/tranche/internal/document"
)

// Row is a document and the bytes that order it. It is valid until the next
// row is read from the same stream.
type Row struct {
	Key []byte
	Doc document.Doc
}

// Size returns the bytes that r takes when it is stored.
func (r Row) Size() int { return headerSize + len(r.Key) + len(r.Doc) }

// Rows is a stream of rows. Next returns io.EOF at the end, and must not be
// called after any other error. The owner calls Close once.
type Rows interface {
	Next() (Row, error)
	Close()
}

type funcs struct {
	next    func() (Row, error)
	release func()
}

func (f *funcs) Next() (Row, error) { return f.next() }
func (f *funcs) Close()             { f.release() }

// New returns the stream that the given functions read and close.
func New(next func() (Row, error), release func()) Rows { return &funcs{next, release} }

// Of returns docs as a stream without keys.
func Of(docs ...document.Doc) Rows {
	return New(func() (Row, error) {
		if len(docs) == 0 {
			return Row{}, io.EOF
		}
		row := Row{Doc: docs[0]}
		docs = docs[1:]
		return row, nil
	}, func() {})
}

// Each hands every row of in to visit. It does not close in.
func Each(ctx context.Context, in Rows, visit func(Row) error) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		row, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(row)
		}
		if err != nil {
			return err
		}
	}
}

// After returns the stream that consume makes of the whole of in. The first
// Next calls consume, and then closes in.
func After(in Rows, consume func() (Rows, error)) Rows {
	current, consumed := in, false
	return New(func() (Row, error) {
		if !consumed {
			out, err := consume()
			if err != nil {
				return Row{}, err
			}
			current, consumed = out, true
			in.Close()
		}
		return current.Next()
	}, func() { current.Close() })
}

// Finally returns in, with release called once it is closed.
func Finally(in Rows, release func()) Rows {
	return New(in.Next, func() {
		in.Close()
		release()
	})
}

type slice struct {
	Rows
	skip, left int64
}

// Slice drops the first skip rows of in, and ends after limit more. A zero
// limit is no limit.
func Slice(in Rows, skip, limit int64) Rows {
	if limit == 0 {
		limit = -1
	}
	return &slice{in, skip, limit}
}

func (s *slice) Next() (Row, error) {
	if s.left == 0 {
		return Row{}, io.EOF
	}
	for ; s.skip > 0; s.skip-- {
		if _, err := s.Rows.Next(); err != nil {
			return Row{}, err
		}
	}
	s.left--
	return s.Rows.Next()
}

// Peeker reads a stream with one row of look-ahead.
type Peeker struct {
	in     Rows
	row    Row
	peeked bool
	ended  bool
}

// Peeking returns a Peeker at the start of in.
func Peeking(in Rows) *Peeker { return &Peeker{in: in} }

// Peek returns the same row until Take is called, or false at the end.
func (p *Peeker) Peek() (Row, bool, error) {
	if !p.peeked && !p.ended {
		var err error
		if p.row, err = p.in.Next(); errors.Is(err, io.EOF) {
			p.ended = true
		} else if err != nil {
			return Row{}, false, err
		}
		p.peeked = true
	}
	return p.row, !p.ended, nil
}

// Take consumes the row that Peek returned, which stays valid until the next Peek.
func (p *Peeker) Take() { p.peeked = false }

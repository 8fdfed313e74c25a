package mrengine

import (
	"context"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// A step is an operator that sees one document at a time and remembers none,
// so it can run on any shard. Shards push documents through steps and the
// router pulls them; this file has both.
type step interface {
	operator
	// apply returns what d becomes, or nil if it is dropped.
	apply(d document.Doc) (document.Doc, error)
}

// An expander is a step that can make several documents of one.
type expander interface {
	step
	// more returns the next document made of apply's argument, or nil.
	more() document.Doc
}

// A visitor is handed each document, with the key of the input that it came from.
type visitor = func(key []byte, d document.Doc) error

// push returns the visitor that passes documents through steps to next.
func push(ctx context.Context, steps []stage, next visitor) visitor {
	for i := len(steps) - 1; i >= 0; i-- {
		next = pushOne(ctx, steps[i].operator.(step), next)
	}
	return next
}

func pushOne(ctx context.Context, s step, next visitor) visitor {
	e, expands := s.(expander)
	if !expands {
		return func(key []byte, d document.Doc) error {
			d, err := s.apply(d)
			if err != nil || d == nil {
				return err
			}
			return next(key, d)
		}
	}
	return func(key []byte, d document.Doc) error {
		d, err := e.apply(d)
		for ; err == nil && d != nil; d = e.more() {
			if err = next(key, d); err == nil {
				err = ctx.Err()
			}
		}
		return err
	}
}

// pull returns the rows that s makes of in.
func pull(p *Plan, s step, in Rows) Rows {
	e, expands := s.(expander)
	var row Row
	return rows.New(func() (_ Row, err error) {
		for {
			if err = p.ctx.Err(); err != nil {
				return Row{}, err
			}
			if expands && row.Doc != nil {
				row.Doc = e.more()
			} else if row, err = in.Next(); err == nil {
				row.Doc, err = s.apply(row.Doc)
			}
			if err != nil || row.Doc != nil {
				return row, err
			}
		}
	}, in.Close)
}

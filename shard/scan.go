package shard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
)

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// A visitor is called with each key and document of a scan. Both are valid only during the call.
type visitor = func(key []byte, d document.Doc) error

// pollEvery is how many keys a scan visits between looks at its context.
const pollEvery = 1024

// scan visits the keys of s within ranges, without their prefix.
func (s space) scan(ctx context.Context, r pebble.Reader, ranges keyspace.Set, reverse bool, visit visitor) (err error) {
	if len(ranges) == 0 {
		return nil
	}
	order := slices.All(ranges)
	if reverse {
		order = slices.Backward(ranges)
	}
	var it *pebble.Iterator
	var lower, upper []byte
	steps := 0
	for _, keys := range order {
		lower, upper = append(append(lower[:0], s...), keys.Start...), append(append(upper[:0], s...), keys.End...)
		if it != nil {
			it.SetBounds(lower, upper)
		} else if it, err = r.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper}); err != nil {
			return err
		} else {
			defer it.Close() // its error has been returned below
		}
		var valid bool
		if reverse {
			valid = it.Last()
		} else {
			valid = it.First()
		}
		for valid {
			value, err := it.ValueAndErr()
			if steps++; err == nil && steps%pollEvery == 0 {
				err = ctx.Err()
			}
			if err == nil {
				err = visit(it.Key()[len(s):], value)
			}
			if err != nil {
				return err
			}
			if reverse {
				valid = it.Prev()
			} else {
				valid = it.Next()
			}
		}
		if err := it.Error(); err != nil {
			return err
		}
	}
	return nil
}

// scanPrimary visits the documents of ranges by primary key.
func (c *collection) scanPrimary(ctx context.Context, r pebble.Reader, ranges keyspace.Set, reverse bool, visit visitor) error {
	return c.documents.scan(ctx, r, ranges, reverse, visit)
}

// withDocument calls visit with the document that has the given primary key, if there is one.
func (c *collection) withDocument(r pebble.Reader, key []byte, visit visitor) error {
	value, closer, err := r.Get(c.documents.key(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer closer.Close() // it only releases memory
	return visit(key, value)
}

// document returns a copy of the document that has the given primary key, or nil.
func (c *collection) document(r pebble.Reader, key []byte) (found document.Doc, err error) {
	err = c.withDocument(r, key, func(_ []byte, d document.Doc) error {
		found = d.Clone()
		return nil
	})
	return found, err
}

// scanIndex visits the documents of ranges that have an entry within the
// path's bounds, each once, with the key of that entry and their primary key.
func (c *collection) scanIndex(ctx context.Context, r pebble.Reader, p *path, visit func(entryKey, key []byte, d document.Doc) error) error {
	var seen map[string]struct{}
	if c.isMultikey(p.index.Id) && !p.bounds.Point {
		seen = map[string]struct{}{}
	}
	documents, err := r.NewIter(c.documents.all())
	if err != nil {
		return err
	}
	defer documents.Close() // its error has been returned below
	var wanted []byte
	return indexSpace(c.Id, p.index.Id).scan(ctx, r, p.bounds.Ranges, p.reverse, func(entryKey []byte, value document.Doc) error {
		key := primaryKeyOf(entryKey, value)
		if !p.ranges.Contains(key) {
			return nil
		}
		if seen != nil {
			if _, again := seen[string(key)]; again {
				return nil
			}
			seen[string(key)] = struct{}{}
		}
		// A writer reads the live store, in which the two iterators may differ by a write.
		if wanted = append(append(wanted[:0], c.documents...), key...); !documents.SeekPrefixGE(wanted) {
			return documents.Error()
		}
		d, err := documents.ValueAndErr()
		if err != nil {
			return fmt.Errorf("reading a document of %s: %w", c.Definition.Namespace, err)
		}
		return visit(entryKey, key, d)
	})
}

// untilEnough returns the error of a scan, unless it was ended early on purpose.
func untilEnough(err error) error {
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

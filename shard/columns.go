package shard

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tranchedb/tranche/internal/columnar"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/mrengine"
	"github.com/tranchedb/tranche/shard/internal/colcache"
	"github.com/tranchedb/tranche/shard/internal/segment"
)

// A columnSource gives one task the columns of a view: from the cache where
// they are of the view's version of a segment, and otherwise by decoding them
// and offering them to the cache.
type columnSource struct {
	*view
	scan  *colcache.Scan
	folds bool // as in mrengine.ColumnUse
	inputSizes
}

// A columnSplit is ranges of primary keys, as one input split.
type columnSplit struct {
	pathSplit
	source *columnSource
}

// A columnReader is one scan of a split.
type columnReader struct {
	*columnSource
	ctx     context.Context
	segment func(*mrengine.Segment) error
	visit   visitor
}

// ScanColumns implements mrengine.ColumnSplit.
func (s columnSplit) ScanColumns(ctx context.Context, segment func(*mrengine.Segment) error, visit visitor) (err error) {
	r := columnReader{s.source, ctx, segment, visit}
	for _, left := range s.path.ranges {
		for !left.IsEmpty() {
			if left.Start, err = r.readSome(left); err != nil {
				return err
			}
		}
	}
	return nil
}

// cachedAt returns the latest version of the segment at key, and its frame if it has columns.
func (v *view) cachedAt(key []byte) (segment.Version, *colcache.Frame) {
	version := v.segments.At(key).Version()
	return version, v.columns.Frame(version)
}

func (s *columnSource) hasColumnsAt(key []byte) bool {
	version, frame := s.cachedAt(key)
	columns := make([]*columnar.Column, len(s.scan.Fields))
	return frame != nil && s.scan.Get(version, columns) && !slices.Contains(columns, nil)
}

// shouldDecode spares a job that is run only once any cost of columns.
func (s *columnSource) shouldDecode() bool { return (s.folds || s.scan.Repeats()) && s.scan.HasRoom() }

// readSome reads the start of some keys, and returns how far it came.
func (r columnReader) readSome(keys keyspace.Range) (end []byte, err error) {
	version, frame := r.cachedAt(keys.Start)
	if frame == nil {
		keys.End = r.endOfUncached(keys, version.Keys.End)
		return keys.End, r.divide(keys)
	}
	keys = keys.Intersect(version.Keys)
	columns := make([]*columnar.Column, len(r.scan.Fields))
	switch {
	case !version.In(r.applied) || !keys.Equal(version.Keys) || !r.scan.Get(version, columns):
		err = r.readDocuments(keys, r.visit)
	case !slices.Contains(columns, nil):
		err = r.yield(keys, frame, columns)
	case r.shouldDecode():
		err = r.complete(version, frame, columns)
	default:
		err = r.readDocuments(keys, r.visit)
	}
	return keys.End, err
}

func (r columnReader) readDocuments(keys keyspace.Range, visit visitor) error {
	return r.scanPrimary(r.ctx, r.snapshot, keyspace.Set{keys}, false, visit)
}

// endOfUncached returns where the segments without columns end, from one that
// ends at end. It takes in small ones, or every insert into a full segment would leave a sliver.
func (r columnReader) endOfUncached(keys keyspace.Range, end []byte) []byte {
	const mostSegments = 64 // a reader with a limit may need only the first
	for range mostSegments {
		if !keys.Contains(end) {
			return keys.End
		}
		next, frame := r.cachedAt(end)
		if frame != nil && (frame.Rows >= r.segmentDocs/4 || !keys.Covers(next.Keys)) {
			break
		}
		if end = next.Keys.End; frame != nil {
			break
		}
	}
	return keys.Intersect(keyspace.Range{End: end}).End
}

// divide makes segments of keys that have no columns, for as long as that is worthwhile.
func (r columnReader) divide(keys keyspace.Range) error {
	if !r.shouldDecode() {
		return r.readDocuments(keys, r.visit)
	}
	builder := columnar.NewBuilder(r.scan.Fields)
	defer builder.Close()
	frame, size, part := &colcache.Frame{}, 0, keys
	finish := func() error {
		columns := builder.Finish()
		// A narrow query is no reason to draw boundaries.
		if !part.Equal(keys) || frame.Rows >= r.segmentDocs/16 || size >= r.segmentBytes/16 || r.segments.At(part.Start).Keys.Equal(part) {
			part = keyspace.Range{Start: bytes.Clone(part.Start), End: bytes.Clone(part.End)}
			if version := r.segments.Carve(part).Version(); version.In(r.applied) {
				r.scan.Put(version, frame, columns)
			}
		}
		return r.yieldDecoded(part, frame, columns)
	}
	err := r.readDocuments(keys, func(key []byte, d document.Doc) error {
		if frame != nil && (frame.Rows == r.segmentDocs || size >= r.segmentBytes) {
			part.End = key
			if err := finish(); err != nil {
				return err
			}
			frame, size, part = &colcache.Frame{}, 0, keyspace.Range{Start: bytes.Clone(key), End: keys.End}
			if !r.shouldDecode() {
				frame = nil
			}
		}
		if frame != nil {
			frame.Add(key)
			builder.Add(d)
			if size += len(d); r.folds {
				return nil
			}
		}
		return r.visit(key, d)
	})
	if err != nil || frame == nil {
		return err
	}
	return finish()
}

// complete decodes the columns that a segment lacks.
func (r columnReader) complete(version segment.Version, frame *colcache.Frame, columns []*columnar.Column) error {
	var lacking []string
	for i, c := range columns {
		if c == nil {
			lacking = append(lacking, r.scan.Fields[i])
		}
	}
	builder := columnar.NewBuilder(lacking)
	defer builder.Close()
	err := r.readDocuments(version.Keys, func(key []byte, d document.Doc) error {
		if builder.Add(d); !r.folds {
			return r.visit(key, d)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, c := range builder.Finish() {
		columns[slices.Index(columns, nil)] = c
	}
	r.scan.Put(version, frame, columns)
	return r.yieldDecoded(version.Keys, frame, columns)
}

// yieldDecoded yields new columns, unless the task has been given their documents instead.
func (r columnReader) yieldDecoded(keys keyspace.Range, frame *colcache.Frame, columns []*columnar.Column) error {
	if !r.folds {
		return nil
	}
	return r.yield(keys, frame, columns)
}

func (r columnReader) yield(keys keyspace.Range, frame *colcache.Frame, columns []*columnar.Column) error {
	return r.segment(&mrengine.Segment{
		Start: keys.Start, Rows: frame.Rows, Columns: columns,
		Fetch: func(rows []uint16, visit visitor) error { return r.fetch(keys, frame, rows, visit) },
	})
}

// fetch visits the documents of some rows, stepping to each from the last or from a known key.
func (r columnReader) fetch(keys keyspace.Range, frame *colcache.Frame, rows []uint16, visit visitor) error {
	if len(rows) == 0 {
		return nil
	}
	it, err := r.snapshot.NewIter(r.documents.bounds(keys))
	if err != nil {
		return err
	}
	defer it.Close() // its error has been returned below
	var wanted []byte
	at, valid := -2, false
	for _, row := range rows {
		if marked, key := frame.Mark(int(row)); marked > at+1 {
			wanted = append(append(wanted[:0], r.documents...), key...)
			at, valid = marked, it.SeekGE(wanted)
		}
		for ; valid && at < int(row); at++ {
			valid = it.Next()
		}
		if !valid {
			return cmp.Or(it.Error(), fmt.Errorf("a segment of %s has fewer documents than its columns have rows", r.Definition.Namespace))
		}
		d, err := it.ValueAndErr()
		if err == nil {
			err = visit(it.Key()[len(r.documents):], d)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// explain adds to a path's description, by field, how many documents have a column.
func (v *view) explain(p *path) *document.Builder {
	b := v.collection.explain(p)
	if rows := v.columns.Rows(v.segments); len(rows) > 0 && p.scansForwards() {
		b.OpenObject("cachedColumns")
		for _, field := range slices.Sorted(maps.Keys(rows)) {
			b.Int(field, int64(rows[field]))
		}
		b.End()
	}
	return b
}

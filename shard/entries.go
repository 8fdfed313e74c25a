package shard

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// maxEntryBytes bounds the index entries of one document, and so a log entry.
const maxEntryBytes = 64 << 20

// An entry is one key of one document in one index.
type entry struct {
	index     *catalog.IndexSchema
	key       []byte // the index's id, the index key, the primary key
	primaryAt int
}

// indexKey returns what two entries of a unique index must not share.
func (e entry) indexKey() []byte { return e.key[:e.primaryAt] }

// An indexer derives the entries of documents.
type indexer struct {
	indexes  []*catalog.IndexSchema
	partials []*query.Filter // beside indexes; nil where an index is not partial
	keys     query.Keys
	arena    []byte
	multikey []uint32 // the indexes in which it has met an array
}

func newIndexer(indexes []*catalog.IndexSchema) (*indexer, error) {
	x := &indexer{indexes: indexes, partials: make([]*query.Filter, len(indexes))}
	for i, index := range indexes {
		if index.Partial == nil {
			continue
		}
		var err error
		if x.partials[i], err = query.CompileFilter(index.Partial, &expr.Env{Collation: index.Collation}); err != nil {
			return nil, err
		}
	}
	return x, nil
}

// entries returns the entries of a document in key order, or none if it is
// nil. An index that cannot hold it is skipped, and the first such is the error.
func (x *indexer) entries(key []byte, d document.Doc) (entries []entry, failure error) {
	if d == nil {
		return nil, nil
	}
	size := 0
	for i, index := range x.indexes {
		err := x.deriveKeys(i, d)
		for _, indexKey := range x.keys.List {
			size += len(indexKey) + len(key)
		}
		if err == nil && size > maxEntryBytes {
			err = dberr.New(dberr.BSONObjectTooLarge, "the document's index entries would take more than %d MiB", maxEntryBytes>>20)
		}
		if err != nil {
			if failure == nil {
				failure = err
			}
			continue
		}
		for _, indexKey := range x.keys.List {
			entries = append(entries, x.entry(index, indexKey, key))
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
	return entries, failure
}

func (x *indexer) deriveKeys(i int, d document.Doc) error {
	index := x.indexes[i]
	x.keys.List = x.keys.List[:0]
	if partial := x.partials[i]; partial != nil {
		if matches, err := partial.Match(d); !matches {
			return err
		}
	}
	if err := index.Pattern.IndexKeys(d, &x.keys); err != nil {
		return err
	}
	if index.Sparse && x.keys.AllMissing {
		x.keys.List = x.keys.List[:0]
	}
	if x.keys.Multikey && !slices.Contains(x.multikey, index.Id) {
		x.multikey = append(x.multikey, index.Id)
	}
	return nil
}

func (x *indexer) entry(index *catalog.IndexSchema, indexKey, key []byte) entry {
	size := indexIDSize + len(indexKey) + len(key)
	if cap(x.arena)-len(x.arena) < size {
		x.arena = make([]byte, 0, max(size, min(2*cap(x.arena), 64<<10), 128))
	}
	start := len(x.arena)
	x.arena = append(append(binary.BigEndian.AppendUint32(x.arena, index.Id), indexKey...), key...)
	return entry{index: index, key: slices.Clip(x.arena[start:]), primaryAt: size - len(key)}
}

// difference returns the entries that only old has, and those that only fresh has.
func difference(old, fresh []entry) (removed, added []entry) {
	removed, added = old[:0], fresh[:0]
	for len(old) > 0 && len(fresh) > 0 {
		switch order := bytes.Compare(old[0].key, fresh[0].key); {
		case order < 0:
			removed, old = append(removed, old[0]), old[1:]
		case order > 0:
			added, fresh = append(added, fresh[0]), fresh[1:]
		default:
			old, fresh = old[1:], fresh[1:]
		}
	}
	return append(removed, old...), append(added, fresh...)
}

// duplicateKey is the error for a key of d that index already holds. Programs
// parse its text, so it is worded as MongoDB's is.
func duplicateKey(namespace string, index *catalog.Index, order document.Collation, key []byte, d document.Doc) error {
	var values document.Builder
	var shown []string
	for path, direction := range index.Key().All() {
		appendKey := document.AppendKey
		if direction.IsNumber() && direction.AsDouble() < 0 {
			appendKey = document.AppendDescendingKey
		}
		value := document.Null
		query.DistinctValues(d, path, func(v document.Value) { // find the element of an array that made the key
			if bytes.HasPrefix(key, appendKey(nil, v, order)) {
				value = v
			}
		})
		key = bytes.TrimPrefix(key, appendKey(nil, value, order))
		values.Add(path, value)
		shown = append(shown, fmt.Sprintf("%s: %.200s", path, value))
	}
	return &dberr.Error{
		Code:    dberr.DuplicateKey,
		Message: fmt.Sprintf("E11000 duplicate key error collection: %s index: %s dup key: { %s }", namespace, index.Name(), strings.Join(shown, ", ")),
		Details: document.Build().Object("keyPattern", index.Key()).Object("keyValue", values.Doc()).Doc(),
	}
}

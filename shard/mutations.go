package shard

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
)

// mutations are the packed changes of one log entry to one collection. Each
// is a kind, the size of the document that it replaces, and a row.
type mutations []byte

type mutationKind byte

const (
	mutateDocument mutationKind = 'd'
	mutateIndex    mutationKind = 'i' // derived from the documents
)

// A mutation sets a key within its space, or deletes it if the value is empty.
type mutation struct {
	kind       mutationKind
	key, value []byte
	oldSize    int
}

func (m *mutations) add(kind mutationKind, key, value []byte, oldSize int) {
	*m = rpc.AppendRow(binary.AppendUvarint(append(*m, byte(kind)), uint64(oldSize)), key, value)
}

func (m *mutations) document(key []byte, old, doc document.Doc) {
	m.add(mutateDocument, key, doc, len(old))
}

func (m *mutations) putEntry(e entry) {
	var size [binary.MaxVarintLen32]byte
	m.add(mutateIndex, e.key, binary.AppendUvarint(size[:0], uint64(len(e.key)-e.primaryAt)), 0)
}

func (m *mutations) deleteEntry(e entry) { m.add(mutateIndex, e.key, nil, 0) }

// cut splits the first mutation from the rest.
func (m mutations) cut() (first mutation, rest mutations) {
	oldSize, n := binary.Uvarint(m[1:])
	first = mutation{kind: mutationKind(m[0]), oldSize: int(oldSize)}
	first.key, first.value, rest = rpc.CutRow(m[1+n:])
	return first, rest
}

func (m mutations) all() iter.Seq[mutation] {
	return func(yield func(mutation) bool) {
		for len(m) > 0 {
			var next mutation
			if next, m = m.cut(); !yield(next) {
				return
			}
		}
	}
}

// sorted returns the mutations by kind and key, those of one key in their
// order. Pebble inserts neighbouring keys several times faster than scattered ones.
func (m mutations) sorted() mutations {
	const worthSorting = 4 << 10
	if len(m) < worthSorting {
		return m
	}
	type span struct{ start, key, keyEnd, end uint32 }
	var last []byte
	total, documents, inOrder := 0, 0, true
	for next := range m.all() {
		if total++; next.kind == mutateDocument {
			documents, inOrder, last = documents+1, inOrder && bytes.Compare(last, next.key) <= 0, next.key
		}
	}
	if inOrder && documents == total {
		return m
	}
	documentSpans, entrySpans := make([]span, 0, documents), make([]span, 0, total-documents)
	for rest := m; len(rest) > 0; {
		start := len(m) - len(rest)
		var next mutation
		next, rest = rest.cut()
		end, spans := len(m)-len(rest), &entrySpans
		if next.kind == mutateDocument {
			spans = &documentSpans
		}
		*spans = append(*spans, span{uint32(start), uint32(end - len(next.value) - len(next.key)), uint32(end - len(next.value)), uint32(end)})
	}
	sorted := make(mutations, 0, len(m))
	for _, spans := range [][]span{documentSpans, entrySpans} {
		for _, rank := range keyspace.Order(len(spans), func(i uint32) []byte { return m[spans[i].key:spans[i].keyEnd] }) {
			sorted = append(sorted, m[spans[rank.Index].start:spans[rank.Index].end]...)
		}
	}
	return sorted
}

// countInto adds the effect of a document's mutation to u.
func (m mutation) countInto(u *catalog.Usage) {
	u.Bytes += int64(len(m.value) - m.oldSize)
	u.Docs += int64(min(len(m.value), 1) - min(m.oldSize, 1))
}

func (m mutation) writeTo(b *pebble.Batch, c *collection) error {
	prefix := c.documents
	if m.kind == mutateIndex {
		prefix = c.entries
	}
	var op *pebble.DeferredBatchOp
	if size := len(prefix) + len(m.key); len(m.value) == 0 {
		op = b.DeleteDeferred(size)
	} else {
		op = b.SetDeferred(size, len(m.value))
		copy(op.Value, m.value)
	}
	copy(op.Key[copy(op.Key, prefix):], m.key)
	return op.Finish()
}

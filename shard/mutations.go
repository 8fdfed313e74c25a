package shard

import (
	"encoding/binary"
	"iter"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/document"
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

func (m mutations) all() iter.Seq[mutation] {
	return func(yield func(mutation) bool) {
		for rest := []byte(m); len(rest) > 0; {
			oldSize, n := binary.Uvarint(rest[1:])
			next := mutation{kind: mutationKind(rest[0]), oldSize: int(oldSize)}
			if next.key, next.value, rest = rpc.CutRow(rest[1+n:]); !yield(next) {
				return
			}
		}
	}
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

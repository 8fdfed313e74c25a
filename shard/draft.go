package shard

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

const (
	// draftBytes is the size at which a draft should be committed.
	draftBytes = 1 << 20
	// entryBatchBytes is the same for a draft of index entries alone. The more
	// of them are sorted together, the closer they lie and the faster they go in.
	entryBatchBytes = 2 << 20
)

// errLatched says that a step needs a latch that it cannot have yet. The step
// has staged nothing. Its caller commits the draft, waits and tries again.
var errLatched = errors.New("a key is latched")

// A draft is the next log entry of a writer on the leader. Each document goes
// through three steps:
//
//  1. prepare derives its index entries and latches its keys.
//  2. verify looks for duplicates. It reads after the latches were taken, so
//     what it sees stays true until the entry is applied.
//  3. stage adds the document and its entries to the draft, all or nothing.
//
// A draft reads the live store, not a snapshot, and holds no lock on
// ownership. It lists what it relied on, and applying it checks that.
type draft struct {
	*collection
	server  *Server
	term    replica.Term
	store   *replica.Store
	latches holder
	indexer *indexer

	// reader is the store, or the mirror if later steps must see earlier ones.
	reader pebble.Reader
	mirror *pebble.Batch

	move        uint64 // the move whose data the draft copies, if any
	evaluatedAt uint64
	mutations   mutations
	reliesOn    []keyspace.Range
	records     []*stored.Record
}

// draft starts a draft. The collection must be defined.
func (s *Server) draft(ctx context.Context, id uint64) (*draft, error) {
	term, err := s.member.Lead(ctx)
	if err != nil {
		return nil, err
	}
	d := &draft{server: s, term: term, latches: holder{table: s.latches, collection: id}}
	if d.collection, _ = s.machine.collection(id); !d.isDefined() {
		return nil, errStale
	}
	if d.indexer, err = newIndexer(d.schema.Secondary); err != nil {
		return nil, err
	}
	if d.store, err = s.member.Acquire(); err != nil {
		return nil, err
	}
	d.reader, d.evaluatedAt = d.store.DB, d.gainedAt
	return d, nil
}

// readOwnWrites makes the draft's reads see what it has staged.
func (d *draft) readOwnWrites() {
	d.mirror = d.store.DB.NewIndexedBatch()
	d.reader = d.mirror
}

func (d *draft) close() {
	d.latches.release()
	if d.mirror != nil {
		_ = d.mirror.Close() // it fails only if already closed
	}
	d.store.Release()
}

// latch takes the latch on a key. Unless the draft reads its own writes,
// meeting a key again also has to wait for a commit.
func (d *draft) latch(s space, key []byte, again bool) error {
	if result := d.latches.try(s, key); result == latchBusy || result == latchOwn && !again {
		return errLatched
	}
	return nil
}

// A change replaces one document. Either side may be nil.
type change struct {
	key            []byte
	old, doc       document.Doc
	removed, added []entry
}

func (d *draft) derive(key []byte, old, doc document.Doc) (change, error) {
	before, _ := d.indexer.entries(key, old) // what an index that is being built cannot hold is not in it
	after, err := d.indexer.entries(key, doc)
	c := change{key: key, old: old, doc: doc}
	c.removed, c.added = difference(before, after)
	return c, err
}

// prepare derives a change to a document whose key is latched.
func (d *draft) prepare(key []byte, old, doc document.Doc) (change, error) {
	c, err := d.derive(key, old, doc)
	for _, e := range c.added {
		if err == nil && e.index.Unique {
			err = d.latch(d.entries, e.indexKey(), d.mirror != nil)
		}
	}
	return c, err
}

// A verifier looks for duplicates among the keys that were latched before its first use.
type verifier struct {
	*draft
	it   *pebble.Iterator
	seek []byte
}

func (v *verifier) close() {
	if v.it != nil {
		_ = v.it.Close() // its error has been returned by a seek
	}
}

func (v *verifier) iterator() (err error) {
	if v.it == nil {
		v.it, err = v.reader.NewIter(&pebble.IterOptions{UseL6Filters: true})
	}
	return err
}

// verifyNew refuses a document whose primary key is taken.
func (v *verifier) verifyNew(c change) error {
	if err := v.iterator(); err != nil {
		return err
	}
	if v.seek = append(append(v.seek[:0], v.documents...), c.key...); v.it.SeekPrefixGE(v.seek) {
		id := document.AppendKey(nil, c.doc.Get("_id"), v.schema.Collation)
		return duplicateKey(v.Definition.Namespace, v.Definition.IndexNamed(catalog.IDIndex), v.schema.Collation, id, c.doc)
	}
	if err := v.it.Error(); err != nil {
		return err
	}
	return v.verify(c)
}

// verify refuses a change that gives a unique index a key that another served document has.
func (v *verifier) verify(c change) error {
	for _, e := range c.added {
		if !e.index.Unique {
			continue
		}
		if err := v.iterator(); err != nil {
			return err
		}
		v.seek = append(append(v.seek[:0], v.entries...), e.indexKey()...)
		for valid := v.it.SeekGE(v.seek); valid && bytes.HasPrefix(v.it.Key(), v.seek); valid = v.it.Next() {
			if other := v.it.Key()[len(v.seek):]; !bytes.Equal(other, c.key) && v.served.Contains(other) {
				return duplicateKey(v.Definition.Namespace, e.index.Index, e.index.Collation, e.indexKey()[indexIDSize:], c.doc)
			}
		}
		if err := v.it.Error(); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) stage(c change) error {
	start := len(d.mutations)
	d.mutations.document(c.key, c.old, c.doc)
	d.stageEntries(c)
	if d.mirror != nil {
		for m := range d.mutations[start:].all() {
			if err := m.writeTo(d.mirror, d.collection); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *draft) stageEntries(c change) {
	for _, e := range c.removed {
		d.mutations.deleteEntry(e)
	}
	for _, e := range c.added {
		d.mutations.putEntry(e)
	}
}

// relyOnKey notes that the draft is right only if the shard serves key.
func (d *draft) relyOnKey(key []byte) {
	if last := len(d.reliesOn) - 1; last < 0 || !d.reliesOn[last].Contains(key) {
		d.reliesOn = append(d.reliesOn, d.chunkAt(key).keys)
	}
}

// isDue reports whether the draft must be committed before more is evaluated:
// it is large, or it changes which index bounds are right.
func (d *draft) isDue() bool {
	return len(d.mutations) >= draftBytes ||
		slices.ContainsFunc(d.indexer.multikey, func(index uint32) bool { return !d.isMultikey(index) })
}

// take returns the draft as an entry and empties it. The entry is valid until more is staged.
func (d *draft) take() *stored.Entry {
	write := &stored.Write{
		Mutations: d.mutations.sorted(), Records: d.records, Multikey: d.indexer.multikey,
		Shape: d.Shape, ReliesOn: rpc.RangesOf(keyspace.NewSet(d.reliesOn...)), EvaluatedAt: d.evaluatedAt, Move: d.move,
	}
	d.mutations, d.records, d.reliesOn = d.mutations[:0], nil, d.reliesOn[:0]
	return &stored.Entry{Collection: d.Id, Command: &stored.Entry_Write{Write: write}}
}

// commit replicates the draft, releases its latches and starts it afresh. It
// does not give up when the client does, since the latches must outlast the entry.
func (d *draft) commit() error {
	defer d.latches.release()
	if len(d.mutations) == 0 && len(d.records) == 0 {
		return nil
	}
	err := d.server.member.Propose(d.term, d.take())
	if d.mirror != nil {
		d.mirror.Reset()
	}
	// Catch up with multikey flags. Under a new definition the old shape stays, and the next commit is refused.
	if now, _ := d.server.machine.collection(d.Id); now.Shape != d.Shape && now.schema == d.schema {
		refreshed := *d.collection
		refreshed.Collection = now.Collection
		d.collection = &refreshed
	}
	return err
}

package shard

import (
	"encoding/hex"
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// A rig applies entries to a machine by hand, so that a test decides their order.
type rig struct {
	*testing.T
	*machine
	db         *pebble.DB
	index      uint64
	definition *catalog.Collection
}

const rigCollection = 7

func newRig(t *testing.T) *rig {
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	r := &rig{T: t, machine: newMachine(), db: db, definition: catalog.NewCollection("d.c", nil)}
	r.definition.Id, r.definition.Version = rigCollection, 1
	r.ok(r.Load(db))
	r.ok(r.apply(&stored.Entry{Command: &stored.Entry_Define{Define: &rpc.DefineRequest{Collection: r.definition, Chunks: r.everything()}}}))
	return r
}

func (r *rig) everything() []*catalog.Chunk {
	return []*catalog.Chunk{{Min: r.definition.Lowest(), Max: r.definition.Highest()}}
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) apply(entry *stored.Entry) error {
	entry.Collection = rigCollection
	data, err := entry.MarshalVT()
	r.ok(err)
	r.index++
	b := r.db.NewBatch()
	return r.Apply(replica.Entry{Index: r.index, Data: data}, r.db, b, func() { r.ok(b.Commit(pebble.NoSync)) })
}

func (r *rig) now() *collection {
	c, _ := r.collection(rigCollection)
	return c
}

func keyOf(id int32) []byte { return document.AppendKey(nil, document.Int32(id), nil) }

// evaluate returns the entry that inserts documents, evaluated against the present state.
func (r *rig) evaluate(ids ...int32) *stored.Entry {
	var m mutations
	for _, id := range ids {
		m.document(keyOf(id), nil, document.Build().Add("_id", document.Int32(id)).Doc())
	}
	c := r.now()
	return &stored.Entry{Command: &stored.Entry_Write{Write: &stored.Write{
		Mutations: m, Shape: c.Shape, EvaluatedAt: c.gainedAt, ReliesOn: rpc.RangesOf(keyspace.All()),
	}}}
}

func (r *rig) freeze(move uint64) error {
	return r.apply(&stored.Entry{Command: &stored.Entry_Seal{Seal: &stored.Transfer{Move: move, State: stored.Transfer_FROZEN, Ranges: rpc.RangesOf(keyspace.All())}}})
}

func (r *rig) decide(move uint64, state catalog.Move_State) {
	r.ok(r.apply(&stored.Entry{Command: &stored.Entry_Conclude{Conclude: &catalog.Move{Id: move, State: state}}}))
}

func (r *rig) begin(move uint64) error {
	return r.apply(&stored.Entry{Command: &stored.Entry_Receive{Receive: &rpc.ReceiveRequest{
		Move: &catalog.Move{Id: move, Chunks: r.everything()}, Collection: r.definition,
	}}})
}

func TestAWriteIsRefusedIfItsPremisesChangeBeforeItIsApplied(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){
		"the range is frozen": func(r *rig) { r.ok(r.freeze(1)) },
		"the range has left": func(r *rig) {
			r.ok(r.freeze(1))
			r.decide(1, catalog.Move_COMMITTED)
		},
		"the range has left and come back": func(r *rig) {
			r.ok(r.freeze(1))
			r.decide(1, catalog.Move_COMMITTED)
			r.ok(r.begin(2))
			r.ok(r.apply(&stored.Entry{Command: &stored.Entry_Seal{Seal: &stored.Transfer{Move: 2, State: stored.Transfer_RECEIVED}}}))
			r.decide(2, catalog.Move_COMMITTED)
			r.ok(r.apply(r.evaluate(9)))
		},
		"an index is added": func(r *rig) {
			next := r.definition.CloneVT()
			next.Version++
			next.AddIndex(document.MustParseJSON(`{"key": {"a": 1}, "name": "a"}`))
			r.ok(r.apply(&stored.Entry{Command: &stored.Entry_Define{Define: &rpc.DefineRequest{Collection: next}}}))
		},
		"the collection is dropped": func(r *rig) { r.ok(r.apply(&stored.Entry{Command: &stored.Entry_Retire{Retire: &rpc.Empty{}}})) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			write := r.evaluate(1)
			meanwhile(r)
			if err := r.apply(write); !errors.Is(err, errStale) {
				t.Errorf("the write got %v", err)
			}
			if d, err := r.now().document(r.db, keyOf(1)); d != nil || err != nil {
				t.Errorf("the store holds %s, %v", d, err)
			}
		})
	}
}

func TestAStepOfAMoveThatArrivesAfterItsAbortIsRefused(t *testing.T) {
	r := newRig(t)
	write := r.evaluate(1)
	r.ok(r.freeze(1))
	r.decide(1, catalog.Move_ABORTED)
	r.decide(2, catalog.Move_ABORTED) // before this shard had heard of it
	if r.freeze(1) == nil || r.freeze(2) == nil || r.begin(2) == nil {
		t.Error("a move that is over began again")
	}
	r.ok(r.apply(write))
}

func TestWritesDuringASplitAreCountedOnTheirSide(t *testing.T) {
	r := newRig(t)
	r.ok(r.apply(r.evaluate(1, 2, 11)))
	at := &catalog.Bound{Key: keyOf(10)}
	r.ok(r.apply(&stored.Entry{Command: &stored.Entry_Probe{Probe: &stored.Probe{At: at}}}))
	probe := r.index
	r.ok(r.apply(r.evaluate(3, 12, 13)))
	straddling := r.evaluate(4, 10)
	const size = 14 // of {_id: n}
	r.ok(r.apply(&stored.Entry{Command: &stored.Entry_Split{Split: &stored.Split{Probe: probe, Key: at.Key, Below: &catalog.Usage{Docs: 2, Bytes: 2 * size}}}}))
	r.ok(r.apply(straddling)) // a split invalidates nothing

	for range 2 {
		if len(r.now().chunks) != 2 {
			t.Fatalf("there are %d chunks", len(r.now().chunks))
		}
		for i, ch := range r.now().chunks {
			if usage := ch.state.Load().Usage; usage.Docs != 4 || usage.Bytes != 4*size {
				t.Errorf("chunk %d counts %v, want 4 documents", i, usage)
			}
		}
		r.ok(r.Load(r.db))
	}
}

func TestRetryRecordsExpireByTheirOwnAgeWhereverTheyHaveGone(t *testing.T) {
	r := newRig(t)
	write := r.evaluate()
	write.GetWrite().Records = []*stored.Record{{Session: []byte("old"), Written: 100}, {Session: []byte("new"), Written: 300}}
	r.ok(r.apply(write))
	r.ok(r.apply(&stored.Entry{Command: &stored.Entry_ExpireBefore{ExpireBefore: 200}}))
	for range 2 {
		if ids := r.sessions.ids(); len(ids) != 1 || ids[0] != "new" {
			t.Errorf("the sessions are %q", ids)
		}
		r.ok(r.Load(r.db))
	}
}

func TestTheStoredLayoutIsFrozen(t *testing.T) {
	schema, err := catalog.NewSchema(&catalog.Collection{Key: document.MustParseJSON(`{"k": 1}`), Indexes: []*catalog.Index{
		{Id: 2, Spec: document.MustParseJSON(`{"key": {"a": -1}, "name": "a"}`)},
	}})
	if err != nil {
		t.Fatal(err)
	}
	d := document.MustParseJSON(`{"_id": true, "k": "x", "a": null}`)
	key, _ := schema.AppendPrimaryKey(nil, d)
	x, _ := newIndexer(schema.Secondary)
	entries, _ := x.entries(key, d)
	var m mutations
	m.document(key, d, nil)
	m.putEntry(entries[0])
	for _, test := range []struct {
		what string
		got  []byte
		want string
	}{
		{"a document's key", spaceOf(tagDocument, 7).key(key), "640000000000000007" + "28780000" + "5001"},
		{"an index entry's key", spaceOf(tagIndex, 7).key(entries[0].key), "690000000000000007" + "00000002" + "e7" + "287800005001"},
		{"a retry record's key", recordKey([]byte("id"), 3), "52" + "026964" + "00000003"},
		{"mutations", m, "64" + "17" + "0600" + "287800005001" + "69" + "00" + "0b01" + "00000002e7287800005001" + "06"},
	} {
		if got := hex.EncodeToString(test.got); got != test.want {
			t.Errorf("%s: got %s, want %s", test.what, got, test.want)
		}
	}
}

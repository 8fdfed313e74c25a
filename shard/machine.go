package shard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// errStale refuses an entry whose premises changed between its evaluation and
// its place in the log. This check, not a lock, is what orders writes against
// moves and new definitions.
var errStale = dberr.New(dberr.StaleConfig, "the collection's definition or chunks changed during the operation")

// machine is the shard's replicated state machine. Applying an entry
// evaluates nothing, so all members reach the same bytes.
type machine struct {
	// mu is held for writing around any commit that changes collections. So a
	// Pebble snapshot taken under it matches the collections seen under it.
	mu          sync.RWMutex
	collections map[uint64]*collection
	joined      *rpc.JoinRequest // nil until the shard is added to a cluster
	changed     chan struct{}    // closed and replaced when collections change

	// applied is a log index whose entry, like all before it, has been committed.
	applied atomic.Uint64

	stagedChunks atomic.Pointer[[][]byte] // see regions

	sessions sessions
	watchers watchers
	digests  member.Digests
}

// Digests implements member.Machine.
func (m *machine) Digests() *member.Digests { return &m.digests }

func newMachine() *machine { return &machine{changed: make(chan struct{})} }

// Cluster implements member.Machine.
func (m *machine) Cluster() string { return m.membership().GetCluster() }

func (m *machine) membership() *rpc.JoinRequest {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.joined
}

// collection returns a collection's present state, or nil, and a channel that
// is closed when that may have changed.
func (m *machine) collection(id uint64) (*collection, <-chan struct{}) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.collections[id], m.changed
}

// all returns every collection that has a definition, in order of id.
func (m *machine) all() ([]*collection, <-chan struct{}) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var defined []*collection
	for _, id := range slices.Sorted(maps.Keys(m.collections)) {
		if c := m.collections[id]; c.schema != nil {
			defined = append(defined, c)
		}
	}
	return defined, m.changed
}

// Load implements replica.Machine.
func (m *machine) Load(db pebble.Reader) error {
	var joined *rpc.JoinRequest
	err := member.Each(db, []byte{tagCluster}, func(_ []byte, j *rpc.JoinRequest) error {
		joined = j
		return nil
	})
	chunks := map[uint64][]*chunk{}
	err = errors.Join(err, member.Each(db, []byte{tagChunk}, func(key []byte, state *stored.Chunk) error {
		id := binary.BigEndian.Uint64(key[1:])
		chunks[id] = append(chunks[id], newChunk(state))
		return nil
	}))
	collections := map[uint64]*collection{}
	err = errors.Join(err, m.sessions.load(db), member.Each(db, []byte{tagCollection}, func(_ []byte, state *stored.Collection) (err error) {
		collections[state.Id], err = newCollection(state, chunks[state.Id], nil)
		return err
	}))
	if err != nil {
		return err
	}
	m.publish(func() {
		for _, replaced := range m.collections {
			replaced.segments.Retire()
		}
		m.collections, m.joined = collections, joined
	})
	return nil
}

func (m *machine) publish(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.noteRegions()
	close(m.changed)
	m.changed = make(chan struct{})
}

// An application is the applying of one entry.
type application struct {
	*machine
	entry  replica.Entry
	batch  member.Batch
	commit func()
	// The entry's collection before it. One that the shard has never heard of is empty.
	before *collection
}

// Apply implements replica.Machine.
func (m *machine) Apply(e replica.Entry, _ pebble.Reader, b *pebble.Batch, commit func()) error {
	var entry stored.Entry
	if err := entry.UnmarshalVTUnsafe(e.Data); err != nil {
		panic(fmt.Errorf("log entry %d cannot be read: %w", e.Index, err))
	}
	defer m.applied.Store(e.Index)
	a := application{machine: m, entry: e, batch: member.Batch{Batch: b}, commit: commit}
	if a.before, _ = m.collection(entry.Collection); a.before == nil {
		a.before, _ = newCollection(&stored.Collection{Id: entry.Collection}, nil, nil) // cannot fail without a definition
	}
	switch command := entry.Command.(type) {
	case *stored.Entry_Write:
		return a.write(command.Write)
	case *stored.Entry_Join:
		return a.join(command.Join)
	case *stored.Entry_Define:
		return a.define(command.Define)
	case *stored.Entry_Retire:
		return a.retire()
	case *stored.Entry_Probe:
		return a.probe(command.Probe)
	case *stored.Entry_Split:
		return a.split(command.Split)
	case *stored.Entry_Merge:
		return a.merge(command.Merge.Keys())
	case *stored.Entry_Receive:
		return a.receive(command.Receive)
	case *stored.Entry_Seal:
		return a.seal(command.Seal)
	case *stored.Entry_Conclude:
		return a.conclude(command.Conclude)
	case *stored.Entry_Sweep:
		return a.sweep(command.Sweep)
	case *stored.Entry_ExpireBefore:
		m.sessions.expire(a.batch, command.ExpireBefore, commit)
	case *stored.Entry_Digest:
		m.digests.Take(command.Digest.Token)
	default: // skipping it would make this member differ from the others
		panic(fmt.Errorf("log entry %d was written by a newer version of Tranche", e.Index))
	}
	return nil
}

// replace commits the entry along with the collection's new state and chunks.
func (a application) replace(state *stored.Collection, chunks []*chunk) error {
	after, err := a.store(state, chunks)
	if err == nil {
		a.publish(func() {
			a.commit()
			a.collections[state.Id] = after
		})
	}
	return err
}

// store adds the collection's new state and chunks to the entry's batch.
func (a application) store(state *stored.Collection, chunks []*chunk) (*collection, error) {
	after, err := newCollection(state, chunks, a.before)
	if err != nil {
		return nil, err
	}
	a.batch.Put(spaceOf(tagCollection, state.Id), state)
	old := a.before.chunks
	for _, ch := range chunks {
		for len(old) > 0 && old[0] != ch && bytes.Compare(old[0].keys.Start, ch.keys.Start) <= 0 {
			a.batch.Remove(a.chunkKey(old[0]))
			old = old[1:]
		}
		if len(old) > 0 && old[0] == ch {
			old = old[1:]
		} else {
			a.batch.Put(a.chunkKey(ch), ch.state.Load())
		}
	}
	for _, ch := range old {
		a.batch.Remove(a.chunkKey(ch))
	}
	return after, nil
}

// removeDocuments deletes a range of the collection's documents. Nothing else
// but write changes any, and both stamp segments before the entry is committed.
func (a application) removeDocuments(r keyspace.Range) {
	a.before.segments.StampRange(r, a.entry.Index)
	a.batch.RemoveRange(a.before.documents.bounds(r))
}

func (a application) chunkKey(ch *chunk) []byte {
	return spaceOf(tagChunk, a.before.Id).key(ch.keys.Start)
}

func (a application) join(request *rpc.JoinRequest) error {
	if joined := a.membership(); joined != nil {
		if joined.Cluster != request.Cluster {
			return dberr.New(dberr.IllegalOperation, "the shard belongs to cluster %s and cannot join cluster %s", joined.Cluster, request.Cluster)
		}
		request.ShardId = joined.ShardId
	}
	a.batch.Put([]byte{tagCluster}, request)
	a.publish(func() {
		a.commit()
		a.joined = request
	})
	return nil
}

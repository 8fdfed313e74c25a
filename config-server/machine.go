package configserver

import (
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/config-server/internal/stored"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/internal/replica"
)

// The first bytes of the store's keys, which are part of the stored format.
// An id follows, big-endian, except where noted.
const (
	tagCluster    = 'C' // alone
	tagShard      = 'S' // the name
	tagCollection = 'M'
	tagChunk      = 'N' // the collection's id and the lower bound
	tagMove       = 'V'
	tagChange     = 'X'
	tagEvent      = 'E'
	tagJob        = 'J' // the id, which is text
)

func idKey(tag byte, id uint64) []byte { return binary.BigEndian.AppendUint64([]byte{tag}, id) }

func shardKey(name string) []byte { return append([]byte{tagShard}, name...) }

func jobKey(id string) []byte { return append([]byte{tagJob}, id...) }

func chunkKey(collection uint64, c *catalog.Chunk) []byte {
	return append(idKey(tagChunk, collection), c.Min.Key...)
}

// machine applies edits to the store and to the state in memory. The leader
// has made every decision, so an edit is never refused.
type machine struct {
	state   atomic.Pointer[state]
	digests member.Digests
}

// Cluster implements member.Machine.
func (m *machine) Cluster() string {
	if s := m.state.Load(); s != nil {
		return s.cluster.GetId()
	}
	return ""
}

// Digests implements member.Machine.
func (m *machine) Digests() *member.Digests { return &m.digests }

// Load implements replica.Machine. It reads the store as one edit of the empty catalog.
func (m *machine) Load(db pebble.Reader) error {
	var all stored.Edit
	err := errors.Join(
		loadAll(db, tagShard, &all.Shards),
		loadAll(db, tagCollection, &all.Collections),
		loadAll(db, tagMove, &all.Moves),
		loadAll(db, tagChange, &all.Changes),
		loadAll(db, tagEvent, &all.Events),
		loadAll(db, tagJob, &all.Jobs),
		member.Each(db, []byte{tagCluster}, func(_ []byte, cluster *stored.Cluster) error {
			all.Cluster = cluster
			return nil
		}),
		member.Each(db, []byte{tagChunk}, func(key []byte, c *catalog.Chunk) error {
			id, last := binary.BigEndian.Uint64(key[1:]), len(all.Chunks)-1
			if last < 0 || all.Chunks[last].Collection != id {
				all.Chunks, last = append(all.Chunks, &stored.Chunks{Collection: id}), last+1
			}
			all.Chunks[last].List = append(all.Chunks[last].List, c)
			return nil
		}),
	)
	if err == nil {
		m.state.Store(new(state).edited(&all))
	}
	return err
}

func loadAll[T any, R interface {
	*T
	member.Record
}](db pebble.Reader, tag byte, into *[]R) error {
	return member.Each(db, []byte{tag}, func(_ []byte, r R) error {
		*into = append(*into, r)
		return nil
	})
}

// Apply implements replica.Machine.
func (m *machine) Apply(entry replica.Entry, _ pebble.Reader, batch *pebble.Batch, commit func()) error {
	var e stored.Edit
	member.Must(e.UnmarshalVTUnsafe(entry.Data))
	b, before := member.Batch{Batch: batch}, m.state.Load()
	if e.Cluster != nil {
		b.Put([]byte{tagCluster}, e.Cluster)
	}
	for _, shard := range e.Shards {
		b.Put(shardKey(shard.Name), shard)
	}
	for _, name := range e.DeletedShards {
		b.Remove(shardKey(name))
	}
	for _, job := range e.Jobs {
		b.Put(jobKey(job.Id), job)
	}
	for _, id := range e.DeletedJobs {
		b.Remove(jobKey(id))
	}
	for _, chunks := range e.Chunks {
		old := before.chunks[chunks.Collection]
		for _, c := range chunks.List {
			for _, replaced := range catalog.Overlapping(old, c.Range()) {
				b.Remove(chunkKey(chunks.Collection, replaced))
			}
		}
		for _, c := range chunks.List {
			b.Put(chunkKey(chunks.Collection, c), c)
		}
	}
	for _, id := range e.DeletedCollections {
		for _, c := range before.chunks[id] {
			b.Remove(chunkKey(id, c))
		}
	}
	writeAll(b, tagCollection, e.Collections, e.DeletedCollections)
	writeAll(b, tagMove, e.Moves, e.DeletedMoves)
	writeAll(b, tagChange, e.Changes, e.DeletedChanges)
	writeAll(b, tagEvent, e.Events, nil)
	after := before.edited(&e)
	for _, expired := range before.events[:len(before.events)+len(e.Events)-len(after.events)] {
		b.Remove(idKey(tagEvent, expired.Id))
	}
	commit()
	m.state.Store(after)
	if e.Digest != 0 {
		m.digests.Take(e.Digest)
	}
	return nil
}

func writeAll[R interface {
	member.Record
	GetId() uint64
}](b member.Batch, tag byte, put []R, deleted []uint64) {
	for _, r := range put {
		b.Put(idKey(tag, r.GetId()), r)
	}
	for _, id := range deleted {
		b.Remove(idKey(tag, id))
	}
}

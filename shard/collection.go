package shard

import (
	"slices"
	"sync/atomic"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/segment"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// A collection is what this shard holds of one collection at one point of the
// log. It never changes, except for the counts inside its chunks.
type collection struct {
	*stored.Collection
	schema *catalog.Schema // nil without a definition
	chunks []*chunk        // in key order, those of a transfer included

	served   keyspace.Set // what reads and writes may touch
	awaiting keyspace.Set // what a move is about to decide on
	gainedAt uint64       // the latest log index at which a served range was gained

	documents, entries space
	segments           *segment.Map // the same at every point of the log
}

// A chunk keeps its range for life. A split or a merge makes new chunks.
type chunk struct {
	keys  keyspace.Range
	state atomic.Pointer[stored.Chunk]
}

func newChunk(state *stored.Chunk) *chunk {
	c := &chunk{keys: state.Bounds.Range()}
	c.state.Store(state)
	return c
}

// Range makes chunks searchable by package catalog.
func (c *chunk) Range() keyspace.Range { return c.keys }

// newCollection derives everything from the stored state. It carries on from
// before, the collection's previous state, unless that is nil.
func newCollection(state *stored.Collection, chunks []*chunk, before *collection) (*collection, error) {
	c := &collection{
		Collection: state, chunks: chunks,
		documents: spaceOf(tagDocument, state.Id), entries: spaceOf(tagIndex, state.Id),
	}
	var schema *catalog.Schema
	if before != nil {
		schema, c.segments = before.schema, before.segments
	} else {
		c.segments = segment.NewMap()
	}
	if state.Definition == nil {
		return c, nil
	}
	if c.schema = schema; schema == nil || schema.Version != state.Definition.Version {
		var err error
		if c.schema, err = catalog.NewSchema(state.Definition); err != nil {
			return nil, err
		}
	}
	moving := c.moving()
	if state.Transfer.GetState() != stored.Transfer_INCOMING {
		c.awaiting = moving
	}
	var served []keyspace.Range
	for _, ch := range chunks {
		if !moving.Contains(ch.keys.Start) {
			served = append(served, ch.keys)
			c.gainedAt = max(c.gainedAt, ch.state.Load().Since)
		}
	}
	c.served = keyspace.NewSet(served...)
	return c, nil
}

func (c *collection) moving() keyspace.Set { return rpc.SetOf(c.Transfer.GetRanges()) }

func (c *collection) isMultikey(index uint32) bool { return slices.Contains(c.Multikey, index) }

// chunkAt returns the chunk that holds key, or nil.
func (c *collection) chunkAt(key []byte) *chunk {
	if i := catalog.Find(c.chunks, key); i < len(c.chunks) && c.chunks[i].keys.Contains(key) {
		return c.chunks[i]
	}
	return nil
}

// usage returns what the chunks that overlap ranges hold, and whether the
// ranges are exactly those chunks.
func (c *collection) usage(ranges keyspace.Set) (total *catalog.Usage, exact bool) {
	total, exact = &catalog.Usage{}, true
	var last *chunk
	for _, r := range ranges {
		for _, ch := range catalog.Overlapping(c.chunks, r) {
			exact = exact && r.Covers(ch.keys)
			if ch != last {
				usage := ch.state.Load().Usage
				total.Docs += usage.GetDocs()
				total.Bytes += usage.GetBytes()
			}
			last = ch
		}
	}
	return total, exact
}

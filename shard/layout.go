package shard

import (
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/keyspace"
)

// The layout of a shard's Pebble keys, which is part of the stored format.
// Ids are big-endian.
//
//	C                                       the rpc.JoinRequest that joined the cluster
//	M collection                            stored.Collection
//	N collection lower-bound                stored.Chunk
//	R length session number                 stored.Record
//	d collection primary-key                the document
//	i collection index key primary-key      the length of the primary key
const (
	tagCluster    = 'C'
	tagCollection = 'M'
	tagChunk      = 'N'
	tagRecord     = 'R'
	tagDocument   = 'd'
	tagIndex      = 'i'

	spaceSize   = 1 + 8
	indexIDSize = 4
)

// A space is the prefix of one kind of key of one collection or index.
type space []byte

func spaceOf(tag byte, collection uint64) space {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, spaceSize), tag), collection)
}

func indexSpace(collection uint64, index uint32) space {
	return binary.BigEndian.AppendUint32(spaceOf(tagIndex, collection), index)
}

func (s space) key(key []byte) []byte {
	return append(append(make([]byte, 0, len(s)+len(key)), s...), key...)
}

func (s space) bounds(r keyspace.Range) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: s.key(r.Start), UpperBound: s.key(r.End)}
}

func (s space) all() *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: s, UpperBound: keyspace.PrefixEnd(s)}
}

func recordSpace(session []byte) space {
	return append([]byte{tagRecord, byte(len(session))}, session...)
}

// primaryKeyOf returns the primary key that ends an index entry.
func primaryKeyOf(entryKey, entryValue []byte) []byte {
	size, _ := binary.Uvarint(entryValue)
	return entryKey[len(entryKey)-int(size):]
}

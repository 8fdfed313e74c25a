package rpc

import (
	"encoding/binary"

	"github.com/tranchedb/tranche/internal/keyspace"
)

// AppendRow packs a key and a value after the rows in dst.
func AppendRow(dst, key, value []byte) []byte {
	// Past a few kilobytes append grows by only a quarter, and would copy a megabyte of rows five times.
	if need := len(key) + len(value) + 4*binary.MaxVarintLen32; cap(dst)-len(dst) < need {
		dst = append(make([]byte, 0, 2*len(dst)+need), dst...)
	}
	dst = binary.AppendUvarint(dst, uint64(len(key)))
	dst = binary.AppendUvarint(dst, uint64(len(value)))
	return append(append(dst, key...), value...)
}

// CutRow splits the first of some packed rows from the rest.
func CutRow(rows []byte) (key, value, rest []byte) {
	keySize, n := binary.Uvarint(rows)
	valueSize, m := binary.Uvarint(rows[n:])
	rows = rows[n+m:]
	end := keySize + valueSize
	return rows[:keySize:keySize], rows[keySize:end:end], rows[end:]
}

// RangeOf returns r for the wire.
func RangeOf(r keyspace.Range) *Range { return &Range{Start: r.Start, End: r.End} }

// Keys returns the range that r carries.
func (r *Range) Keys() keyspace.Range { return keyspace.Range{Start: r.GetStart(), End: r.GetEnd()} }

// RangesOf returns set for the wire.
func RangesOf(set keyspace.Set) []*Range {
	ranges := make([]*Range, len(set))
	for i, r := range set {
		ranges[i] = RangeOf(r)
	}
	return ranges
}

// SetOf returns the set that RangesOf was given.
func SetOf(ranges []*Range) keyspace.Set {
	set := make(keyspace.Set, len(ranges))
	for i, r := range ranges {
		set[i] = r.Keys()
	}
	return set
}

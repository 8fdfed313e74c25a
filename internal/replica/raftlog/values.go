package raftlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// ErrNotFound reports a value that was never set. Raft recognises it by its text.
var ErrNotFound = errors.New("not found")

// values is the raft.StableStore.
type values struct{ db *pebble.DB }

func valueKey(name []byte) []byte { return append([]byte{valuePrefix}, name...) }

// Set durably stores a value.
func (v values) Set(name, value []byte) error { return v.db.Set(valueKey(name), value, pebble.Sync) }

// Get returns a value, or ErrNotFound.
func (v values) Get(name []byte) ([]byte, error) {
	value, closer, err := v.db.Get(valueKey(name))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

// SetUint64 durably stores a number.
func (v values) SetUint64(name []byte, n uint64) error {
	return v.Set(name, binary.BigEndian.AppendUint64(nil, n))
}

// GetUint64 returns a number, or ErrNotFound.
func (v values) GetUint64(name []byte) (uint64, error) {
	value, err := v.Get(name)
	if err != nil {
		return 0, err
	}
	if len(value) != 8 {
		return 0, fmt.Errorf("value %q of the Raft log is damaged", name)
	}
	return binary.BigEndian.Uint64(value), nil
}

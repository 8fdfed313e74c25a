package member

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/keyspace"
)

// Record is a protobuf message that is stored or replicated.
type Record interface {
	MarshalVT() ([]byte, error)
	UnmarshalVTUnsafe([]byte) error
}

// Must stops a member that cannot apply an entry. Carrying on would make it
// differ from the others, whereas a restart applies the entry again.
func Must(err error) {
	if err != nil {
		panic(fmt.Errorf("applying a log entry: %w", err))
	}
}

// Batch collects the effects of an entry.
type Batch struct{ *pebble.Batch }

// Put stores a record.
func (b Batch) Put(key []byte, r Record) {
	value, err := r.MarshalVT()
	Must(err)
	Must(b.Set(key, value, nil))
}

// Remove deletes a key.
func (b Batch) Remove(key []byte) { Must(b.Delete(key, nil)) }

// RemoveRange deletes the keys between two bounds. Open snapshots keep them.
func (b Batch) RemoveRange(bounds *pebble.IterOptions) {
	Must(b.DeleteRange(bounds.LowerBound, bounds.UpperBound, nil))
}

// Get reads the record at key into r.
func Get(db pebble.Reader, key []byte, r Record) error {
	value, closer, err := db.Get(key)
	if err != nil {
		return fmt.Errorf("reading the record at %q: %w", key, err)
	}
	return errors.Join(r.UnmarshalVTUnsafe(bytes.Clone(value)), closer.Close())
}

// Each visits the records whose keys start with prefix. The records may be kept.
func Each[T any, R interface {
	*T
	Record
}](db pebble.Reader, prefix []byte, visit func(key []byte, r R) error) error {
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: keyspace.PrefixEnd(prefix)})
	if err != nil {
		return err
	}
	for valid := it.First(); valid && err == nil; valid = it.Next() {
		r := R(new(T))
		if err = r.UnmarshalVTUnsafe(bytes.Clone(it.Value())); err != nil {
			err = fmt.Errorf("reading the record at %q: %w", it.Key(), err)
		} else {
			err = visit(it.Key(), r)
		}
	}
	return errors.Join(err, it.Close())
}

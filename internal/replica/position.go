package replica

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

// The keys that a member keeps among its machine's.
var (
	appliedKey    = []byte("\x00applied")
	membershipKey = []byte("\x00membership")
)

// position is how far into the log a state is. It is written in the same batch
// as each entry's effects, so any state that Pebble recovers or checkpoints is
// a Raft snapshot that carries its own metadata.
type position struct {
	index, term uint64
	time        Timestamp
	membership  *membership
}

const appliedSize = 3 * 8

// membership is a configuration with the index of the entry that made it.
type membership struct {
	raft.Configuration
	index uint64
}

func (p *position) writeApplied(b *pebble.Batch) error {
	op := b.SetDeferred(len(appliedKey), appliedSize)
	copy(op.Key, appliedKey)
	binary.BigEndian.PutUint64(op.Value, p.index)
	binary.BigEndian.PutUint64(op.Value[8:], p.term)
	binary.BigEndian.PutUint64(op.Value[16:], uint64(p.time))
	return op.Finish()
}

func (m *membership) write(b *pebble.Batch) error {
	value := binary.BigEndian.AppendUint64(nil, m.index)
	return b.Set(membershipKey, append(value, raft.EncodeConfiguration(m.Configuration)...), nil)
}

func readPosition(db pebble.Reader) (position, error) {
	p := position{membership: &membership{}}
	err := readRecord(db, appliedKey, appliedSize, func(v []byte) {
		p.index = binary.BigEndian.Uint64(v)
		p.term = binary.BigEndian.Uint64(v[8:])
		p.time = Timestamp(binary.BigEndian.Uint64(v[16:]))
	})
	if err != nil {
		return p, err
	}
	err = readRecord(db, membershipKey, 8, func(v []byte) {
		p.membership = &membership{raft.DecodeConfiguration(v[8:]), binary.BigEndian.Uint64(v)}
	})
	return p, err
}

// readRecord hands decode the value of key, if there is one.
func readRecord(db pebble.Reader, key []byte, minSize int, decode func([]byte)) error {
	value, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	defer closer.Close()
	if len(value) < minSize {
		return errors.New("the record of the last applied entry is damaged")
	}
	decode(value)
	return nil
}

func (p *position) snapshotMeta(id string) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version:            raft.SnapshotVersionMax,
		ID:                 id,
		Index:              p.index,
		Term:               p.term,
		Configuration:      p.membership.Configuration,
		ConfigurationIndex: p.membership.index,
	}
}

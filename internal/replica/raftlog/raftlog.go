// Package raftlog keeps a member's Raft log, and the few values that must be
// as durable as it, in a Pebble database of their own.
//
// The entries are contiguous, and every write is synced before it returns.
package raftlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
)

// An entry is stored as 'e' index -> type term data, a value as 'v' name -> value.
const (
	entryPrefix = 'e'
	valuePrefix = 'v'
	keySize     = 1 + 8
	headerSize  = 1 + 8
)

// cachedEntries covers what a follower that keeps up can lack. Truncation
// empties the cache, which bounds it in bytes too.
const cachedEntries = 256

// Log is a raft.LogStore and a raft.StableStore.
type Log struct {
	*raft.LogCache
	values
	disk *entries
}

// Open opens or creates the log in dir.
func Open(fs vfs.FS, dir string, logger pebble.Logger) (*Log, error) {
	db, err := pebble.Open(dir, options(fs, logger))
	if err != nil {
		return nil, err
	}
	disk := &entries{db: db, batch: db.NewBatch(pebble.WithMaxRetainedSizeBytes(4 << 20))}
	if err := disk.loadBounds(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	cache, err := raft.NewLogCache(cachedEntries, disk)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Log{LogCache: cache, values: values{db}, disk: disk}, nil
}

// options suit a queue: entries arrive in key order, are seldom read, and
// leave as whole tables. Compacting them would be wasted work,
// so the thresholds are high enough to be only a backstop.
func options(fs vfs.FS, logger pebble.Logger) *pebble.Options {
	o := &pebble.Options{
		FS:                          fs,
		Logger:                      logger,
		FormatMajorVersion:          pebble.FormatValueSeparation,
		CacheSize:                   1 << 20,
		MemTableSize:                8 << 20,
		MemTableStopWritesThreshold: 4,
		L0CompactionThreshold:       32,
		L0StopWritesThreshold:       1000,
		FlushSplitBytes:             math.MaxInt64,
		MaxManifestFileSize:         1 << 20,
	}
	o.TargetFileSizes[0] = 64 << 20
	o.Levels[0].BlockSize = 32 << 10
	o.Experimental.ReadSamplingMultiplier = -1
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return o
}

// Close closes the database.
func (l *Log) Close() error {
	l.disk.open.Lock()
	defer l.disk.open.Unlock()
	l.disk.closed = true
	return l.disk.db.Close()
}

// Bounds returns the first and last index, or zeros if the log is empty.
func (l *Log) Bounds() (first, last uint64) { return l.disk.bounds() }

// Size estimates the bytes that the entries took when the log was opened.
func (l *Log) Size() (uint64, error) {
	return l.disk.db.EstimateDiskUsage(entryKey(0), entryKey(math.MaxUint64))
}

// Has reports whether the log holds the given entry.
func (l *Log) Has(index, term uint64) (bool, error) {
	var e raft.Log
	err := l.GetLog(index, &e)
	if errors.Is(err, raft.ErrLogNotFound) {
		return false, nil
	}
	return e.Term == term, err
}

// TruncateBefore deletes the entries below index.
func (l *Log) TruncateBefore(index uint64) error {
	if first, _ := l.Bounds(); first == 0 || index <= first {
		return nil
	}
	return l.DeleteRange(0, index-1)
}

// Anchor makes the log agree with a state whose last applied entry is the
// given one. If the log lacks that entry, as after a snapshot, it now starts
// with a stand-in against which Raft can match the leader's next entry. The
// stand-in is never sent on, since sending an entry takes its predecessor.
//
// Entries after the stand-in are stale, yet they stay: Raft remembers its last
// index, and stalls unless it finds them there to delete as conflicts.
func (l *Log) Anchor(index, term uint64) error {
	if has, err := l.Has(index, term); has || err != nil {
		return err
	}
	if err := l.DeleteRange(0, index); err != nil {
		return err
	}
	return l.StoreLog(&raft.Log{Index: index, Term: term, Type: raft.LogNoop})
}

// entries is the log beneath the cache.
type entries struct {
	// batch is reused, since fresh memory for a large entry costs more than copying it.
	appending sync.Mutex
	batch     *pebble.Batch

	db *pebble.DB

	mu          sync.Mutex
	first, last uint64

	// Raft reads an entry for its metrics on a goroutine that it does not wait for.
	open   sync.RWMutex
	closed bool
}

func entryKey(index uint64) []byte { return putKey(make([]byte, keySize), index) }

func putKey(key []byte, index uint64) []byte {
	key[0] = entryPrefix
	binary.BigEndian.PutUint64(key[1:], index)
	return key
}

func (s *entries) loadBounds() error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: entryKey(0), UpperBound: entryKey(math.MaxUint64)})
	if err != nil {
		return err
	}
	if it.First() {
		s.first = binary.BigEndian.Uint64(it.Key()[1:])
	}
	if it.Error() == nil && it.Last() {
		s.last = binary.BigEndian.Uint64(it.Key()[1:])
	}
	return it.Close()
}

func (s *entries) bounds() (first, last uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.first, s.last
}

func (s *entries) FirstIndex() (uint64, error) {
	first, _ := s.bounds()
	return first, nil
}

func (s *entries) LastIndex() (uint64, error) {
	_, last := s.bounds()
	return last, nil
}

func (s *entries) GetLog(index uint64, e *raft.Log) error {
	s.open.RLock()
	defer s.open.RUnlock()
	if s.closed {
		return pebble.ErrClosed
	}
	value, closer, err := s.db.Get(entryKey(index))
	if errors.Is(err, pebble.ErrNotFound) {
		return raft.ErrLogNotFound
	}
	if err != nil {
		return err
	}
	defer closer.Close()
	if len(value) < headerSize {
		return fmt.Errorf("entry %d of the Raft log is damaged", index)
	}
	*e = raft.Log{
		Index: index,
		Type:  raft.LogType(value[0]),
		Term:  binary.BigEndian.Uint64(value[1:]),
		Data:  bytes.Clone(value[headerSize:]),
	}
	return nil
}

func (s *entries) StoreLog(e *raft.Log) error { return s.StoreLogs([]*raft.Log{e}) }

func (s *entries) StoreLogs(logs []*raft.Log) error {
	s.appending.Lock()
	defer s.appending.Unlock()
	b := s.batch
	defer b.Reset()
	for _, e := range logs {
		op := b.SetDeferred(keySize, headerSize+len(e.Data))
		putKey(op.Key, e.Index)
		op.Value[0] = byte(e.Type)
		binary.BigEndian.PutUint64(op.Value[1:], e.Term)
		copy(op.Value[headerSize:], e.Data)
		if err := op.Finish(); err != nil {
			return err
		}
	}

	if err := b.Commit(pebble.Sync); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first == 0 || logs[0].Index < s.first {
		s.first = logs[0].Index
	}
	s.last = max(s.last, logs[len(logs)-1].Index)
	return nil
}

// DeleteRange deletes a prefix or a suffix of the log, bounds included.
//
// A prefix is excised, which drops its tables unread. A range deletion would
// leave them until a compaction, as Pebble looks for covered tables only below
// level 0. Excising is safe here: there are no snapshots and no unsynced writes.
func (s *entries) DeleteRange(from, to uint64) error {
	s.mu.Lock()
	switch {
	case from <= s.first && to >= s.last:
		s.first, s.last = 0, 0
	case from <= s.first:
		s.first = max(s.first, to+1)
	default:
		s.last = min(s.last, from-1)
	}
	s.mu.Unlock()
	if from == 0 {
		return s.db.Excise(context.Background(), pebble.KeyRange{Start: entryKey(0), End: entryKey(to + 1)})
	}
	return s.db.DeleteRange(entryKey(from), entryKey(to+1), pebble.Sync)
}

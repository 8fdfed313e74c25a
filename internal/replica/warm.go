package replica

import (
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/keyspace"
)

// warmPause is how long a member must have applied nothing to count as idle.
const warmPause = 250 * time.Millisecond

// worthFlushing is the bytes of entries after which an idle member flushes.
const worthFlushing = 4 << 20

// warmCache keeps what has just been written in memory. Pebble writes tables
// past its cache, so data that was in a memtable would have to be read and
// decompressed again by whichever query came first. An idle member does that
// ahead of time, while the cache has room that nothing else wants.
//
// It first flushes a large memtable, in which a seek takes several times as
// long as in a cached table.
func (g *Group) warmCache() {
	var warmed pebble.TableNum // tables up to this one are warm, or older than this process
	var current *Store
	var quietAt, writes uint64
	for sleep(g.ctx, warmPause); g.ctx.Err() == nil; sleep(g.ctx, warmPause) {
		applied, written := g.applier.applied.Load(), g.tablesWritten.Load()
		if applied != quietAt || written == writes && current != nil && g.unflushed.Load() < worthFlushing {
			quietAt = applied
			continue
		}
		store, err := g.Acquire()
		if err != nil {
			return
		}
		if g.unflushed.Load() >= worthFlushing {
			g.unflushed.Store(0)
			_ = store.flush(g.ctx) // it fails only as the group closes
			written = g.tablesWritten.Load()
		}
		fresh, newest, err := tablesAfter(store.DB, warmed)
		if err == nil && store == current {
			err = g.readThrough(store.DB, fresh, applied)
		}
		if store.Release(); err == nil {
			current, warmed, writes = store, newest, written
		} else if !errors.Is(err, errBusy) {
			g.config.Logger.Warn("cannot warm the cache", "error", err)
			writes = written
		}
	}
}

// tablesAfter returns the keys that the tables newer than a given one span, and the newest table.
func tablesAfter(db *pebble.DB, after pebble.TableNum) (keys keyspace.Set, newest pebble.TableNum, err error) {
	levels, err := db.SSTables()
	var ranges []keyspace.Range
	for _, level := range levels {
		for _, table := range level {
			if newest = max(newest, table.FileNum); table.FileNum > after {
				ranges = append(ranges, keyspace.Range{Start: table.Smallest.UserKey, End: keyspace.PrefixEnd(table.Largest.UserKey)})
			}
		}
	}
	return keyspace.NewSet(ranges...), newest, err
}

var errBusy = errors.New("the member is no longer idle")

func (g *Group) readThrough(db *pebble.DB, keys keyspace.Set, applied uint64) error {
	const lookEvery = 1 << 14
	cache := g.config.Cache
	for _, r := range keys {
		it, err := db.NewIter(&pebble.IterOptions{LowerBound: r.Start, UpperBound: r.End})
		if err != nil {
			return err
		}
		for n, valid := 0, it.First(); valid; n, valid = n+1, it.Next() {
			switch {
			case n%lookEvery != 0:
			case g.ctx.Err() != nil || g.applier.applied.Load() != applied:
				return errors.Join(errBusy, it.Close())
			case cache.Size() > cache.MaxSize()/4*3-2*int64(g.config.MemTableSize): // memtables are charged to it too
				return it.Close()
			}
		}
		if err := it.Close(); err != nil {
			return err
		}
	}
	return nil
}

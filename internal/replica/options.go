package replica

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

const (
	defaultCacheSize    = 128 << 20
	defaultMemTableSize = 32 << 20
	defaultBlockSize    = 16 << 10
)

// stateOptions configures the Pebble database that holds a machine's state.
func stateOptions(c *Config) *pebble.Options {
	o := &pebble.Options{
		FS:     c.FS,
		Logger: newPebbleLogger(c.Logger),
		// Named, so that upgrading the library does not upgrade the files.
		FormatMajorVersion: pebble.FormatValueSeparation,
		// The Raft log is the write-ahead log. Whatever needs the state on disk flushes it.
		DisableWAL: true,

		Cache:                       c.Cache,
		CacheSize:                   defaultCacheSize,
		MemTableSize:                cmp.Or(c.MemTableSize, defaultMemTableSize),
		MemTableStopWritesThreshold: 4,
		L0CompactionThreshold:       4,
		L0StopWritesThreshold:       48,
		FlushDelayDeleteRange:       10 * time.Second, // or an idle member would keep what was dropped
		LBaseMaxBytes:               256 << 20,
		CompactionConcurrencyRange:  func() (int, int) { return 1, 3 },
	}
	// Jobs read everything, so reads say nothing about what is worth compacting.
	o.Experimental.ReadSamplingMultiplier = -1
	o.Experimental.SpanPolicyFunc = func(start []byte) (policy pebble.SpanPolicy, end []byte, err error) {
		if c.Regions != nil {
			regions := c.Regions()
			if i := slices.IndexFunc(regions, func(region []byte) bool { return bytes.Compare(start, region) < 0 }); i >= 0 {
				end = regions[i]
			}
		}
		return policy, end, nil
	}
	o.TargetFileSizes[0] = 8 << 20
	// Deeper levels inherit these. The default comparer makes filters cover whole keys.
	o.Levels[0] = pebble.LevelOptions{
		BlockSize:      cmp.Or(c.BlockSize, defaultBlockSize),
		IndexBlockSize: 256 << 10,
		FilterPolicy:   bloom.FilterPolicy(10),
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	return o
}

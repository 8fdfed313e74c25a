package shard

import (
	"bytes"
	"slices"
)

// regions returns the keys at which Pebble starts a new table: those of
// documents, of index entries, and of each chunk of a job's staged output.
// Reducers fill several chunks at once, each in order. Kept apart, their tables
// overlap nothing, and are never rewritten.
//
// Flushes call it, for which a holder of the machine's lock may be waiting.
func (m *machine) regions() [][]byte {
	var staged [][]byte
	if p := m.stagedChunks.Load(); p != nil {
		staged = *p
	}
	return slices.Concat([][]byte{{tagDocument}}, staged, [][]byte{{tagIndex}})
}

// noteRegions is called under the lock.
func (m *machine) noteRegions() {
	var starts [][]byte
	for _, c := range m.collections {
		if c.Definition != nil && c.Definition.Staged() {
			for _, ch := range c.chunks {
				starts = append(starts, c.documents.key(ch.keys.Start))
			}
		}
	}
	slices.SortFunc(starts, bytes.Compare)
	m.stagedChunks.Store(&starts)
}

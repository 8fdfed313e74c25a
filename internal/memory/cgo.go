//go:build cgo

package memory

// With cgo, Pebble takes its cache and memtables from C, where the collector does not count them.
const storageIsOffHeap = true

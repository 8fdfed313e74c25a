//go:build !cgo

package memory

// offHeap returns what storage takes that the collector does not count.
func offHeap(int64) int64 { return 0 }

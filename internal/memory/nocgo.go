//go:build !cgo

package memory

const storageIsOffHeap = false

//go:build !linux

package background

// Enter gives the calling goroutine a thread of low priority, on Linux.
func Enter() {}

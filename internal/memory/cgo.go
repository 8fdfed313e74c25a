//go:build cgo

package memory

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void share(void) {
	mallopt(M_ARENA_MAX, 2);
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
}
#else
static void share(void) {}
#endif
*/
import "C"

// offHeap returns what storage takes that the collector does not count. With
// cgo, Pebble gets its cache and memtables from C.
func offHeap(storage int64) int64 {
	// By default glibc keeps what a thread frees for that thread, large blocks
	// too, and a cache that all threads fill comes to take twice its size.
	C.share()
	return storage + storage/2
}

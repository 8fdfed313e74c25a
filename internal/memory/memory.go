// Package memory fits a server into its machine, and Go's heap into the server's budget.
package memory

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Machine returns the memory of the machine, or of the process's container if that has less.
func Machine() int64 {
	const unknown = 4 << 30
	total, err := memlimit.FromSystem()
	if err != nil {
		total = unknown
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return int64(total)
}

// Budget has the garbage collector keep the process within one and a half
// times budget, of which storage is Pebble's. GOGC or GOMEMLIMIT overrules it.
func Budget(budget, storage int64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetMemoryLimit(budget + budget/2 - offHeap(storage))
	pace(min(max(budget/16, 32<<20), 64<<20), 0)
}

// pace lets the heap grow by half between collections, but by room at least:
// a server's live heap is often tiny, and would be collected all the time.
// It calls itself again after each collection.
func pace(room int64, percent int) {
	const leastHeap = 4 << 20 // below which the runtime scales nothing
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	wanted := int(max(50, 100*room/max(int64(live[0].Value.Uint64()), leastHeap)))
	if wanted > percent*5/4 || wanted < percent*3/4 { // a change stops the world
		percent = wanted
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), func(percent int) { pace(room, percent) }, percent)
}

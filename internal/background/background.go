// Package background lets requests overtake the jobs that keep every core busy.
//
// Two schedulers stand in a request's way. Go looks at the network only from an
// idle P, or else every 10 ms, so Reserve adds Ps that no job uses. And the
// kernel makes a waking thread wait for its equals, so Run gives a job a thread
// of lower priority. That still gets about a tenth of a core that requests would fill.
package background

import (
	"runtime"
	"sync"
)

// Reserve raises GOMAXPROCS, and returns how many workers keep the cores busy.
// A server calls it once, as it starts.
func Reserve() (workers int) {
	workers = runtime.GOMAXPROCS(0)
	runtime.GOMAXPROCS(workers + 1 + workers/8)
	threads.reserved = true
	return workers
}

// maxThreads is far below the 10,000 at which the runtime gives up.
const maxThreads = 512

// A thread cannot get its priority back, so threads are kept for the life of the process.
var threads struct {
	reserved bool

	mu      sync.Mutex
	idle    []chan func()
	started int
}

// Run calls work and waits for it. After Reserve, it does so on a thread of low priority. work must not panic.
func Run(work func()) {
	thread := borrow()
	if thread == nil {
		work()
		return
	}
	done := make(chan struct{})
	thread <- func() {
		defer close(done)
		work()
	}
	<-done
	threads.mu.Lock()
	defer threads.mu.Unlock()
	threads.idle = append(threads.idle, thread)
}

func borrow() (thread chan func()) {
	threads.mu.Lock()
	defer threads.mu.Unlock()
	if last := len(threads.idle) - 1; last >= 0 {
		thread, threads.idle = threads.idle[last], threads.idle[:last]
	} else if threads.reserved && threads.started < maxThreads {
		thread, threads.started = make(chan func()), threads.started+1
		go func() {
			Enter()
			for work := range thread {
				work()
			}
		}()
	}
	return thread
}

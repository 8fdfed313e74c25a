// Package background lets requests overtake the jobs that keep every core busy.
//
// Two schedulers stand in a request's way. Go looks at the network only from an
// idle P, or else every 10 ms, so there are always Ps that no job uses. And the
// kernel makes a waking thread wait for its equals, so Run gives a job a thread
// of lower priority. That still gets about a fifteenth of a core that requests would fill.
package background

import (
	"runtime"
	"sync"
)

// maxThreads is far below the 10,000 at which the runtime gives up.
const maxThreads = 512

// A thread cannot get its priority back, so threads are kept for the life of the process.
var threads struct {
	mu            sync.Mutex
	cores         int // zero until Reserve
	idle          []chan func()
	started, busy int
}

// Reserve takes charge of GOMAXPROCS, and returns how many workers keep the
// cores busy. A server calls it once, as it starts.
func Reserve() (workers int) {
	threads.mu.Lock()
	defer threads.mu.Unlock()
	threads.cores = runtime.GOMAXPROCS(0)
	return threads.cores
}

// fit keeps a few Ps more than the busy threads take. A change stops the
// world, so it makes room for all of a task's workers at once, and gives room back only when all are done.
func fit() {
	const mostPerCore = 16
	cores := threads.cores
	wanted := min((threads.busy+cores-1)/cores, mostPerCore)*cores + 1 + cores/8
	if threads.busy == 0 { // spare Ps would only spin
		runtime.GOMAXPROCS(cores)
	} else if wanted > runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(wanted)
	}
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
	threads.idle, threads.busy = append(threads.idle, thread), threads.busy-1
	fit()
}

func borrow() (thread chan func()) {
	threads.mu.Lock()
	defer threads.mu.Unlock()
	switch last := len(threads.idle) - 1; {
	case last >= 0:
		thread, threads.idle = threads.idle[last], threads.idle[:last]
	case threads.cores == 0 || threads.started == maxThreads:
		return nil
	default:
		thread, threads.started = make(chan func()), threads.started+1
		go func() {
			Enter()
			for work := range thread {
				work()
			}
		}()
	}
	threads.busy++
	fit()
	return thread
}

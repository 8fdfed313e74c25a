package configserver

import (
	"runtime"
	"slices"
	"sync"
	"testing"
)

// queue has f run under the locks, and returns once it is waiting for them.
func queue(t *testing.T, ls *locks, all *sync.WaitGroup, f func(), wanted ...lock) {
	waiting := func() int {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		return len(ls.waiting)
	}
	before := waiting()
	all.Go(func() {
		release, err := ls.take(t.Context(), wanted...)
		if err != nil {
			t.Error(err)
			return
		}
		defer release()
		f()
	})
	for waiting() == before {
		runtime.Gosched()
	}
}

func TestLocksGoToTheLongestWaiter(t *testing.T) {
	var ls locks
	var all sync.WaitGroup
	var order []int
	release := ls.try(transferLocks("a", "b")...)
	for i := range 8 {
		queue(t, &ls, &all, func() { order = append(order, i) }, transferLocks("a", "b")...)
	}
	release()
	all.Wait()
	if !slices.IsSorted(order) {
		t.Errorf("granted in the order %v", order)
	}
}

func TestBlockedWaiterDoesNotHoldUpWhatItWaitsFor(t *testing.T) {
	var ls locks
	var all sync.WaitGroup
	defer all.Wait()
	defer ls.try(definitionLock("db.c"))()
	queue(t, &ls, &all, func() {}, slices.Concat(chunkLocks("db.c", "a"), transferLocks("a", "b"))...)
	release, err := ls.take(t.Context(), transferLocks("a", "b")...)
	if err != nil {
		t.Fatal(err)
	}
	release()
}

package background

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Enter gives the calling goroutine a thread of low priority, for good.
func Enter() {
	runtime.LockOSThread()
	if attr, err := unix.SchedGetAttr(0, 0); err == nil {
		// From Linux 6.12, a thread with a shorter time slice need not wait for the end of this one's.
		attr.Nice, attr.Runtime = min(attr.Nice+12, 19), uint64(3*time.Millisecond)
		_ = unix.SchedSetAttr(0, attr, 0) // where it is refused, requests only wait longer
	}
}

package background

import (
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestJobsLeaveRequestsAPAndTheirPriority(t *testing.T) {
	cores := Reserve()
	own, err := unix.SchedGetAttr(0, 0)
	if err != nil || own.Nice == 19 {
		t.Skip("this thread's priority cannot be lowered: ", err)
	}
	var begun, running sync.WaitGroup
	begun.Add(3 * cores)
	for range 3 * cores {
		running.Go(func() {
			Run(func() {
				begun.Done()
				begun.Wait()
				if attr, err := unix.SchedGetAttr(0, 0); err != nil || attr.Nice <= own.Nice || runtime.GOMAXPROCS(0) <= 3*cores {
					t.Errorf("a job has %+v (%v), and there are %d Ps", attr, err, runtime.GOMAXPROCS(0))
				}
			})
		})
	}
	if running.Wait(); runtime.GOMAXPROCS(0) != cores {
		t.Errorf("there are %d Ps after the jobs, on %d cores", runtime.GOMAXPROCS(0), cores)
	}
}

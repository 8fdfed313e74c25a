package testbed

import (
	"fmt"
	"os"
	"strings"
)

// Memory returns the bytes that a process has resident, now and at its peak. It needs Linux.
func Memory(pid int) (resident, peak int64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for name, into := range map[string]*int64{"VmRSS:": &resident, "VmHWM:": &peak} {
		if _, rest, _ := strings.Cut(string(status), name); err == nil {
			_, err = fmt.Sscan(rest, into)
		}
	}
	return resident << 10, peak << 10, err
}

// PeakMemory returns the most that any one server has had resident.
func (c *Cluster) PeakMemory() (most int64, _ error) {
	for _, p := range c.Processes() {
		_, peak, err := Memory(p.PID())
		if err != nil {
			return 0, err
		}
		most = max(most, peak)
	}
	return most, nil
}

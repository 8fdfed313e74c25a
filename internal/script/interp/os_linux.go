package interp

import (
	"fmt"
	"os"
	"syscall"
)

// executable names the running binary, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// limitMemory has the kernel refuse an allocation that is so large that the
// machine would suffer before the watcher saw it. It leaves room for garbage,
// stacks and whatever is mapped already. Where it fails, the watcher remains.
func limitMemory(limit int64) {
	// If the machine runs out of memory anyway, this process should go, not the server.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return
	}
	var other, dataPages uint64
	if _, err := fmt.Sscan(string(statm), &other, &other, &other, &other, &other, &dataPages); err != nil {
		return
	}
	most := dataPages*uint64(os.Getpagesize()) + 2*uint64(limit) + 8*maxGoStack
	_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: most, Max: most})
}

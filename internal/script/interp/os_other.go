//go:build !linux

package interp

import "os"

func executable() (string, error) { return os.Executable() }

// limitMemory leaves the limit to the watcher.
func limitMemory(int64) {}

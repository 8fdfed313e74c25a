// Package spill gives the engine temporary files for what does not fit in memory.
package spill

import (
	"errors"
	"fmt"
	"os"

	"github.com/tranchedb/tranche/mrengine"
)

// Dir is a directory for temporary files. The empty Dir is the system's.
type Dir string

// Create implements mrengine.SpillStore.
func (d Dir) Create() (mrengine.SpillFile, error) {
	f, err := os.CreateTemp(string(d), "tranche-spill-")
	if err != nil {
		return nil, fmt.Errorf("spilling to disk: %w", err)
	}
	if os.Remove(f.Name()) == nil { // where an open file can be unlinked, not even a crash leaves it behind
		return f, nil
	}
	return removedOnClose{f}, nil
}

type removedOnClose struct{ *os.File }

func (f removedOnClose) Close() error { return errors.Join(f.File.Close(), os.Remove(f.Name())) }

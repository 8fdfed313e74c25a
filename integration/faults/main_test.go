//go:build faults && linux

// Package faults tests Tranche's guarantees on clusters of real processes.
//
// Each seed is a trial. Clients run every workload at once through the
// official driver, while chunks split, merge and move, and a storm kills,
// pauses and partitions the servers. Then the cluster heals and each workload
// verifies its data. A seed fixes the faults and the clients' choices, but not
// how they interleave, and no check depends on how long anything takes.
//
//	go test -tags faults ./integration/faults -v -timeout 1h -seeds 200
package faults

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/tranchedb/tranche/internal/testbed"
)

var (
	seeds     = flag.Int("seeds", 3, "how many seeds to run")
	firstSeed = flag.Uint64("first-seed", 1, "the first seed")
	binary    = flag.String("binary", "", "the tranche command to test (default: build it)")
	onlyFault = flag.String("fault", "", "inject only the fault with this name")
	stormTime = flag.Duration("storm", 3500*time.Millisecond, "how long each seed keeps starting faults")
	patience  = flag.Duration("patience", 3*time.Minute, "how long a seed may take before the cluster counts as stuck")
)

// seedsPerCluster spreads the cost of starting a cluster, and bounds the log that a restart replays.
const seedsPerCluster = 10

func TestFaults(t *testing.T) {
	if *binary == "" {
		var err error
		if *binary, err = testbed.Build(t.Context(), t.TempDir()); err != nil {
			t.Fatal(err)
		}
	}
	var total tally
	for seed, end := *firstSeed, *firstSeed+uint64(*seeds); seed < end; {
		seed = shareCluster(t, seed, min(end, seed+seedsPerCluster), &total)
	}
	t.Logf("in all:\n%s", &total)
}

// shareCluster runs seeds on one cluster until one fails, and returns the next seed.
func shareCluster(t *testing.T, first, end uint64, total *tally) (next uint64) {
	dir, err := os.MkdirTemp("", "tranche-faults-") //nolint:usetesting // it outlives a failure
	if err != nil {
		t.Fatal(err)
	}
	c, err := startCluster(t.Context(), dir)
	if err != nil {
		t.Fatalf("%v\nthe logs are in %s", err, dir)
	}
	passed := true
	for next = first; passed && next < end; next++ {
		passed = t.Run(fmt.Sprint("seed=", next), func(t *testing.T) {
			trial := &trial{cluster: c, seed: next, total: total}
			if err := trial.run(t.Context()); err != nil {
				t.Errorf("seed %d failed, on a cluster that began with seed %d:\n%v\n\nschedule:\n%s\noutcomes:\n%s\nthe logs and the data are in %s",
					next, first, err, &trial.schedule, &trial.tally, dir)
			}
		})
	}
	if err := c.close(); err != nil {
		t.Errorf("after seed %d: %v", next-1, err)
	} else if passed {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	}
	return next
}

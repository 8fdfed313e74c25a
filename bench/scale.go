package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/testbed"
)

// Each document of a scaling job emits ten of the numbers below the job's size, as n.
const (
	emitsPerDoc = 10
	scaleMemory = "256MiB"
)

// A scalingJob's values add up to the sum of those numbers.
type scalingJob struct {
	name, key, reduce string
	keys              func(values int64) int64
}

var scalingJobs = []scalingJob{
	{"distinct keys", `"k" + n * 7919 % 20000003`, sum, func(values int64) int64 { return values }},
	{"90% on one key, a fold", `n % 10 ? "hot" : "k" + n`, sum, func(values int64) int64 { return 1 + values/10 }},
	{
		"90% on one key, no fold", `n % 10 ? "hot" : "k" + n`,
		`function(key, values) { var total = 0; while (values.length) total += values.pop(); return total; }`,
		func(values int64) int64 { return 1 + values/10 },
	},
}

// scaling prints the time and the memory of jobs that far outgrow the servers' budgets, each at two sizes.
func scaling(ctx context.Context, out io.Writer, pattern *regexp.Regexp, binary, dir string) error {
	const line = "| %-24s | %10s | %10s | %10s |\n"
	fmt.Fprintf(out, "%d cores, --memory %s\n\n"+line+"|---|--:|--:|--:|\n", runtime.NumCPU(), scaleMemory, "Job", "Values", "Time", "Peak RSS")
	for _, values := range []int64{2_000_000, 20_000_000} {
		flags := []string{"--memory", scaleMemory}
		err := withCluster(ctx, testbed.Layout{Binary: binary, Dir: dir, Shards: 3, ShardFlags: flags, RouterFlags: flags}, func(s *server) error {
			numbers := &dataset{
				name:    "numbers",
				prepare: func(ctx context.Context, s *server) error { return s.spread(ctx, "numbers", int(values/emitsPerDoc)) },
				docs:    func() ([]bson.Raw, error) { return generate(int(values/emitsPerDoc), numbered), nil },
			}
			err := s.load(ctx, numbers)
			for _, j := range scalingJobs {
				var m measurement
				var peak int64
				if err != nil || !pattern.MatchString(j.name) {
					continue
				}
				if m, err = j.median(ctx, s, values); err == nil {
					peak, err = s.cluster.PeakMemory()
					fmt.Fprintf(out, line, j.name, humanize.Comma(values), m, humanize.IBytes(uint64(peak)))
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func numbered(_ *rand.Rand, id int) document.Doc { return document.Build().Int("_id", int64(id)).Doc() }

// median repeats a job that is short enough for noise to matter.
func (j scalingJob) median(ctx context.Context, s *server, values int64) (measurement, error) {
	var runs []measurement
	for len(runs) == 0 || len(runs) < rounds && runs[0].elapsed < 10*time.Second {
		m, err := j.run(ctx, s, values)
		if err != nil {
			return m, err
		}
		runs = append(runs, m)
	}
	return median(runs), nil
}

func (j scalingJob) run(ctx context.Context, s *server, values int64) (measurement, error) {
	mapper := fmt.Sprintf(`function() { for (var i = 0; i < %d; i++) { var n = this._id * %[1]d + i; emit(%s, n); } }`, emitsPerDoc, j.key)
	m, err := timed(func() error {
		return s.RunCommand(ctx, parse(`{"mapReduce": "numbers", "map": %q, "reduce": %q, "out": "results"}`, mapper, j.reduce)).Err()
	})
	if err != nil {
		return m, fmt.Errorf("%s: %w", j.name, err)
	}
	reply, err := s.RunCommand(ctx, parse(`{"aggregate": "results", "cursor": {},
		"pipeline": [{"$group": {"_id": null, "keys": {"$sum": 1}, "total": {"$sum": "$value"}}}]}`)).Raw()
	got := document.Doc(reply).Lookup("cursor", "firstBatch").Doc().At(0).Doc()
	if err == nil && (got.Get("keys").Int() != j.keys(values) || got.Get("total").AsDouble() != float64(values*(values-1)/2)) {
		err = fmt.Errorf("%s: the results come to %s", j.name, got)
	}
	return m, errors.Join(err, s.Collection("results").Drop(ctx))
}

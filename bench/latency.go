package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/rpc"
)

func latencyRows() []row {
	return []row{
		{name: "99th percentile of reads, idle", data: []*dataset{events}, run: slowReads},
		{name: "99th percentile of reads, during a job", data: []*dataset{events}, run: slowReadsDuringJob},
	}
}

// slowReads returns the 99th percentile of one client's reads by key, a millisecond apart.
func slowReads(ctx context.Context, s *server, _ int) (measurement, error) {
	const reads = 1000
	var times []time.Duration
	for range reads {
		start := time.Now()
		err := s.Collection(events.name).FindOne(ctx, bson.D{{Key: "_id", Value: rand.IntN(*scale)}}).Err()
		times = append(times, time.Since(start))
		if err := errors.Join(err, rpc.Sleep(ctx, time.Millisecond)); err != nil {
			return measurement{}, err
		}
	}
	slices.Sort(times)
	return measurement{elapsed: times[reads*99/100]}, nil
}

// slowReadsDuringJob is slowReads while every core is busy with word counts.
func slowReadsDuringJob(ctx context.Context, s *server, round int) (m measurement, err error) {
	read := make(chan error, 1)
	go func() {
		err := rpc.Sleep(ctx, 100*time.Millisecond)
		if err == nil {
			m, err = slowReads(ctx, s, round)
		}
		read <- err
	}()
	for len(read) == 0 && err == nil {
		err = s.RunCommand(ctx, parse(`{"mapReduce": "events", "out": {"inline": 1}, "reduce": %q, "map":
			"function() { for (var n = 0; n < 4; n++) this.text.split(' ').forEach(function(w) { emit(w.length, n); }); }"}`, sum)).Err()
	}
	err = errors.Join(err, <-read)
	return m, err
}

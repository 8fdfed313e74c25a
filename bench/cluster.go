package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/testbed"
)

// movedDocs of the generated events make 18 MB.
const movedDocs = 82_000

// moved is one chunk with one index.
var moved = &dataset{
	name: "moved",
	docs: func() ([]bson.Raw, error) { return generate(movedDocs, event), nil },
	prepare: func(ctx context.Context, s *server) error {
		if len(s.shards) < 2 {
			return errNotApplicable
		}
		if _, err := s.admin(ctx, `{"shardCollection": "bench.moved", "key": {"_id": 1}}`); err != nil {
			return err
		}
		return s.indexUser(ctx, "moved")
	},
}

func clusterRows() []row {
	return []row{
		{name: "move an 18 MB chunk with one index", data: []*dataset{moved}, run: move},
		{name: "longest write to a chunk while it moves", data: []*dataset{moved}, run: longestWrite},
		{name: "first write after a leader's kill -9", run: failOver, trancheOnly: true},
	}
}

// moveAway moves the one chunk of moved to another shard, and waits for the clean-up.
func (s *server) moveAway(ctx context.Context) (measurement, error) {
	stats, err := s.RunCommand(ctx, parse(`{"explain": {"find": "moved", "filter": {"_id": 0}}}`)).Raw()
	if err != nil {
		return measurement{}, err
	}
	to := s.shards[0]
	if stats.Lookup("queryPlanner", "winningPlan", "shards", "0", "shardName").StringValue() == to {
		to = s.shards[1]
	}
	return timed(func() error {
		_, err := s.admin(ctx, `{"moveChunk": "bench.moved", "find": {"_id": 0}, "to": %q, "_waitForDelete": true}`, to)
		return err
	})
}

func move(ctx context.Context, s *server, _ int) (measurement, error) {
	m, err := s.moveAway(ctx)
	if err == nil {
		m.answer, err = s.contents(ctx, moved.name)
	}
	return m, err
}

// longestWrite keeps updating the chunk during a move.
func longestWrite(ctx context.Context, s *server, _ int) (longest measurement, err error) {
	done := make(chan error, 1)
	go func() {
		_, err := s.moveAway(ctx)
		done <- err
	}()
	for len(done) == 0 && err == nil {
		var m measurement
		m, err = timed(func() error {
			_, err := s.Collection(moved.name).UpdateByID(ctx, rand.IntN(movedDocs), parse(`{"$currentDate": {"at": true}}`))
			return err
		})
		longest.elapsed = max(longest.elapsed, m.elapsed)
	}
	return longest, errors.Join(err, <-done)
}

// failOver starts a shard of three members, kills its leader and times the next write, which must not fail.
func failOver(ctx context.Context, s *server, _ int) (m measurement, err error) {
	dir, err := os.MkdirTemp(s.dir, "failover-")
	if err != nil {
		return m, err
	}
	cluster, err := testbed.Start(ctx, testbed.Layout{Binary: s.binary, Dir: dir, Members: 3})
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	write := func() error {
		// A command, unlike InsertOne, is not retried by the driver, which would hide an error.
		return cluster.Client.Database("bench").RunCommand(ctx, parse(`{"insert": "c", "documents": [{}]}`)).Err()
	}
	if err := write(); err != nil {
		return m, err
	}
	if err := rpc.Sleep(ctx, time.Second); err != nil { // for the followers to settle
		return m, err
	}
	for _, member := range cluster.Shard["shard0"] {
		group := rpc.NewGroup(rpc.Identity{}, []string{member.Address})
		leads := group.Survey(ctx)[member.Address].GetLeading()
		if group.Close(); leads {
			return timed(func() error { return errors.Join(member.Kill(), write()) })
		}
	}
	return m, fmt.Errorf("no member of the shard leads")
}

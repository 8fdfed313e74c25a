package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/testbed"
)

// A server is one side of the comparison.
type server struct {
	*mongo.Database
	version   string
	isTranche bool
	shards    []string
	loaded    map[*dataset]bool
	cluster   *testbed.Cluster // nil if it was not started here
	// For the rows that start a cluster of their own.
	binary, dir string
}

var errNotApplicable = errors.New("the row needs shards, or a cluster that was started here")

// parse reads Extended JSON with Sprintf's verbs in it.
func parse(format string, args ...any) bson.Raw {
	return bson.Raw(document.MustParseJSON(fmt.Sprintf(format, args...)))
}

func (s *server) admin(ctx context.Context, format string, args ...any) (bson.Raw, error) {
	return s.Client().Database("admin").RunCommand(ctx, parse(format, args...)).Raw()
}

// spread recreates a collection keyed on _id, with an equal part of the numbers below n on each shard.
func (s *server) spread(ctx context.Context, name string, n int) error {
	if err := s.Collection(name).Drop(ctx); err != nil || len(s.shards) == 0 {
		return err
	}
	_, err := s.admin(ctx, `{"shardCollection": "bench.%s", "key": {"_id": 1}}`, name)
	for i := 1; i < len(s.shards) && err == nil; i++ {
		_, err = s.admin(ctx, `{"split": "bench.%s", "middle": {"_id": %d}}`, name, i*n/len(s.shards))
	}
	for i := 0; i < len(s.shards) && err == nil; i++ {
		_, err = s.admin(ctx, `{"moveChunk": "bench.%s", "find": {"_id": %d}, "to": %q}`, name, i*n/len(s.shards), s.shards[i])
	}
	return err
}

// awaitBalance returns once the balancer has nothing more to do for a collection.
func (s *server) awaitBalance(ctx context.Context, name string) error {
	for quiet := 0; quiet < 4 && len(s.shards) > 0; time.Sleep(250 * time.Millisecond) {
		status, err := s.admin(ctx, `{"balancerCollectionStatus": "bench.%s"}`, name)
		if err != nil {
			return err
		}
		if quiet++; !status.Lookup("balancerCompliant").Boolean() {
			quiet = 0
		}
	}
	return nil
}

// drain reads a cursor into an answer.
func drain(ctx context.Context, cursor *mongo.Cursor, err error, add func(*answer, []byte)) (a answer, _ error) {
	if err != nil {
		return a, err
	}
	for cursor.Next(ctx) {
		add(&a, cursor.Current)
	}
	return a, errors.Join(cursor.Err(), cursor.Close(ctx))
}

func (s *server) contents(ctx context.Context, name string) (answer, error) {
	cursor, err := s.Collection(name).Find(ctx, bson.D{})
	return drain(ctx, cursor, err, (*answer).add)
}

func timed(work func() error) (measurement, error) {
	start := time.Now()
	err := work()
	return measurement{elapsed: time.Since(start)}, err
}

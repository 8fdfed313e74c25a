package compat

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"
)

// A tally is a collection whose counters are only ever raised by one.
type tally struct {
	*mongo.Collection
	begun, acknowledged atomic.Int64
}

const tallyDocs = 24_000

func (c *tally) raise(ctx context.Context, id int) error {
	c.begun.Add(1)
	_, err := c.UpdateByID(ctx, id, doc("$inc", doc("v", 1)))
	c.acknowledged.Add(1)
	return err
}

// tallyReads each answer with documents whose values add up to the counters, plus extra.
var tallyReads = []struct {
	command bson.D
	extra   int64
}{
	{doc("aggregate", "tally", "cursor", doc(), "pipeline", bson.A{
		doc("$group", doc("_id", "$kind", "value", doc("$sum", doc("$add", bson.A{"$v", 1})))),
	}), tallyDocs},
	{doc("mapReduce", "tally", "out", doc("inline", 1),
		"map", "function() { emit(this.kind, this.v + 1) }", "reduce", "function(k, values) { return Array.sum(values) }"), tallyDocs},
	{doc("find", "tally", "filter", doc("v", doc("$gt", 0)), "projection", doc("value", "$v"), "batchSize", tallyDocs), 0},
}

// check fails unless a read has every write acknowledged before it, and each document once.
func (c *tally) check(ctx context.Context, read int) error {
	least := c.acknowledged.Load()
	type values []struct{ Value int64 }
	var reply struct {
		Results values
		Cursor  struct{ FirstBatch values }
	}
	if err := c.Database().RunCommand(ctx, tallyReads[read].command).Decode(&reply); err != nil {
		return err
	}
	total := -tallyReads[read].extra
	for _, result := range append(reply.Results, reply.Cursor.FirstBatch...) {
		total += result.Value
	}
	if most := c.begun.Load(); total < least || total > most {
		return fmt.Errorf("%s found %d raises, not from %d to %d", tallyReads[read].command[0].Key, total, least, most)
	}
	return nil
}

func TestColumnsAreNeverStale(t *testing.T) {
	db := database(t)
	c := &tally{Collection: db.Collection("tally")}
	docs := make(bson.A, tallyDocs)
	for id := range docs {
		docs[id] = doc("_id", id, "kind", id%7, "v", 0)
	}
	if _, err := c.InsertMany(t.Context(), docs); err != nil {
		t.Fatal(err)
	}

	var moved atomic.Bool
	work, ctx := errgroup.WithContext(t.Context())
	for read := range tallyReads {
		work.Go(func() (err error) {
			random := rand.New(rand.NewPCG(uint64(read), 0))
			for round := 0; err == nil && (round < 20 || !moved.Load()); round++ {
				if err = c.raise(ctx, random.IntN(tallyDocs)); err == nil {
					err = c.check(ctx, read)
				}
			}
			return err
		})
	}
	work.Go(func() (err error) {
		defer moved.Store(true)
		random := rand.New(rand.NewPCG(0, 1))
		for i := 0; i < 10 && err == nil; i++ {
			if i == 5 { // from here on, ranges that leave are swept
				if _, err := c.Indexes().CreateOne(ctx, mongo.IndexModel{Keys: doc("kind", 1)}); err != nil {
					return err
				}
			}
			at, to := doc("_id", 3000*random.IntN(tallyDocs/3000)), fmt.Sprint("shard", random.IntN(shards))
			err = client.Database("admin").RunCommand(ctx, doc("moveRange", db.Name()+".tally", "min", at, "toShard", to)).Err()
		}
		return err
	})
	if err := work.Wait(); err != nil {
		t.Fatal(err)
	}

	for read := range tallyReads {
		if err := c.check(t.Context(), read); err != nil {
			t.Fatal(err)
		}
	}
	if plan := mustRun(t, db, doc("explain", tallyReads[0].command, "verbosity", "queryPlanner")).String(); !strings.Contains(plan, "cachedColumns") {
		t.Errorf("no shard has columns: %s", plan)
	}
}

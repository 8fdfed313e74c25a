package powerloss

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

const database = "shop"

// doc makes a document of alternating names and values.
func doc(pairs ...any) bson.D {
	d := bson.D{}
	for pair := range slices.Chunk(pairs, 2) {
		d = append(d, bson.E{Key: fmt.Sprint(pair[0]), Value: pair[1]})
	}
	return d
}

// send sends a command once: the driver does not retry these.
func send(ctx context.Context, db *mongo.Database, command bson.D) (bson.Raw, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := db.RunCommand(ctx, command).Raw()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", command[0].Key, err)
	}
	return reply, nil
}

func (c *cluster) try(db string, command bson.D) (bson.Raw, error) {
	return send(context.Background(), c.client.Database(db), command)
}

func (c *cluster) operate(db string, command bson.D) (bson.Raw, error) {
	return send(context.Background(), c.operator.Database(db), command)
}

func (c *cluster) on(db string, command ...any) bson.Raw {
	c.t.Helper()
	reply, err := c.try(db, doc(command...))
	c.must(err)
	return reply
}

func (c *cluster) admin(command ...any) bson.Raw {
	c.t.Helper()
	return c.on("admin", command...)
}

func (c *cluster) run(command ...any) bson.Raw {
	c.t.Helper()
	return c.on(database, command...)
}

// batch returns the documents of a command whose cursor has a single batch.
func batch[T any](c *cluster, db string, command ...any) []T {
	c.t.Helper()
	var docs []T
	c.must(c.on(db, command...).Lookup("cursor", "firstBatch").Unmarshal(&docs))
	return docs
}

// texts returns one field of a command's documents.
func (c *cluster) texts(field, db string, command ...any) []string {
	c.t.Helper()
	var texts []string
	for _, d := range batch[bson.Raw](c, db, command...) {
		texts = append(texts, d.Lookup(field).StringValue())
	}
	return texts
}

func inOrder(texts []string) string { return strings.Join(slices.Sorted(slices.Values(texts)), " ") }

// owners names the shard of each chunk of items, in key order.
func (c *cluster) owners() string {
	return strings.Join(c.texts("shard", "config", "find", "chunks", "filter", doc("ns", items), "sort", doc("min", 1)), " ")
}

func (c *cluster) collections() string {
	return inOrder(c.texts("name", database, "listCollections", 1))
}

func (c *cluster) indexes() string { return inOrder(c.texts("name", database, "listIndexes", "items")) }

func (c *cluster) shards() string { return inOrder(c.texts("_id", "config", "find", "shards")) }

// shardKey names the first field of the key of items.
func (c *cluster) shardKey() string {
	for _, d := range batch[struct{ Key bson.D }](c, "config", "find", "collections", "filter", doc("_id", items)) {
		return d.Key[0].Key
	}
	return "_id"
}

func (c *cluster) problems() []string {
	c.t.Helper()
	var problems []string
	c.must(c.admin("checkCluster", 1).Lookup("problems").Unmarshal(&problems))
	return problems
}

func (c *cluster) expectSound() {
	c.t.Helper()
	if problems := c.problems(); len(problems) > 0 {
		c.t.Fatalf("checkCluster reports %q", problems)
	}
}

func (c *cluster) await(what string, holds func() bool) {
	c.t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience {
			c.t.Fatalf("still waiting until %s", what)
		}
	}
}

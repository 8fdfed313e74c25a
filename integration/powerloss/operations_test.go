package powerloss

import (
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// An operation takes the stocked database from one state to another.
type operation struct {
	name    string
	prepare func(*cluster) // may be nil
	run     func(*cluster) error
	// observe must return before or after, whenever the power is cut.
	observe       func(*cluster) string
	before, after string
	// once says that running it again after it has happened is an error.
	once bool
	// persists says that it succeeds in spite of the cut.
	persists bool
	// home is the collection that holds the items afterwards: items if empty, or nowhere.
	home string
	// pacer, if set, returns the node between whose steps clients write.
	pacer func(*cluster) *node
}

const nowhere = "-"

func command(db string, fields ...any) func(*cluster) error {
	return func(c *cluster) error {
		_, err := c.operate(db, doc(fields...))
		return err
	}
}

var (
	moveSecondChunk = command("admin", "moveChunk", items, "find", doc("_id", 20), "to", "b")
	indexSerials    = command(database, "createIndexes", "items", "indexes", bson.A{doc("name", "serial", "key", doc("serial", 1))})
	pin             = command(database, "createIndexes", "items", "indexes", bson.A{doc("name", "serial", "key", doc("serial", 1), "unique", true)})
	shardOnSerial   = command("admin", "shardCollection", items, "key", doc("serial", "hashed"))
)

func configServer(c *cluster) *node { return c.config }

func makeTarget(c *cluster) {
	c.run("insert", "target", "documents", bson.A{doc("_id", "old", "value", 1)})
}

func describeTarget(c *cluster) string {
	total := 0.0
	for _, d := range batch[struct{ Value float64 }](c, database, "find", "target") {
		total += d.Value
	}
	return fmt.Sprintf("%s; target has %d worth %v", c.collections(), c.count("target"), total)
}

func drainB(c *cluster) error {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(10 * time.Millisecond) {
		reply, err := c.operate("admin", doc("removeShard", "b"))
		if err != nil || reply.Lookup("state").StringValue() == "completed" {
			return err
		}
	}
	return fmt.Errorf("shard b is still draining after %v", patience)
}

var operations = []operation{
	{name: "move", run: moveSecondChunk, observe: (*cluster).owners, before: "a a b b", after: "a b b b"},
	{
		name: "move under writes", run: moveSecondChunk, pacer: func(c *cluster) *node { return c.b },
		observe: (*cluster).owners, before: "a a b b", after: "a b b b",
	},
	{
		name: "move of a pinned collection", run: moveSecondChunk,
		prepare: func(c *cluster) {
			c.must(pin(c))
			c.admin("moveChunk", items, "find", doc("_id", 0), "to", "a")
		},
		observe: (*cluster).owners, before: "a a a a", after: "b b b b",
	},
	{
		name: "split", run: command("admin", "split", items, "middle", doc("_id", 30)),
		observe: (*cluster).owners, before: "a a b b", after: "a a a b b",
	},
	{
		name: "merge", run: command("admin", "mergeChunks", items, "bounds", bson.A{doc("_id", bson.MinKey{}), doc("_id", 40)}),
		observe: (*cluster).owners, before: "a a b b", after: "a b b",
	},
	{name: "create", run: command(database, "create", "target"), observe: (*cluster).collections, before: "items", after: "items target"},
	{name: "drop", run: command(database, "drop", "items"), observe: (*cluster).collections, before: "items", after: "", home: nowhere},
	{
		name: "rename over a target", prepare: makeTarget, once: true, home: "target",
		run:     command("admin", "renameCollection", items, "to", database+".target", "dropTarget", true),
		observe: (*cluster).collections, before: "items target", after: "target",
	},
	{name: "create an index", run: indexSerials, pacer: configServer, observe: (*cluster).indexes, before: "_id_ tags", after: "_id_ serial tags"},
	{name: "create a unique index", run: pin, observe: (*cluster).indexes, before: "_id_ tags", after: "_id_ serial tags"},
	{
		name: "drop an index", run: command(database, "dropIndexes", "items", "index", "tags"), once: true,
		observe: (*cluster).indexes, before: "_id_ tags", after: "_id_",
	},
	{name: "shard", run: shardOnSerial, observe: (*cluster).shardKey, before: "_id", after: "serial"},
	{
		name: "reshard under writes", prepare: func(c *cluster) { c.must(shardOnSerial(c)) }, pacer: configServer,
		run:     command("admin", "reshardCollection", items, "key", doc("_id", 1)),
		observe: (*cluster).shardKey, before: "serial", after: "_id",
	},
	{
		name: "replace a job's output", prepare: makeTarget,
		run: command(database, "mapReduce", "items", "query", doc("_id", doc("$lt", 20)), "out", doc("replace", "target"),
			"map", "function() { emit(this._id % 3, this._id) }", "reduce", "function(key, values) { return Array.sum(values) }"),
		observe: describeTarget, before: "items target; target has 1 worth 1", after: "items target; target has 3 worth 90",
	},
	{name: "drain", run: drainB, once: true, observe: (*cluster).shards, before: "a b", after: "a"},
}

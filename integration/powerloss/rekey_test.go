package powerloss

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// A new key changes where a retry is sent, and with which range its record has to travel.
func TestRetriesOutliveANewKey(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	w := c.stockUp()
	defer w.end()
	w.writeNow(10)
	c.admin("shardCollection", items, "key", doc("serial", 1))
	w.retryAll()
	w.expectIn("items")

	newcomer := c.newNode("c")
	c.start(newcomer)
	c.addShard(newcomer)
	c.admin("split", items, "middle", doc("serial", -10))
	c.admin("moveChunk", items, "find", doc("serial", -30), "to", "c")
	w.retryAll()
	w.expectIn("items")
}

// A shard that restarts in the middle of a rewrite is asked again, and has to
// pass over the batches that it has sent.
func TestLongRewriteCarriesOnAfterACut(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	op := operation{
		prepare: func(c *cluster) {
			pad := doc("$set", doc("padding", strings.Repeat("x", 256<<10)))
			c.run("update", "items", "updates", bson.A{doc("q", doc("_id", doc("$lt", 30)), "u", pad, "multi", true)})
		},
		run:     command("admin", "shardCollection", items, "key", doc("serial", 1)),
		observe: (*cluster).shardKey, before: "_id", after: "serial", persists: true,
	}
	for k, more := 1, true; more; k++ {
		more = survive(c, op, &cut{trigger: c.a, syncs: k, after: true, victims: []*node{c.a}})
		c.stop(c.a) // which flushes its state, or each start would apply all these large entries again
		c.start(c.a)
	}
}

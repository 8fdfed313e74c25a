package powerloss

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// A new config leader cannot conclude a move with a shard that is down. That
// must not hold up its unfinished work on collections that lie elsewhere.
func TestRecoveryGoesOnBesideADeadShard(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	w := c.stockUp()
	c.run("insert", "spare", "documents", bson.A{newItem(0)})
	c.admin("moveChunk", database+".spare", "find", doc("_id", 0), "to", "a")

	c.stop(c.b)
	moved := make(chan error, 1)
	go func() { moved <- moveSecondChunk(c) }()
	c.await("the move is on record", func() bool { return c.admin("balancerStatus", 1).Lookup("inBalancerRound").Boolean() })
	index := operation{run: command(database, "createIndexes", "spare", "indexes", bson.A{doc("name", "tags", "key", doc("tags", 1))})}
	if reached, _ := interrupt(c, index, &cut{trigger: c.config, syncs: 1, after: true, victims: []*node{c.config, c.console}}); !reached {
		t.Fatal("the index was made without a sync")
	}
	if err := <-moved; err == nil {
		t.Fatal("a chunk moved to a shard that is down")
	}
	c.await("the index is built", func() bool { return inOrder(c.texts("name", database, "listIndexes", "spare")) == "_id_ tags" })
	c.run("drop", "spare")

	c.start(c.b)
	c.expectSound()
	w.expectIn("items")
}

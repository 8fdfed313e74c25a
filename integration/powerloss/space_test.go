package powerloss

import (
	"errors"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/tranchedb/tranche/internal/dberr"
)

func isOutOfSpace(err error) bool {
	server, ok := errors.AsType[mongo.ServerError](err)
	return ok && server.HasErrorCodeWithMessage(int(dberr.OutOfDiskSpace), "shard b is nearly out of disk space")
}

// setFull fills or frees the disk of shard b, and waits until it has noticed.
func (c *cluster) setFull(full bool) {
	c.b.full.Store(full)
	c.await("shard b has measured its disk", func() bool {
		_, err := c.try(database, doc("insert", "items", "documents", bson.A{newItem(59)}))
		if err != nil && !isOutOfSpace(err) {
			c.t.Fatal(err)
		}
		c.run("delete", "items", "deletes", bson.A{doc("q", doc("_id", 59), "limit", 1)})
		return (err != nil) == full
	})
}

func (c *cluster) awaitRounds(n int64) {
	rounds := func() int64 { return c.admin("balancerStatus", 1).Lookup("numBalancerRounds").AsInt64() }
	goal := rounds() + n
	c.await("the balancer has made its rounds", func() bool { return rounds() >= goal })
}

func TestFullDiskRefusesGrowthAlone(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	w := c.stockUp()
	c.run("insert", "spare", "documents", bson.A{newItem(0)})
	c.admin("moveChunk", database+".spare", "find", doc("_id", 0), "to", "b")
	c.setFull(true)

	grow := doc("$push", doc("tags", 9))
	growth := []bson.D{
		doc("insert", "items", "documents", bson.A{newItem(41)}),
		doc("update", "items", "updates", bson.A{doc("q", doc("_id", 42), "u", grow)}),
		doc("update", "items", "updates", bson.A{doc("q", doc("_id", 43), "u", grow, "upsert", true)}),
		doc("update", "items", "updates", bson.A{doc("q", doc("_id", doc("$gte", 40)), "u", grow, "multi", true)}),
		doc("findAndModify", "items", "query", doc("_id", 44), "update", grow),
		doc("createIndexes", "items", "indexes", bson.A{doc("name", "serial", "key", doc("serial", 1))}),
	}
	for _, command := range growth {
		if _, err := c.try(database, command); !isOutOfSpace(err) {
			t.Errorf("on a full disk, %v returned %v", command, err)
		}
	}
	if err := moveSecondChunk(c); !isOutOfSpace(err) {
		t.Errorf("a move to a full disk returned %v", err)
	}

	w.want[1] = newItem(1)
	c.run("insert", "items", "documents", bson.A{w.want[1]}) // the other shard has room
	c.run("delete", "items", "deletes", bson.A{doc("q", doc("_id", doc("$in", bson.A{76, 78})), "limit", 0)})
	delete(w.want, 76)
	delete(w.want, 78)
	c.run("drop", "spare")
	c.run("dropIndexes", "items", "index", "tags")
	c.admin("moveChunk", items, "find", doc("_id", 60), "to", "a")
	w.expectIn("items")
	if got, want := c.collections()+"; "+c.indexes()+"; "+c.owners(), "items; _id_; a a b a"; got != want {
		t.Errorf("the database is left as %q, want %q", got, want)
	}
	c.expectSound()

	c.setFull(false)
	for _, command := range growth {
		_, err := c.try(database, command)
		c.must(err)
	}
	c.must(moveSecondChunk(c))
	c.expectSound()
}

func TestBalancerSparesAFullDisk(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.stockUp()
	c.setFull(true)
	c.admin("configureCollectionBalancing", items, "chunkSize", 1.0/16)
	c.admin("moveChunk", items, "find", doc("_id", 60), "to", "a")
	var bulky bson.A
	for id := -100; id < 0; id++ {
		bulky = append(bulky, doc("_id", id, "padding", strings.Repeat("x", 4<<10)))
	}
	c.run("insert", "items", "documents", bulky)
	c.awaitRounds(2) // so that no survey from before the disk filled is acted on
	moves := func() int {
		return len(batch[bson.Raw](c, "config", "find", "changelog", "filter", doc("what", bson.Regex{Pattern: "^move"})))
	}
	before := moves()
	c.admin("balancerStart", 1)
	c.awaitRounds(6)
	if owners, tried := c.owners(), moves()-before; strings.Count(owners, "b") != 1 || tried > 0 {
		t.Fatalf("with shard b full, the balancer tried %d moves and left the chunks on %s", tried, owners)
	}

	c.setFull(false)
	c.await("shard b takes chunks again", func() bool { return strings.Count(c.owners(), "b") > 1 && moves() > before })
	c.expectSound()
}

package integration

import (
	"testing"
)

const smallChunks = 32 << 10

func TestChunksSplitAndSpreadWhileWritesContinue(t *testing.T) {
	c := start(t, smallChunks)
	const batch = 50
	c.run(`{"createIndexes": "c", "indexes": [{"key": {"group": 1}, "name": "group"}]}`)
	if chunks := c.docs("config", `{"find": "chunks"}`); len(chunks) != 1 ||
		chunks[0].Get("min").String() != `{"_id":{"$minKey":1}}` || chunks[0].Get("max").String() != `{"_id":{"$maxKey":1}}` {
		t.Fatalf("a new collection has the chunks %v", chunks)
	}
	stop := c.meanwhile(func(i int) error { return c.insertRange("c", i*batch, (i+1)*batch) })
	c.await("every shard has several chunks", func() bool {
		chunks := c.chunks("c")
		return chunks["shard0"] > 1 && chunks["shard1"] > 1 && chunks["shard2"] > 1
	})
	inserted := int64(stop() * batch)
	c.equal("the count", c.count("c", `{}`), inserted)
	c.equal("the count through the index", c.count("c", `{"group": 3}`), inserted/10)
	for i, d := range c.docs("test", `{"find": "c"}`) {
		if d.Get("_id").Int() != int64(i) {
			t.Fatalf("document %d in natural order is %s", i, d)
		}
	}
}

func TestShardsAreAddedAndRemoved(t *testing.T) {
	c := start(t, smallChunks)
	c.fill("c", 5000)
	c.admin(`{"shardCollection": "test.jumbo", "key": {"n": 1}}`)
	c.fill("jumbo", 1000) // one key value, three times the chunk size
	c.run(`{"createIndexes": "pinned", "indexes": [{"key": {"k": 1}, "name": "k", "unique": true}]}`)
	c.fill("pinned", 1000)

	address, err := c.local.StartShard()
	must(t, err)
	if name := c.admin(`{"addShard": %q}`, address).Get("shardAdded").Str(); name != "shard3" {
		t.Fatalf("added %q", name)
	}
	c.await("the new shard has chunks", func() bool { return c.chunks("c")["shard3"] > 0 })

	c.admin(`{"balancerStop": 1}`)
	for _, name := range []string{"shard0", "shard1", "shard3"} {
		c.await(name+" is drained", func() bool { return c.admin(`{"removeShard": %q}`, name).Get("state").Str() == "completed" })
	}
	c.refuses("admin", `{"removeShard": "shard2"}`, 20, "last shard")
	for collection, want := range map[string]int64{"c": 5000, "jumbo": 1000, "pinned": 1000} {
		c.equal("the count of "+collection, c.count(collection, `{"k": {"$gte": 0}}`), want)
	}
	c.fails(c.insertRange("pinned", 999, 1000), 11000, "dup key")

	c.admin(`{"addShard": "shard3/%s"}`, address)
	c.admin(`{"balancerStart": 1}`)
	c.await("the shard that came back has chunks", func() bool { return c.chunks("c")["shard3"] > 0 })
	c.refuses("admin", `{"addShard": "other/`+address+`"}`, 6, "shard3")
}

func TestSmallChunksMergeExceptAtBoundariesMadeByHand(t *testing.T) {
	c := start(t, smallChunks)
	c.admin(`{"balancerStop": 1}`)
	c.fill("c", 3000)
	c.admin(`{"split": "test.c", "middle": {"_id": 1234}}`)
	total := func() (n int) {
		for _, chunks := range c.chunks("c") {
			n += chunks
		}
		return n
	}
	c.await("it has split", func() bool { return total() > 8 })
	c.run(`{"delete": "c", "deletes": [{"q": {"_id": {"$mod": [100, 0]}}, "limit": 1}, {"q": {"_id": {"$gt": 10}}, "limit": 0}]}`)
	c.admin(`{"balancerStart": 1}`)
	c.await("it has merged", func() bool { return total() == 2 })
	if second := c.docs("config", `{"find": "chunks", "sort": {"min": 1}}`)[1]; second.Lookup("min", "_id").Int() != 1234 {
		t.Errorf("the second chunk is %s", second)
	}
	for _, event := range c.docs("config", `{"find": "changelog"}`) {
		if event.Lookup("details", "reason").Str() == "" {
			t.Errorf("no reason is on record for %s", event)
		}
	}
}

func TestZonesConfineRanges(t *testing.T) {
	c := start(t, smallChunks)
	c.admin(`{"shardCollection": "test.c", "key": {"k": 1}}`)
	c.admin(`{"addShardToZone": "shard2", "zone": "cold"}`)
	c.admin(`{"updateZoneKeyRange": "test.c", "min": {"k": {"$minKey": 1}}, "max": {"k": 1500}, "zone": "cold"}`)
	c.fill("c", 3000)
	c.awaitBalance("c")
	for _, chunk := range c.docs("config", `{"find": "chunks", "filter": {"max.k": {"$lte": 1500}}}`) {
		if chunk.Get("shard").Str() != "shard2" {
			t.Errorf("outside its zone: %s", chunk)
		}
	}
	c.refuses("admin", `{"removeShard": "shard2"}`, 20, "last of zone cold")
	c.refuses("admin", `{"updateZoneKeyRange": "test.c", "min": {"k": 5}, "max": {"k": 2000}, "zone": "cold"}`, 178, "overlaps")
}

func TestHashedKeysStartOnEveryShard(t *testing.T) {
	c := start(t, 0)
	c.admin(`{"shardCollection": "test.c", "key": {"k": "hashed"}}`)
	c.fill("c", 900)
	for shard, stats := range c.run(`{"collStats": "c"}`).Get("shards").Doc().All() {
		if n := stats.Doc().Get("count").Int(); n < 200 || n > 400 {
			t.Errorf("%s has %d of 900 documents", shard, n)
		}
	}
	c.equal("the number of shards with chunks", int64(len(c.chunks("c"))), 3)
}

func TestThrottleAndMoveRange(t *testing.T) {
	c := start(t, 0)
	c.spread("c", "k")
	c.fill("c", 1000)
	_, err := c.try("config", `{"update": "settings", "updates": [{"q": {"_id": "throttle"}, "u": {"$set": {"value": 0.01}}}]}`)
	must(t, err)
	moved := make(chan error, 1)
	go func() {
		_, err := c.try("admin", `{"moveRange": "test.c", "min": {"k": 100}, "max": {"k": 300}, "toShard": "shard1"}`)
		moved <- err
	}()
	// 20 KB at 10 KB a second: long enough to be seen, and writes go on meanwhile.
	c.await("the move is under way", func() bool { return !c.admin(`{"clusterStatus": 1}`).Get("moves").Doc().IsEmpty() })
	c.run(`{"update": "c", "updates": [{"q": {}, "u": {"$inc": {"n": 1}}, "multi": true}]}`)
	must(t, <-moved)
	c.equal("the documents on shard1", c.run(`{"collStats": "c"}`).Lookup("shards", "shard1", "count").Int(), 200)
	c.equal("the updated documents", c.count("c", `{"n": 1}`), 1000)
}

func TestReshardingKeepsEveryWrite(t *testing.T) {
	c := start(t, smallChunks)
	c.run(`{"createIndexes": "c", "indexes": [{"key": {"group": 1}, "name": "group"}]}`)
	c.fill("c", 2000)
	stop := c.meanwhile(func(i int) error {
		if _, err := c.collection("c").UpdateByID(c.Context(), 7, parse(`{"$inc": {"n": 1}}`)); err != nil {
			return err
		}
		return c.insertRange("c", 2000+i, 2001+i)
	})
	c.admin(`{"shardCollection": "test.c", "key": {"group": 1, "k": 1}}`)
	c.refuses("admin", `{"shardCollection": "test.c", "key": {"k": 1}}`, 23, "reshardCollection")
	c.admin(`{"reshardCollection": "test.c", "key": {"k": "hashed"}}`)
	c.admin(`{"reshardCollection": "test.c", "key": {"_id": 1}}`)
	writes := int64(stop())
	c.equal("the count", c.count("c", `{"group": {"$gte": 0}}`), 2000+writes)
	c.equal("the counter", c.docs("test", `{"find": "c", "filter": {"_id": 7}}`)[0].Get("n").Int(), writes)
}

func TestReshardingOntoDuplicateIDsFailsAndChangesNothing(t *testing.T) {
	c := start(t, 0)
	c.spread("c", "k", 10)
	c.run(`{"insert": "c", "documents": [{"_id": 1, "k": 1}, {"_id": 1, "k": 11}]}`)
	c.move("c", "k", 11, 0) // a move never fails over a duplicate
	c.refuses("admin", `{"reshardCollection": "test.c", "key": {"_id": 1}}`, 11000, "would collide")
	c.run(`{"insert": "c", "documents": [{"_id": 2, "k": 2}]}`)
	c.equal("the count", c.count("c", `{}`), 3)
}

func TestUniqueIndexPinsACollection(t *testing.T) {
	c := start(t, smallChunks)
	c.fill("c", 3000)
	c.await("it has spread", func() bool { return len(c.chunks("c")) == 3 })
	c.refuses("test", `{"createIndexes": "c", "indexes": [{"key": {"group": 1}, "name": "group", "unique": true}]}`, 11000, "dup key")
	c.equal("the indexes after a failed build", int64(len(c.docs("test", `{"listIndexes": "c"}`))), 1)

	stop := c.meanwhile(func(i int) error { return c.insertRange("c", 3000+i, 3001+i) })
	c.run(`{"createIndexes": "c", "indexes": [{"key": {"k": 1}, "name": "k", "unique": true}]}`)
	for shard := range 3 {
		c.move("c", "_id", 0, shard)
		c.equal("the shards with chunks", int64(len(c.chunks("c"))), 1)
		_, err := c.collection("c").InsertOne(c.Context(), parse(`{"_id": -1, "k": 2999}`))
		c.fails(err, 11000, "index: k dup key: { k: 2999 }")
	}
	c.equal("the count", 3000+int64(stop()), c.count("c", `{"k": {"$gte": 0}}`))
}

package integration

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/tranchedb/tranche/internal/document"
)

// countPerGroup runs a job on documents from fill, and checks that each group has its tenth of them.
func (c *cluster) countPerGroup(collection, mapper, tier string, n int64) {
	c.Helper()
	reply := c.run(`{"mapReduce": %q, "map": %q, "reduce": "function(k, vs) { return Array.sum(vs); }", "out": {"inline": 1}}`, collection, mapper)
	results := reply.Get("results").Doc()
	if got := reply.Get("tier").Str(); got != tier || results.Len() != 10 {
		c.Fatalf("the job ran %s and returned %s", got, results)
	}
	for result := range results.Values() {
		c.equal("the count of group "+result.Doc().Get("_id").String(), int64(result.Doc().Get("value").Double()), n/10)
	}
}

const (
	plainMap     = "function() { emit(this.group, 1); }"
	generatorMap = "function() { for (const g of (function*(d) { yield d.group; })(this)) emit(g, 1); }"
)

func TestEveryDocumentIsMetOnceWhileChunksMove(t *testing.T) {
	c := start(t, 0)
	const n = 2000
	c.spread("c", "k", 500, 1000, 1500)
	c.run(`{"createIndexes": "c", "indexes": [{"key": {"group": 1}, "name": "group"}]}`)
	c.fill("c", n)
	before := c.moves()
	c.shuffle("c", "k", 0, 500, 1000, 1500)
	rounds := int64(0)
	for ; rounds < 5 || c.moves() < before+20; rounds++ {
		reply := c.run(`{"update": "c", "updates": [{"q": {}, "u": {"$inc": {"n": 1}}, "multi": true}]}`)
		c.equal("the documents modified", reply.Get("nModified").Int(), n)
		c.equal("the count", c.count("c", `{}`), n)
		c.equal("the count by index", c.count("c", `{"group": 4}`), n/10)
		c.equal("the documents of a slow cursor", int64(len(c.docs("test", `{"find": "c", "batchSize": 7}`))), n)
		c.countPerGroup("c", plainMap, "compiled", n)
		c.countPerGroup("c", generatorMap, "interpreted", n)
		total := c.docs("test", `{"aggregate": "c", "pipeline": [{"$group": {"_id": null, "n": {"$sum": "$n"}}}], "cursor": {}}`)
		c.equal("the sum", total[0].Get("n").Int(), n*(rounds+1))
	}
	c.equal("the documents updated once a round", c.count("c", fmt.Sprintf(`{"n": %d}`, rounds)), n)
}

// retryable sends a command in a session of the test's own, as a driver's retry does.
func (c *cluster) retryable(session *mongo.Session, txn int, command string) (reply document.Doc, err error) {
	body := document.Build().Concat(document.Doc(parse(command))).Add("txnNumber", document.Int64(int64(txn))).Doc()
	raw, err := c.client.Database("test").RunCommand(mongo.NewSessionContext(c.Context(), session), bson.Raw(body)).Raw()
	return document.Doc(raw), err
}

func TestARetriedWriteTakesEffectOnceWhereverItsChunkHasGone(t *testing.T) {
	c := start(t, 0)
	c.spread("c", "k", 10, 20)
	c.fill("c", 30)
	session, err := c.client.StartSession()
	must(t, err)
	defer session.EndSession(c.Context())
	state := func() string { return fmt.Sprint(c.docs("test", `{"find": "c"}`)) }
	for txn, command := range []string{
		`{"insert": "c", "documents": [{"_id": 100, "k": 5}, {"_id": 101, "k": 15}, {"_id": 102, "k": 25}]}`,
		`{"insert": "c", "documents": [{"k": 6}, {"k": 16}]}`,
		`{"update": "c", "updates": [{"q": {"k": 3}, "u": {"$inc": {"n": 1}}}, {"q": {"k": 23}, "u": {"$inc": {"n": 1}}}]}`,
		`{"update": "c", "updates": [{"q": {"n": 0}, "u": {"$inc": {"n": 1}}}]}`,
		`{"update": "c", "updates": [{"q": {"group": 77}, "u": {"$inc": {"n": 1}, "$setOnInsert": {"k": 17}}, "upsert": true}]}`,
		`{"update": "c", "updates": [{"q": {"k": 40}, "u": {"$inc": {"n": 1}}}, {"q": {"k": 40}, "u": {"$inc": {"n": 1}}, "upsert": true}]}`,
		`{"delete": "c", "deletes": [{"q": {"group": 2}, "limit": 1}]}`,
		`{"findAndModify": "c", "query": {}, "sort": {"k": -1}, "remove": true}`,
		`{"findAndModify": "c", "query": {"k": 11}, "update": {"$inc": {"n": 5}}, "new": true}`,
	} {
		before := state()
		first, err := c.retryable(session, 100+txn, command)
		must(t, err)
		after := state()
		if after == before {
			t.Errorf("%s changed nothing", command)
		}
		// Gather everything on one shard, then spread it out again in another way.
		for _, shards := range [][]int{{txn, txn, txn}, {txn + 1, txn + 2, txn}} {
			for i, shard := range shards {
				c.move("c", "k", 10*i, shard)
			}
			again, err := c.retryable(session, 100+txn, command)
			if must(t, err); again.String() != first.String() || state() != after {
				t.Fatalf("%s answered %s and then %s, and left\n%s and then\n%s", command, first, again, after, state())
			}
		}
	}
	_, err = c.retryable(session, 100, `{"insert": "c", "documents": [{"_id": 100, "k": 5}]}`)
	c.fails(err, 225, "older")
}

func TestRacingUpsertsMakeOneDocument(t *testing.T) {
	c := start(t, 0)
	c.run(`{"createIndexes": "byEmail", "indexes": [{"key": {"email": 1}, "name": "email", "unique": true}]}`)
	const clients, keys = 8, 30
	for collection, field := range map[string]string{"byID": "_id", "byEmail": "email"} {
		var racing sync.WaitGroup
		for range clients {
			racing.Go(func() {
				for key := range keys {
					_, err := c.collection(collection).UpdateOne(c.Context(), parse(`{%q: %d}`, field, key), parse(`{"$inc": {"n": 1}}`), options.UpdateOne().SetUpsert(true))
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		racing.Wait()
		c.equal("the documents in "+collection, c.count(collection, `{}`), keys)
		c.equal("those with every change", c.count(collection, fmt.Sprintf(`{"n": %d}`, clients)), keys)
	}
}

func TestAJobQueueAcrossShardsHandsOutEachJobOnceAndInOrder(t *testing.T) {
	c := start(t, 0)
	const jobs = 120
	c.spread("c", "group", 3, 6)
	c.fill("c", jobs)
	c.shuffle("c", "group", 0, 3, 6)
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for last := int32(jobs); ; {
				job, err := c.collection("c").FindOneAndUpdate(c.Context(), parse(`{"n": 0}`), parse(`{"$inc": {"n": 1}}`),
					options.FindOneAndUpdate().SetSort(parse(`{"k": -1}`))).Raw()
				if errors.Is(err, mongo.ErrNoDocuments) {
					return
				}
				if err != nil || job.Lookup("k").Int32() >= last {
					t.Errorf("after job %d came %s, %v", last, job, err)
					return
				}
				last = job.Lookup("k").Int32()
			}
		})
	}
	workers.Wait()
	c.equal("the jobs taken once", c.count("c", `{"n": 1}`), jobs)
}

func TestRetryRecordsDoNotMultiplyAsAChunkGoesToAndFro(t *testing.T) {
	c := start(t, 0)
	c.fill("c", 2000)
	for shard := range 60 { // had they doubled each time, they would no longer fit in a log entry
		c.move("c", "_id", 0, shard)
	}
	c.equal("the count", c.count("c", `{}`), 2000)
}

func TestAnUpdateOfManyThroughAnIndexMeetsEachOnceInSeveralPasses(t *testing.T) {
	c := start(t, 0)
	const n = 70_000 // more than a shard collects at a time
	c.fill("c", n)
	c.run(`{"createIndexes": "c", "indexes": [{"key": {"group": -1, "n": 1}, "name": "index"}]}`)
	reply := c.run(`{"update": "c", "updates": [{"q": {}, "u": {"$inc": {"n": 1}}, "multi": true, "hint": "index"}]}`)
	c.equal("the documents modified", reply.Get("nModified").Int(), n)
	c.equal("those modified once", c.count("c", `{"n": 1}`), n)
}

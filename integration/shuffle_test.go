package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/document"
)

// Each shard has more partial groups of these keys than it would send to a router.
const shuffledDocs, shuffledKeys = 60_000, 20_000

func startShuffling(t *testing.T) *cluster {
	c := start(t, 0)
	c.spread("c", "_id", shuffledDocs/3, 2*shuffledDocs/3)
	c.fill("c", shuffledDocs)
	return c
}

// sumPerKey emits the _id of each document, so a key k sums to 3k + 3·shuffledKeys.
func sumPerKey(finalize, out string) string {
	return fmt.Sprintf(`{"mapReduce": "c", "map": "function() { emit(this._id %% %d, this._id); }",
		"reduce": "function(k, values) { return Array.sum(values); }", "finalize": "function(k, sum) { %s; return sum; }", "out": %s}`, shuffledKeys, finalize, out)
}

func (c *cluster) expectSums(results []document.Doc, times int) {
	c.Helper()
	c.equal("the number of results", int64(len(results)), shuffledKeys)
	for k, d := range results {
		if d.Get("_id").AsDouble() != float64(k) || d.Get("value").AsDouble() != float64(times*3*(k+shuffledKeys)) {
			c.Fatalf("result %d is %s", k, d)
		}
	}
}

func (c *cluster) sorted(collection string) []document.Doc {
	c.Helper()
	return c.docs("test", `{"find": %q, "sort": {"_id": 1}}`, collection)
}

func TestShardsReduceAndWriteLargeResults(t *testing.T) {
	c := startShuffling(t)
	c.expectSums(c.docs("test", "%s", strings.TrimSuffix(sumPerKey("", `{"inline": 1}`), "}")+`, "cursor": {}}`), 1)

	c.admin(`{"balancerStop": 1}`)
	c.run(sumPerKey("", `"out"`))
	c.expectSums(c.sorted("out"), 1)
	c.equal("the number of shards that wrote", int64(len(c.chunks("out"))), 3)

	for _, mode := range []string{"replace", "merge", "reduce"} {
		c.refuses("test", sumPerKey("if (k == 19000) throw new Error('late')", fmt.Sprintf(`{%q: "out"}`, mode)), 139, "late")
	}
	c.expectSums(c.sorted("out"), 1)

	c.admin(`{"shardCollection": "test.hashed", "key": {"_id": "hashed"}}`)
	c.run(sumPerKey("", `{"replace": "hashed"}`))
	c.run(sumPerKey("", `{"reduce": "hashed"}`))
	c.expectSums(c.sorted("hashed"), 2)
	c.run(sumPerKey("", `{"merge": "hashed"}`))
	c.expectSums(c.sorted("hashed"), 1)
}

func TestOutputIsReducedOnceWhileChunksMove(t *testing.T) {
	c := startShuffling(t)
	c.spread("out", "_id", 5000, 10_000, 15_000)
	c.shuffle("out", "_id", 0, 5000, 10_000, 15_000)
	c.run(sumPerKey("", `{"reduce": "out"}`))
	c.run(sumPerKey("", `{"reduce": "out"}`))
	c.expectSums(c.sorted("out"), 2)
}

func TestPipelinesGoOnAfterAShuffle(t *testing.T) {
	c := startShuffling(t)
	c.fill("small", 10)
	const perKey = `{"$group": {"_id": {"$mod": ["$_id", 20000]}, "sum": {"$sum": "$_id"}, "first": {"$first": "$_id"}}}`
	const join = `{"$lookup": {"from": "small", "localField": "group", "foreignField": "_id", "as": "m"}}, {"$unwind": "$m"},
		{"$group": {"_id": "$m.k", "n": {"$sum": 1}}}, {"$limit": 2}`
	for stages, want := range map[string]string{
		perKey + `, {"$sort": {"sum": -1}}, {"$limit": 2}, {"$project": {"first": 1}}`:        `[{"_id": 19999, "first": 19999}, {"_id": 19998, "first": 19998}]`,
		perKey + `, {"$skip": 15000}, {"$limit": 1}`:                                          `[{"_id": 15000, "sum": 105000, "first": 15000}]`,
		perKey + `, {"$group": {"_id": "$sum", "all": {"$push": "$$ROOT"}}}, {"$count": "n"}`: `[{"n": 20000}]`,
		`{"$lookup": {"from": "small", "localField": "group", "foreignField": "_id", "as": "m"}},
			{"$group": {"_id": "$_id", "m": {"$first": "$m"}}}, {"$match": {"m.k": 3}}, {"$count": "n"}`: `[{"n": 6000}]`,
		join: `[{"_id": 0, "n": 6000}, {"_id": 1, "n": 6000}]`,
	} {
		got := c.run(`{"aggregate": "c", "pipeline": [%s], "cursor": {}}`, stages).Lookup("cursor", "firstBatch")
		if !document.Equal(got, document.Doc(parse(`{"v": %s}`, want)).Get("v"), nil) {
			t.Errorf("%s gave %s, want %s", stages, got, want)
		}
	}
	plan := c.run(`{"aggregate": "c", "pipeline": [%s], "explain": true}`, join).Get("splitPipeline").Doc()
	if !strings.Contains(plan.Get("shardsPart").String(), "$lookup") {
		t.Errorf("the shards do not join in %s", plan)
	}
}

func TestAJoinComparesUnderTheCollationOfItsInput(t *testing.T) {
	c := start(t, 0)
	c.fill("c", 300)
	c.run(`{"create": "names", "collation": {"locale": "en", "strength": 2}}`)
	c.run(`{"insert": "names", "documents": [{"name": "a"}, {"name": "A"}]}`)
	const sum = `{"$group": {"_id": null, "n": {"$sum": {"$size": "$m"}}}}`
	for _, let := range []string{`{}`, `{"k": "$k"}`} {
		join := `{"$lookup": {"from": "names", "let": ` + let + `, "pipeline": [{"$match": {"name": "a"}}], "as": "m"}}`
		for _, first := range []string{"", `{"$limit": 300}, `} { // which keeps the join off the shards
			got := c.docs("test", `{"aggregate": "c", "pipeline": [%s%s, %s], "cursor": {}}`, first, join, sum)
			c.equal("the number of matches of "+first+join, got[0].Get("n").Int(), 300)
		}
	}
}

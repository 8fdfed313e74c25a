package integration

import (
	"fmt"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

func TestACursorOutlivesMovesAndClosesWhenTold(t *testing.T) {
	c := start(t, 0)
	c.spread("c", "k", 500)
	c.fill("c", 1000)
	cursor, err := c.collection("c").Find(c.Context(), bson.D{}, options.Find().SetBatchSize(10).SetSort(parse(`{"_id": -1}`)))
	must(t, err)
	c.move("c", "k", 0, 2)
	c.move("c", "k", 500, 2)
	for want := int32(999); want >= 400; want-- {
		if !cursor.Next(c.Context()) || cursor.Current.Lookup("_id").Int32() != want {
			t.Fatalf("got %s and %v, want document %d", cursor.Current, cursor.Err(), want)
		}
	}
	open := func() int64 { return c.admin(`{"serverStatus": 1}`).Lookup("metrics", "cursor", "open", "total").Int() }
	id := cursor.ID()
	c.equal("the open cursors", open(), 1)
	must(t, cursor.Close(c.Context()))
	c.equal("the open cursors", open(), 0)
	c.refuses("test", fmt.Sprintf(`{"getMore": {"$numberLong": "%d"}, "collection": "c"}`, id), 43, "not found")
}

func TestJobOutputIsAllOrNothing(t *testing.T) {
	c := start(t, 0)
	c.spread("c", "k", 500)
	c.fill("c", 1000)
	job := `{"mapReduce": "c", "map": "function() { emit(this.k, step); }", "reduce": "function(k, vs) { return Array.sum(vs); }",
		"finalize": "function(k, v) { if (k === poison) throw new Error('poisoned'); return v; }", "scope": {"step": 2, "poison": %d}, "out": {%q: "out"}}`
	c.run(job, -1, "replace")
	for _, mode := range []string{"replace", "merge", "reduce"} {
		c.refuses("test", fmt.Sprintf(job, 999, mode), 139, "poisoned")
		c.equal("the untouched results after a failed "+mode, c.count("out", `{"value": 2}`), 1000)
	}
	var jobs sync.WaitGroup
	for range 3 {
		jobs.Go(func() {
			if _, err := c.try("test", job, -1, "reduce"); err != nil {
				t.Error(err)
			}
		})
	}
	jobs.Wait()
	c.equal("the results that three concurrent jobs were reduced into", c.count("out", `{"value": 8}`), 1000)
	c.equal("the collections", int64(len(c.docs("test", `{"listCollections": 1}`))), 2)
}

func TestTTLIndexesDeleteWhatHasExpired(t *testing.T) {
	c := start(t, 0)
	c.run(`{"createIndexes": "c", "indexes": [{"key": {"at": 1}, "name": "at", "expireAfterSeconds": 60, "partialFilterExpression": {"kind": "temporary"}}]}`)
	c.run(`{"insert": "c", "documents": [
		{"_id": "old", "kind": "temporary", "at": {"$date": "2001-01-01T00:00:00Z"}},
		{"_id": "old in a list", "kind": "temporary", "at": [{"$date": "2001-01-01T00:00:00Z"}, {"$date": "2901-01-01T00:00:00Z"}]},
		{"_id": 1, "kind": "lasting", "at": {"$date": "2001-01-01T00:00:00Z"}},
		{"_id": 2, "kind": "temporary", "at": {"$date": "2901-01-01T00:00:00Z"}},
		{"_id": 3, "kind": "temporary", "at": 5}]}`)
	c.await("the old documents are gone", func() bool { return c.count("c", `{"_id": {"$type": "string"}}`) == 0 })
	c.equal("the documents left", c.count("c", `{}`), 3)
}

func TestCompressedConnectionsCarryTheSameDocuments(t *testing.T) {
	c := start(t, 0)
	sent := func() int64 { return c.admin(`{"serverStatus": 1}`).Lookup("network", "bytesOut").Int() }
	for _, compressor := range []string{"snappy", "zlib", "zstd"} {
		compressed := connect(t, c.uri+"/?compressors="+compressor)
		compressed.fill(compressor, 5000)
		plain, before := fmt.Sprint(c.docs("test", `{"find": %q}`, compressor)), sent()
		if got := compressed.docs("test", `{"find": %q}`, compressor); len(got) != 5000 || fmt.Sprint(got) != plain {
			t.Errorf("%s: %d documents came, or they differ", compressor, len(got))
		}
		if size := sent() - before; size > 250_000 {
			t.Errorf("%s: half a megabyte of documents took %d bytes", compressor, size)
		}
	}
}

func TestTheCompilerCanBeSwitchedOff(t *testing.T) {
	_, c := startDev(t, "--interpret")
	c.fill("c", 100)
	c.countPerGroup("c", plainMap, "interpreted", 100)
	if jobs := c.admin(`{"serverStatus": 1}`).Get("mapReduce").String(); jobs != `{"compiled":0,"interpreted":1}` {
		t.Errorf("the jobs are %s", jobs)
	}
}

package compat

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

var seeds = flag.Uint64("seeds", 3, "how many random collections each property is tried on")

const (
	documentsPerTrial = 120
	queriesPerTrial   = 80
)

// A trial holds the same documents twice. The collection "plain" has one chunk
// and no indexes, and is only ever scanned. The collection "tested" must agree with it.
type trial struct {
	*testing.T
	generator
	db *mongo.Database
}

func forEachSeed(t *testing.T, run func(trial)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := trial{t, generator{rand.New(rand.NewPCG(seed, 0))}, database(t)}
			r.insert(r.documents(documentsPerTrial))
			run(r)
		})
	}
}

func TestEveryPlanEqualsAScan(t *testing.T) {
	forEachSeed(t, func(r trial) {
		var indexes []index
		for i := range 6 {
			indexes = append(indexes, r.createIndex(i))
		}
		for range queriesPerTrial {
			r.compare(oneOf(r.generator, indexes...))
		}
	})
}

func TestLayoutDoesNotMatter(t *testing.T) {
	forEachSeed(t, func(r trial) {
		key := r.shardKey()
		r.administer("shardCollection", "key", key)
		indexes := []index{{key: key, hint: key}, r.createIndex(0)}
		for i := range queriesPerTrial {
			if i%20 == 0 {
				r.splitAndMove(key)
			}
			r.compare(oneOf(r.generator, indexes...))
		}
	})
}

type index struct {
	key  bson.D
	hint any
	// holds is a filter whose matches are all in the index, or nil if every document is.
	holds bson.D
}

func (r trial) createIndex(n int) index {
	x := index{key: r.indexKey(), hint: fmt.Sprint("index", n)}
	spec := doc("key", x.key, "name", x.hint)
	switch r.IntN(5) {
	case 0:
		spec, x.holds = append(spec, doc("sparse", true)...), doc(x.key[0].Key, doc("$exists", true))
	case 1:
		x.holds = doc("b", doc("$gte", r.IntN(3)))
		spec = append(spec, doc("partialFilterExpression", x.holds)...)
	}
	if r.oneIn(3) {
		spec = append(spec, doc("collation", caseless)...)
	}
	err := r.db.RunCommand(r.Context(), doc("createIndexes", "tested", "indexes", bson.A{spec})).Err()
	if slices.Contains(mongo.ErrorCodes(err), 85) { // the same index has been drawn before
		return r.createIndex(n)
	} else if err != nil {
		r.Fatalf("%v: %v", spec, err)
	}
	r.Log("index", spec)
	return x
}

func (r trial) administer(command string, fields ...any) {
	mustRun(r.T, client.Database("admin"), append(doc(command, r.db.Name()+".tested"), doc(fields...)...))
}

// splitAndMove makes a chunk start at a random key, on a random shard.
func (r trial) splitAndMove(key bson.D) {
	var at bson.D
	for _, field := range key {
		values := []any{nil, r.IntN(4), 2.5, "a", "B", true}
		if field.Value == "hashed" {
			values = []any{int64(r.Uint64())}
		} else if field.Key == "_id" {
			values = []any{r.IntN(documentsPerTrial)}
		}
		at = append(at, bson.E{Key: field.Key, Value: oneOf(r.generator, values...)})
	}
	r.administer("moveRange", "min", at, "toShard", fmt.Sprint("shard", r.IntN(shards)))
}

func (r trial) insert(docs bson.A) {
	for _, name := range []string{"plain", "tested"} {
		mustRun(r.T, r.db, doc("insert", name, "documents", docs))
	}
}

var (
	scan = doc("$natural", 1)
	byID = doc("_id", 1)
)

// compare runs a random query with and without a hint of x, and sometimes a write.
func (r trial) compare(x index) {
	filter, collation := r.filter(x.key), oneOf(r.generator, doc(), doc(), caseless)
	hints := []any{doc(), scan}
	if x.holds == nil {
		hints = append(hints, x.hint)
	} else if r.oneIn(2) {
		filter, hints = doc("$and", bson.A{filter, x.holds}), append(hints, x.hint)
	}
	r.compareReads("find", doc("filter", filter, "collation", collation, "sort", byID), hints)
	r.compareSorted(filter, collation, r.sort(x.key), hints)
	for _, hint := range hints {
		r.compareCounts(func(name string, hint any) bson.D {
			return doc("count", name, "query", filter, "collation", collation, "hint", hint)
		}, hint)
	}
	group := doc("$group", doc("_id", "$b", "n", doc("$sum", 1), "ids", doc("$push", "$_id")))
	r.compareReads("aggregate", doc("collation", collation, "cursor", doc(),
		"pipeline", bson.A{doc("$match", filter), doc("$sort", byID), group, doc("$sort", byID)}), hints[:1])
	if r.oneIn(5) {
		r.compareWrites(doc("q", filter, "collation", collation), oneOf(r.generator, hints...))
	}
}

func (r trial) read(command, name string, fields bson.D, hint any) []string {
	full := slices.Concat(doc(command, name, "hint", hint), fields)
	docs, err := readAll(r.T, r.db, full)
	if err != nil {
		r.Fatalf("%v: %v", full, err)
	}
	texts := make([]string, len(docs))
	for i, d := range docs {
		texts[i] = string(d)
	}
	return texts
}

func (r trial) compareReads(command string, fields bson.D, hints []any) {
	want := r.read(command, "plain", fields, scan)
	for _, hint := range hints {
		if got := r.read(command, "tested", fields, hint); !slices.Equal(got, want) {
			r.Fatalf("%s %v with the hint %v gives %d documents that are not the scan's %d", command, fields, hint, len(got), len(want))
		}
	}
}

// compareSorted checks a page of a sort that has ties, since no index could
// yield one that _id made total. Each document must tie with the scan's at the
// same place: two do if sorting them leaves the order to _id, whichever way that runs.
func (r trial) compareSorted(filter, collation, sort bson.D, hints []any) {
	fields := doc("filter", filter, "collation", collation, "sort", sort, "skip", r.IntN(3), "limit", 1+r.IntN(5), "projection", byID)
	want := r.read("find", "plain", fields, scan)
	for _, hint := range hints {
		got := r.read("find", "tested", fields, hint)
		tie := func(a, b string) bool {
			pair := doc("filter", doc("$and", bson.A{filter, doc("$or", bson.A{bson.Raw(a), bson.Raw(b)})}), "collation", collation, "projection", byID)
			then := func(direction int) []string {
				return r.read("find", "plain", slices.Concat(pair, doc("sort", slices.Concat(sort, doc("_id", direction)))), scan)
			}
			return a == b || !slices.ContainsFunc(sort, func(e bson.E) bool { return e.Key == "_id" }) && !slices.Equal(then(1), then(-1))
		}
		if !slices.EqualFunc(got, want, tie) || len(slices.Compact(slices.Sorted(slices.Values(got)))) != len(got) {
			r.Fatalf("find %v with the hint %v is not in the scan's order", fields, hint)
		}
	}
}

func (r trial) compareCounts(command func(name string, hint any) bson.D, hint any) {
	want, got := mustRun(r.T, r.db, command("plain", scan)), mustRun(r.T, r.db, command("tested", hint))
	for _, field := range []string{"n", "nModified"} {
		if !got.Lookup(field).Equal(want.Lookup(field)) {
			r.Fatalf("%v gives %v, and a scan gives %v", command("tested", hint), got, want)
		}
	}
}

// compareWrites updates or deletes the matches of a statement, then replaces what was deleted.
func (r trial) compareWrites(statement bson.D, hint any) {
	command, list, rest := "delete", "deletes", doc("limit", 0)
	if !r.oneIn(3) {
		change := doc("$inc", doc("visits", 1), "$set", doc("m", r.list(r.value)))
		command, list, rest = "update", "updates", doc("multi", true, "u", change)
	}
	r.compareCounts(func(name string, hint any) bson.D {
		return doc(command, name, list, bson.A{slices.Concat(statement, rest, doc("hint", hint))})
	}, hint)
	r.compareReads("find", doc("sort", byID), []any{scan})
	missing := r.documents(documentsPerTrial)
	for _, d := range r.read("find", "plain", doc("projection", byID), scan) {
		missing[bson.Raw(d).Lookup("_id").Int32()] = nil
	}
	if missing = slices.DeleteFunc(missing, func(d any) bool { return d == nil }); len(missing) > 0 {
		r.insert(missing)
	}
}

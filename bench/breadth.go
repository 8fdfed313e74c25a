package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/document"
)

const manyClients, manyCollections = 1000, 1000

// generated is a spread collection with one document for each so many events.
func generated(name string, perEvent int, one func(*rand.Rand, int) document.Doc) *dataset {
	return &dataset{
		name:    name,
		prepare: func(ctx context.Context, s *server) error { return s.spread(ctx, name, *scale/perEvent) },
		docs:    func() ([]bson.Raw, error) { return generate(*scale/perEvent, one), nil },
	}
}

var (
	large = generated("large", 50, func(r *rand.Rand, id int) document.Doc {
		b := document.Build().Concat(event(r, id)).OpenArray("history")
		for range 45 {
			b.Push(document.Object(event(r, id)))
		}
		return b.Doc()
	})
	wide = generated("wide", 25, func(r *rand.Rand, id int) document.Doc {
		b := document.Build().Int("_id", int64(id))
		for i := range 500 {
			b.Int(fmt.Sprint("field", i), r.Int64N(100))
		}
		return b.Doc()
	})
	deep = generated("deep", 5, func(r *rand.Rand, id int) document.Doc {
		b := document.Build().Int("_id", int64(id))
		for range 40 {
			b.Int("n", r.Int64N(100)).OpenObject("in")
		}
		return b.Int("n", r.Int64N(100)).Doc()
	})
	// chunked has a chunk for every 50 documents.
	chunked = &dataset{name: "chunked", docs: events.docs, prepare: func(ctx context.Context, s *server) error {
		if len(s.shards) == 0 {
			return errNotApplicable
		}
		err := s.spread(ctx, "chunked", *scale)
		if err == nil && !s.isTranche { // which leaves boundaries alone that were made by hand
			_, err = s.admin(ctx, `{"configureCollectionBalancing": "bench.chunked", "enableAutoMerger": false}`)
		}
		for at := 25; at < *scale && err == nil; at += 50 {
			_, err = s.admin(ctx, `{"split": "bench.chunked", "middle": {"_id": %d}}`, at)
		}
		return err
	}}
)

func breadthRows() []row {
	byKey := func(perEvent int) func(r *rand.Rand) document.Doc {
		return func(r *rand.Rand) document.Doc {
			return document.Build().Int("_id", r.Int64N(int64(*scale/perEvent))).Doc()
		}
	}
	among := func(field string, n int) func(r *rand.Rand) document.Doc {
		return func(r *rand.Rand) document.Doc {
			b := document.Build().OpenObject(field).OpenArray("$in")
			for range n {
				b.Int("", r.Int64N(int64(*scale)))
			}
			return b.Doc()
		}
	}
	const byKind = `{"$group": {"_id": "$kind", "n": {"$sum": ROUND}}}`
	deepest := strings.Repeat("in.", 40) + "n"
	return []row{
		bulkInsert("10 KB documents: bulk insert", large, (*server).insertAll),
		reads("10 KB documents: read by key, 32 clients", large, 32, 6400, byKey(50)),
		pipeline("10 KB documents: unwind and group", `{"$unwind": "$history"}, {"$group": {"_id": "$history.kind", "n": {"$sum": ROUND}}}`, large),
		bulkInsert("500 fields: bulk insert", wide, (*server).insertAll),
		pipeline("500 fields: group", `{"$group": {"_id": "$field49ROUND", "n": {"$sum": "$field25ROUND"}}}`, wide),
		bulkInsert("40 levels: bulk insert", deep, (*server).insertAll),
		pipeline("40 levels: filter and group", fmt.Sprintf(`{"$match": {%q: {"$gt": ROUND}}}, {"$group": {"_id": "$%[1]s", "n": {"$sum": 1}}}`, deepest), deep),
		reads("$in of 50,000 keys", events, 1, 2, among("_id", 50_000)),
		reads("$in of 50,000 indexed values", indexed, 1, 2, among("user", 50_000)),
		reads("$in of 50,000 unindexed values", events, 1, 2, among("user", 50_000)),
		pipeline("unindexed filter", `{"$match": {"user": ROUND}}`, events),
		pipeline("regular expression", `{"$match": {"text": {"$regex": "wROUNDa. w"}}}, {"$count": "n"}`, events),
		pipeline("unindexed sort, first 100", `{"$sort": {"amount": -1, "_id": 1}}, {"$limit": 10ROUND}`, events),
		pipeline("unindexed sort, all", `{"$sort": {"amount": -1, "_id": 1}}, {"$project": {"amount": 1, "user": 1}}`, events),
		pipeline("window function", `{"$setWindowFields": {"partitionBy": "$kind", "sortBy": {"at": 1},
			"output": {"recent": {"$sum": "$amount", "window": {"documents": [-ROUND, 0]}}}}}, {"$group": {"_id": "$kind", "most": {"$max": "$recent"}}}`, events),
		pipeline("$lookup of 100 into a large collection", `{"$match": {"_id": {"$lt": 10ROUND}}},
			{"$lookup": {"from": "indexed", "localField": "_id", "foreignField": "user", "as": "did"}}, {"$project": {"n": {"$size": "$did"}}}`, users, indexed),
		pipeline("$out", `{"$match": {"amount": {"$gt": ROUND}}}, {"$out": "copy"}`, events),
		pipeline("$merge", `{"$group": {"_id": "$user", "n": {"$sum": ROUND}}}, {"$merge": "merged"}`, events),
		command("distinct", `{"distinct": "events", "key": "user", "query": {"amount": {"$gt": ROUND}}}`, events, "values"),
		command("count with a filter", `{"count": "events", "query": {"amount": {"$gt": ROUND}}}`, events, "n"),
		command("updateMany", `{"update": "indexed", "writeConcern": {"w": "majority"},
			"updates": [{"q": {"status": 200}, "u": {"$set": {"round": ROUND}}, "multi": true}]}`, indexed, "nModified"),
		command("deleteMany", `{"delete": "indexed", "writeConcern": {"w": "majority"},
			"deletes": [{"q": {"region": {"$in": ["regionROUND", "region1ROUND"]}}, "limit": 0}]}`, indexed, "n"),
		{name: "ordered insert of scattered keys", run: scatteredInsert},
		reads("read by key, 1,000 clients", events, manyClients, 20_000, byKey(1)),
		{name: "1,000 collections: create, fill, list, drop", run: churnCollections},
		reads("10,000 chunks: read by key, 32 clients", chunked, 32, 8000, byKey(1)),
		pipeline("10,000 chunks: group", byKind, chunked),
	}
}

// command is a row whose answer is one field of a reply, or its elements.
func command(name, text string, data *dataset, field string) row {
	return row{name: name, data: []*dataset{data}, run: func(ctx context.Context, s *server, round int) (measurement, error) {
		var reply bson.Raw
		m, err := timed(func() (err error) {
			reply, err = s.RunCommand(ctx, parse("%s", forRound(text, round))).Raw()
			return err
		})
		result := document.Doc(reply).Get(field)
		if result.Type() != document.TypeArray {
			result = document.ArrayOf(result)
		}
		for v := range result.Doc().Values() {
			m.answer.add(document.Build().Add(field, v).Doc())
		}
		return m, err
	}}
}

func scatteredInsert(ctx context.Context, s *server, _ int) (measurement, error) {
	docs := shuffled(2000)
	return s.writing(ctx, len(docs), func(collection string) (measurement, error) {
		m, err := timed(func() error {
			_, err := s.Collection(collection).InsertMany(ctx, docs)
			return err
		})
		m.operations = len(docs)
		return m, err
	})
}

func churnCollections(ctx context.Context, s *server, _ int) (measurement, error) {
	db := s.Client().Database("bench-collections")
	var names []string
	m, err := timed(func() error {
		_, err := concurrently(ctx, insertClients, manyCollections, 0, func(r *rand.Rand, i int) (answer, error) {
			_, err := db.Collection(fmt.Sprint("c", i)).InsertOne(ctx, bson.Raw(event(r, i)))
			return answer{}, err
		})
		if err == nil {
			names, err = db.ListCollectionNames(ctx, bson.D{})
		}
		return errors.Join(err, db.Drop(ctx))
	})
	m.answer.Documents = len(names)
	return m, err
}

package main

import (
	"context"
	"math/rand/v2"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/document"
)

// indexed is the events again, with an index on user.
var indexed = &dataset{name: "indexed", docs: events.docs, prepare: func(ctx context.Context, s *server) error {
	if err := s.spread(ctx, "indexed", *scale); err != nil {
		return err
	}
	return s.indexUser(ctx, "indexed")
}}

func (s *server) indexUser(ctx context.Context, collection string) error {
	_, err := s.Collection(collection).Indexes().CreateOne(ctx, mongo.IndexModel{Keys: bson.D{{Key: "user", Value: 1}}})
	return err
}

func requestRows() []row {
	byKey := func(r *rand.Rand) document.Doc { return document.Build().Int("_id", r.Int64N(int64(*scale))).Doc() }
	return []row{
		reads("read by key, 1 client", events, 1, 4000, byKey),
		reads("read by key, 32 clients", events, 32, 8000, byKey),
		reads("range of 50, 32 clients", events, 32, 3200, func(r *rand.Rand) document.Doc {
			from := r.Int64N(int64(*scale))
			return document.Build().OpenObject("_id").Int("$gte", from).Int("$lt", from+50).Doc()
		}),
		reads("secondary-index lookup, 32 clients", indexed, 32, 3200, func(r *rand.Rand) document.Doc {
			return document.Build().Int("user", r.Int64N(userCount)).Doc()
		}),
		{name: "read a whole collection", data: []*dataset{events}, run: readAll},
		bulkInsert("bulk insert, 4 clients, InsertMany", events, (*server).insertAll),
		bulkInsert("bulk insert, 4 clients, insert command", events, (*server).insertEncoded),
		inserts("insert, 1 client", 1, 1500),
		inserts("insert, 32 clients", 32, 6400),
		{name: "update, 32 clients", data: []*dataset{indexed}, run: func(ctx context.Context, s *server, round int) (measurement, error) {
			change := parse(`{"$inc": {"amount": 1}}`)
			return concurrently(ctx, 32, 6400, round, func(r *rand.Rand, _ int) (answer, error) {
				result, err := s.Collection(indexed.name).UpdateOne(ctx, bson.Raw(byKey(r)), change)
				if err != nil {
					return answer{}, err
				}
				return answer{Documents: int(result.ModifiedCount)}, nil
			})
		}},
		{name: "build an index", data: []*dataset{events}, run: buildIndex},
	}
}

// concurrently shares operations out among clients, each with its own seeded source of random numbers.
func concurrently(ctx context.Context, clients, operations, round int, operation func(r *rand.Rand, i int) (answer, error)) (measurement, error) {
	var total answer
	var mu sync.Mutex
	m, err := timed(func() error {
		var running errgroup.Group
		for client := range clients {
			running.Go(func() error {
				r, own := rand.New(rand.NewPCG(uint64(round), uint64(client))), answer{}
				for i := client; i < operations && ctx.Err() == nil; i += clients {
					a, err := operation(r, i)
					if own.merge(a); err != nil {
						return err
					}
				}
				mu.Lock()
				defer mu.Unlock()
				total.merge(own)
				return ctx.Err()
			})
		}
		return running.Wait()
	})
	m.operations, m.answer = operations, total
	return m, err
}

func reads(name string, data *dataset, clients, operations int, filter func(*rand.Rand) document.Doc) row {
	return row{name: name, data: []*dataset{data}, run: func(ctx context.Context, s *server, round int) (measurement, error) {
		collection := s.Collection(data.name)
		return concurrently(ctx, clients, operations, round, func(r *rand.Rand, _ int) (answer, error) {
			cursor, err := collection.Find(ctx, bson.Raw(filter(r)))
			return drain(ctx, cursor, err, (*answer).addStored)
		})
	}}
}

func readAll(ctx context.Context, s *server, round int) (measurement, error) {
	m, err := timed(func() error {
		cursor, err := s.Collection(events.name).Find(ctx, bson.D{})
		for err == nil && cursor.Next(ctx) {
			err = cursor.Err()
		}
		return err
	})
	if err == nil && round == 0 { // digesting takes longer than reading, so it is not timed
		m.answer, err = s.contents(ctx, events.name)
	}
	return m, err
}

// writing times work on a fresh collection, and takes what that holds afterwards as the answer.
func (s *server) writing(ctx context.Context, keys int, work func(collection string) (measurement, error)) (measurement, error) {
	const name = "written"
	if err := s.spread(ctx, name, keys); err != nil {
		return measurement{}, err
	}
	m, err := work(name)
	if err == nil {
		m.answer, err = s.contents(ctx, name)
	}
	return m, err
}

func bulkInsert(name string, data *dataset, insert func(*server, context.Context, string, []bson.Raw) error) row {
	return row{name: name, run: func(ctx context.Context, s *server, _ int) (measurement, error) {
		docs, err := data.docs()
		if err != nil {
			return measurement{}, err
		}
		return s.writing(ctx, len(docs), func(collection string) (measurement, error) {
			m, err := timed(func() error { return insert(s, ctx, collection, docs) })
			m.operations = len(docs)
			return m, err
		})
	}}
}

// insertEncoded is insertAll without InsertMany, which encodes each document again and takes more processor time than Tranche does.
func (s *server) insertEncoded(ctx context.Context, name string, docs []bson.Raw) error {
	return inBatches(ctx, docs, func(ctx context.Context, batch []bson.Raw) error {
		command := document.Build().Grow(len(batch)*(len(batch[0])+32)).Str("insert", name).Bool("ordered", false).
			OpenObject("writeConcern").Str("w", "majority").End().OpenArray("documents")
		for _, d := range batch {
			command.Push(document.Object(document.Doc(d)))
		}
		return s.RunCommand(ctx, bson.Raw(command.Doc())).Err()
	})
}

func shuffled(n int) []bson.Raw {
	docs := generate(n, event)
	rand.New(rand.NewPCG(1, 1)).Shuffle(n, func(i, j int) { docs[i], docs[j] = docs[j], docs[i] })
	return docs
}

func inserts(name string, clients, operations int) row {
	return row{name: name, run: func(ctx context.Context, s *server, round int) (measurement, error) {
		docs := shuffled(operations)
		return s.writing(ctx, operations, func(collection string) (measurement, error) {
			return concurrently(ctx, clients, operations, round, func(_ *rand.Rand, i int) (answer, error) {
				_, err := s.Collection(collection).InsertOne(ctx, docs[i])
				return answer{}, err
			})
		})
	}}
}

func buildIndex(ctx context.Context, s *server, _ int) (measurement, error) {
	m, err := timed(func() error { return s.indexUser(ctx, events.name) })
	if err != nil {
		return m, err
	}
	cursor, err := s.RunCommandCursor(ctx, parse(`{"find": "events", "filter": {"user": {"$lt": 500}}, "hint": "user_1"}`))
	if m.answer, err = drain(ctx, cursor, err, (*answer).addStored); err != nil {
		return m, err
	}
	return m, s.Collection(events.name).Indexes().DropOne(ctx, "user_1")
}

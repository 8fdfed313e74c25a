package main

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/document"
)

// A dataset is a collection that rows read and leave as it was.
type dataset struct {
	name    string
	prepare func(ctx context.Context, s *server) error // nil leaves it on one shard, without a shard key
	docs    func() ([]bson.Raw, error)
}

const (
	userCount     = 50_000
	insertBatch   = 1000
	insertClients = 4
)

var (
	events = &dataset{
		name:    "events",
		prepare: func(ctx context.Context, s *server) error { return s.spread(ctx, "events", *scale) },
		docs:    sync.OnceValues(func() ([]bson.Raw, error) { return generate(*scale, event), nil }),
	}
	users = &dataset{
		name: "users",
		docs: func() ([]bson.Raw, error) { return generate(userCount, user), nil },
	}
	// Tranche spreads the flights by itself. MongoDB is given the key that spreads them best.
	// They are read anew for each server: kept, they would slow the client's collector in every later row.
	flights = &dataset{
		name: "flights",
		prepare: func(ctx context.Context, s *server) (err error) {
			if !s.isTranche && len(s.shards) > 0 {
				_, err = s.admin(ctx, `{"shardCollection": "bench.flights", "key": {"_id": "hashed"}}`)
			}
			return err
		},
		docs: readFlights,
	}
)

func (s *server) load(ctx context.Context, d *dataset) error {
	if s.loaded[d] {
		return nil
	}
	s.loaded[d] = true
	docs, err := d.docs()
	if err == nil && d.prepare != nil {
		err = d.prepare(ctx, s)
	}
	if err == nil {
		err = s.insertAll(ctx, d.name, docs)
	}
	if err != nil {
		return err
	}
	if debug.FreeOSMemory(); d.prepare == nil {
		return nil
	}
	return s.awaitBalance(ctx, d.name)
}

func (s *server) insertAll(ctx context.Context, name string, docs []bson.Raw) error {
	return inBatches(ctx, docs, func(ctx context.Context, batch []bson.Raw) error {
		_, err := s.Collection(name).InsertMany(ctx, batch, options.InsertMany().SetOrdered(false))
		return err
	})
}

func inBatches(ctx context.Context, docs []bson.Raw, insert func(context.Context, []bson.Raw) error) error {
	clients, ctx := errgroup.WithContext(ctx)
	clients.SetLimit(insertClients)
	for batch := range slices.Chunk(docs, insertBatch) {
		clients.Go(func() error { return insert(ctx, batch) })
	}
	return clients.Wait()
}

func generate(n int, one func(*rand.Rand, int) document.Doc) []bson.Raw {
	random, docs := rand.New(rand.NewPCG(1, 2)), make([]bson.Raw, n)
	for i := range docs {
		docs[i] = bson.Raw(one(random, i))
	}
	return docs
}

// event makes a document of about 220 bytes.
func event(r *rand.Rand, id int) document.Doc {
	words := make([]string, 10)
	for i := range words {
		words[i] = fmt.Sprintf("w%x", int(r.Float64()*r.Float64()*20_000))
	}
	tag := func() document.Value { return document.String(fmt.Sprintf("tag%d", r.IntN(40))) }
	return document.Build().Int("_id", int64(id)).Int("user", r.Int64N(userCount)).Str("kind", fmt.Sprintf("kind%d", r.IntN(100))).
		Str("region", fmt.Sprintf("region%d", r.IntN(20))).Add("at", document.Date(1_700_000_000_000+int64(id)*1000)).
		Add("amount", document.Double(float64(r.IntN(40_000))/4)).Int("status", 200+100*r.Int64N(4)).
		Add("tags", document.ArrayOf(tag(), tag())).Str("text", strings.Join(words, " ")).Doc()
}

func user(r *rand.Rand, id int) document.Doc {
	return document.Build().Int("_id", int64(id)).Str("country", fmt.Sprintf("country%d", r.IntN(60))).Int("age", 18+r.Int64N(60)).Doc()
}

func readFlights() (docs []bson.Raw, err error) {
	file, err := os.Open(*flightsFile)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		d, err := document.ParseJSON(lines.Text())
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", *flightsFile, len(docs)+1, err)
		}
		docs = append(docs, bson.Raw(document.WithID(d)))
	}
	return docs, lines.Err()
}

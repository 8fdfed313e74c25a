// Command bench runs workloads against Tranche and against MongoDB in turn,
// checks that their answers agree and prints how much faster Tranche was.
//
//	go run ./bench --mongodb mongodb://127.0.0.1:28000 --flights flights.jsonl.gz
//
// It drops the database "bench" on both. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/debug"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/tranchedb/tranche/internal/testbed"
)

var (
	mongoURI    = flag.String("mongodb", "", "URI of the MongoDB cluster to compare with; without it, only Tranche is timed")
	trancheURI  = flag.String("tranche", "", "URI of a Tranche cluster (default: start a router, a config server and three shards as separate processes)")
	flightsFile = flag.String("flights", "", "gzipped JSON lines of flights; without it, the rows that need them are left out")
	only        = flag.String("run", "", "run only the rows whose names match this pattern")
	scale       = flag.Int("docs", 500_000, "number of generated documents")
	members     = flag.Int("members", 1, "members of each shard that is started")
	breadth     = flag.Bool("breadth", false, "instead, run the rows that try other shapes of data and of work")
	duckDB      = flag.String("duckdb", "", "DuckDB's program, to time it on the grouping of the flights")
	scaled      = flag.Bool("scaling", false, "instead, run jobs that far outgrow a small --memory on Tranche, and report time and memory (Linux)")
	memory      = flag.String("memory", "2GiB", "--memory of each shard that is started")
)

func main() {
	flag.Parse()
	debug.SetGCPercent(400) // the client shares the cores with the servers, and should take little from either
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	pattern, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tranche-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	binary, err := testbed.Build(ctx, dir)
	if err != nil {
		return err
	}
	if *scaled {
		return scaling(ctx, os.Stdout, pattern, binary, dir)
	}
	report := func(tranche *server) error {
		tranche.binary, tranche.dir = binary, dir
		return report(ctx, pattern, tranche)
	}
	if *trancheURI == "" {
		return withCluster(ctx, testbed.Layout{Binary: binary, Dir: dir, Shards: 3, Members: *members, ShardFlags: []string{"--memory", *memory}}, report)
	}
	tranche, err := connect(ctx, *trancheURI)
	if err != nil {
		return err
	}
	return report(tranche)
}

// withCluster runs work on a new cluster in a folder of the layout's.
func withCluster(ctx context.Context, layout testbed.Layout, work func(*server) error) (err error) {
	if layout.Dir, err = os.MkdirTemp(layout.Dir, "cluster-"); err != nil {
		return err
	}
	cluster, err := testbed.Start(ctx, layout)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close(), os.RemoveAll(layout.Dir)) }()
	s, err := connect(ctx, cluster.URI())
	if err != nil {
		return err
	}
	s.cluster = cluster
	return errors.Join(work(s), s.Client().Disconnect(ctx))
}

func report(ctx context.Context, pattern *regexp.Regexp, tranche *server) (err error) {
	var peer *server
	if *mongoURI != "" {
		if peer, err = connect(ctx, *mongoURI); err != nil {
			return err
		}
		fmt.Printf("MongoDB %s, ", peer.version)
	}
	fmt.Printf("%s, %d cores, %d generated documents\n\n", runtime.Version(), runtime.NumCPU(), *scale)
	if err := compare(ctx, os.Stdout, pattern, tranche, peer); err != nil || *duckDB == "" {
		return err
	}
	return timeDuckDB(ctx, os.Stdout)
}

func dial(uri string) (*mongo.Client, error) {
	return mongo.Connect(options.Client().ApplyURI(uri).SetMaxPoolSize(manyClients).SetWriteConcern(writeconcern.Majority()))
}

func connect(ctx context.Context, uri string) (*server, error) {
	client, err := dial(uri)
	if err != nil {
		return nil, err
	}
	s := &server{Database: client.Database("bench"), loaded: map[*dataset]bool{}}
	info, err := s.admin(ctx, `{"buildInfo": 1}`)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", uri, err)
	}
	s.version = info.Lookup("version").StringValue()
	_, s.isTranche = info.Lookup("product").StringValueOK()
	shards, err := s.admin(ctx, `{"listShards": 1}`)
	if err == nil { // a lone mongod has none
		values, _ := shards.Lookup("shards").Array().Values()
		for _, shard := range values {
			s.shards = append(s.shards, shard.Document().Lookup("_id").StringValue())
		}
	}
	return s, s.Drop(ctx)
}

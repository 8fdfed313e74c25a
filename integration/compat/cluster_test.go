package compat

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/tranchedb/tranche/internal/local"
	"github.com/tranchedb/tranche/internal/script"
)

const shards = 3

// client is connected to the cluster that all tests share.
var client *mongo.Client

func TestMain(m *testing.M) {
	script.ServeIfChild()
	if err := runOnCluster(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOnCluster(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "tranche-compat-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	ctx := context.Background()
	cluster, err := local.Start(ctx, local.Config{
		Dir: dir, Listen: "127.0.0.1:0", Shards: shards, ChunkSize: 64 << 20, Memory: 256 << 20, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	if client, err = mongo.Connect(options.Client().ApplyURI(cluster.URI())); err != nil {
		return err
	}
	m.Run()
	return client.Disconnect(ctx)
}

// database returns an empty database of the test's own.
func database(t *testing.T) *mongo.Database {
	db := client.Database(strings.ReplaceAll(t.Name(), "/", "_"))
	if err := db.Drop(t.Context()); err != nil {
		t.Fatal(err)
	}
	return db
}

// doc makes a document of names and values in turn.
func doc(pairs ...any) bson.D {
	d := bson.D{}
	for i := 0; i < len(pairs); i += 2 {
		d = append(d, bson.E{Key: pairs[i].(string), Value: pairs[i+1]})
	}
	return d
}

func mustRun(t *testing.T, db *mongo.Database, command bson.D) bson.Raw {
	t.Helper()
	reply, err := db.RunCommand(t.Context(), command).Raw()
	if err != nil {
		t.Fatalf("%v: %v", command, err)
	}
	return reply
}

// readAll returns the documents of a command's cursor.
func readAll(t *testing.T, db *mongo.Database, command bson.D) (docs []bson.Raw, err error) {
	cursor, err := db.RunCommandCursor(t.Context(), command)
	if err != nil {
		return nil, err
	}
	err = cursor.All(t.Context(), &docs)
	return docs, err
}

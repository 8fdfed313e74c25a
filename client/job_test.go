package client_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/local"
	"github.com/tranchedb/tranche/internal/script"
)

// The commands in cmd/tranche are thin, and their tests cover the rest of this package.
func TestMain(m *testing.M) {
	script.ServeIfChild()
	os.Exit(m.Run())
}

func TestProgressAndTimeLimitAreThoseOfTheJob(t *testing.T) {
	cluster, err := local.Start(t.Context(), local.Config{
		Dir: t.TempDir(), Listen: "127.0.0.1:0", Shards: 1, ChunkSize: 1 << 20, Memory: 256 << 20, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	c, err := client.Connect(t.Context(), cluster.URI()+"/?serverSelectionTimeoutMS=30000")
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	docs := make([]bson.D, 10_000)
	for i := range docs {
		docs[i] = bson.D{{Key: "_id", Value: i}}
	}
	if _, err := c.Driver().Database("d").Collection("c").InsertMany(t.Context(), docs); err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen int64
	_, err = c.Run(ctx, client.Job{
		Database: "d", Collection: "c", Map: "function () { while (this._id == 9999) {} }", Reduce: "function () {}",
		Progress: func(job client.JobStatus) {
			if seen = job.Phases.Map.Total; job.Progress > 0 {
				cancel()
			}
		},
	}, func(client.Result) error { return errors.New("an endless job has a result") })
	if !errors.Is(err, context.Canceled) || seen != int64(len(docs)) {
		t.Errorf("the job had %d documents to scan, and ended with: %v", seen, err)
	}

	// The deadline of the call that submits a job is not the job's.
	ctx, cancel = context.WithTimeout(t.Context(), time.Hour)
	id, err := c.Submit(ctx, client.Job{Database: "d", Collection: "c", Map: "function () { for (;;) {} }", Reduce: "function () {}"}, "n", client.Replace)
	if cancel(); err != nil {
		t.Fatal(err)
	}
	var ops struct{ Inprog []struct{ Command bson.M } }
	err = c.Driver().Database("admin").RunCommand(t.Context(), bson.D{{Key: "currentOp", Value: 1}, {Key: "jobId", Value: id}}).Decode(&ops)
	if err != nil || len(ops.Inprog) != 1 || ops.Inprog[0].Command["maxTimeMS"] != nil {
		t.Errorf("the job runs as %v: %v", ops, err)
	}
	if job, err := c.Cancel(t.Context(), id); err != nil || job.State != client.Cancelled {
		t.Errorf("the job ended as %+v: %v", job, err)
	}
}

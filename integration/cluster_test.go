package integration

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.uber.org/goleak"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/local"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/internal/testbed"
)

var scratch string // outlives single tests

func TestMain(m *testing.M) {
	script.ServeIfChild()
	var err error
	if scratch, err = os.MkdirTemp("", "tranche-integration-"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(scratch)
		os.Exit(code)
	}))
}

var buildOnce = sync.OnceValues(func() (string, error) { return testbed.Build(context.Background(), scratch) })

func executable(t *testing.T) string {
	t.Helper()
	path, err := buildOnce()
	must(t, err)
	return path
}

// A cluster is a test's client of some cluster. Commands are written in Extended JSON, with Sprintf's verbs.
type cluster struct {
	*testing.T
	client *mongo.Client
	uri    string
	local  *local.Cluster // if it runs in this process
}

// start runs three shards in this process, and checks their data when the test ends.
func start(t *testing.T, chunkSize int64) *cluster {
	t.Helper()
	running, err := local.Start(t.Context(), local.Config{
		Dir: t.TempDir(), Listen: "127.0.0.1:0", Shards: 3, ChunkSize: chunkSize, Memory: 256 << 20,
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	must(t, err)
	t.Cleanup(func() { must(t, running.Close()) })
	c := connect(t, running.URI())
	c.local = running
	t.Cleanup(c.check)
	return c
}

func connect(t *testing.T, uri string) *cluster {
	t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	must(t, err)
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = client.Disconnect(ended)
	})
	return &cluster{T: t, client: client, uri: uri}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(format string, args ...any) bson.Raw {
	if len(args) > 0 {
		format = fmt.Sprintf(format, args...)
	}
	return bson.Raw(document.MustParseJSON(format))
}

// Context lasts through the test's clean-up, unlike that of testing.T.
func (c *cluster) Context() context.Context { return context.WithoutCancel(c.T.Context()) }

func (c *cluster) collection(name string) *mongo.Collection {
	return c.client.Database("test").Collection(name)
}

func (c *cluster) try(database, format string, args ...any) (document.Doc, error) {
	reply, err := c.client.Database(database).RunCommand(c.Context(), parse(format, args...)).Raw()
	return document.Doc(reply), err
}

func (c *cluster) run(format string, args ...any) document.Doc {
	c.Helper()
	reply, err := c.try("test", format, args...)
	must(c, err)
	return reply
}

func (c *cluster) admin(format string, args ...any) document.Doc {
	c.Helper()
	reply, err := c.try("admin", format, args...)
	must(c, err)
	return reply
}

// fails checks that err has the given code, and that its message has the given words.
func (c *cluster) fails(err error, code int, words string) {
	c.Helper()
	if e, ok := errors.AsType[mongo.ServerError](err); !ok || !e.HasErrorCode(code) || !strings.Contains(err.Error(), words) {
		c.Errorf("got the error %v, want code %d and %q", err, code, words)
	}
}

func (c *cluster) refuses(database, command string, code int, words string) {
	c.Helper()
	_, err := c.try(database, command)
	c.fails(err, code, words)
}

func (c *cluster) docs(database, format string, args ...any) []document.Doc {
	c.Helper()
	cursor, err := c.client.Database(database).RunCommandCursor(c.Context(), parse(format, args...))
	must(c, err)
	var docs []document.Doc
	for cursor.Next(c.Context()) {
		docs = append(docs, document.Doc(cursor.Current).Clone())
	}
	must(c, cursor.Err())
	return docs
}

func (c *cluster) count(collection, filter string) int64 {
	c.Helper()
	return c.run(`{"count": %q, "query": %s}`, collection, filter).Get("n").Int()
}

func (c *cluster) equal(what string, got, want int64) {
	c.Helper()
	if got != want {
		c.Errorf("%s is %d, want %d", what, got, want)
	}
}

// fill inserts documents numbered from 0 to n, of about 100 bytes each.
func (c *cluster) fill(collection string, n int) {
	c.Helper()
	must(c, c.insertRange(collection, 0, n))
}

func (c *cluster) insertRange(collection string, from, to int) error {
	var docs []bson.Raw
	for i := from; i < to; i++ {
		docs = append(docs, bson.Raw(document.Build().Int("_id", int64(i)).Int("k", int64(i)).Int("group", int64(i%10)).
			Int("n", 0).Str("pad", strings.Repeat("x", 50)).Doc()))
	}
	_, err := c.collection(collection).InsertMany(c.Context(), docs, options.InsertMany().SetOrdered(false))
	return err
}

// spread shards a collection on a field, with a chunk from each of the given values on the next shard.
func (c *cluster) spread(collection, field string, at ...int) {
	c.Helper()
	c.admin(`{"shardCollection": "test.%s", "key": {%q: 1}}`, collection, field)
	for _, v := range at {
		c.admin(`{"split": "test.%s", "middle": {%q: %d}}`, collection, field, v)
	}
	c.move(collection, field, -1, 0)
	for i, v := range at {
		c.move(collection, field, v, i+1)
	}
}

func (c *cluster) move(collection, field string, at, shard int) {
	c.Helper()
	c.admin(`{"moveChunk": "test.%s", "find": {%q: %d}, "to": "shard%d"}`, collection, field, at, shard%3)
}

// chunks returns how many chunks of a collection each shard has.
func (c *cluster) chunks(collection string) map[string]int {
	c.Helper()
	counts := map[string]int{}
	for _, chunk := range c.docs("config", `{"find": "chunks", "filter": {"ns": "test.%s"}}`, collection) {
		counts[chunk.Get("shard").Str()]++
	}
	return counts
}

// await waits for something that the cluster does by itself.
func (c *cluster) await(what string, done func() bool) {
	c.Helper()
	for start := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 3*time.Minute {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (c *cluster) awaitBalance(collection string) {
	c.Helper()
	c.await(collection+" is balanced", func() bool {
		return c.admin(`{"balancerCollectionStatus": "test.%s"}`, collection).Get("balancerCompliant").Bool()
	})
}

func (c *cluster) check() {
	c.Helper()
	if problems := c.admin(`{"checkCluster": 1}`).Get("problems"); !problems.Doc().IsEmpty() {
		c.Errorf("checkCluster found %s", problems)
	}
}

// meanwhile calls step over and over until the returned function is called, which reports how often it did.
func (c *cluster) meanwhile(step func(i int) error) (stop func() int) {
	done, steps := make(chan struct{}), make(chan int)
	go func() {
		for i := 0; ; i++ {
			select {
			case <-done:
				steps <- i
				return
			default:
			}
			if err := step(i); err != nil {
				c.Error(err)
				<-done
				steps <- i
				return
			}
		}
	}()
	stop = sync.OnceValue(func() int {
		close(done)
		return <-steps
	})
	c.Cleanup(func() { stop() })
	return stop
}

// shuffle keeps moving the chunks that hold the given values from shard to shard, until the test ends.
func (c *cluster) shuffle(collection, field string, at ...int) {
	c.meanwhile(func(i int) error {
		_, err := c.try("admin", `{"moveChunk": "test.%s", "find": {%q: %d}, "to": "shard%d"}`, collection, field, at[i%len(at)], (i+i/len(at))%3)
		return err
	})
}

func (c *cluster) moves() int64 {
	c.Helper()
	reply, err := c.try("config", `{"count": "changelog", "query": {"details.note": "success"}}`)
	must(c, err)
	return reply.Get("n").Int()
}

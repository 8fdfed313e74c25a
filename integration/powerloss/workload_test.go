package powerloss

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

const (
	items = database + ".items"
	// stock is how many documents items starts with. Their ids are even.
	stock = 40
)

type item struct {
	ID     int   `bson:"_id"`
	Serial int   `bson:"serial"` // unique, and in the opposite order to ID
	Tags   []int `bson:"tags"`
	Sold   int   `bson:"sold"`
}

func newItem(id int) item { return item{ID: id, Serial: -id, Tags: []int{id % 3, 3 + id%5}} }

// A workload is the retryable writes made to items, and what items must hold after them.
type workload struct {
	*cluster
	want   map[int]item
	writes []*write
}

// A write has a session of its own, so it can be retried at any time.
type write struct {
	session *mongo.Session
	command bson.D
	reply   bson.Raw // nil until it is acknowledged
}

func (w *write) send() (bson.Raw, error) {
	return send(mongo.NewSessionContext(context.Background(), w.session), w.session.Client().Database(database), w.command)
}

// stockUp starts the database afresh. Items has an index, and chunks from the ids 20, 40 and 60 on.
func (c *cluster) stockUp() *workload {
	w := &workload{cluster: c, want: map[int]item{}}
	for i := range stock {
		w.want[2*i] = newItem(2 * i)
	}
	c.addShard(c.a)
	c.addShard(c.b)
	c.run("dropDatabase", 1)
	c.run("insert", "items", "documents", slices.Collect(maps.Values(w.want)))
	c.run("createIndexes", "items", "indexes", bson.A{doc("name", "tags", "key", doc("tags", 1))})
	for i, owner := range []string{"a", "a", "b", "b"} {
		if i < 3 {
			c.admin("split", items, "middle", doc("_id", 20*(i+1)))
		}
		c.admin("moveChunk", items, "find", doc("_id", 20*i), "to", owner)
	}
	return w
}

// prepare returns the next write. Each kind shows it if it runs twice, and
// consecutive ones fall into the chunks from 20 and from 40 in turn.
func (w *workload) prepare() *write {
	n := len(w.writes)
	id := 20 + n%2*20 + n/2*2
	target, changed := doc("_id", id), w.want[id]
	changed.Sold++
	changed.Tags = append(slices.Clone(changed.Tags), 9)
	sale := doc("$inc", doc("sold", 1), "$push", doc("tags", 9))
	var command bson.D
	switch n % 5 {
	case 0:
		w.want[id], command = changed, doc("update", "items", "updates", bson.A{doc("q", target, "u", sale)})
	case 1:
		w.want[id+1], command = newItem(id+1), doc("insert", "items", "documents", bson.A{newItem(id + 1)})
	case 2:
		w.want[id], command = changed, doc("findAndModify", "items", "query", target, "update", sale, "new", true)
	case 3:
		w.want[id], command = changed, doc("update", "items", "updates", bson.A{doc("q", doc("serial", -id), "u", sale)})
	case 4:
		delete(w.want, id)
		command = doc("delete", "items", "deletes", bson.A{doc("q", target, "limit", 1)})
	}
	session, err := w.client.StartSession()
	w.must(err)
	// The driver reuses session ids, so the number must never have been used.
	w.writes = append(w.writes, &write{session: session, command: append(command, doc("txnNumber", w.lastTxn.Add(1))...)})
	return w.writes[n]
}

func (w *workload) writeNow(count int) {
	w.t.Helper()
	for range count {
		w.retry(w.prepare())
	}
}

// writeAlongside starts one of count more writes at each sync of the given
// node, so that they fall between its steps. finish waits for those that it has started.
func (w *workload) writeAlongside(pacer *node, count int) (finish func()) {
	queue := make(chan *write, count)
	for range count {
		queue <- w.prepare()
	}
	var writing sync.WaitGroup
	writing.Add(count)
	close(queue)
	w.beforeSync.Store(new(func(n *node) {
		if n != pacer {
			return
		}
		if next, ok := <-queue; ok {
			done := make(chan struct{})
			go func() {
				defer writing.Done()
				defer close(done)
				next.reply, _ = next.send() // the cut may leave it unanswered
			}()
			select {
			case <-done:
			case <-time.After(30 * time.Millisecond): // it is waiting for this very step
			}
		}
	}))
	return func() {
		w.beforeSync.Store(nil)
		for range queue {
			writing.Done()
		}
		writing.Wait()
	}
}

// retry sends a write, which must succeed, and with the same reply as before if it had one.
func (w *workload) retry(write *write) {
	w.t.Helper()
	reply, err := write.send()
	w.must(err)
	if write.reply != nil && !bytes.Equal(reply, write.reply) {
		w.t.Fatalf("%v was answered with %v, and its retry with %v", write.command, write.reply, reply)
	}
	write.reply = reply
}

// settle retries the writes that were never answered, so that want is certain.
func (w *workload) settle() {
	w.t.Helper()
	for _, write := range w.writes {
		if write.reply == nil {
			w.retry(write)
		}
	}
}

func (w *workload) retryAll() {
	w.t.Helper()
	for _, write := range w.writes {
		w.retry(write)
	}
}

func (w *workload) end() {
	for _, write := range w.writes {
		write.session.EndSession(context.Background())
	}
}

// expectIn checks that a collection holds exactly what it must, by a scan and by its counters.
func (w *workload) expectIn(collection string) {
	w.t.Helper()
	found, left := batch[item](w.cluster, database, "find", collection), maps.Clone(w.want)
	for _, got := range found {
		want, ok := left[got.ID]
		if !ok || got.Serial != want.Serial || got.Sold != want.Sold || !slices.Equal(got.Tags, want.Tags) {
			w.t.Fatalf("%s holds %+v; wanted: %t, as %+v", collection, got, ok, want)
		}
		delete(left, got.ID)
	}
	if len(left) > 0 {
		w.t.Fatalf("%s lacks %+v", collection, left)
	}
	if n := w.count(collection); n != len(found) {
		w.t.Fatalf("%s counts %d documents and holds %d", collection, n, len(found))
	}
}

func (c *cluster) count(collection string) int {
	c.t.Helper()
	return int(c.run("count", collection).Lookup("n").AsInt64())
}

// expectWritable writes to every document of a collection, and so to every range that has any, and undoes that.
func (c *cluster) expectWritable(collection string) {
	c.t.Helper()
	c.run("insert", collection, "documents", bson.A{newItem(-1)})
	reply := c.run("update", collection, "updates", bson.A{doc("q", doc(), "u", doc("$inc", doc("visits", 1)), "multi", true)})
	if n, want := int(reply.Lookup("nModified").AsInt64()), c.count(collection); n != want {
		c.t.Fatalf("an update of all %d documents of %s changed %d", want, collection, n)
	}
	c.run("delete", collection, "deletes", bson.A{doc("q", doc("_id", -1), "limit", 1)})
}

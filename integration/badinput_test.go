package integration

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/wiremessage"

	"github.com/tranchedb/tranche/internal/document"
)

// exchange sends bytes on a connection of their own, and returns the reply's document.
func (c *cluster) exchange(message []byte) document.Doc {
	c.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.uri, "mongodb://"))
	must(c, err)
	defer conn.Close()
	_, err = conn.Write(message)
	must(c, err)
	var header [21]byte // with the flags and the kind of the section
	_, err = io.ReadFull(conn, header[:])
	must(c, err)
	body := make([]byte, int(binary.LittleEndian.Uint32(header[:]))-len(header))
	_, err = io.ReadFull(conn, body)
	must(c, err)
	return body
}

func message(body []byte) []byte {
	m := wiremessage.AppendHeader(nil, int32(21+len(body)), 1, 0, wiremessage.OpMsg)
	return append(append(m, 0, 0, 0, 0, 0), body...)
}

func insertOf(d document.Doc) document.Doc {
	return document.Build().Str("insert", "c").Str("$db", "test").OpenArray("documents").Object("", d).Doc()
}

func nested(depth int) document.Doc {
	var b document.Builder
	for range depth {
		b.OpenObject("a")
	}
	return b.Doc()
}

func TestBadMessagesGetClearErrorsAndHarmNothing(t *testing.T) {
	c := start(t, 0)
	c.fill("c", 100)
	corrupt := insertOf(document.Build().OpenObject("inner").Str("s", "text").Doc())
	corrupt[strings.Index(string(corrupt), "text")-4] = 200 // the string's length, two levels down
	huge := message(nil)
	binary.LittleEndian.PutUint32(huge, 1<<30)

	for _, test := range []struct {
		name    string
		message []byte
		words   string
	}{
		{"a corrupt subdocument", message(corrupt), "invalid BSON"},
		{"invalid UTF-8", message(insertOf(document.Build().Str("s", "\xff\xfe").Doc())), "UTF-8"},
		{"a truncated body", message([]byte{200, 0, 0, 0, 0}), "invalid BSON"},
		{"a length past the limit", huge, "48"},
		{"a command nested too deeply", message(insertOf(nested(100_000))), "nested more than 200"},
		{"a document nested too deeply", message(insertOf(nested(190))), "nested more than 180"},
		{"a document that is too large", message(insertOf(document.Build().Str("s", strings.Repeat("x", document.MaxSize)).Doc())), "larger than the limit"},
		{"an unknown command", message(parse(`{"frobnicate": 1, "$db": "test"}`)), "no such command: 'frobnicate'"},
		{"an unknown option", message(parse(`{"find": "c", "fliter": {}, "$db": "test"}`)), `no field named "fliter"`},
		{"an unsupported option", message(parse(`{"find": "c", "tailable": true, "$db": "test"}`)), "tailable of find is not supported"},
		{"a transaction", message(parse(`{"find": "c", "autocommit": false, "$db": "test"}`)), "transaction is not supported"},
	} {
		reply := c.exchange(test.message)
		if failure := reply.Get("writeErrors"); !failure.IsMissing() {
			reply = failure.Doc().At(0).Doc()
		}
		if !strings.Contains(reply.Get("errmsg").Str(), test.words) || reply.Get("code").Int() <= 1 {
			t.Errorf("%s: got %.300s, want an error with %q", test.name, reply, test.words)
		}
	}
	c.equal("the count", c.count("c", `{}`), 100)
}

func TestEveryCommandSurvivesArgumentsOfEveryType(t *testing.T) {
	c := start(t, 0)
	c.spread("c", "k", 50)
	c.fill("c", 100)
	odd := []string{`null`, `-1`, `1e300`, `{"$numberDouble": "NaN"}`, `""`, `true`, `[]`, `[null]`, `[{}]`, `[{}, {}]`, `{}`, `{"k": {"$maxKey": 1}}`, `{"$x": []}`, `{"": null}`}
	for _, command := range []string{
		`{"find": "c", "filter": {}, "projection": {}, "sort": {}, "skip": 0, "limit": 1, "batchSize": 1, "hint": "k_1", "min": {}, "max": {}, "collation": {}, "let": {}, "lsid": {}, "readConcern": {}, "maxTimeMS": 0}`,
		`{"count": "c", "query": {}, "limit": 1, "skip": 1}`,
		`{"distinct": "c", "key": "k", "query": {}}`,
		`{"aggregate": "c", "pipeline": [], "cursor": {}, "explain": false}`,
		`{"mapReduce": "c", "map": "function() {}", "reduce": "function() {}", "out": {"inline": 1}, "scope": {}, "sort": {}, "limit": 1}`,
		`{"explain": {"find": "c"}, "verbosity": "queryPlanner"}`,
		`{"getMore": 1, "collection": "c"}`,
		`{"killCursors": "c", "cursors": []}`,
		`{"insert": "other", "documents": [{}], "txnNumber": null}`,
		`{"update": "other", "updates": [{"q": {}, "u": {}}]}`,
		`{"delete": "other", "deletes": [{"q": {}, "limit": 1}]}`,
		`{"findAndModify": "other", "query": {}, "update": {}, "sort": {}, "fields": {}, "arrayFilters": null, "upsert": true}`,
		`{"bulkWrite": 1, "ops": [{"insert": 0, "document": {}}], "nsInfo": [{"ns": "test.other"}]}`,
		`{"create": "view", "viewOn": "c", "pipeline": [], "collation": {"locale": "en"}}`,
		`{"collMod": "other", "index": {"name": "a"}, "validator": {}}`,
		`{"createIndexes": "other", "indexes": [{"key": {"a": 1}, "name": "a"}]}`,
		`{"dropIndexes": "other", "index": "a"}`,
		`{"listCollections": 1, "filter": {}, "cursor": {}}`,
		`{"collStats": "c", "scale": 1}`,
		`{"renameCollection": "test.none", "to": "test.nothing"}`,
		`{"shardCollection": "test.c", "key": {"k": 1}, "collation": {}}`,
		`{"split": "test.c", "middle": {"k": 50}}`,
		`{"split": "test.c", "find": {"k": 1}, "bounds": null}`,
		`{"moveChunk": "test.c", "find": {"k": 1}, "bounds": null, "to": "shard0"}`,
		`{"moveRange": "test.c", "min": {"k": 50}, "max": null, "toShard": "shard1"}`,
		`{"mergeChunks": "test.c", "bounds": [{"k": 1}, {"k": 2}]}`,
		`{"updateZoneKeyRange": "test.c", "min": {"k": 1}, "max": {"k": 2}, "zone": null}`,
		`{"configureCollectionBalancing": "test.c", "chunkSize": 64}`,
		`{"addShard": "nowhere"}`,
		`{"removeShard": "none"}`,
		`{"addMember": "nowhere", "shard": "none"}`,
		`{"killOp": 1, "op": 0}`,
		`{"endSessions": []}`,
		`{"hello": 1, "compression": []}`,
	} {
		valid := document.Doc(parse(command))
		for field := range valid.All() {
			for _, value := range odd {
				var b document.Builder
				for name, v := range valid.All() {
					if name == field {
						v = document.Doc(parse(`{"v": ` + value + `}`)).Get("v")
					}
					b.Add(name, v)
				}
				_, first := valid.First()
				if strings.Contains(first.String(), "test.") || first.Type() != document.TypeString || strings.HasPrefix(command, `{"add`) || strings.HasPrefix(command, `{"remove`) {
					b.Str("$db", "admin")
				} else {
					b.Str("$db", "test")
				}
				body := b.Doc()
				if reply := c.exchange(message(body)); reply.Get("code").Int() == 1 || strings.Contains(reply.String(), "internal error") {
					t.Errorf("%s got %s", body, reply)
				}
			}
		}
	}
	c.equal("the count", c.count("c", `{}`), 100)
}

func TestBadScriptsGetClearErrorsAndHarmNothing(t *testing.T) {
	c := start(t, 0)
	c.spread("c", "k", 50)
	c.fill("c", 100)
	for _, preamble := range []string{"", "function* declined() {}"} {
		job := func(mapper, reduce string, maxTimeMS int) error {
			_, err := c.try("test", `{"mapReduce": "c", "map": "function() { %s %s }", "reduce": "function(k, vs) { %s %s }", "out": "c", "maxTimeMS": %d}`,
				preamble, mapper, preamble, reduce, maxTimeMS)
			return err
		}
		c.fails(job("if (this.k == 77) throw new Error('unlucky'); emit(1, 1);", "return 1;", 0), 139, "unlucky")
		c.fails(job("emit(1, 1);", "throw new Error('unlucky');", 0), 139, "reduce")
		c.fails(job("emit(1, 1", "return 1;", 0), 139, "SyntaxError")
		c.fails(job("while (true) {}", "return 1;", 200), 50, "time limit")
		c.fails(job("emit(1, 1);", "for (;;) {}", 200), 50, "time limit")
		c.fails(job("(function f() { f(); })();", "return 1;", 0), 139, "")
	}
	c.countPerGroup("c", plainMap, "compiled", 100)
}

func TestAJobEndsWhenKilledOrWhenItsClientLeaves(t *testing.T) {
	c := start(t, 0)
	c.fill("c", 10)
	endless := parse(`{"mapReduce": "c", "map": "function() { while (true) {} }", "reduce": "function() {}", "out": {"inline": 1}}`)
	running := func() document.Doc {
		return c.admin(`{"currentOp": 1, "command.mapReduce": "c"}`).Get("inprog").Doc()
	}
	ended := make(chan error)
	run := func(ctx context.Context) { ended <- c.client.Database("test").RunCommand(ctx, endless).Err() }

	go run(c.Context())
	c.await("the job runs", func() bool { return running().Len() == 1 })
	c.admin(`{"killOp": 1, "op": %d}`, running().At(0).Doc().Get("opid").Int())
	c.fails(<-ended, 11601, "killed")

	ctx, leave := context.WithCancel(c.Context())
	go run(ctx)
	c.await("the job runs", func() bool { return running().Len() == 1 })
	leave()
	if err := <-ended; err == nil {
		t.Error("an endless job succeeded")
	}
	c.await("the job has ended", func() bool { return running().IsEmpty() })
}

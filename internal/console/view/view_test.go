package view

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/console"
)

func expect(t *testing.T, lines []console.Line, want string) {
	t.Helper()
	var b strings.Builder
	if console.NewScreen(&b).Print(lines...); "\n"+b.String() != want {
		t.Errorf("got\n%swant%s", &b, want)
	}
}

func TestStatus(t *testing.T) {
	share := func(shard string, chunks, docs, bytes int64) client.Share {
		return client.Share{Shard: shard, Usage: client.Usage{Chunks: chunks, Docs: docs, Bytes: bytes}}
	}
	expect(t, Status(&client.Status{
		ConfigServers: []string{"c:1", "c:2"}, BalancerStopped: true, ChunkSize: 64 << 20,
		Shards: []client.Shard{
			{Name: "a", Members: []string{"a:1", "a:2"}, Zones: []string{"eu"}},
			{Name: "b", Members: []string{"b:1"}, Draining: true},
			{Name: "c", Members: []string{"c:3"}, Unreachable: "no leader answers at c:3"},
		},
		Collections: []client.Collection{
			{Namespace: "d.mail", Key: bson.D{{Key: "to", Value: "hashed"}}, Shares: []client.Share{share("a", 4, 2000, 4096), share("b", 1, 500, 1024), share("c", 2, 0, 0)}},
			{Namespace: "d.\x1b[2J", Key: bson.D{{Key: "_id", Value: 1}}, Pinned: true, Shares: []client.Share{share("a", 1, 0, 0)}},
		},
		Moves: []client.Move{{Namespace: "d.mail", From: "b", To: "a", Reason: "b is draining"}},
	}), `
Config servers  c:1,c:2
Balancer        stopped, with chunks of up to 64 MiB

SHARD  STATE        CHUNKS  DOCUMENTS     SIZE  MEMBERS  ZONES
a      up                5      2,000  4.0 KiB  a:1,a:2  eu
b      draining          1        500  1.0 KiB  b:1
c      unreachable       2          ?        ?  c:3
c: no leader answers at c:3

d.mail  by to (hashed)
  SHARD  CHUNKS  DOCUMENTS     SIZE
  a           4      2,000  4.0 KiB  ████████████████████████
  b           1        500  1.0 KiB  ██████
  c           2          ?        ?
  total       7          ?        ?

d.\x1b[2J  by _id; a unique index pins it to one shard
  SHARD  CHUNKS  DOCUMENTS  SIZE
  a           1          0   0 B

Moving d.mail from b to a: b is draining
`)
}

func TestResults(t *testing.T) {
	for _, c := range []struct{ results, want string }{
		{`{"_id": "a", "value": 1542589.0}, {"_id": "", "value": 0.5}, {"_id": "a ", "value": null}, {"_id": "\u001b", "value": 1e300}`, `
KEY     VALUE
a     1542589
""        0.5
"a "     null
\x1b   1e+300
`},
		{`{"_id": {"y": 2001, "to": "ORD"}, "value": {"n": 3}}, {"_id": {"y": 2002, "to": "DFW"}, "value": {"n": 10}}`, `
   y  to    n
2001  ORD   3
2002  DFW  10
`},
		{`{"_id": 1, "value": {"a": [true, "x"]}}, {"_id": "1", "value": {"b": {"$date": "2001-02-03T04:05:06Z"}}}`, `
KEY  VALUE
1    {a: [true, "x"]}
"1"  {b: 2001-02-03T04:05:06Z}
`},
	} {
		var reply struct{ Results []client.Result }
		if err := bson.UnmarshalExtJSON([]byte(`{"results": [`+c.results+`]}`), false, &reply); err != nil {
			t.Fatal(err)
		}
		expect(t, Results(reply.Results), c.want)
	}
}

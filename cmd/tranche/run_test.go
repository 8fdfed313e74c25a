package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const mailJob, flightsJob = "../../examples/mail-per-recipient.js", "../../examples/flights-per-origin.js"

func (s shell) run(job, collection string, flags ...string) outcome {
	return s.tranche(append([]string{"run", job, "--db", "d", "--collection", collection}, flags...)...)
}

func TestRun(t *testing.T) {
	t.Parallel()
	s := newShell(t, 2, 1<<20)
	s.insert("mail", `{"to": ["sales@example.com", "jobs@example.org"]}`, `{"to": ["sales@example.com"]}`)
	s.insert("flights", `{"origin": "ORD", "delay": 10}`, `{"origin": "ORD", "delay": -3}`, `{"origin": "ATL", "delay": 4}`)
	s.run(mailJob, "mail").is(0, `2 results in .* \(compiled\)\n$`).prints(`
KEY                VALUE
jobs@example.org       1
sales@example.com      2
`)
	s.run(flightsJob, "flights").prints(`
KEY  flights  delay  meanDelay
ATL        1      4          4
ORD        2      7        3.5
`)
	scaled := s.file(`function map() { emit(this.origin, this.delay * unit) } function reduce(k, v) { return Array.sum(v) }`)
	s.run(scaled, "flights", "--format=json", `--query={"delay": {"$gt": 5}}`, `--scope={"unit": 60}`).prints(`{"_id":"ORD","value":600.0}` + "\n")
	s.run(mailJob, "mail", `--query={"to": "none"}`).is(0, "^0 results")

	totals := s.file(`function map() { emit(this._id, this.value) } function reduce(k, v) { return v[0] }`)
	s.run(mailJob, "mail", "--out=n").is(0, "d.n holds 2 documents").prints("")
	s.run(mailJob, "mail", "--out=n", "--mode=reduce").is(0)
	s.run(totals, "n").is(0, `jobs\S+ +2\n`, `sales\S+ +4\n`)
	s.run(mailJob, "mail", "--out=n", "--mode=merge", `--query={"to": {"$size": 1}}`).is(0)
	s.run(mailJob, "mial", "--out=n").is(1, `no collection named "mial"`)
	s.run(totals, "n").is(0, `jobs\S+ +2\n`, `sales\S+ +1\n`)
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	s, name := newShell(t, 1, 1<<20), "c\x1b[2J\u009b"
	s.insert(name, `{"to": ["\u001b[2J\u009b"]}`)
	for _, o := range []outcome{
		s.tranche("status").is(0), s.tranche("status", "--json").is(0),
		s.run(mailJob, name).is(0), s.run(mailJob, name, "--format=json").is(0), s.run(mailJob, name, "--out", name+"2").is(0),
		s.run(s.file(`function map() { throw new Error(this.to[0]) } function reduce() {}`), name).is(1),
	} {
		if text := o.stdout + o.stderr; strings.ContainsAny(text, "\x1b\u009b") || !strings.Contains(text, `b[2J\u009b`) {
			t.Errorf("got %q", text)
		}
	}
}

func TestAResultLargerThanOneReply(t *testing.T) {
	t.Parallel()
	s := newShell(t, 1, 64<<20)
	var docs []string
	for i := range 18 {
		docs = append(docs, fmt.Sprintf(`{"_id": %d}`, i))
	}
	s.insert("c", docs...)
	job := s.file(`function map() { emit(this._id, 1) } function reduce(k, v) { return "x".repeat(1000000) }`)
	var want strings.Builder
	for i := range docs {
		fmt.Fprintf(&want, `{"_id":%d.0,"value":"%s"}`+"\n", i, strings.Repeat("x", 1_000_000))
	}
	if got := s.run(job, "c", "--format=json").is(0).stdout; got != want.String() {
		t.Errorf("got %d bytes, want %d: %.100s", len(got), want.Len(), got)
	}
	if names, err := s.client.Driver().Database("d").ListCollectionNames(t.Context(), bson.D{}); err != nil || len(names) != 1 {
		t.Errorf("the collections are %v: %v", names, err)
	}
}

// awaitJobs returns once the router is running n jobs.
func (s shell) awaitJobs(n int) {
	for command := (bson.D{{Key: "currentOp", Value: 1}, {Key: "command.mapReduce", Value: "c"}}); ; time.Sleep(10 * time.Millisecond) {
		var reply struct{ Inprog []bson.Raw }
		if must(s.T, s.client.Driver().Database("admin").RunCommand(s.Context(), command).Decode(&reply)); len(reply.Inprog) == n {
			return
		}
	}
}

func TestAJobIsStoppedOnTheServer(t *testing.T) {
	t.Parallel()
	s := newShell(t, 1, 1<<20)
	s.insert("c", `{}`)
	endless := s.file(`function map() { for (;;) {} } function reduce() {}`)
	s.run(endless, "c", "--timeout=200ms").is(1, "time limit of 200ms")
	s.awaitJobs(0)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan outcome, 1)
	go func() { ended <- s.until(ctx, "run", endless, "--db=d", "--collection=c", "--timeout=1h") }()
	s.awaitJobs(1)
	interrupt()
	(<-ended).is(130, "the job was stopped")
	s.awaitJobs(0)
}

func TestRunRefusesMistakesBeforeItConnects(t *testing.T) {
	s := deadShell(t)
	for flags, want := range map[string]string{
		"--format=csv":             "table or json",
		"--out=n --mode=append":    "replace, merge or reduce",
		"--mode=merge":             "with --out",
		"--detach":                 "with --out",
		"--out=":                   "with --out",
		"--out=c":                  "own input",
		"--out=n --format=json":    "none of the others",
		"--timeout=-1s":            "negative",
		"--db=a.b":                 "invalid database name",
		"--query={a:1}":            "double quotes",
		"--query={}{}":             "one JSON object",
		"--scope=null":             "one JSON object",
		`--query={"a":{"$oid":1}}`: "Extended JSON",
		"extra":                    "usage: tranche run JOB.js",
	} {
		s.run(mailJob, "c", strings.Fields(flags)...).is(1, want)
	}
	s.tranche("run", mailJob).is(1, `"collection", "db" not set`)
	s.run("missing.js", "c").is(1, "missing.js")
	s.run(s.file("function map() {}\nfunction reduce( {"), "c").is(1, `job.js:2: SyntaxError`)
	s.run(s.file("function map() {}"), "c").is(1, "does not define reduce")
	s.run(s.file(strings.Repeat(" ", 5<<20)), "c").is(1, "too long")
}

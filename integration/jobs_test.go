package integration

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/local"
	"github.com/tranchedb/tranche/internal/testbed"
)

const (
	countingJob = `"map": "function () { emit(this.group, 1) }", "reduce": "function (k, v) { return Array.sum(v) }"`
	endlessJob  = `"map": "function () { for (;;) {} }", "reduce": "function () {}"`
	// stallingJob never gets past the last of 9,000 documents, so there is no hurry to see it part of the way.
	stallingJob = `"map": "function () { while (this._id == 8999) {} emit(this._id, 1) }", "reduce": "function () {}"`
)

func (c *cluster) detach(job, out string) (id string) {
	c.Helper()
	return c.run(`{"mapReduce": "c", %s, "out": %s, "detach": true}`, job, out).Get("jobId").Str()
}

func (c *cluster) job(id string) document.Doc {
	c.Helper()
	return c.admin(`{"jobStatus": %q}`, id).Get("job").Doc()
}

func (c *cluster) jobs(filter string) (jobs []document.Doc) {
	c.Helper()
	for job := range c.admin(`{"listJobs": 1, "filter": %s}`, filter).Get("jobs").Doc().Values() {
		jobs = append(jobs, job.Doc())
	}
	return jobs
}

// awaitJob returns the first job to match a filter.
func (c *cluster) awaitJob(format string, args ...any) document.Doc {
	c.Helper()
	filter, jobs := fmt.Sprintf(format, args...), []document.Doc(nil)
	c.await("a job matches "+filter, func() bool {
		jobs = c.jobs(filter)
		return len(jobs) > 0
	})
	return jobs[0]
}

// ends waits for a job to end, and checks its record against a filter.
func (c *cluster) ends(id, filter string) {
	c.Helper()
	job := c.awaitJob(`{"_id": %q, "state": {"$ne": "running"}}`, id)
	if len(c.jobs(fmt.Sprintf(`{"$and": [{"_id": %q}, %s]}`, id, filter))) != 1 {
		c.Errorf("the job %s does not match %s", job, filter)
	}
}

// inBackground runs a command that is expected not to end by itself.
func (c *cluster) inBackground(ctx context.Context, format string, args ...any) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- c.client.Database("test").RunCommand(ctx, parse(format, args...)).Err() }()
	return ended
}

func TestJobsAreRecorded(t *testing.T) {
	t.Parallel()
	c := start(t, 1<<20)
	c.spread("c", "k", 300, 600)
	c.fill("c", 1000)
	c.docs("test", `{"aggregate": "c", "pipeline": [{"$match": {"k": 1}}], "cursor": {}, "comment": "quick"}`)
	c.run(`{"explain": {"mapReduce": "c", %s, "out": "n", "detach": true, "comment": "quick"}}`, countingJob)

	id := c.run(`{"mapReduce": "c", %s, "out": {"merge": "n", "db": "other"}, "comment": {"by": "me"}}`, countingJob).Get("jobId").Str()
	c.ends(id, `{"state": "succeeded", "command": "mapReduce", "ns": "test.c", "output": {"ns": "other.n", "mode": "merge"}, "tier": "compiled",
		"comment": {"$regex": "by.*me"}, "progress": 1, "phases.map": {"done": 1000, "total": 1000}, "error": null, "$expr": {"$gte": ["$ended", "$started"]}}`)
	id = c.run(`{"aggregate": "c", "pipeline": [{"$merge": {"into": {"db": "other", "coll": "m"}}}], "cursor": {}}`).Get("jobId").Str()
	c.ends(id, `{"state": "succeeded", "command": "aggregate", "output": {"ns": "other.m", "mode": "merge"}}`)

	_, err := c.try("test", `{"mapReduce": "c", "map": "function () { throw new Error('no good') }", "reduce": "function () {}", "out": "n", "tag": "bad"}`)
	c.fails(err, 139, "no good")
	c.awaitJob(`{"tag": "bad", "state": "failed", "error.code": 139, "error.errmsg": {"$regex": "no good"}, "progress": {"$lt": 1}}`)

	// A job lasts as long as its cursor.
	for state, command := range map[string]string{"succeeded": `{"getMore": %s, "collection": "c"}`, "cancelled": `{"killCursors": "c", "cursors": [%s]}`} {
		reply := c.run(`{"mapReduce": "c", %s, "out": {"inline": 1}, "cursor": {"batchSize": 1}}`, countingJob)
		if job := c.job(reply.Get("jobId").Str()); job.Get("state").Str() != "running" {
			t.Errorf("a job with results to read is %s", job)
		}
		c.run(command, fmt.Sprintf(`{"$numberLong": "%d"}`, reply.Lookup("cursor", "id").Int()))
		c.ends(reply.Get("jobId").Str(), fmt.Sprintf(`{"state": %q}`, state))
	}
	id = c.run(`{"mapReduce": "c", %s, "out": {"inline": 1}, "cursor": {"batchSize": 1}}`, countingJob).Get("jobId").Str()
	c.admin(`{"cancelJob": %q}`, id)
	c.ends(id, `{"state": "cancelled"}`)
	c.equal("the open cursors", c.admin(`{"serverStatus": 1}`).Lookup("metrics", "cursor", "open", "total").Int(), 0)

	c.equal("the jobs in config.jobs", int64(len(c.docs("config", `{"find": "jobs"}`))), 6)
	c.equal("the quick reads that are jobs", int64(len(c.jobs(`{"comment": "quick"}`))), 0)
	c.refuses("admin", `{"cancelJob": "12"}`, 2, "not a job's id")
	c.refuses("admin", `{"jobStatus": "aaaaaaaaaaaa"}`, 4, "there is no job aaaaaaaaaaaa")
}

func TestAJobsProgressOnlyRises(t *testing.T) {
	t.Parallel()
	c := start(t, 1<<20)
	c.spread("c", "k", 3000, 6000)
	c.fill("c", 9000)
	id := c.detach(stallingJob, `"n"`)
	last, inCurrentOp := 0.0, true
	c.await("the job is half done", func() bool {
		now := c.job(id).Get("progress").Double()
		if inCurrentOp = !inCurrentOp; inCurrentOp {
			now = c.admin(`{"currentOp": 1, "jobId": %q}`, id).Get("inprog").Doc().At(0).Doc().Lookup("progress", "fraction").Double()
		}
		if now < last || now >= 1 {
			t.Fatalf("progress went from %v to %v", last, now)
		}
		last = now
		return now > 0.3 && inCurrentOp
	})

	short := c.run(`{"mapReduce": "c", %s, "out": {"inline": 1}}`, countingJob)
	c.equal("the results of a short job beside a long one", int64(short.Get("results").Doc().Len()), 10)
	c.admin(`{"cancelJob": %q}`, id)
	c.ends(id, fmt.Sprintf(`{"state": "cancelled", "progress": {"$gte": %v, "$lt": 1}}`, last))
}

func TestAnAggregateBecomesAJobInASlowGetMore(t *testing.T) {
	t.Parallel()
	c := start(t, 1<<20)
	c.fill("c", 9000)
	cursor, err := c.client.Database("test").RunCommandCursor(t.Context(), parse(`{"aggregate": "c", "cursor": {"batchSize": 1}, "comment": "late", "pipeline": [
		{"$set": {"x": {"$function": {"body": "function (id) { while (id == 8999) {} }", "args": ["$_id"], "lang": "js"}}}}]}`))
	must(t, err)
	read := make(chan error, 1)
	go func() { read <- cursor.All(t.Context(), new([]bson.Raw)) }()
	id := c.awaitJob(`{"comment": "late", "ns": "test.c", "state": "running"}`).Get("_id").Str()
	c.admin(`{"cancelJob": %q}`, id)
	c.fails(<-read, 11601, "the job was cancelled")
	c.ends(id, `{"state": "cancelled"}`)
}

func TestDetachedJobs(t *testing.T) {
	t.Parallel()
	c := start(t, 1<<20)
	c.fill("c", 100)
	for command, words := range map[string]string{
		countingJob + `, "out": {"inline": 1}`:                        "write them to a collection",
		countingJob + `, "out": "n", "query": {"$no": 1}`:             "$no",
		`"map": "function (", "reduce": "function () {}", "out": "n"`: "SyntaxError",
	} {
		if _, err := c.try("test", `{"mapReduce": "c", %s, "detach": true}`, command); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
	c.equal("the refused jobs that were started", int64(len(c.jobs(`{}`))), 0)

	submitter := connect(t, c.uri)
	endless, counting := submitter.detach(endlessJob, `"never"`), submitter.detach(countingJob, `"n"`)
	must(t, submitter.client.Disconnect(t.Context()))
	c.ends(counting, `{"state": "succeeded", "detached": true}`)
	c.equal("the groups of ten", c.count("n", `{"value": 10}`), 10)

	// By the time that a job which was not detached has gone with its client, the detached one would have too.
	ctx, hangUp := context.WithCancel(t.Context())
	attached := c.inBackground(ctx, `{"mapReduce": "c", %s, "out": "never", "tag": "attached"}`, endlessJob)
	id := c.awaitJob(`{"tag": "attached"}`).Get("_id").Str()
	hangUp()
	if err := <-attached; !errors.Is(err, context.Canceled) {
		t.Errorf("the client that hung up got %v", err)
	}
	c.ends(id, `{"state": "cancelled", "error.errmsg": "the connection was closed"}`)
	op := c.admin(`{"currentOp": 1, "jobId": %q}`, endless).Get("inprog").Doc().At(0)
	c.admin(`{"killOp": 1, "op": %d}`, op.Doc().Get("opid").Int())
	c.ends(endless, `{"state": "cancelled", "error.errmsg": "the operation was killed"}`)

	c.ends(c.detach(endlessJob+`, "maxTimeMS": 500`, `"never"`), `{"state": "failed", "error.codeName": "MaxTimeMSExpired"}`)
}

func TestJobHistoryIsBoundedAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	config := local.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Shards: 1, Memory: 256 << 20, Log: slog.New(slog.DiscardHandler)}
	var running *local.Cluster
	restart := func() *cluster {
		if running != nil {
			must(t, running.Close())
		}
		var err error
		running, err = local.Start(t.Context(), config)
		must(t, err)
		return connect(t, running.URI())
	}
	c := restart()
	t.Cleanup(func() { must(t, running.Close()) })
	c.fill("c", 1)
	flood := func(n int, comment string) (first, last string) {
		for i := range n {
			if last = c.run(`{"mapReduce": "c", %s, "out": {"inline": 1}, "comment": %q}`, countingJob, comment).Get("jobId").Str(); i == 0 {
				first = last
			}
		}
		return first, last
	}
	has := func(id string) bool { return len(c.jobs(fmt.Sprintf(`{"_id": %q}`, id))) == 1 }

	first, last := flood(1050, "")
	interrupted := c.detach(endlessJob, `"n"`)
	c = restart()
	c.equal("the jobs in the history", int64(len(c.jobs(`{}`))), 1000)
	if has(first) || !has(last) {
		t.Errorf("the history has the first job: %v, and the last: %v", has(first), has(last))
	}
	c.ends(interrupted, `{"state": "failed", "error.codeName": "ShutdownInProgress"}`)

	_, last = flood(1000, strings.Repeat("x", 2000))
	c.await("the bytes bound the history", func() bool { return len(c.jobs(`{}`)) < 1000 })
	if comment := c.job(last).Get("comment").Str(); comment != strings.Repeat("x", 1024)+"…" {
		t.Errorf("the comment is %q", comment)
	}
}

func TestAnyRouterSeesAndCancelsAJob(t *testing.T) {
	t.Parallel()
	processes, c := startProcesses(t, testbed.Layout{Shards: 1, Routers: 2})
	other := connect(t, "mongodb://"+processes.Router[1].Address)
	c.fill("c", 100)

	id := c.detach(endlessJob, `"n"`)
	other.admin(`{"cancelJob": %q}`, id)
	other.ends(id, fmt.Sprintf(`{"state": "cancelled", "cancelRequested": true, "router": %q}`, processes.Router[0].Address))

	slow := c.inBackground(t.Context(), `{"aggregate": "c", "cursor": {}, "pipeline": [
		{"$set": {"x": {"$function": {"body": "function () { for (;;) {} }", "args": [], "lang": "js"}}}}]}`)
	other.admin(`{"cancelJob": %q}`, other.awaitJob(`{"command": "aggregate", "state": "running"}`).Get("_id").Str())
	c.fails(<-slow, 11601, "the job was cancelled")

	// A job goes on under a new config leader, which hears of it afresh.
	id = c.detach(endlessJob, `{"merge": "n"}`)
	before := other.awaitJob(`{"_id": %q, "elapsedMillis": {"$gt": 500}}`, id).Get("elapsedMillis").Int()
	must(t, processes.Config[0].Kill())
	must(t, processes.Config[0].Start())
	other.awaitJob(`{"_id": %q, "state": "running", "elapsedMillis": {"$gt": %d}}`, id, before)

	must(t, processes.Router[0].Kill())
	other.ends(id, `{"state": "lost", "error.errmsg": {"$regex": "stopped reporting"}}`)
}

func TestJobsDoWithoutConfigServers(t *testing.T) {
	t.Parallel()
	processes, c := startProcesses(t, testbed.Layout{Shards: 1, Routers: 2})
	c.fill("c", 100)
	must(t, processes.Config[0].Kill())
	inline := c.run(`{"mapReduce": "c", %s, "out": {"inline": 1}}`, countingJob).Get("jobId").Str()

	// These cannot create their output yet, so they pile up.
	const limit = 64
	var submitting sync.WaitGroup
	for range limit {
		submitting.Go(func() {
			if _, err := c.try("test", `{"mapReduce": "c", %s, "out": {"merge": "n"}, "detach": true}`, countingJob); err != nil {
				t.Error(err)
			}
		})
	}
	submitting.Wait()
	c.refuses("test", `{"mapReduce": "c", `+countingJob+`, "out": "n", "detach": true}`, 96, "64 detached jobs")
	own := c.admin(`{"listJobs": 1}`)
	if !own.Get("partial").Bool() || own.Get("jobs").Doc().Len() != limit+1 {
		t.Fatalf("the router lists %s", own)
	}
	for job := range own.Get("jobs").Doc().Values() {
		c.admin(`{"cancelJob": %q}`, job.Doc().Get("_id").Str())
	}

	must(t, processes.Config[0].Start())
	other := connect(t, "mongodb://"+processes.Router[1].Address)
	other.await("the catalog has every outcome", func() bool { return len(other.jobs(`{"state": "cancelled"}`)) == limit })
	other.ends(inline, `{"state": "succeeded"}`)
	other.ends(c.detach(countingJob, `"n"`), `{"state": "succeeded"}`)
}

package router

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
)

const (
	// slowAggregate is how long an aggregate that only reads works before it counts as a job.
	slowAggregate = time.Second
	// The bytes that a record keeps of texts that clients control.
	longestName, longestComment, longestError = 256, 1024, 2048
)

// A job is a mapReduce or an aggregate, from its command until its result has
// been written or read to the end. Operators see it once it has been listed.
// Its methods do nothing on nil, which is the job of every other command.
type job struct {
	op     *operation    // that began it; only what an operation never changes is read
	worked time.Duration // by the command and its getMores, which take turns

	// Guarded by the lock of jobs.
	record *catalog.Job // nil until it is listed
	ended  bool
	sent   bool // whether the catalog may have it
}

// mapReduceJob runs a mapReduce as a job.
func mapReduceJob(op *operation) error {
	detach := op.flag("detach")
	if len(op.text("tag")) > longestName {
		op.fail(dberr.New(dberr.BadValue, "a job's tag can have at most %d bytes", longestName))
	}
	switch {
	case op.isExplained():
		return mapReduce(op)
	case detach:
		return op.detach(mapReduce)
	}
	op.reply.Str("jobId", op.beginJob().list())
	return mapReduce(op)
}

// aggregateJob runs an aggregate, which is a job if it writes or turns out to be slow.
func aggregateJob(op *operation) error {
	if op.isExplained() {
		return aggregate(op)
	}
	j := op.beginJob()
	if _, mode := op.pipelineOutput(); mode != "" {
		op.reply.Str("jobId", j.list())
	} else {
		defer j.work()()
	}
	return aggregate(op)
}

func (op *operation) beginJob() *job {
	j := &job{op: op}
	op.job.Store(j)
	return j
}

// work lists the job once it has worked for long enough. A cursor that waits for its client is not working.
func (j *job) work() (pause func()) {
	if j == nil || j.worked > slowAggregate {
		return func() {}
	}
	start, timer := time.Now(), time.AfterFunc(slowAggregate-j.worked, func() { j.list() })
	return func() {
		if j.worked += time.Since(start); timer.Stop() && j.worked > slowAggregate {
			j.list()
		}
	}
}

// list shows the job to operators, and returns its id.
func (j *job) list() string {
	record := j.op.describeJob()
	if err := j.op.jobs.add(j, record); err != nil {
		j.op.kill(err)
	}
	return record.Id
}

// describeJob returns a new record of the operation. It copes with any
// arguments, since a job that is refused for them is recorded too.
func (op *operation) describeJob() *catalog.Job {
	given := &operation{arguments: arguments{name: op.name, doc: op.doc}, request: op.request}
	record := &catalog.Job{
		Id: catalog.NewJobID(), Namespace: clip(op.request.Database+"."+cmp.Or(given.text(op.name), "$cmd.aggregate"), longestName),
		Tag: clip(given.text("tag"), longestName), Router: op.Address(), Client: op.connection.socket.RemoteAddr().String(),
		Detached: op.detached, StartedUnixMillis: op.started.UnixMilli(),
	}
	if op.name == "aggregate" {
		record.Command = "aggregate"
		record.Output, record.OutputMode = given.pipelineOutput()
	} else if record.Command = "mapReduce"; given.has("out") {
		if out := given.jobOutput(); out.namespace != "" {
			record.Output, record.OutputMode = out.namespace, strings.Clone(out.mode)
		}
	}
	record.Output = clip(record.Output, longestName)
	if comment := op.doc.Get("comment"); comment.Type() == document.TypeString {
		record.Comment = clip(comment.Str(), longestComment)
	} else if !comment.IsNullish() {
		record.Comment = clip(comment.String(), longestComment)
	}
	return record
}

// pipelineOutput returns where and how an aggregate's last stage writes, if it does. The engine judges the stage.
func (op *operation) pipelineOutput() (namespace, mode string) {
	var last document.Value
	if stages := op.doc.Get("pipeline"); stages.Type() == document.TypeArray {
		for stage := range stages.Doc().Values() {
			last = stage
		}
	}
	if last.Type() != document.TypeObject {
		return "", ""
	}
	stage, target := last.Doc().First()
	switch stage {
	case "$out":
		mode = "replace"
	case "$merge":
		if mode = "merge"; target.Type() == document.TypeObject {
			target = target.Doc().Get("into")
		}
	default:
		return "", ""
	}
	named := arguments{doc: document.Build().Add("coll", target).Doc()}
	if target.Type() == document.TypeObject {
		named.doc = target.Doc()
	}
	return cmp.Or(named.text("db"), op.request.Database) + "." + named.text("coll"), mode
}

// clip returns a valid copy of the start of a text, so that a record does not hold on to its request.
func clip(text string, bytes int) string {
	if len(text) > bytes {
		text = text[:bytes] + "…"
	}
	return strings.Clone(strings.ToValidUTF8(text, ""))
}

// noteTier takes the tier from what describeTier wrote.
func (j *job) noteTier(reply document.Doc) {
	if j == nil || reply.Get("tier").IsMissing() {
		return
	}
	said := arguments{doc: reply}
	j.update(func(record *catalog.Job) {
		record.Tier, record.TierReason = clip(said.text("tier"), longestName), clip(said.text("tierReason"), longestName)
	})
}

// update changes the record of a job that is listed and running.
func (j *job) update(change func(*catalog.Job)) {
	j.op.jobs.mu.Lock()
	defer j.op.jobs.mu.Unlock()
	if j.record != nil && !j.ended {
		change(j.record)
	}
}

// observe brings a running job's record up to date. The caller holds the lock.
func (j *job) observe() *catalog.Job {
	r, p := j.record, &j.op.progress
	phase := func(p *dispatch.Phase) *catalog.Job_Phase {
		return &catalog.Job_Phase{Done: p.Done.Load(), Total: p.Total.Load()}
	}
	r.Map, r.Reduce, r.Write, r.Reruns = phase(&p.Map), phase(&p.Reduce), phase(&p.Output), p.Reruns.Load()
	r.ElapsedMillis, r.Progress = time.Since(j.op.started).Milliseconds(), max(r.Progress, fractionDone(r))
	return r
}

// fractionDone gives each phase a fixed part of the whole, since the size of
// the later ones is unknown at first. A phase is at least as far as the next,
// which covers those that a job skips or cannot count. Only success makes it 1.
func fractionDone(r *catalog.Job) float64 {
	share := func(p *catalog.Job_Phase) float64 {
		if p.Total <= 0 {
			return 0
		}
		return min(max(float64(p.Done)/float64(p.Total), 0), 1)
	}
	written := share(r.Write)
	reduced := max(share(r.Reduce), written)
	mapped := max(share(r.Map), reduced)
	if r.Output == "" {
		return 0.85*mapped + 0.14*reduced
	}
	return 0.6*mapped + 0.14*reduced + 0.25*written
}

// snapshot returns the record of a job that is listed and running, or nil.
func (j *job) snapshot() (record *catalog.Job) {
	if j != nil {
		j.update(func(*catalog.Job) { record = j.observe().CloneVT() })
	}
	return record
}

var errJobCancelled = dberr.New(dberr.Interrupted, "the job was cancelled")

// cancel asks the job to stop, and returns its record, or nil if it has ended.
func (j *job) cancel() *catalog.Job {
	j.update(func(record *catalog.Job) { record.CancelRequested = true })
	record := j.snapshot()
	j.stop(errJobCancelled)
	return record
}

func (j *job) stop(cause error) {
	j.op.kill(cause)
	j.op.cursors.closeWhere(func(c *cursor) bool { return c.job == j })
}

// end records the job's outcome, unless it has one.
func (j *job) end(err error) {
	if j == nil {
		return
	}
	js := &j.op.jobs
	js.mu.Lock()
	defer js.mu.Unlock()
	if j.ended || j.record == nil {
		j.ended = true
		return
	}
	r := j.observe()
	if err == nil {
		r.State, r.Progress = catalog.Job_SUCCEEDED, 1
	} else {
		e := dberr.From(err)
		r.State, r.ErrorCode, r.Error = catalog.Job_FAILED, int32(e.Code), clip(e.Message, longestError)
		if slices.ContainsFunc([]error{errJobCancelled, errKilled, errHungUp, errCursorKilled}, func(wish error) bool { return errors.Is(err, wish) }) {
			r.State = catalog.Job_CANCELLED
		}
	}
	j.ended = true
	js.retire(j)
}

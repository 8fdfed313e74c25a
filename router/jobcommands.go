package router

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

func listJobs(op *operation) error {
	find, running := mrengine.Find{Filter: op.object("filter"), Limit: op.count("limit")}, op.flag("running")
	if op.err != nil {
		return op.err
	}
	ctx, cancel := context.WithTimeout(op.ctx, catalogPatience)
	defer cancel()
	docs, err := op.jobDocuments(ctx, running)
	if op.ctx.Err() != nil {
		return op.ctx.Err()
	}
	op.reply.Bool("partial", err != nil)
	rows, err := op.list(docs, find)
	if err != nil {
		return err
	}
	return op.replyArray("jobs", rows, document.Object, "use a filter or a limit")
}

// jobDocuments returns the cluster's jobs: the running ones, and then the
// others, each latest first. With an error it returns only this router's.
func (s *Server) jobDocuments(ctx context.Context, onlyRunning bool) ([]document.Doc, error) {
	own := s.jobs.records() // first, since the router forgets a job once the catalog has its outcome
	stored, err := s.cluster.Config.ListJobs(ctx, &rpc.ListJobsRequest{Running: onlyRunning})
	byID := map[string]*catalog.Job{}
	for _, record := range slices.Concat(stored.GetJobs(), own) {
		byID[record.Id] = record
	}
	hasEnded := func(r *catalog.Job) catalog.Job_State { return min(r.State, 1) }
	var docs []document.Doc
	for _, r := range slices.SortedFunc(maps.Values(byID), func(a, b *catalog.Job) int {
		return cmp.Or(cmp.Compare(hasEnded(a), hasEnded(b)), cmp.Compare(b.StartedUnixMillis, a.StartedUnixMillis), cmp.Compare(b.Sequence, a.Sequence), cmp.Compare(a.Id, b.Id))
	}) {
		if !onlyRunning || r.State == catalog.Job_RUNNING {
			docs = append(docs, jobDocument(r))
		}
	}
	return docs, err
}

func jobStatus(op *operation) error {
	return op.replyJob((*job).snapshot, func(id *rpc.JobID) (*catalog.Job, error) { return op.cluster.Config.GetJob(op.ctx, id) })
}

func cancelJob(op *operation) error {
	return op.replyJob((*job).cancel, func(id *rpc.JobID) (*catalog.Job, error) { return op.cluster.Config.CancelJob(op.ctx, id) })
}

// replyJob acts on the job that the command names, here or through the catalog, and replies with its record.
func (op *operation) replyJob(here func(*job) *catalog.Job, elsewhere func(*rpc.JobID) (*catalog.Job, error)) (err error) {
	id := op.text(op.name)
	if op.fail(catalog.CheckJobID(id)); op.err != nil {
		return op.err
	}
	var record *catalog.Job
	if j := op.jobs.find(id); j != nil {
		record = here(j)
	}
	if record == nil {
		record = op.jobs.outcome(id)
	}
	if record == nil {
		if record, err = elsewhere(&rpc.JobID{Id: id}); err != nil {
			return err
		}
	}
	op.reply.Object("job", jobDocument(record))
	return nil
}

func jobDocument(r *catalog.Job) document.Doc {
	b := document.Build().Str("_id", r.Id).Str("state", strings.ToLower(r.State.String())).Str("command", r.Command).Str("ns", r.Namespace)
	if r.Output != "" {
		b.OpenObject("output").Str("ns", r.Output).Str("mode", r.OutputMode).End()
	}
	for _, text := range [][2]string{{"comment", r.Comment}, {"tag", r.Tag}, {"tier", r.Tier}, {"tierReason", r.TierReason}} {
		if text[1] != "" {
			b.Str(text[0], text[1])
		}
	}
	b.Str("router", r.Router).Str("client", r.Client).Bool("detached", r.Detached).Bool("cancelRequested", r.CancelRequested).
		Add("started", document.Date(r.StartedUnixMillis))
	if r.State != catalog.Job_RUNNING {
		b.Add("ended", document.Date(r.StartedUnixMillis+r.ElapsedMillis))
	}
	b.Int("elapsedMillis", r.ElapsedMillis).Add("progress", document.Double(r.Progress)).OpenObject("phases")
	phase := func(name string, p *catalog.Job_Phase) {
		b.OpenObject(name).Int("done", p.GetDone()).Int("total", p.GetTotal()).End()
	}
	phase("map", r.Map)
	phase("reduce", r.Reduce)
	phase("output", r.Write)
	if b.End().Int("reruns", r.Reruns); r.ErrorCode != 0 {
		b.OpenObject("error").Int("code", int64(r.ErrorCode)).Str("codeName", dberr.Code(r.ErrorCode).String()).Str("errmsg", r.Error).End()
	}
	return b.Doc()
}

package configserver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/rpc"
)

// Routers report their jobs several times a second. A job's start, its end and
// a request to cancel it go through the log. Its progress stays in the
// leader's memory, and is stored only now and then, for the case that it is lost.
const (
	jobSweepInterval = 250 * time.Millisecond
	// lostAfterSweeps is counted in sweeps, so that a leader that was itself paused blames no router.
	lostAfterSweeps = 20
	jobCheckpoint   = 10 * time.Second
	// reportPatience is how long a reader waits for a report that should be on its way.
	reportPatience = 1500 * time.Millisecond
)

// heard is what a leader knows of the running jobs beyond their stored records.
type heard struct {
	since time.Time // when the term began

	mu      sync.Mutex
	latest  map[string]*catalog.Job
	silence map[string]int // sweeps since the last report
}

func (h *heard) note(report *catalog.Job) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if report.ElapsedMillis >= h.latest[report.Id].GetElapsedMillis() { // a call that its router gave up on may arrive late
		h.latest[report.Id] = report
	}
	delete(h.silence, report.Id)
}

// freshen returns a stored record with the progress that was last reported, and whether none is owed to this leader.
func (h *heard) freshen(stored *catalog.Job) (_ *catalog.Job, fresh bool) {
	if stored.State != catalog.Job_RUNNING {
		return stored, true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if report := h.latest[stored.Id]; report != nil {
		return updated(stored, report), true
	}
	return stored, time.Since(h.since) > reportPatience
}

// sweep returns the running jobs that have been silent for too long, and forgets those that have ended.
func (h *heard) sweep(jobs map[string]*catalog.Job) (lost []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	silence := map[string]int{}
	for id, job := range jobs {
		if job.State == catalog.Job_RUNNING {
			if silence[id] = h.silence[id] + 1; silence[id] > lostAfterSweeps {
				lost = append(lost, id)
			}
		}
	}
	h.silence = silence
	maps.DeleteFunc(h.latest, func(id string, _ *catalog.Job) bool { return silence[id] == 0 })
	return lost
}

// updated returns a report with what the stored record, if any, knows better.
func updated(stored, report *catalog.Job) *catalog.Job {
	job := report.CloneVT()
	job.CancelRequested = job.CancelRequested || stored.GetCancelRequested()
	return job
}

func (e *edit) putJob(job *catalog.Job) {
	job.Sequence = e.newID()
	e.Jobs = append(e.Jobs, job)
}

// trimHistory deletes the jobs that ended first, until the rest are within bounds.
func (e *edit) trimHistory() {
	if len(e.Jobs) == 0 {
		return
	}
	ended := slices.DeleteFunc(slices.Collect(maps.Values(e.before.edited(&e.Edit).jobs)), func(job *catalog.Job) bool { return job.State == catalog.Job_RUNNING })
	slices.SortFunc(ended, func(a, b *catalog.Job) int { return cmp.Compare(b.Sequence, a.Sequence) })
	bytes := 0
	for i, job := range ended {
		if bytes += job.SizeVT(); i >= catalog.MaxJobHistory || bytes > catalog.MaxJobHistoryBytes {
			e.DeletedJobs = append(e.DeletedJobs, job.Id)
		}
	}
}

// ReportJobs implements rpc.ConfigServer.
func (s *Server) ReportJobs(ctx context.Context, request *rpc.Jobs) (*rpc.JobIDs, error) {
	return detached(ctx, s, func(l *leader) (*rpc.JobIDs, error) {
		toCancel := &rpc.JobIDs{}
		return toCancel, l.edit(func(e *edit) error {
			for _, report := range request.Jobs {
				stored := e.before.jobs[report.Id]
				if stored.Settled() {
					continue
				}
				if l.heard.note(report); stored.GetCancelRequested() {
					toCancel.Ids = append(toCancel.Ids, report.Id)
				}
				if stored == nil || stored.State != report.State || report.ElapsedMillis-stored.ElapsedMillis > jobCheckpoint.Milliseconds() {
					e.putJob(updated(stored, report))
				}
			}
			e.trimHistory()
			return nil
		})
	})
}

// ListJobs implements rpc.ConfigServer.
func (s *Server) ListJobs(ctx context.Context, request *rpc.ListJobsRequest) (*rpc.Jobs, error) {
	l, err := s.leader(ctx)
	if err != nil {
		return nil, err
	}
	reply := &rpc.Jobs{}
	for _, job := range l.now().jobs {
		if !request.Running || job.State == catalog.Job_RUNNING {
			if job, err = l.freshJob(ctx, job); err != nil {
				return nil, err
			}
			reply.Jobs = append(reply.Jobs, job)
		}
	}
	return reply, nil
}

// freshJob is freshen, but a new leader gives the job's router time to find it, or progress would seem to fall.
func (l *leader) freshJob(ctx context.Context, stored *catalog.Job) (*catalog.Job, error) {
	for {
		job, fresh := l.heard.freshen(cmp.Or(l.now().jobs[stored.Id], stored))
		if fresh {
			return job, nil
		}
		if err := rpc.Sleep(ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// GetJob implements rpc.ConfigServer. A client may know an id before the job's router has reported it.
func (s *Server) GetJob(ctx context.Context, request *rpc.JobID) (*catalog.Job, error) {
	for start := time.Now(); ; {
		l, err := s.leader(ctx)
		if err != nil {
			return nil, err
		}
		if job := l.now().jobs[request.Id]; job != nil {
			return l.freshJob(ctx, job)
		}
		if time.Since(start) > reportPatience {
			return nil, errNoJob(request.Id)
		}
		if err := rpc.Sleep(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func errNoJob(id string) error {
	return dberr.New(dberr.NoSuchKey, "there is no job %s: the history keeps at most the last %d", id, catalog.MaxJobHistory)
}

// CancelJob implements rpc.ConfigServer.
func (s *Server) CancelJob(ctx context.Context, request *rpc.JobID) (*catalog.Job, error) {
	if job, err := s.GetJob(ctx, request); err != nil || job.Settled() {
		return job, err
	}
	return detached(ctx, s, func(l *leader) (job *catalog.Job, err error) {
		err = l.edit(func(e *edit) error {
			if job = e.before.jobs[request.Id]; job == nil {
				return errNoJob(request.Id)
			}
			if job, _ = l.heard.freshen(job); !job.Settled() && !job.CancelRequested {
				job = job.CloneVT()
				job.CancelRequested = true
				e.putJob(job)
			}
			return nil
		})
		return job, err
	})
}

// watchJobs marks the jobs of silent routers as lost, until the term ends.
func (l *leader) watchJobs() {
	for rpc.Sleep(l.ctx, jobSweepInterval) == nil {
		err := l.edit(func(e *edit) error {
			for _, id := range l.heard.sweep(e.before.jobs) {
				job, _ := l.heard.freshen(e.before.jobs[id])
				job = job.CloneVT()
				job.State = catalog.Job_LOST
				job.ErrorCode, job.Error = int32(dberr.HostUnreachable), "its router at "+job.Router+" stopped reporting"
				e.putJob(job)
			}
			e.trimHistory()
			return nil
		})
		if err != nil && l.ctx.Err() == nil {
			l.log.Warn("cannot record that jobs are lost", "error", err)
		}
	}
}

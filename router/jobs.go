package router

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/rpc"
)

const (
	reportInterval = 200 * time.Millisecond
	// reportBatch is how many records go into one call, and so into one entry of the catalog's log.
	reportBatch = 250
	// catalogPatience is how long anything that can do without the config servers waits for them.
	catalogPatience = 2 * time.Second
	maxDetachedJobs = 64
)

var errShuttingDown = dberr.New(dberr.ShutdownInProgress, "the router was shut down")

// jobs holds a router's listed jobs until the catalog has their outcomes. A
// job only ever takes the lock: reporting happens in the background, so it
// neither waits for the config servers nor needs them.
type jobs struct {
	wake chan struct{} // holds a token if there may be something to report

	mu       sync.Mutex
	running  map[string]*job
	outcomes []outcome // oldest first
	detached int       // how many of the running ones are
	closed   bool
}

// An outcome is the last record of a job, which never changes.
type outcome struct {
	record *catalog.Job
	owed   bool // the catalog may have the job as running
}

func (js *jobs) add(j *job, record *catalog.Job) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	switch {
	case j.ended:
		return nil
	case js.closed:
		return errShuttingDown
	case record.Detached && js.detached == maxDetachedJobs:
		return dberr.New(dberr.OperationFailed, "this router is running %d detached jobs, which is the limit: wait for one to end, or cancel one", maxDetachedJobs)
	case record.Detached:
		js.detached++
	}
	j.record, js.running[record.Id] = record, j
	js.hasNews()
	return nil
}

// retire queues the outcome of a job. The caller holds the lock.
func (js *jobs) retire(j *job) {
	if delete(js.running, j.record.Id); j.record.Detached {
		js.detached--
	}
	if len(js.outcomes) >= catalog.MaxJobHistory { // the history would drop the oldest too
		if i := slices.IndexFunc(js.outcomes, func(o outcome) bool { return !o.owed }); i >= 0 {
			js.outcomes = slices.Delete(js.outcomes, i, i+1)
		}
	}
	js.outcomes = append(js.outcomes, outcome{j.record, j.sent})
	js.hasNews()
}

func (js *jobs) hasNews() {
	select {
	case js.wake <- struct{}{}:
	default:
	}
}

// find returns a job that is running here, or nil.
func (js *jobs) find(id string) *job {
	js.mu.Lock()
	defer js.mu.Unlock()
	return js.running[id]
}

// outcome returns the record of a job that has ended here and has not been reported, or nil.
func (js *jobs) outcome(id string) *catalog.Job {
	js.mu.Lock()
	defer js.mu.Unlock()
	if i := slices.IndexFunc(js.outcomes, func(o outcome) bool { return o.record.Id == id }); i >= 0 {
		return js.outcomes[i].record
	}
	return nil
}

// records returns what this router knows better than the catalog.
func (js *jobs) records() []*catalog.Job {
	js.mu.Lock()
	defer js.mu.Unlock()
	return js.recordsLocked()
}

func (js *jobs) recordsLocked() (records []*catalog.Job) {
	for _, j := range js.running {
		records = append(records, j.observe().CloneVT())
	}
	for _, o := range js.outcomes {
		records = append(records, o.record)
	}
	return records
}

// toReport is records for sending to the catalog.
func (js *jobs) toReport() []*catalog.Job {
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, j := range js.running {
		j.sent = true
	}
	return js.recordsLocked()
}

// forget drops the outcomes among records that the catalog has taken.
func (js *jobs) forget(taken []*catalog.Job) {
	js.mu.Lock()
	defer js.mu.Unlock()
	js.outcomes = slices.DeleteFunc(js.outcomes, func(o outcome) bool { return slices.Contains(taken, o.record) })
}

// close refuses new jobs, and returns the running ones.
func (js *jobs) close() []*job {
	js.mu.Lock()
	defer js.mu.Unlock()
	js.closed = true
	return slices.Collect(maps.Values(js.running))
}

// keepReporting reports for as long as there are jobs. It pauses first, so a short job is recorded only once.
func (s *Server) keepReporting(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.jobs.wake:
		}
		if rpc.Sleep(ctx, reportInterval) != nil {
			return
		}
		if n, _ := s.reportJobs(ctx); n > 0 { // what failed is sent again
			s.jobs.hasNews()
		}
	}
}

// reportJobs tells the catalog of this router's jobs, cancels those that it
// was asked to, and returns how many records there were.
func (s *Server) reportJobs(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogPatience) // after which the records are stale
	defer cancel()
	records := s.jobs.toReport()
	for batch := range slices.Chunk(records, reportBatch) {
		toCancel, err := s.cluster.Config.ReportJobs(ctx, &rpc.Jobs{Jobs: batch})
		if err != nil {
			return len(records), err
		}
		s.jobs.forget(batch)
		for _, id := range toCancel.Ids {
			if j := s.jobs.find(id); j != nil {
				j.cancel()
			}
		}
	}
	return len(records), nil
}

// endJobs stops every job, gives them a moment to drop what they have staged, and records their outcomes.
func (s *Server) endJobs() {
	for _, j := range s.jobs.close() {
		j.stop(errShuttingDown)
	}
	for start := time.Now(); len(s.jobs.close()) > 0 && time.Since(start) < catalogPatience; {
		time.Sleep(5 * time.Millisecond)
	}
	for _, j := range s.jobs.close() {
		j.end(errShuttingDown)
	}
	if n, err := s.reportJobs(context.Background()); err != nil {
		s.log.Warn("cannot record how the last jobs ended", "jobs", n, "error", err)
	}
}

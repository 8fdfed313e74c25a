package client

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// State says whether a job is running, or how it ended.
type State string

// The states.
const (
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	// Lost says that the job's router fell silent, so its outcome is unknown.
	Lost State = "lost"
)

// JobStatus is the cluster's record of a mapReduce, or of an aggregate that writes or is slow.
type JobStatus struct {
	ID        string `bson:"_id" json:"id"`
	State     State  `bson:"state" json:"state"`
	Command   string `bson:"command" json:"command"`
	Namespace string `bson:"ns" json:"ns"`
	// Output is zero if the results go to the client.
	Output  Output `bson:"output" json:"output,omitzero"`
	Comment string `bson:"comment" json:"comment,omitempty"`
	// Tier is empty until it is known, and for an aggregate.
	Tier       string `bson:"tier" json:"tier,omitempty"`
	TierReason string `bson:"tierReason" json:"tierReason,omitempty"`
	// Router and Client are addresses.
	Router          string    `bson:"router" json:"router"`
	Client          string    `bson:"client" json:"client"`
	Detached        bool      `bson:"detached" json:"detached"`
	CancelRequested bool      `bson:"cancelRequested" json:"cancelRequested"`
	Started         time.Time `bson:"started" json:"started"`
	Ended           time.Time `bson:"ended" json:"ended,omitzero"`
	ElapsedMillis   int64     `bson:"elapsedMillis" json:"elapsedMillis"`
	// Progress rises from 0, and is 1 once the job has succeeded.
	Progress float64 `bson:"progress" json:"progress"`
	Phases   Phases  `bson:"phases" json:"phases"`
	// Reruns counts the tasks that were lost and run again.
	Reruns int64 `bson:"reruns" json:"reruns"`
	// Error is zero while the job is running, and if it succeeded.
	Error JobError `bson:"error" json:"error,omitzero"`
}

// Elapsed returns how long the job has run.
func (s JobStatus) Elapsed() time.Duration { return time.Duration(s.ElapsedMillis) * time.Millisecond }

// Output is where a job writes.
type Output struct {
	Namespace string `bson:"ns" json:"ns"`
	Mode      Mode   `bson:"mode" json:"mode"`
}

// Phases counts documents scanned, bytes shuffled between shards, and documents written.
type Phases struct {
	Map    Phase `bson:"map" json:"map"`
	Reduce Phase `bson:"reduce" json:"reduce"`
	Output Phase `bson:"output" json:"output"`
}

// Phase is how far a phase has come. A total of zero is unknown, and both counts fall when work is lost.
type Phase struct {
	Done  int64 `bson:"done" json:"done"`
	Total int64 `bson:"total" json:"total"`
}

// JobError is why a job did not succeed.
type JobError struct {
	Code     int32  `bson:"code" json:"code"`
	CodeName string `bson:"codeName" json:"codeName"`
	Message  string `bson:"errmsg" json:"errmsg"`
}

// JobQuery selects jobs. The zero JobQuery selects all.
type JobQuery struct {
	// Running leaves out the jobs that have ended.
	Running bool
	// Filter is a query on the fields of config.jobs.
	Filter bson.D
	// Limit is the most to return, unless it is zero.
	Limit int64
}

// JobList has the running jobs and then the others, each latest first.
type JobList struct {
	Jobs []JobStatus `bson:"jobs" json:"jobs"`
	// Partial says that the config servers did not answer, so these are only one router's recent jobs.
	Partial bool `bson:"partial" json:"partial"`
}

// Jobs lists the jobs of the whole cluster.
func (c *Client) Jobs(ctx context.Context, q JobQuery) (list JobList, err error) {
	err = c.admin(ctx, &list, bson.E{Key: "listJobs", Value: 1},
		bson.E{Key: "running", Value: q.Running}, bson.E{Key: "filter", Value: q.Filter}, bson.E{Key: "limit", Value: q.Limit})
	return list, err
}

// JobStatus returns the record of one job.
func (c *Client) JobStatus(ctx context.Context, id string) (JobStatus, error) {
	return c.jobCommand(ctx, "jobStatus", id)
}

func (c *Client) jobCommand(ctx context.Context, command, id string) (JobStatus, error) {
	var reply struct{ Job JobStatus }
	err := c.admin(ctx, &reply, bson.E{Key: command, Value: id})
	return reply.Job, err
}

// Watch waits until a job has ended, in any state, and returns its record. It
// shows observe, if not nil, the running job from time to time. Ending the
// context leaves the job running.
func (c *Client) Watch(ctx context.Context, id string, observe func(JobStatus)) (last JobStatus, err error) {
	err = poll(ctx, func() (bool, error) {
		status, err := c.JobStatus(ctx, id)
		if err != nil {
			return false, err
		}
		status.Progress = max(status.Progress, last.Progress) // the driver may turn to a router whose news is older
		if last = status; last.State == Running && observe != nil {
			observe(last)
		}
		return last.State != Running, nil
	})
	return last, err
}

// Cancel stops a job and waits until it has ended. The state says whether it ended otherwise first.
func (c *Client) Cancel(ctx context.Context, id string) (JobStatus, error) {
	status, err := c.jobCommand(ctx, "cancelJob", id)
	if err != nil || status.State != Running {
		return status, err
	}
	return c.Watch(ctx, id, nil)
}

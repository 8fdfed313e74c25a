package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// Job is a MapReduce over a collection. Ending the context of Run or RunInto
// stops it on the servers too.
type Job struct {
	Database, Collection string
	// Map, Reduce and Finalize are JavaScript functions. Finalize may be empty.
	Map, Reduce, Finalize string
	// Query selects the documents to map, and Scope holds the functions' globals. Both may be nil.
	Query, Scope bson.Raw
	// Timeout limits the time until the first result, or until the last is written. Zero is no limit.
	Timeout time.Duration
	// Comment is shown with the job's record.
	Comment string
	// Progress, if not nil, is called from time to time. The calls end before the first result.
	Progress func(JobStatus)
}

// Result is the reduced value of one key.
type Result struct {
	Key   bson.RawValue `bson:"_id"`
	Value bson.RawValue `bson:"value"`
}

// Summary says how a job ran.
type Summary struct {
	// ID is the job's. Run leaves it empty.
	ID string `bson:"jobId"`
	// Tier is "compiled" or "interpreted". TierReason names what the compiler declined.
	Tier       string `bson:"tier"`
	TierReason string `bson:"tierReason"`
	// Elapsed does not include reading the results.
	Elapsed time.Duration `bson:"-"`
}

// Mode says what a job's results do to the collection that they are written to.
type Mode string

// The modes.
const (
	// Replace swaps the collection for the results.
	Replace Mode = "replace"
	// Merge overwrites the documents that have the results' keys.
	Merge Mode = "merge"
	// Reduce reduces each result with the document that has its key.
	Reduce Mode = "reduce"
)

// Run runs a job and hands its results to each, in key order.
func (c *Client) Run(ctx context.Context, job Job, each func(Result) error) (summary Summary, err error) {
	var cursor *mongo.Cursor
	summary.Elapsed, err = c.attend(ctx, job, bson.E{Key: "inline", Value: 1}, func(ctx context.Context, db *mongo.Database, command bson.D) error {
		// The driver keeps a cursor's reply to itself, so the tier comes from the plan.
		explain := bson.D{{Key: "explain", Value: command}, {Key: "verbosity", Value: "queryPlanner"}}
		if err := db.RunCommand(ctx, explain).Decode(&summary); err != nil {
			return err
		}
		cursor, err = db.RunCommandCursor(ctx, append(command, bson.E{Key: "cursor", Value: bson.D{}}))
		return err
	})
	if err != nil {
		return summary, err
	}
	defer cursor.Close(ctx)
	for cursor.Next(ctx) {
		var result Result
		if err := cursor.Decode(&result); err != nil {
			return summary, err
		}
		if err := each(result); err != nil {
			return summary, err
		}
	}
	return summary, cursor.Err()
}

// RunInto runs a job and writes its results to a collection of the same database.
func (c *Client) RunInto(ctx context.Context, job Job, collection string, mode Mode) (summary Summary, err error) {
	summary.Elapsed, err = c.attend(ctx, job, bson.E{Key: string(mode), Value: collection}, func(ctx context.Context, db *mongo.Database, command bson.D) error {
		return db.RunCommand(ctx, command).Decode(&summary)
	})
	return summary, err
}

// Submit starts a job that writes its results to a collection of the same
// database, and returns its id for Watch and Cancel. The job outlives the
// client, and its Progress is not called.
func (c *Client) Submit(ctx context.Context, job Job, collection string, mode Mode) (id string, err error) {
	command := append(job.command(bson.E{Key: string(mode), Value: collection}), bson.E{Key: "detach", Value: true})
	if job.Timeout > 0 {
		command = append(command, bson.E{Key: "maxTimeMS", Value: max(job.Timeout.Milliseconds(), 1)})
	}
	// The driver would send the context's deadline as the time limit of the whole job.
	unlimited, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	var summary Summary
	if err = c.driver.Database(job.Database).RunCommand(unlimited, command).Decode(&summary); err != nil {
		return "", cmp.Or(ctx.Err(), err)
	}
	return summary.ID, nil
}

func (job Job) command(out bson.E) bson.D {
	command := bson.D{
		{Key: "mapReduce", Value: job.Collection}, {Key: "map", Value: job.Map}, {Key: "reduce", Value: job.Reduce}, {Key: "out", Value: bson.D{out}},
	}
	if job.Finalize != "" {
		command = append(command, bson.E{Key: "finalize", Value: job.Finalize})
	}
	if job.Query != nil {
		command = append(command, bson.E{Key: "query", Value: job.Query})
	}
	if job.Scope != nil {
		command = append(command, bson.E{Key: "scope", Value: job.Scope})
	}
	if job.Comment != "" {
		command = append(command, bson.E{Key: "comment", Value: job.Comment})
	}
	return command
}

// attend has send run a job's command under its time limit. It relies on the
// driver to stop the job: that hangs up when the context ends, on which the
// router kills the command.
func (c *Client) attend(ctx context.Context, job Job, out bson.E, send func(context.Context, *mongo.Database, bson.D) error) (time.Duration, error) {
	started, command := time.Now(), job.command(out)
	if job.Progress != nil {
		tag := bson.E{Key: "tag", Value: rand.Text()}
		command = append(command, tag)
		defer c.follow(ctx, tag, job.Progress)()
	}
	deadline := started.Add(job.Timeout)
	if job.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	err := send(ctx, c.driver.Database(job.Database), command)
	if soonest, _ := ctx.Deadline(); soonest.Equal(deadline) && mongo.IsTimeout(err) {
		err = fmt.Errorf("the job was stopped at its time limit of %v: %w", job.Timeout, context.DeadlineExceeded)
	}
	return time.Since(started), err
}

// follow finds the job with a tag and watches it until stop is called. It ignores errors, since the job reports any that matter.
func (c *Client) follow(ctx context.Context, tag bson.E, observe func(JobStatus)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		_ = poll(ctx, func() (bool, error) {
			list, err := c.Jobs(ctx, JobQuery{Running: true, Filter: bson.D{tag}})
			if err != nil || len(list.Jobs) == 0 {
				return false, nil //nolint:nilerr // the next attempt may succeed
			}
			_, err = c.Watch(ctx, list.Jobs[0].ID, observe)
			return true, err
		})
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// Job is a MapReduce over a collection. Ending the context of the call that
// runs it stops it on the servers too.
type Job struct {
	Database, Collection string
	// Map, Reduce and Finalize are JavaScript functions. Finalize may be empty.
	Map, Reduce, Finalize string
	// Query selects the documents to map, and Scope holds the functions' globals. Both may be nil.
	Query, Scope bson.Raw
	// Timeout limits the time until the first result, or until the last is written. Zero is no limit.
	Timeout time.Duration
	// Progress, if not nil, is called from time to time with how many documents
	// have been scanned, and of how many; both are zero while that is unknown.
	// The calls end before the first result.
	Progress func(done, total int64)
}

// Result is the reduced value of one key.
type Result struct {
	Key   bson.RawValue `bson:"_id"`
	Value bson.RawValue `bson:"value"`
}

// Summary says how a job ran.
type Summary struct {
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
	summary.Elapsed, err = c.submit(ctx, job, bson.E{Key: "inline", Value: 1}, func(ctx context.Context, db *mongo.Database, command bson.D) error {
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
	summary.Elapsed, err = c.submit(ctx, job, bson.E{Key: string(mode), Value: collection}, func(ctx context.Context, db *mongo.Database, command bson.D) error {
		return db.RunCommand(ctx, command).Decode(&summary)
	})
	return summary, err
}

// submit has send run a job's command under its time limit. It relies on the
// driver to stop the job: that hangs up when the context ends, on which the
// router kills the command.
func (c *Client) submit(ctx context.Context, job Job, out bson.E, send func(context.Context, *mongo.Database, bson.D) error) (time.Duration, error) {
	started, comment := time.Now(), "job "+rand.Text()
	command := bson.D{
		{Key: "mapReduce", Value: job.Collection}, {Key: "map", Value: job.Map}, {Key: "reduce", Value: job.Reduce},
		{Key: "out", Value: bson.D{out}}, {Key: "comment", Value: comment},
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
	if job.Progress != nil {
		defer c.watch(ctx, comment, job.Progress)()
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

// watch reports the progress of the command with the given comment until stop is called.
func (c *Client) watch(ctx context.Context, comment string, progress func(done, total int64)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		_ = poll(ctx, func() (bool, error) { // it ends only with ctx
			var reply struct {
				Operations []struct{ Progress struct{ Done, Total int64 } } `bson:"inprog"`
			}
			// With several routers, only the one that has the job lists it. The job reports any real failure.
			if c.admin(ctx, &reply, bson.E{Key: "currentOp", Value: 1}, bson.E{Key: "command.comment", Value: comment}) == nil {
				for _, op := range reply.Operations {
					progress(op.Progress.Done, op.Progress.Total)
				}
			}
			return false, nil
		})
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

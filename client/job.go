package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/tranchedb/tranche/internal/dberr"
)

// Job is a MapReduce over a collection. Ending the context of the call that
// runs it stops it on the servers too.
type Job struct {
	Database, Collection string
	// Map, Reduce and Finalize are JavaScript functions. Finalize may be empty.
	Map, Reduce, Finalize string
	// Query selects the documents to map, and Scope holds the functions' globals. Both may be nil.
	Query, Scope bson.Raw
	// Timeout limits the time on the servers, not that of reading the results. Zero is no limit.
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

// Run runs a job and hands its results to each, in key order. If they outgrow
// one reply, it runs the job again into a temporary collection of the same database.
func (c *Client) Run(ctx context.Context, job Job, each func(Result) error) (Summary, error) {
	run := jobRun{client: c, job: job, started: time.Now()}
	reply, err := run.send(ctx, bson.E{Key: "inline", Value: 1})
	if hasCode(err, dberr.BSONObjectTooLarge) {
		return run.throughCollection(ctx, each)
	}
	for i := 0; err == nil && i < len(reply.Results); i++ {
		err = each(reply.Results[i])
	}
	return reply.Summary, err
}

// RunInto runs a job and writes its results to a collection of the same database.
func (c *Client) RunInto(ctx context.Context, job Job, collection string, mode Mode) (Summary, error) {
	run := jobRun{client: c, job: job, started: time.Now()}
	reply, err := run.send(ctx, bson.E{Key: string(mode), Value: collection})
	return reply.Summary, err
}

// A jobRun is a job's attempts, which share its time limit.
type jobRun struct {
	client  *Client
	job     Job
	started time.Time
}

type jobReply struct {
	Summary `bson:",inline"`
	Results []Result `bson:"results"`
}

func (r jobRun) database() *mongo.Database { return r.client.driver.Database(r.job.Database) }

// send relies on the driver to stop the job: it sends a deadline as maxTimeMS,
// and hangs up when the context is cancelled, on which the router kills the command.
func (r jobRun) send(ctx context.Context, out bson.E) (reply jobReply, err error) {
	job, comment := r.job, "job "+rand.Text()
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
		defer r.watch(ctx, comment)()
	}
	deadline := r.started.Add(job.Timeout)
	if job.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	err = r.database().RunCommand(ctx, command).Decode(&reply)
	reply.Elapsed = time.Since(r.started)
	if soonest, _ := ctx.Deadline(); soonest.Equal(deadline) && mongo.IsTimeout(err) {
		return reply, fmt.Errorf("the job was stopped at its time limit of %v: %w", job.Timeout, context.DeadlineExceeded)
	}
	return reply, err
}

// watch reports the progress of the command with the given comment until stop is called.
func (r jobRun) watch(ctx context.Context, comment string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		_ = poll(ctx, func() (bool, error) { // it ends only with ctx
			var reply struct {
				Operations []struct{ Progress struct{ Done, Total int64 } } `bson:"inprog"`
			}
			// With several routers, only the one that has the job lists it. The job reports any real failure.
			if r.client.admin(ctx, &reply, bson.E{Key: "currentOp", Value: 1}, bson.E{Key: "command.comment", Value: comment}) == nil {
				for _, op := range reply.Operations {
					r.job.Progress(op.Progress.Done, op.Progress.Total)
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

func (r jobRun) throughCollection(ctx context.Context, each func(Result) error) (_ Summary, err error) {
	temporary := r.database().Collection("tmp.run." + rand.Text())
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), catalogPatience)
		defer cancel()
		if dropErr := temporary.Drop(ctx); dropErr != nil {
			err = errors.Join(err, fmt.Errorf("the temporary collection %s is left to be dropped: %w", temporary.Name(), dropErr))
		}
	}()
	reply, err := r.send(ctx, bson.E{Key: string(Replace), Value: temporary.Name()})
	if err != nil {
		return reply.Summary, err
	}
	cursor, err := temporary.Find(ctx, bson.D{}, options.Find().SetSort(bson.D{{Key: "_id", Value: 1}}))
	if err != nil {
		return reply.Summary, err
	}
	defer cursor.Close(ctx)
	for cursor.Next(ctx) {
		var result Result
		if err := cursor.Decode(&result); err != nil {
			return reply.Summary, err
		}
		if err := each(result); err != nil {
			return reply.Summary, err
		}
	}
	return reply.Summary, cursor.Err()
}

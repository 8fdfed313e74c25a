//go:build faults && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/rpc"
)

// A workload is what some clients do to the collection of its name.
type workload struct {
	name    string
	clients int
	pause   time.Duration // the most between a client's steps
	// A client stops once the storm is over and it has had its quota of
	// successes. With exact, it does not wait for the storm.
	quota   int
	exact   bool
	prepare func(*client) (behaviour, error)
}

// A behaviour's errors fail the trial, except for the transient ones of step.
type behaviour interface {
	// step is called by all of the workload's clients at once.
	step(*client) error
	// verify is called when the cluster has healed and every client has stopped.
	verify(*client) error
}

// unverified is for a behaviour whose steps check everything.
type unverified struct{}

func (unverified) verify(*client) error { return nil }

var workloads = []workload{
	{name: "registers", clients: 4, pause: 30 * time.Millisecond, quota: 5, prepare: newRegisters},
	{name: "counters", clients: 3, pause: 40 * time.Millisecond, quota: 5, prepare: newCounters},
	{name: "ledger", clients: 2, pause: 50 * time.Millisecond, quota: 5, prepare: newLedger},
	{name: "sweeps", clients: 2, pause: 80 * time.Millisecond, quota: sweepCount / 2, exact: true, prepare: newSweeps},
	{name: "scans", clients: 3, pause: 60 * time.Millisecond, quota: 5, prepare: newScans},
	{name: "queue", clients: 2, pause: 100 * time.Millisecond, quota: 3, prepare: newQueue},
	{name: "batches", clients: 2, pause: 200 * time.Millisecond, quota: 3, prepare: newBatches},
	{name: "outputs", clients: 1, pause: 100 * time.Millisecond, quota: 3, prepare: newOutputs},
	{name: "upserts", clients: 1, pause: 50 * time.Millisecond, quota: 3, prepare: newUpserts},
	{name: "unique", clients: 1, pause: 50 * time.Millisecond, quota: 3, prepare: newUnique},
	{name: "stale", clients: 2, pause: 200 * time.Millisecond, quota: 1, prepare: newStale},
	{name: "churn", clients: 3, pause: 60 * time.Millisecond, quota: 3, prepare: newChurn},
	{name: "elastic", clients: 1, pause: 2 * time.Second, quota: 1, exact: true, prepare: newElastic},
}

// A trial is one seed's run, in a database of its own.
type trial struct {
	*cluster
	seed     uint64
	calm     atomic.Bool // whether the storm is over
	schedule journal
	tally    tally
	total    *tally
}

// A client is one goroutine's part in a workload.
type client struct {
	*trial
	*rand.Rand
	ctx      context.Context
	workload string
	number   int
	steps    int
}

func (t *trial) run(ctx context.Context) error {
	// A deadline would change how the driver retries.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(*patience, func() { cancel(fmt.Errorf("no end after %v", *patience)) }).Stop()
	err := t.exercise(ctx)
	if err = errors.Join(context.Cause(ctx), err, t.checkProcesses()); err != nil {
		return err
	}
	return t.steady.Database(t.database()).Drop(ctx)
}

func (t *trial) exercise(ctx context.Context) error {
	behaviours := make([]behaviour, len(workloads))
	err := t.eachWorkload(ctx, "preparing", func(i int, c *client) (err error) {
		behaviours[i], err = workloads[i].prepare(c)
		return err
	})
	if err != nil {
		return err
	}
	running, runningCtx := errgroup.WithContext(ctx)
	running.Go(func() error {
		defer t.calm.Store(true)
		defer t.schedule.add("healed")
		return t.storm(runningCtx)
	})
	for i, w := range workloads {
		for number := range w.clients {
			running.Go(func() error { return t.newClient(runningCtx, w.name, number).work(w, behaviours[i]) })
		}
	}
	if err := running.Wait(); err != nil {
		return err
	}
	err = t.eachWorkload(ctx, "verifying", func(i int, c *client) error { return behaviours[i].verify(c) })
	t.schedule.add("checking the cluster")
	return errors.Join(err, t.check(ctx))
}

func (t *trial) eachWorkload(ctx context.Context, doing string, f func(int, *client) error) error {
	t.schedule.add("%s", doing)
	failures := make([]error, len(workloads))
	var all sync.WaitGroup
	for i, w := range workloads {
		all.Go(func() {
			if err := f(i, t.newClient(ctx, w.name, w.clients)); err != nil {
				failures[i] = fmt.Errorf("%s %s: %w", doing, w.name, err)
			}
		})
	}
	all.Wait()
	return errors.Join(failures...)
}

func (t *trial) newClient(ctx context.Context, workload string, number int) *client {
	return &client{trial: t, Rand: t.random(fmt.Sprint(workload, number)), ctx: ctx, workload: workload, number: number}
}

func (c *client) work(w workload, b behaviour) error {
	for successes := 0; successes < w.quota || !w.exact && !c.calm.Load(); c.steps++ {
		err := rpc.Sleep(c.ctx, upTo(c.Rand, w.pause))
		if err == nil {
			err = b.step(c)
		}
		switch {
		case err == nil:
			successes++
			c.count(w.name, "ok")
		case c.ctx.Err() != nil:
			c.count(w.name, "unfinished")
			return fmt.Errorf("%s made no more progress after %d steps: %w", w.name, successes, err)
		case errors.Is(err, errRefused) || isTransient(err):
			c.count(w.name, kindOf(err))
		default:
			return fmt.Errorf("%s, at %s: %w", w.name, now(), err)
		}
	}
	return nil
}

// token returns a number that is this step's alone within the workload, and not zero.
func (c *client) token() int { return (c.steps+1)*10 + c.number }

// via returns the workload's collection.
func (c *client) via(routers *mongo.Client) *mongo.Collection {
	return c.collection(routers, c.workload)
}

// fill creates the workload's collection with the given shard key, unless that is nil.
func (c *client) fill(key bson.M, size int, document func(i int) bson.M) error {
	if key != nil {
		if err := admin(c.ctx, c.steady, "shardCollection", c.namespace(c.workload), "key", key).Err(); err != nil {
			return err
		}
	}
	docs := make([]bson.M, size)
	for i := range docs {
		docs[i] = document(i)
	}
	_, err := c.via(c.steady).InsertMany(c.ctx, docs)
	return err
}

func (t *trial) random(purpose string) *rand.Rand {
	return rand.New(rand.NewPCG(t.seed, xxhash.Sum64String(purpose)))
}

func (t *trial) database() string { return fmt.Sprint("seed", t.seed) }

func (t *trial) namespace(name string) string { return t.database() + "." + name }

func (t *trial) collection(routers *mongo.Client, name string) *mongo.Collection {
	return routers.Database(t.database()).Collection(name)
}

func (t *trial) count(subject, outcome string) {
	t.tally.add(subject, outcome)
	t.total.add(subject, outcome)
}

// padding gives documents the bulk that makes the balancer split and move them.
func padding(size int) string { return strings.Repeat("x", size) }

func findAll[T any](ctx context.Context, c *mongo.Collection, filter bson.M) ([]T, error) {
	cursor, err := c.Find(ctx, filter)
	return drain[T](ctx, cursor, err)
}

func drain[T any](ctx context.Context, cursor *mongo.Cursor, err error) (all []T, _ error) {
	if err == nil {
		err = cursor.All(ctx, &all)
	}
	return all, err
}

// isTransient reports whether a fault explains an error. A write that fails so may or may not take effect.
func isTransient(err error) bool {
	return mongo.IsNetworkError(err) || hasCode(err, dberr.HostUnreachable) || hasCode(err, dberr.ShutdownInProgress) ||
		err != nil && strings.Contains(err.Error(), "connection pool for") // the driver has cleared it, and exports no type for that
}

func tolerate(err error) error {
	if isTransient(err) {
		return nil
	}
	return err
}

func hasCode(err error, code dberr.Code) bool {
	return slices.Contains(mongo.ErrorCodes(err), int(code))
}

func kindOf(err error) string {
	if codes := mongo.ErrorCodes(err); len(codes) > 0 && codes[0] != 0 {
		return dberr.Code(codes[0]).String()
	}
	if errors.Is(err, errRefused) {
		return "refused"
	}
	return "network error"
}

func now() string { return time.Now().Format("15:04:05.000") }

// A journal lists events with the times by which to find them in the servers' logs.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, "  "+now()+" "+fmt.Sprintf(format, args...)+"\n")
}

func (j *journal) len() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.lines)
}

func (j *journal) String() string { return strings.Join(j.lines, "") }

// A tally counts outcomes by subject.
type tally struct {
	mu     sync.Mutex
	counts map[string]map[string]int
}

func (t *tally) add(subject, outcome string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]map[string]int{}
	}
	if t.counts[subject] == nil {
		t.counts[subject] = map[string]int{}
	}
	t.counts[subject][outcome]++
}

func (t *tally) String() string {
	var b strings.Builder
	for _, subject := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&b, "  %-10s %s\n", subject, strings.TrimPrefix(fmt.Sprint(t.counts[subject]), "map"))
	}
	return b.String()
}

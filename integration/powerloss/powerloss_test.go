package powerloss

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

// TestPowerLoss cuts the power just before and just after each sync that an
// operation causes on each member: of that member alone, which leaves the others
// to carry on, and of the whole cluster, which leaves nobody to ask again.
func TestPowerLoss(t *testing.T) {
	t.Parallel()
	var total atomic.Int64
	var running sync.WaitGroup // they mostly wait, so more run at once than t.Parallel would let
	for _, op := range operations {
		running.Go(func() {
			t.Run(op.name, func(t *testing.T) { total.Add(int64(cutEverywhere(newCluster(t), op))) })
		})
	}
	running.Wait()
	t.Logf("%d cuts in all", total.Load())
}

// cutEverywhere returns how many cuts it made. They all befall the same disks.
func cutEverywhere(c *cluster, op operation) (cuts int) {
	var at string
	defer func() {
		if c.t.Failed() {
			c.t.Log("the power was cut " + at)
		}
	}()
	everyone := []*node{c.config, c.a, c.b, c.console}
	for _, trigger := range []*node{c.config, c.a, c.b} {
		// The last k is one that the operation does not reach, so the power is also cut once it is over.
		k := 0
		for more := true; more; {
			k, more = k+1, false
			for _, after := range []bool{false, true} {
				if after && !more {
					break
				}
				for _, victims := range [][]*node{{trigger}, everyone} {
					at = fmt.Sprintf("on %d nodes at sync %d of %s (after it: %t)", len(victims), k, trigger.name, after)
					more = survive(c, op, &cut{trigger: trigger, syncs: k, after: after, victims: victims}) || more
					cuts++
				}
			}
		}
		if c.t.Logf("%s syncs %d times", trigger.name, k-1); k == 1 && trigger == c.config {
			c.t.Fatal("no sync of the catalog's log was seen, so no step was interrupted")
		}
		// A clean stop flushes the state, so that later recoveries start from more than the log.
		c.stop(trigger)
		c.start(trigger)
	}
	return cuts
}

// survive runs an operation into a cut and checks what is left. It reports
// whether the operation reached the cut's sync.
func survive(c *cluster, op operation, planned *cut) (reached bool) {
	w := c.stockUp()
	defer w.end()
	w.writeNow(5)
	if op.prepare != nil {
		op.prepare(c)
	}
	if state := op.observe(c); state != op.before {
		c.t.Fatalf("the state at the start is %q, want %q", state, op.before)
	}
	finishWrites := func() {}
	if op.pacer != nil {
		finishWrites = w.writeAlongside(op.pacer(c), 4)
	}
	reached, failure := interrupt(c, op, planned)
	finishWrites()
	if slices.Contains(planned.victims, c.console) { // a new client is quicker than one that waits to find out
		hangUp(c.operator)
		c.operator = c.connect(c.console)
	}
	if failure != nil && (!reached || op.persists) {
		c.t.Fatalf("it had no reason to fail: %v", failure)
	}
	if mongo.IsDuplicateKeyError(failure) {
		c.t.Fatalf("it blamed the documents: %v", failure)
	}

	c.expectSound() // this waits for the recovery, which holds the collections
	state := op.observe(c)
	if state != op.after && (state != op.before || failure == nil) {
		c.t.Fatalf("it returned the error %v and left %q; it goes from %q to %q", failure, state, op.before, op.after)
	}
	if state == op.before || op.home == "" {
		w.settle()
		w.expectIn("items")
	}
	if state == op.before || !op.once {
		c.must(op.run(c))
	}
	if state := op.observe(c); state != op.after {
		c.t.Fatalf("repeating it left %q, want %q", state, op.after)
	}

	home := cmp.Or(op.home, "items")
	switch op.home {
	case "":
		w.retryAll()
	case nowhere:
		home, w.want = "items", nil
	}
	w.expectIn(home)
	c.expectWritable(home)
	c.expectSound()
	return reached
}

// interrupt runs an operation and restores the power when it is cut, which is
// at the end if the operation has fewer syncs than the cut waits for.
func interrupt(c *cluster, op operation, planned *cut) (reached bool, failure error) {
	c.plan(planned)
	done := make(chan error, 1)
	go func() { done <- op.run(c) }()
	select {
	case <-planned.struck:
		c.restorePower(planned.victims)
		return true, <-done
	case failure = <-done:
	}
	select {
	case <-planned.struck: // a donor clears its range after the move has been answered
		reached = true
	case <-time.After(20 * time.Millisecond):
		c.strike()
	}
	c.restorePower(planned.victims)
	return reached, failure
}

package router

import (
	"cmp"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
)

// detach starts the operation's job apart from its client, and replies with the id.
func (op *operation) detach(run func(*operation) error) error {
	background := op.connection.newOperation(op.request, document.Build())
	background.detached, background.timeLimit = true, op.timeLimit

	// Planning finds the mistakes in a job while there is still a client to tell.
	plan := document.Build()
	if err := op.explain(op.doc, rpc.Task_PLAN, plan, run); err != nil {
		return err
	}
	record := background.describeJob()
	if record.Output == "" {
		return dberr.New(dberr.InvalidOptions, `a detached job has no client to return inline results to: write them to a collection with out: "name"`)
	}
	id, j := record.Id, background.beginJob()
	if err := op.jobs.add(j, record); err != nil {
		return err
	}
	j.noteTier(plan.Doc())
	op.running.Go(func() {
		background.finish(rpc.Recovering(op.log, func() error {
			defer background.limitTime()()
			return cmp.Or(run(background), background.err)
		}))
	})
	op.reply.Str("jobId", id)
	for _, field := range []string{"tier", "tierReason"} {
		op.reply.Add(field, plan.Doc().Get(field))
	}
	return nil
}

// detachedOperations returns the operations that have no connection to be found by.
func (js *jobs) detachedOperations() (ops []*operation) {
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, j := range js.running {
		if j.record.Detached {
			ops = append(ops, j.op)
		}
	}
	return ops
}

package shard

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// maxSessionID is the longest session id that a record's key can hold.
const maxSessionID = 255

// A writer carries out one rpc.Write. Every outcome, a failure or a miss
// included, is recorded in the entry that holds its effects, and is reported
// only once that entry has been applied. So a repeat gets the same answer, and
// a deposed leader gives none.
type writer struct {
	*draft
	ctx     context.Context
	request *rpc.Write
	history history

	validator *query.Filter // may be nil
	moderate  bool
	folder    *mrengine.Folder // nil unless the request has a job

	outcomes stored.Outcomes // of the draft
	written  *rpc.Written
}

func (s *Server) write(ctx context.Context, request *rpc.Write) (*rpc.Written, error) {
	if len(request.GetSession()) == 0 || len(request.Session) > maxSessionID {
		return nil, dberr.New(dberr.BadValue, "a write needs a session id of 1 to %d bytes", maxSessionID)
	}
	// An attempt that is still running must finish before its repeat looks for its outcomes.
	session := holder{table: s.latches}
	for session.try(space{tagRecord}, request.Session) == latchBusy {
		if err := session.wait(ctx); err != nil {
			return nil, err
		}
	}
	defer session.release()

	written := &rpc.Written{}
	for {
		err := s.attemptWrite(ctx, request, written)
		if waits, ok := errors.AsType[undecided](err); ok && len(written.Inserted)+len(written.Results) == 0 {
			if err := s.await(ctx, request.Collection, waits); err != nil {
				return nil, err
			}
			continue
		} else if ok || errors.Is(err, errStale) && len(request.Records) == 0 {
			err = nil // the router sends again whatever has no outcome, and records never have one
		}
		return written, err
	}
}

// undecided is the error of a write that must wait for as long as it returns true.
type undecided func(*collection) bool

func (undecided) Error() string { return "the range is waiting for a move" }

func (s *Server) attemptWrite(ctx context.Context, request *rpc.Write, written *rpc.Written) error {
	d, err := s.draft(ctx, request.Collection)
	if err != nil {
		return err
	}
	defer d.close()
	switch {
	case !d.isNamed(request.Namespace):
		return errStale
	case d.Definition.WritesWait:
		return undecided(func(c *collection) bool { return c.Definition.GetWritesWait() })
	}
	w := &writer{draft: d, ctx: ctx, request: request, written: written}
	if filter, moderate := d.Definition.Validator(); filter != nil && !request.BypassValidation {
		w.moderate = moderate
		if w.validator, err = query.CompileFilter(filter, w.env(d.schema.Collation)); err != nil {
			return err
		}
	}
	if len(request.Job) > 0 {
		if w.folder, err = s.engine.NewFolder(ctx, request.Job); err != nil {
			return err
		}
		defer w.folder.Close()
	}
	if w.history, err = s.machine.sessions.history(ctx, d.reader, request.Session, request.Txn, firstStatement(request)); err != nil {
		return err
	}
	switch {
	case len(request.Inserts) > 0:
		err = w.insertAll()
	case len(request.Statements) > 0:
		err = w.runAll()
	default:
		err = w.adopt(ctx, request.Records)
	}
	if _, waits := errors.AsType[undecided](err); err == nil || waits {
		return cmp.Or(w.commit(), err) // a commit that failed must not pass for a wait
	}
	return err
}

// firstStatement returns the lowest statement number of a request, which lists them in order.
func firstStatement(request *rpc.Write) int32 {
	if len(request.Inserts) > 0 {
		return request.Inserts[0]
	}
	if len(request.Statements) > 0 {
		return request.Statements[0].Number
	}
	return 0
}

func (w *writer) env(order document.Collation) *expr.Env {
	return &expr.Env{
		Ctx: w.ctx, Collation: order, Now: time.UnixMilli(w.request.NowMillis),
		Vars: w.request.Vars, Scripts: w.server.scripts,
	}
}

// awaitDecision returns the error that makes the write wait, if a move is deciding on some of ranges.
func (w *writer) awaitDecision(ranges keyspace.Set) error {
	if !w.undecided(ranges) {
		return nil
	}
	return undecided(func(c *collection) bool { return c.undecided(ranges) })
}

// commit replicates the draft with its outcomes, then reports them.
func (w *writer) commit() error {
	outcomes := w.outcomes.List
	if len(outcomes) > 0 {
		packed, err := w.outcomes.MarshalVT()
		if err != nil {
			return err
		}
		w.records = []*stored.Record{{
			Session: w.request.Session, Txn: w.request.Txn, Collection: w.Id,
			LastStatement: outcomes[len(outcomes)-1].Statement, Outcomes: packed,
		}}
	}
	w.outcomes.List = outcomes[:0]
	if err := w.draft.commit(); err != nil {
		return err
	}
	for _, o := range outcomes {
		w.report(o)
	}
	return nil
}

// commitAndWait is the response to errLatched.
func (w *writer) commitAndWait() error {
	if err := w.commit(); err != nil {
		return err
	}
	return w.latches.wait(w.ctx)
}

func (w *writer) report(o *stored.Outcome) {
	if o.Result == nil {
		w.written.Inserted = append(w.written.Inserted, o.Statement)
	} else {
		w.written.Results = append(w.written.Results, o.Result)
	}
}

// isVerdict reports whether err is the outcome of a statement, as opposed to
// something that stopped the shard from finding one.
func isVerdict(err error) bool {
	coded, ok := errors.AsType[*dberr.Error](err)
	return ok && !errors.Is(err, errStale) && coded.Code != dberr.Interrupted && coded.Code != dberr.MaxTimeMSExpired
}

// admit applies the rules that a document must meet to replace old, which may be nil.
func (w *writer) admit(old, doc document.Doc) error {
	if err := document.CheckStorable(doc); err != nil {
		return err
	}
	if err := w.server.member.CheckSpace(); err != nil && len(doc) > len(old) {
		return err
	}
	if w.validator == nil {
		return nil
	}
	if old != nil && w.moderate {
		if valid, err := w.validator.Match(old); !valid {
			return err
		}
	}
	if valid, _ := w.validator.Match(doc); valid { // an expression that fails has not validated
		return nil
	}
	return &dberr.Error{
		Code: dberr.DocumentValidationFailure, Message: "Document failed validation",
		Details: document.Build().OpenObject("errInfo").Add("failingDocumentId", doc.Get("_id")).Doc(),
	}
}

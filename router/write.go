package router

import (
	"bytes"
	"strings"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/wire"
)

// newWrite reads the options that writing commands share.
func (op *operation) newWrite(namespace string) dispatch.Write {
	op.booleans("ordered")
	w := dispatch.Write{
		Namespace: namespace, Ordered: op.flagOr("ordered", true), BypassValidation: op.flag("bypassDocumentValidation"),
		Vars: op.vars(), Now: op.started,
	}
	if op.has("txnNumber") {
		if w.Session = (dispatch.Session{ID: sessionID(op.doc.Get("lsid")), Txn: op.count("txnNumber")}); w.Session.ID == nil {
			op.fail(dberr.New(dberr.InvalidOptions, "txnNumber needs a session id in lsid"))
		}
	}
	return w
}

// batch returns the statements of a write command.
func (op *operation) batch(field string) []document.Doc {
	docs, err := op.request.Documents(field)
	if op.fail(err); len(docs) == 0 {
		op.fail(dberr.New(dberr.InvalidLength, "a write batch must have 1 to %d operations", wire.MaxBatchSize))
	}
	return docs
}

func insert(op *operation) error {
	w, docs := op.newWrite(op.namespace()), op.batch("documents")
	if op.err != nil {
		return op.err
	}
	op.counters.commands[countInsert].Add(int64(len(docs) - 1))
	op.stampEmptyTimestamps(docs)
	outcomes, err := op.cluster.Insert(op.ctx, w, docs)
	op.replyOutcomes(outcomes, false)
	return err
}

// stampEmptyTimestamps gives the present time to top-level timestamps of zero, as MongoDB does.
func (op *operation) stampEmptyTimestamps(docs []document.Doc) {
	if op.flag("bypassEmptyTsReplacement") {
		return
	}
	empty, zeros := document.Timestamp(0, 0), [9]byte{} // the end of its name, and its value
	for i, d := range docs {
		if !bytes.Contains(d, zeros[:]) { // which is far quicker than to walk its fields
			continue
		}
		found := false
		for name, v := range d.All() {
			found = found || v == empty && name != "_id"
		}
		if !found {
			continue
		}
		var b document.Builder
		for name, v := range d.All() {
			if v == empty && name != "_id" {
				v = document.Timestamp(uint32(op.started.Unix()), op.counters.stamps.Add(1))
			}
			b.Add(name, v)
		}
		docs[i] = b.Doc()
	}
}

// statementFields names the fields of an update or a delete, which differ from command to command.
type statementFields struct{ filter, update string }

func (a *arguments) statement(names statementFields) dispatch.Statement {
	s := dispatch.Statement{
		Filter: a.object(names.filter), Collation: a.object("collation"), Hint: a.hint(), Sort: a.object("sort"),
		Multi: a.flag("multi"), Upsert: a.flag("upsert"), ArrayFilters: a.array("arrayFilters"),
	}
	if names.update != "" {
		s.Update = a.typed(names.update, "an object or a pipeline", ofType(document.TypeObject, document.TypeArray))
	}
	if direction := a.natural(s.Sort); direction != 0 { // which has a meaning only under the default key
		s.Sort = document.Build().Int("_id", direction).Doc()
	}
	if s.Multi && !s.Sort.IsEmpty() {
		s.Invalid = dberr.New(dberr.FailedToParse, "an update of many documents cannot have a sort")
	}
	return s
}

func update(op *operation) error {
	return op.runStatements("updates", func(a *arguments) dispatch.Statement {
		a.only("q", "u", "c", "multi", "upsert", "arrayFilters", "collation", "hint", "sort")
		a.require("q", "u")
		a.booleans("multi", "upsert")
		s := a.statement(statementFields{"q", "u"})
		if s.Vars = a.object("c"); s.Vars != nil && s.Update.Type() != document.TypeArray {
			s.Invalid = dberr.New(51198, "only an update by a pipeline can have constants")
		}
		return s
	})
}

func remove(op *operation) error {
	return op.runStatements("deletes", func(a *arguments) dispatch.Statement {
		a.only("q", "limit", "collation", "hint")
		a.require("q", "limit")
		s := a.statement(statementFields{filter: "q"})
		limit, whole := a.doc.Get("limit").AsInt()
		if s.Multi = limit == 0; !whole || limit != 0 && limit != 1 {
			a.fail(dberr.New(dberr.FailedToParse, "the limit of a delete must be 0 or 1, not %s", a.doc.Get("limit")))
		}
		return s
	})
}

func (op *operation) runStatements(field string, parse func(*arguments) dispatch.Statement) error {
	w, docs := op.newWrite(op.namespace()), op.batch(field)
	statements := make([]dispatch.Statement, len(docs))
	for i, d := range docs {
		a := arguments{name: field, doc: d}
		if statements[i] = parse(&a); statements[i].Vars != nil {
			statements[i].Vars = shadowing(statements[i].Vars, w.Vars)
		}
		op.fail(a.err)
	}
	if op.err != nil {
		return op.err
	}
	if op.explaining != rpc.Task_NO {
		return op.explainStatement(w, statements...)
	}
	run := op.cluster.Run
	if strings.HasPrefix(w.Namespace, "config.") {
		run = op.writeConfig
	}
	outcomes, err := run(op.ctx, w, statements)
	op.replyOutcomes(outcomes, field == "updates")
	return err
}

// shadowing returns the inner variables, and the outer ones that they do not hide.
func shadowing(inner, outer document.Doc) document.Doc {
	b := document.Build().Concat(inner)
	for name, v := range outer.All() {
		if inner.Get(name).IsMissing() {
			b.Add(name, v)
		}
	}
	return b.Doc()
}

func (op *operation) replyOutcomes(outcomes []dispatch.Outcome, isUpdate bool) {
	var n, modified int64
	var upserted, failures document.Builder
	upserted.ResetArray()
	failures.ResetArray()
	for i, o := range outcomes {
		if o.Err != nil {
			addWriteError(failures.OpenObject("").Int("index", int64(i)), o.Err).End()
			continue
		}
		if n, modified = n+o.Matched, modified+o.Modified; o.Upserted != nil {
			upserted.OpenObject("").Int("index", int64(i)).Concat(o.Upserted).End()
			n++
		}
	}
	if op.reply.Int("n", n); isUpdate {
		op.reply.Int("nModified", modified)
	}
	if upserted.Count() > 0 {
		op.reply.Add("upserted", upserted.Value())
	}
	if failures.Count() > 0 {
		op.reply.Add("writeErrors", failures.Value())
	}
}

// addWriteError describes a statement's failure. A batch in which everything
// fails must still fit in a reply, so after the first megabyte only codes are given.
func addWriteError(b *document.Builder, err error) *document.Builder {
	e := dberr.From(err)
	if b.Int("code", int64(e.Code)); b.Size()+len(e.Details) > 1<<20 {
		return b.Str("errmsg", "")
	}
	return b.Str("errmsg", e.Message).Concat(e.Details)
}

func findAndModify(op *operation) error {
	w, s := op.newWrite(op.namespace()), op.statement(statementFields{"query", "update"})
	removing := op.flag("remove")
	if s.Image = rpc.Statement_BEFORE; op.flag("new") {
		s.Image = rpc.Statement_AFTER
	}
	if removing != s.Update.IsMissing() || removing && (s.Upsert || op.flag("new") || s.ArrayFilters != nil) {
		op.fail(dberr.New(dberr.FailedToParse, "findAndModify needs either update, or remove without new, upsert and arrayFilters"))
	}
	project, err := op.projector(w, s)
	if op.fail(err); op.err != nil {
		return op.err
	}
	if op.explaining != rpc.Task_NO {
		return op.explainStatement(w, s)
	}
	outcomes, err := op.cluster.Run(op.ctx, w, []dispatch.Statement{s})
	if err := dispatch.FirstFailure(outcomes, err); err != nil {
		return err
	}
	o, value := outcomes[0], document.Null
	if len(o.Image) > 0 {
		image, err := project(o.Image)
		if err != nil {
			return err
		}
		value = document.Object(image)
	}
	op.reply.OpenObject("lastErrorObject").Int("n", o.Matched+int64(o.Upserted.Len()))
	if !removing {
		op.reply.Bool("updatedExisting", o.Matched > 0).Add("upserted", o.Upserted.Get("_id"))
	}
	op.reply.End().Add("value", value)
	return nil
}

// projector compiles the fields option of findAndModify.
func (op *operation) projector(w dispatch.Write, s dispatch.Statement) (func(document.Doc) (document.Doc, error), error) {
	fields := op.object("fields")
	if fields.IsEmpty() || op.err != nil {
		return func(d document.Doc) (document.Doc, error) { return d, nil }, nil
	}
	for path := range fields.All() {
		if strings.HasSuffix(path, ".$") && s.Image == rpc.Statement_AFTER {
			return nil, dberr.New(dberr.BadValue, "the positional projection %s cannot be applied to the new document", path)
		}
	}
	route, err := op.cluster.Route(op.ctx, w.Namespace)
	if err != nil {
		return nil, err
	}
	if s.Collation.IsEmpty() && route != nil {
		s.Collation = route.DefaultCollation()
	}
	env := op.env(w.Vars)
	if env.Collation, err = collation.Parse(s.Collation); err != nil {
		return nil, err
	}
	f, err := query.CompileFilter(s.Filter, env)
	if err != nil {
		return nil, err
	}
	projection, err := query.CompileFindProjection(fields, f, env)
	if err != nil {
		return nil, err
	}
	return projection.Apply, nil
}

package router

import (
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/mrengine"
)

// A bulkOp is one operation of bulkWrite.
type bulkOp struct {
	kind      string // insert, update or delete
	namespace string
	document  document.Doc
	statement dispatch.Statement
}

func bulkWrite(op *operation) error {
	w, ops, batchSize := op.newWrite(""), op.bulkOps(), op.cursorOption()
	if op.err != nil {
		return op.err
	}
	totals := map[string]int64{}
	var results []document.Doc
	for w.First < len(ops) && (!w.Ordered || totals["nErrors"] == 0) {
		outcomes, err := op.runAlike(w, ops[w.First:])
		if err != nil {
			return err
		}
		for i, o := range outcomes {
			if result := tallyBulkOp(totals, ops[w.First+i].kind, w.First+i, o); o.Done && (o.Err != nil || !op.flag("errorsOnly")) {
				results = append(results, result)
			}
		}
		w.First += len(outcomes)
	}
	for _, name := range []string{"nErrors", "nInserted", "nMatched", "nModified", "nUpserted", "nDeleted"} {
		op.reply.Int(name, totals[name])
	}
	rows, err := op.list(results, mrengine.Find{})
	if err != nil {
		return err
	}
	return op.openCursor("admin.$cmd.bulkWrite", rows, batchSize)
}

func (op *operation) bulkOps() []bulkOp {
	var namespaces []string
	for _, info := range op.batch("nsInfo") {
		a := arguments{name: "bulkWrite.nsInfo", doc: info}
		a.only("ns")
		namespaces = append(namespaces, a.text("ns"))
		op.fail(a.err)
		op.fail(catalog.CheckWritable(a.text("ns")))
	}
	var ops []bulkOp
	for _, d := range op.batch("ops") {
		a, next := arguments{name: "bulkWrite.ops", doc: d}, bulkOp{}
		switch next.kind, _ = d.First(); next.kind {
		case "insert":
			a.only("insert", "document")
			a.require("document")
			next.document = a.object("document")
		case "update":
			a.only("update", "filter", "updateMods", "multi", "upsert", "arrayFilters", "collation", "hint", "sort")
			a.require("filter", "updateMods")
			next.statement = a.statement(statementFields{"filter", "updateMods"})
		case "delete":
			a.only("delete", "filter", "multi", "collation", "hint")
			a.require("filter")
			next.statement = a.statement(statementFields{filter: "filter"})
		default:
			a.fail(dberr.New(dberr.FailedToParse, "an operation of bulkWrite must be an insert, an update or a delete"))
		}
		if i := a.count(next.kind); i < int64(len(namespaces)) {
			next.namespace = namespaces[i]
		} else {
			a.fail(dberr.New(dberr.BadValue, "bulkWrite has no namespace %d in nsInfo", i))
		}
		op.fail(a.err)
		ops = append(ops, next)
	}
	return ops
}

// runAlike runs as many of the first operations as make one batch on one collection.
func (op *operation) runAlike(w dispatch.Write, ops []bulkOp) ([]dispatch.Outcome, error) {
	var docs []document.Doc
	var statements []dispatch.Statement
	w.Namespace = ops[0].namespace
	inserting := ops[0].kind == "insert"
	for _, next := range ops {
		if next.namespace != w.Namespace || (next.kind == "insert") != inserting {
			break
		}
		if inserting {
			docs = append(docs, next.document)
		} else {
			statements = append(statements, next.statement)
		}
	}
	if !inserting {
		return op.cluster.Run(op.ctx, w, statements)
	}
	op.stampEmptyTimestamps(docs)
	return op.cluster.Insert(op.ctx, w, docs)
}

// tallyBulkOp adds an outcome to the totals, and returns it as the reply's cursor shows it.
func tallyBulkOp(totals map[string]int64, kind string, index int, o dispatch.Outcome) document.Doc {
	b := document.Build()
	if o.Err != nil {
		totals["nErrors"]++
		return addWriteError(b.Add("ok", document.Double(0)).Int("idx", int64(index)), o.Err).Int("n", 0).Doc()
	}
	upserted := int64(o.Upserted.Len())
	b.Add("ok", document.Double(1)).Int("idx", int64(index)).Int("n", o.Matched+upserted)
	switch kind {
	case "insert":
		totals["nInserted"] += o.Matched
	case "delete":
		totals["nDeleted"] += o.Matched
	default:
		totals["nMatched"] += o.Matched
		totals["nModified"] += o.Modified
		totals["nUpserted"] += upserted
		b.Int("nModified", o.Modified).Object("upserted", o.Upserted)
	}
	return b.Doc()
}

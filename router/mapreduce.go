package router

import (
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/mrengine"
)

func mapReduce(op *operation) error {
	op.require("map", "reduce", "out")
	job := mrengine.MapReduce{
		Job:    script.Job{Map: op.code("map"), Reduce: op.code("reduce"), Finalize: op.code("finalize"), Scope: op.object("scope")},
		Filter: op.object("query"), Sort: op.object("sort"), Limit: op.integer("limit"),
	}
	if op.has("limit") && job.Limit <= 0 {
		op.fail(dberr.New(15958, "the limit must be positive"))
	}
	out, batchSize := op.jobOutput(), op.cursorOption()
	if op.has("cursor") && out.mode != "inline" {
		op.fail(dberr.New(dberr.InvalidOptions, "only inline results can be read through a cursor"))
	}
	read := op.newRead(op.namespace(), job.Pipeline())
	return op.read(read, func(plan *mrengine.Plan, rows mrengine.Rows) (err error) {
		op.job.Load().noteTier(describeTier(document.Build(), plan).Doc())
		defer func() {
			if describeTier(op.reply, plan); err == nil {
				op.counters.noteJob(plan.Program().Tier())
			}
		}()
		if op.has("cursor") {
			return op.openCursor(read.Namespace, rows, batchSize)
		}
		if out.mode == "inline" {
			return op.replyArray("results", rows, document.Object, `add cursor: {}, or write it to a collection with out: "name"`)
		}
		op.reply.Add("result", out.result)
		switch out.mode {
		case "replace":
			return op.cluster.Replace(op.ctx, op.outputWrite(out.namespace), rows, &op.progress)
		case "merge":
			return op.cluster.Merge(op.ctx, op.outputWrite(out.namespace), nil, rows, &op.progress)
		default:
			return op.cluster.Merge(op.ctx, op.outputWrite(out.namespace), plan.Job(), rows, &op.progress)
		}
	})
}

// describeTier adds to b how a plan's JavaScript runs, if it has any.
func describeTier(b *document.Builder, plan *mrengine.Plan) *document.Builder {
	if plan.Program() == nil {
		return b
	}
	if tier := plan.Program().Tier(); !tier.Compiled {
		return b.Str("tier", "interpreted").Str("tierReason", tier.Reason)
	}
	return b.Str("tier", "compiled")
}

// jobOutput is the out field of mapReduce.
type jobOutput struct {
	mode      string // inline, replace, merge or reduce
	namespace string
	result    document.Value // how the reply names the collection
}

func (op *operation) jobOutput() jobOutput {
	given := arguments{name: "mapReduce.out"}
	switch v := op.doc.Get("out"); v.Type() {
	case document.TypeString:
		given.doc = document.Build().Add("replace", v).Doc()
	case document.TypeObject:
		given.doc = v.Doc()
	}
	var out jobOutput
	modes := 0
	for name, v := range given.doc.All() {
		switch name {
		case "inline", "replace", "merge", "reduce":
			out.mode = name
			modes++
		case "db":
		case "sharded", "nonAtomic":
			if !v.Truthy() {
				op.fail(dberr.New(dberr.InvalidOptions, "out.%s can only be true", name))
			}
		default:
			modes += 2
		}
	}
	if modes != 1 {
		op.fail(dberr.New(dberr.BadValue, "out must be a collection's name, or have one of inline, replace, merge and reduce"))
	}
	if out.mode == "inline" && (given.doc.Len() > 1 || given.integer("inline") != 1) {
		op.fail(dberr.New(dberr.BadValue, "inline output must be asked for as {inline: 1}"))
	}
	if modes != 1 || out.mode == "inline" {
		return out
	}
	database, collection := op.request.Database, given.text(out.mode)
	if out.result = document.String(collection); given.has("db") {
		database = given.text("db")
		out.result = document.Build().Str("db", database).Str("collection", collection).Value()
		op.fail(catalog.CheckDatabase(database))
	}
	out.namespace = database + "." + collection
	op.fail(given.err)
	op.fail(checkOutput(out.namespace))
	return out
}

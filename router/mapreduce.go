package router

import (
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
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
		defer func() {
			if op.replyTier(plan); err == nil {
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
			return op.replaceCollection(out.namespace, rows)
		case "merge":
			return op.afterStaging(rows, func(batch []document.Doc) error { return op.replaceByID(out.namespace, batch) })
		default:
			return op.afterStaging(rows, func(batch []document.Doc) error { return op.reduceInto(out.namespace, plan.Program(), batch) })
		}
	})
}

// replyTier says how a job's JavaScript runs.
func (op *operation) replyTier(plan *mrengine.Plan) {
	if program := plan.Program(); program == nil {
		return
	} else if tier := program.Tier(); tier.Compiled {
		op.reply.Str("tier", "compiled")
	} else {
		op.reply.Str("tier", "interpreted").Str("tierReason", tier.Reason)
	}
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

func byID(d document.Doc) document.Doc {
	return document.Build().OpenObject("_id").Add("$eq", d.Get("_id")).Doc()
}

func (op *operation) replaceByID(namespace string, batch []document.Doc) error {
	statements := make([]dispatch.Statement, len(batch))
	for i, d := range batch {
		statements[i] = dispatch.Statement{Filter: byID(d), Update: document.Object(d), Upsert: true}
	}
	return firstFailure(op.cluster.Run(op.ctx, op.outputWrite(namespace), statements))
}

// reduceInto stores each result, reduced with the one that the collection has
// under its key. A document that someone else changes meanwhile is reduced again.
func (op *operation) reduceInto(namespace string, program *script.Program, batch []document.Doc) error {
	for len(batch) > 0 {
		stored, err := op.storedByID(namespace, batch)
		if err != nil {
			return err
		}
		var fresh, known []document.Doc
		var replacements []dispatch.Statement
		reducer, err := program.NewReducer(op.ctx, func(key, value document.Value) error {
			old := stored[string(document.AppendKey(nil, key, nil))]
			unchanged := document.ArrayOf(document.String("$$ROOT"), document.Build().Object("$literal", old).Value())
			replacements = append(replacements, dispatch.Statement{
				Filter: document.Build().Concat(byID(old)).OpenObject("$expr").Add("$eq", unchanged).Doc(),
				Update: document.Build().Add("_id", old.Get("_id")).Add("value", value).Value(),
			})
			return nil
		})
		if err != nil {
			return err
		}
		for _, d := range batch {
			if old := stored[string(document.AppendKey(nil, d.Get("_id"), nil))]; old == nil {
				fresh = append(fresh, d)
			} else if known = append(known, d); err == nil {
				err = reducer.Reduce(d.Get("_id"), document.ArrayOf(old.Get("value"), d.Get("value")))
			}
		}
		if err == nil {
			err = reducer.Flush()
		}
		if reducer.Close(); err != nil {
			return err
		}
		if batch, err = op.storeReduced(namespace, fresh, known, replacements); err != nil {
			return err
		}
	}
	return nil
}

// storeReduced returns the results that lost a race and were not stored.
func (op *operation) storeReduced(namespace string, fresh, known []document.Doc, replacements []dispatch.Statement) (again []document.Doc, err error) {
	replaced, err := op.cluster.Run(op.ctx, op.outputWrite(namespace), replacements)
	if err := firstFailure(replaced, err); err != nil {
		return nil, err
	}
	for i, o := range replaced {
		if o.Matched == 0 {
			again = append(again, known[i])
		}
	}
	inserted, err := op.cluster.Insert(op.ctx, op.outputWrite(namespace), fresh)
	for i, o := range inserted {
		if o.Err == nil {
			continue
		}
		if rival, err := op.storedByID(namespace, fresh[i:i+1]); err != nil || rival[string(document.AppendKey(nil, fresh[i].Get("_id"), nil))] == nil {
			return nil, o.Err
		}
		again = append(again, fresh[i])
	}
	return again, err
}

// storedByID returns the documents that have the ids of the given ones, by the key encoding of those ids.
func (op *operation) storedByID(namespace string, docs []document.Doc) (map[string]document.Doc, error) {
	filter := document.Build().OpenObject("_id").OpenArray("$in")
	for _, d := range docs {
		filter.Push(d.Get("_id"))
	}
	_, rows, err := op.cluster.Read(op.ctx, dispatch.Read{Namespace: namespace, Query: mrengine.Query{Pipeline: mrengine.Find{Filter: filter.Doc()}.Pipeline()}})
	if err != nil {
		return nil, err
	}
	stored := map[string]document.Doc{}
	return stored, each(rows, func(d document.Doc) error {
		stored[string(document.AppendKey(nil, d.Get("_id"), nil))] = d.Clone()
		return nil
	})
}

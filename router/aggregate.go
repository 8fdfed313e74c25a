package router

import (
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// sourceStages are the first stages whose documents the router makes itself.
var sourceStages = map[string]func(op *operation, namespace string, options arguments) ([]document.Doc, error){
	"$collStats":               collStatsStage,
	"$currentOp":               currentOpStage,
	"$shardedDataDistribution": dataDistributionStage,
}

func aggregate(op *operation) error {
	op.require("pipeline")
	if op.flag("explain") {
		op.explaining = max(op.explaining, rpc.Task_PLAN)
	}
	if op.explaining == rpc.Task_NO && !op.has("cursor") {
		op.fail(dberr.New(dberr.FailedToParse, "aggregate needs the cursor option"))
	}
	namespace := op.request.Database + ".$cmd.aggregate"
	if !op.doc.Get("aggregate").IsNumber() {
		namespace = op.namespace()
	}
	stages, batchSize := op.array("pipeline"), op.cursorOption()
	var first arguments
	if stage := stages.At(0); stage.Type() == document.TypeObject && stage.Doc().Len() == 1 {
		first.doc = stage.Doc()
		first.name, _ = first.doc.First()
	}
	if first.name == "$documents" && !op.doc.Get("aggregate").IsNumber() {
		op.fail(dberr.New(dberr.InvalidNamespace, "$documents reads no collection: run it with {aggregate: 1}"))
	}
	source := sourceStages[first.name]
	if source != nil {
		stages = withoutFirst(stages)
	}
	pipeline, err := mrengine.UserPipeline(stages)
	op.fail(err)
	read := op.newRead(namespace, pipeline)
	read.FirstRows = int(min(batchSize, 1<<20)) + 1
	consume := func(plan *mrengine.Plan, rows mrengine.Rows) error {
		if out := plan.Output(); out != nil {
			if err := op.writeStage(out, read.Query, rows); err != nil {
				return err
			}
			if rows, err = op.list(nil, mrengine.Find{}); err != nil {
				return err
			}
		}
		return op.openCursor(namespace, rows, batchSize)
	}
	if source == nil || op.err != nil {
		return op.read(read, consume)
	}
	options := first.nested(first.name)
	if first.err != nil {
		return first.err
	}
	docs, err := source(op, namespace, options)
	if err != nil {
		return err
	}
	plan, rows, err := op.over(op.ctx, read.Query, docs)
	if err != nil {
		return err
	}
	return consume(plan, rows)
}

func withoutFirst(array document.Doc) document.Doc {
	rest, fields := document.Build().ResetArray(), array.Fields()
	fields.Next()
	for _, v, ok := fields.Next(); ok; _, v, ok = fields.Next() {
		rest.Push(v)
	}
	return rest.Doc()
}

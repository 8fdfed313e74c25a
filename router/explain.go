package router

import (
	"maps"
	"slices"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/wire"
	"github.com/tranchedb/tranche/mrengine"
)

var verbosities = map[string]rpc.Task_Explain{
	"queryPlanner": rpc.Task_PLAN, "executionStats": rpc.Task_EXECUTION, "allPlansExecution": rpc.Task_EXECUTION, "": rpc.Task_EXECUTION,
}

func explain(op *operation) error {
	inner := op.object("explain")
	name, _ := inner.First()
	if cmd := commands[name]; cmd != nil && !cmd.explainable {
		return dberr.New(dberr.IllegalOperation, "%s cannot be explained", name)
	}
	how, known := verbosities[op.text("verbosity")]
	if !known {
		return dberr.New(dberr.BadValue, "verbosity must be queryPlanner, executionStats or allPlansExecution")
	}
	return op.explain(inner, how, op.reply, func(explained *operation) error {
		cmd, err := explained.command()
		if err != nil {
			return err
		}
		return cmd.run(explained)
	})
}

// explain has run explain a command into a reply.
func (op *operation) explain(body document.Doc, how rpc.Task_Explain, reply *document.Builder, run func(*operation) error) error {
	name, _ := body.First()
	return run(&operation{
		Server: op.Server, arguments: arguments{name: name, doc: body, err: op.err},
		request: &wire.Request{Body: body, Database: op.request.Database}, reply: reply, started: op.started, ctx: op.ctx, explaining: how,
	})
}

func (op *operation) isExplained() bool { return op.explaining != rpc.Task_NO || op.flag("explain") }

// explainStatement explains the search for the documents that a write would change. It changes none.
func (op *operation) explainStatement(w dispatch.Write, statements ...dispatch.Statement) error {
	if len(statements) != 1 {
		return dberr.New(dberr.InvalidLength, "only a write of one statement can be explained")
	}
	s := statements[0]
	f := mrengine.Find{Filter: s.Filter, Sort: s.Sort}
	if !s.Multi {
		f.Limit = 1
	}
	return op.explainRead(dispatch.Read{
		Namespace: w.Namespace, Hint: s.Hint, Query: mrengine.Query{Pipeline: f.Pipeline(), Vars: w.Vars, Collation: s.Collation, Now: w.Now},
	})
}

// explainRead replies with how a read is run.
func (op *operation) explainRead(read dispatch.Read) error {
	plan, paths, err := op.cluster.Explain(op.ctx, read, op.explaining)
	if err != nil {
		return err
	}
	stage := "SHARD_MERGE"
	if len(paths) <= 1 {
		stage = [...]string{"EOF", "SINGLE_SHARD"}[len(paths)]
	}
	op.reply.OpenObject("queryPlanner").Str("namespace", read.Namespace).OpenObject("winningPlan").Str("stage", stage).OpenArray("shards")
	var docs, keys int64
	for _, shard := range slices.Sorted(maps.Keys(paths)) {
		op.reply.OpenObject("").Str("shardName", shard).Object("winningPlan", paths[shard]).End()
		examined := paths[shard].Get("docsExamined").Int()
		if docs += examined; paths[shard].Get("stage").Str() != "COLLSCAN" {
			keys += examined
		}
	}
	op.reply.End().End().End().Object("splitPipeline", plan.Explain())
	if describeTier(op.reply, plan); op.explaining != rpc.Task_EXECUTION {
		return nil
	}
	// The shards have counted what they read. The result's size and its time come from an ordinary run.
	start, returned := time.Now(), int64(0)
	_, rows, err := op.start(op.ctx, read)
	if err == nil {
		err = each(rows, func(document.Doc) error {
			returned++
			return nil
		})
	}
	op.reply.OpenObject("executionStats").Int("nReturned", returned).Int("executionTimeMillis", time.Since(start).Milliseconds()).
		Int("totalKeysExamined", keys).Int("totalDocsExamined", docs).End()
	return err
}

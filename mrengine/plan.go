package mrengine

import (
	"context"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// Plan is a compiled query. Its stages own scratch memory, so one goroutine
// uses it, for one run at a time.
type Plan struct {
	engine *Engine
	query  Query
	env    expr.Env
	ctx    runContext
	nesting

	filter  *query.Filter
	stages  []stage
	inline  [2]stage // holds the stages of a point read
	shard   shardPart
	reduces *group // whose partial rows are the input, after the first round
	output  *Output
	job     document.Doc    // the spec of the mapReduce stage
	program *script.Program // of the mapReduce stage; shared by the plans of a task's workers
}

// runContext is the context of the present run. Compiled expressions hold it
// from planning on, although a cursor outlives the command that planned it.
type runContext struct{ context.Context }

// Plan validates and compiles q.
func (e *Engine) Plan(ctx context.Context, q Query) (*Plan, error) {
	return (&Plan{engine: e, query: q}).compile(ctx)
}

// fork returns a copy of p for another goroutine.
func (p *Plan) fork(ctx context.Context) (*Plan, error) {
	return (&Plan{engine: p.engine, query: p.query, program: p.program}).compile(ctx)
}

func (p *Plan) compile(ctx context.Context) (*Plan, error) {
	c, err := collation.Parse(p.query.Collation)
	if err != nil {
		return nil, err
	}
	p.ctx.Context, p.stages = ctx, p.inline[:0]
	p.env = expr.Env{Ctx: &p.ctx, Collation: c, Now: p.query.Now, Vars: p.query.Vars}
	if p.engine.scripts != nil {
		p.env.Scripts = p.engine.scripts
	}
	if err := p.parse(); err != nil {
		return nil, err
	}
	if err := p.optimize(); err != nil {
		return nil, err
	}
	if p.filter, err = p.leadingFilter(); err != nil {
		return nil, err
	}
	p.joinOnShards()
	p.cut()
	p.enterRound()
	return p, nil
}

func (p *Plan) leadingFilter() (*query.Filter, error) {
	if m, ok := operatorAt[match](p.stages, 0); ok {
		return m.Filter, nil
	}
	return query.CompileFilter(nil, &p.env)
}

// Filter returns the leading $match, for pruning chunks and choosing an index.
// It is never nil. The plan applies it itself.
func (p *Plan) Filter() *query.Filter { return p.filter }

// Sort returns the sort that directly follows the filter, or nil.
func (p *Plan) Sort() *query.Sort {
	if p.shard.sort == nil || !p.shard.onlyFilters() {
		return nil
	}
	order, _ := p.shard.sort.order.(fieldOrder)
	return order.Sort
}

// Resumable reports whether a task yields at most one row for each input
// document, under its input key, so that it can restart after its last key.
func (p *Plan) Resumable() bool { return p.shard.sort == nil && p.shard.group == nil }

// ReadsCollection is false if the pipeline brings its own input, as $documents
// does. Merge then needs no tasks.
func (p *Plan) ReadsCollection() bool {
	_, own := operatorAt[literalDocuments](p.stages, 0)
	return !own
}

// Merge merges the rows of tasks and runs the rest of the pipeline on them. It
// owns the tasks. No tasks are an empty collection. ctx lasts as long as the result.
func (p *Plan) Merge(ctx context.Context, tasks []Rows) (Rows, error) {
	p.ctx.Context = ctx
	merged := rows.Merge(tasks)
	if p.shard.group != nil {
		merged = p.shard.group.finish(p, merged)
	}
	return p.open(merged, p.stages[p.shard.covers:]), nil
}

// Over runs the whole plan over documents in memory.
func (p *Plan) Over(ctx context.Context, docs []document.Doc) (Rows, error) {
	return p.over(ctx, rows.Of(docs...)), nil
}

func (p *Plan) over(ctx context.Context, in Rows) Rows {
	p.ctx.Context = ctx
	return p.open(in, p.stages)
}

func (p *Plan) open(in Rows, stages []stage) Rows {
	for _, s := range stages {
		in = s.operator.open(p, in)
	}
	return in
}

// Explain describes the plan as {shardsPart: [stages], mergerPart: [stages]}.
func (p *Plan) Explain() document.Doc {
	b := document.Build().OpenArray("shardsPart")
	for _, s := range p.stages[:p.shard.covers] {
		s.explain(b)
	}
	if p.shard.limit > 0 {
		b.Push(object("$limit", document.Int(p.shard.limit)))
	}
	if p.shard.trimSpec != nil {
		b.Push(object("$project", document.Object(p.shard.trimSpec)))
	}
	b.End().OpenArray("mergerPart")
	if p.shard.group != nil {
		b.Push(object("$mergeGroups", document.Object(document.Empty())))
	}
	for _, s := range p.stages[p.shard.covers:] {
		s.explain(b)
	}
	return b.Doc()
}

func (s stage) explain(b *document.Builder) {
	if w, ok := s.operator.(slice); ok {
		if w.skip > 0 {
			b.Push(object("$skip", document.Int(w.skip)))
		}
		if w.limit > 0 {
			b.Push(object("$limit", document.Int(w.limit)))
		}
		return
	}
	b.Push(object(s.name, s.spec))
}

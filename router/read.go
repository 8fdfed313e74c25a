package router

import (
	"context"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// newRead makes a read of a pipeline, with the options that reading commands share.
func (op *operation) newRead(namespace string, pipeline document.Doc) dispatch.Read {
	return dispatch.Read{
		Namespace: namespace, Hint: op.hint(), Progress: &op.progress,
		Query: mrengine.Query{Pipeline: pipeline, Vars: op.vars(), Collation: op.collation(), Now: op.started, Collections: database{server: op.Server, name: op.request.Database}},
	}
}

// read starts a read and hands its rows to consume, which must close them. If
// the command is being explained, it replies with the plan instead.
func (op *operation) read(read dispatch.Read, consume func(*mrengine.Plan, mrengine.Rows) error) error {
	if op.err != nil {
		return op.err
	}
	if op.explaining != rpc.Task_NO {
		return op.explainRead(read)
	}
	plan, rows, err := op.start(op.ctx, read)
	if err != nil {
		return err
	}
	return consume(plan, rows)
}

// start reads a collection, or a view of the catalog.
func (s *Server) start(ctx context.Context, read dispatch.Read) (*mrengine.Plan, mrengine.Rows, error) {
	view, isView := strings.CutPrefix(read.Namespace, "config.")
	if !isView {
		return s.cluster.Read(ctx, read)
	}
	docs, err := s.configView(ctx, view)
	if err != nil {
		return nil, nil, err
	}
	return s.over(ctx, read.Query, docs)
}

// over runs a query on documents that the router has made.
func (s *Server) over(ctx context.Context, q mrengine.Query, docs []document.Doc) (*mrengine.Plan, mrengine.Rows, error) {
	plan, err := s.engine.Plan(ctx, q)
	if err != nil {
		return nil, nil, err
	}
	rows, err := plan.Over(ctx, docs)
	return plan, rows, err
}

// list returns the rows of a find over documents that the router has made.
func (op *operation) list(docs []document.Doc, f mrengine.Find) (mrengine.Rows, error) {
	if op.err != nil {
		return nil, op.err
	}
	_, rows, err := op.over(op.ctx, mrengine.Query{Pipeline: f.Pipeline(), Now: op.started}, docs)
	return rows, err
}

// database gives the stages that join their other collections.
type database struct {
	server *Server
	name   string
	depth  int
}

// Read implements mrengine.Collections.
func (d database) Read(ctx context.Context, collection string, q mrengine.Query) (mrengine.Rows, error) {
	if d.depth++; d.depth > dispatch.MaxViewDepth {
		return nil, dispatch.ErrTooDeep
	}
	q.Collections = d
	_, rows, err := d.server.start(ctx, dispatch.Read{Namespace: d.name + "." + collection, Query: q})
	return rows, err
}

// Indexed implements mrengine.Collections.
func (d database) Indexed(ctx context.Context, collection, path string) (bool, error) {
	route, err := d.server.cluster.Route(ctx, d.name+"."+collection)
	if route == nil || route.IsView() {
		return false, err
	}
	leads := func(p *query.Pattern) bool { return p.Fields()[0].Path == path }
	return leads(route.ShardKey) || slices.ContainsFunc(route.Secondary, func(index *catalog.IndexSchema) bool {
		return index.Usable() && index.Partial == nil && leads(index.Pattern)
	}), nil
}

// each visits the documents of rows, and closes them.
func each(rows mrengine.Rows, visit func(document.Doc) error) error {
	return dispatch.Each(rows, func(row mrengine.Row) error { return visit(row.Doc) })
}

// replyArray puts a value of each row into an array field of the reply, which cannot be larger than a document.
func (op *operation) replyArray(field string, rows mrengine.Rows, value func(document.Doc) document.Value, instead string) error {
	defer op.reply.End()
	op.reply.OpenArray(field)
	return each(rows, func(d document.Doc) error {
		if op.reply.Push(value(d)); op.reply.Size() > document.MaxSize {
			return dberr.New(dberr.BSONObjectTooLarge, "the result of %s is larger than 16 MiB: %s", op.name, instead)
		}
		return nil
	})
}

func find(op *operation) error {
	f := mrengine.Find{
		Filter: op.object("filter"), Projection: op.object("projection"), Sort: op.object("sort"),
		Skip: op.count("skip"), Limit: op.count("limit"),
	}
	natural := op.natural(f.Sort) != 0
	if natural {
		if hint := op.doc.Get("hint"); !op.hint().IsEmpty() && !document.Equal(hint, document.Object(f.Sort), nil) {
			op.fail(dberr.New(dberr.BadValue, "a sort by $natural cannot have the hint %s", hint))
		}
		f.Sort = nil
	}
	op.booleans("singleBatch")
	batchSize := firstBatchSize(&op.arguments)
	if op.flag("singleBatch") && !op.has("batchSize") && f.Limit > 0 {
		batchSize = f.Limit
	}
	read := op.newRead(op.namespace(), f.Pipeline())
	if read.FirstRows = int(min(batchSize, 1<<20)) + 1; natural {
		read.Hint = dispatch.Hint(op.doc.Get("sort"), nil, nil)
	}
	return op.read(read, func(_ *mrengine.Plan, rows mrengine.Rows) error {
		return op.openCursor(read.Namespace, rows, batchSize)
	})
}

func count(op *operation) error {
	limit := op.integer("limit")
	read := op.newRead(op.namespace(), mrengine.Count(op.object("query"), op.count("skip"), max(limit, -limit, 0)))
	return op.read(read, func(_ *mrengine.Plan, rows mrengine.Rows) error {
		n := document.Int32(0)
		err := each(rows, func(d document.Doc) error {
			n = d.Get("n")
			return nil
		})
		op.reply.Add("n", n)
		return err
	})
}

func distinct(op *operation) error {
	op.require("key")
	read := op.newRead(op.namespace(), mrengine.Distinct(op.object("query"), op.text("key")))
	return op.read(read, func(_ *mrengine.Plan, rows mrengine.Rows) error {
		return op.replyArray("values", rows, func(d document.Doc) document.Value { return d.Get("_id") }, "use aggregate with $group")
	})
}

package mrengine

import (
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// graphLookup is $graphLookup: a breadth-first search for each document.
type graphLookup struct {
	collection       string
	startWith        *expr.Expr
	fromPath, toPath string
	as, depthPath    path
	maxDepth         int64 // negative for none
	restrict         document.Doc

	array, builder document.Builder
}

func parseGraphLookup(p *Plan, s stage) error {
	o := optionsOf(s.name, s.spec,
		"from", "startWith", "connectFromField", "connectToField", "as", "maxDepth", "depthField", "restrictSearchWithMatch")
	o.require("startWith", "connectFromField", "connectToField", "as")
	g := &graphLookup{
		collection: o.source("from", nil), startWith: o.expression("startWith", &p.env),
		fromPath: o.path("connectFromField").String(), toPath: o.path("connectToField").String(),
		as: o.path("as"), depthPath: o.path("depthField"), maxDepth: -1, restrict: o.object("restrictSearchWithMatch"),
	}
	if o.has("maxDepth") {
		g.maxDepth = o.integer("maxDepth", 0)
	}
	_, err := query.CompileFilter(g.restrict, &p.env)
	o.fail(err)
	p.add(s, g)
	return o.err
}

func (g *graphLookup) preserves(field string) bool { return !g.as.startsWith(field) }

func (g *graphLookup) open(p *Plan, in Rows) Rows {
	f := p.newForeign(g.collection, g.toPath)
	f.restrict, f.assured = g.restrict, MaxRowSize // a step has no other way to run
	return rows.Finally(rows.New(func() (Row, error) {
		row, err := in.Next()
		if err == nil {
			err = g.search(f, row.Doc)
		}
		if err != nil {
			return Row{}, err
		}
		row.Doc = g.as.set(&g.builder, row.Doc, g.array.Value())
		return row, checkRowSize("the result of $graphLookup", len(row.Doc))
	}, in.Close), f.close)
}

// search writes the documents that can be reached from d to array.
func (g *graphLookup) search(f *foreign, d document.Doc) error {
	g.array.ResetArray()
	start, err := g.startWith.Eval(d)
	if err != nil || start.IsMissing() {
		return err
	}
	frontier := []document.Value{start}
	if start.Type() == document.TypeArray {
		frontier = slices.Collect(start.Doc().Values())
	}
	visited, followed := query.NewValueSet(nil), query.NewValueSet(nil)
	for depth := int64(0); len(frontier) > 0 && (g.maxDepth < 0 || depth <= g.maxDepth); depth++ {
		reached, err := g.step(f, frontier)
		if err != nil {
			return err
		}
		frontier = nil
		for _, node := range reached {
			identity := node.Get("_id")
			if identity.IsMissing() { // a view may drop it
				identity = document.Object(node)
			}
			if !visited.Add(identity) {
				continue
			}
			query.DistinctValues(node, g.fromPath, func(v document.Value) {
				if followed.Add(v) {
					frontier = append(frontier, v)
				}
			})
			if g.depthPath != nil {
				node = g.depthPath.set(&g.builder, node, document.Int64(depth))
			}
			if err := checkRowSize("the result of $graphLookup", g.array.Push(document.Object(node)).Size()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *graphLookup) step(f *foreign, frontier []document.Value) ([]document.Doc, error) {
	t, err := f.tableFor(frontier)
	if err != nil {
		return nil, err
	}
	if t == nil {
		return nil, dberr.New(dberr.ExceededMemoryLimit, "one step of $graphLookup reaches more documents than fit in memory")
	}
	if err := f.plan.ctx.Err(); err != nil {
		return nil, err
	}
	return t.appendMatches(nil, frontier)
}

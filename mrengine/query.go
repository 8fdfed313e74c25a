package mrengine

import (
	"cmp"
	"context"
	"time"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script"
)

// Query is everything that defines a read. It travels to the shards, which plan it again.
type Query struct {
	Pipeline  document.Doc // an array of stages, internal ones included
	Vars      document.Doc // the command's `let`, evaluated
	Collation document.Doc
	Now       time.Time
	// Round is how many of the pipeline's groups a shuffle has passed. The plan is of the stages after them.
	Round int
	// Broadcast, if not nil, lets the shards join to the collections in it.
	Broadcast *Broadcast
	// Collections serves the other joins. They run at the router, so it does not travel.
	Collections Collections
}

// Collections reads the other collections of a query's database.
type Collections interface {
	// Read runs q over a collection or view. One that does not exist is empty.
	Read(ctx context.Context, collection string, q Query) (Rows, error)
	// Indexed reports whether documents can be found by a path without a scan.
	Indexed(ctx context.Context, collection, path string) (bool, error)
}

// UserPipeline returns an aggregate command's stages as a Query's pipeline. It
// refuses the names of internal stages.
func UserPipeline(stages document.Doc) (document.Doc, error) {
	for v := range stages.Values() {
		name, _, err := splitStage(v)
		if err != nil {
			return nil, err
		}
		if stageTypes[name].internal {
			return nil, unknownStage(name)
		}
	}
	return stages, nil
}

// Joined returns the names of the collections that valid stages join, at any depth.
func Joined(stages document.Doc) (names []string) {
	for stage := range stages.Values() {
		switch name, spec := stage.Doc().First(); {
		case name == "$facet":
			for inner := range spec.Doc().Values() {
				names = append(names, Joined(inner.Doc())...)
			}
		case name == "$unionWith" && spec.Type() == document.TypeString:
			names = append(names, spec.Str())
		case name == "$unionWith" || name == "$lookup" || name == "$graphLookup":
			if from := cmp.Or(spec.Doc().Get("from"), spec.Doc().Get("coll")); !from.IsNullish() {
				names = append(names, from.Str())
			}
			names = append(names, Joined(spec.Doc().Get("pipeline").Doc())...)
		}
	}
	return names
}

// A pipeline is an array of stages being written.
type pipeline struct{ *document.Builder }

func newPipeline() pipeline { return pipeline{document.Build().ResetArray()} }

func (p pipeline) stage(name string, spec document.Value) pipeline {
	p.OpenObject("").Add(name, spec).End()
	return p
}

// unlessEmpty adds a stage if spec has fields.
func (p pipeline) unlessEmpty(name string, spec document.Doc) pipeline {
	if spec.IsEmpty() {
		return p
	}
	return p.stage(name, document.Object(spec))
}

// unlessZero adds a stage if n is not zero.
func (p pipeline) unlessZero(name string, n int64) pipeline {
	if n == 0 {
		return p
	}
	return p.stage(name, document.Int64(n))
}

// Find is the find command. A zero Limit is no limit.
type Find struct {
	Filter, Projection, Sort document.Doc
	Skip, Limit              int64
}

// Pipeline returns the stages that answer f.
func (f Find) Pipeline() document.Doc {
	return newPipeline().unlessEmpty("$match", f.Filter).unlessEmpty("$_findSort", f.Sort).
		unlessZero("$skip", f.Skip).unlessZero("$limit", f.Limit).unlessEmpty("$_findProjection", f.Projection).Doc()
}

// MapReduce is the mapReduce command, without its output. A zero Limit is no limit.
type MapReduce struct {
	Job          script.Job
	Filter, Sort document.Doc
	Limit        int64
}

// Pipeline returns the stages that answer m. Their rows are {_id, value}.
func (m MapReduce) Pipeline() document.Doc {
	return newPipeline().unlessEmpty("$match", m.Filter).unlessEmpty("$sort", m.Sort).
		unlessZero("$limit", m.Limit).stage("$_mapReduce", encodeJob(m.Job)).Doc()
}

// Count returns the stages that answer the count command with at most one row,
// {n}. A zero limit is no limit.
func Count(filter document.Doc, skip, limit int64) document.Doc {
	p := newPipeline().unlessEmpty("$match", filter)
	if limit != 0 && !filter.IsEmpty() { // worth ending the scan early
		return p.unlessZero("$skip", skip).unlessZero("$limit", limit).stage("$count", document.String("n")).Doc()
	}
	p.stage("$count", document.String("n"))
	n := document.String("$n")
	if skip != 0 {
		n = call("$max", call("$subtract", n, document.Int(skip)), document.Int32(0))
	}
	if limit != 0 {
		n = call("$min", n, document.Int(limit))
	}
	if skip != 0 || limit != 0 {
		p.stage("$set", object("n", n))
	}
	return p.Doc()
}

// Distinct returns the stages that answer the distinct command with rows {_id: value}.
func Distinct(filter document.Doc, path string) document.Doc {
	return newPipeline().unlessEmpty("$match", filter).stage("$_distinct", document.String(path)).Doc()
}

// object returns {name: v}.
func object(name string, v document.Value) document.Value {
	return document.Build().Add(name, v).Value()
}

// call returns the expression that applies an operator to arguments.
func call(operator string, arguments ...document.Value) document.Value {
	return object(operator, document.ArrayOf(arguments...))
}

package mrengine

import (
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

const (
	maxStages  = 1000
	maxNesting = 20 // of pipelines inside stages
)

// A stage is a compiled operator and the text that it came from.
type stage struct {
	name     string
	spec     document.Value
	operator operator
}

// An operator is what a stage does.
type operator interface {
	// open returns the operator's output, which owns in. It reads nothing yet.
	open(p *Plan, in Rows) Rows
}

// operatorAt returns the operator of stages[i], if there is one and it is a T.
func operatorAt[T any](stages []stage, i int) (op T, ok bool) {
	if 0 <= i && i < len(stages) {
		op, ok = stages[i].operator.(T)
	}
	return op, ok
}

type stageType struct {
	// parse appends the stage, or the stages that it stands for, to the plan.
	// It is nil for a stage of MongoDB's that the engine does not run.
	parse    func(p *Plan, s stage) error
	internal bool // written by Find and its kin, never by a client
	first    bool // must start its pipeline
	last     bool // must end the outermost pipeline
}

var stageTypes map[string]stageType

func init() { // not an initializer, because stages that hold pipelines refer back to the table
	stageTypes = map[string]stageType{
		"$addFields":       {parse: parseAddFields},
		"$bucket":          {parse: parseBucket},
		"$bucketAuto":      {parse: parseBucketAuto},
		"$count":           {parse: parseCount},
		"$densify":         {parse: parseDensify},
		"$documents":       {parse: parseDocuments, first: true},
		"$facet":           {parse: parseFacet},
		"$fill":            {parse: parseFill},
		"$graphLookup":     {parse: parseGraphLookup},
		"$group":           {parse: parseGroup},
		"$limit":           {parse: parseLimit},
		"$lookup":          {parse: parseLookup},
		"$match":           {parse: parseMatch},
		"$merge":           {parse: parseMerge, last: true},
		"$out":             {parse: parseOut, last: true},
		"$project":         {parse: parseProject},
		"$redact":          {parse: parseRedact},
		"$replaceRoot":     {parse: parseReplaceRoot},
		"$replaceWith":     {parse: parseReplaceWith},
		"$sample":          {parse: parseSample},
		"$set":             {parse: parseAddFields},
		"$setWindowFields": {parse: parseSetWindowFields},
		"$skip":            {parse: parseSkip},
		"$sort":            {parse: parseSort},
		"$sortByCount":     {parse: parseSortByCount},
		"$unionWith":       {parse: parseUnionWith},
		"$unset":           {parse: parseUnset},
		"$unwind":          {parse: parseUnwind},

		"$_distinct":       {parse: parseDistinct, internal: true},
		"$_findProjection": {parse: parseFindProjection, internal: true},
		"$_findSort":       {parse: parseFindSort, internal: true},
		"$_mapReduce":      {parse: parseMapReduce, internal: true},

		// The router answers these where they start a pipeline.
		"$collStats":  {first: true},
		"$currentOp":  {first: true},
		"$indexStats": {first: true},

		"$changeStream":                {},
		"$changeStreamSplitLargeEvent": {},
		"$geoNear":                     {},
		"$listCatalog":                 {},
		"$listLocalSessions":           {},
		"$listSampledQueries":          {},
		"$listSearchIndexes":           {},
		"$listSessions":                {},
		"$planCacheStats":              {},
		"$querySettings":               {},
		"$queryStats":                  {},
		"$rankFusion":                  {},
		"$score":                       {},
		"$scoreFusion":                 {},
		"$search":                      {},
		"$searchMeta":                  {},
		"$shardedDataDistribution":     {},
		"$vectorSearch":                {},
	}
}

// nesting says where a pipeline stands.
type nesting struct {
	depth  int    // how many stages enclose it
	within string // the innermost of them
}

func (p *Plan) parse() error {
	count := 0
	for v := range p.query.Pipeline.Values() {
		name, spec, err := splitStage(v)
		if err != nil {
			return err
		}
		t, known := stageTypes[name]
		switch count++; {
		case count > maxStages:
			return dberr.New(7749501, "a pipeline can have at most %d stages", maxStages)
		case !known, t.internal && p.depth > 0:
			return unknownStage(name)
		case p.output != nil:
			return dberr.New(40601, "%s can only be the final stage in the pipeline", p.output.Stage)
		case p.within == "$facet" && (t.first || t.last || name == "$facet"):
			return dberr.New(40600, "%s is not allowed to be used within a $facet stage", name)
		case t.last && p.depth > 0:
			return dberr.New(51047, "%s is not allowed within the pipeline of a %s stage", name, p.within)
		case t.first && count > 1:
			return dberr.New(40602, "%s is only valid as the first stage in a pipeline", name)
		case t.parse == nil:
			return dberr.Unsupported("the %s stage", name)
		}
		if err := t.parse(p, stage{name: name, spec: spec}); err != nil {
			return err
		}
	}
	return nil
}

func splitStage(v document.Value) (name string, spec document.Value, err error) {
	if v.Type() != document.TypeObject {
		return "", spec, dberr.New(dberr.TypeMismatch, "each element of a pipeline must be an object, not %s", v.Type())
	}
	if v.Doc().Len() != 1 {
		return "", spec, dberr.New(40323, "A pipeline stage specification object must contain exactly one field.")
	}
	name, spec = v.Doc().First()
	return name, spec, nil
}

func unknownStage(name string) error {
	return dberr.New(40324, "Unrecognized pipeline stage name: '%s'", name)
}

// add appends s, run by op.
func (p *Plan) add(s stage, op operator) {
	s.operator = op
	p.stages = append(p.stages, s)
}

// expand appends the stages that another stands for.
func (p *Plan) expand(stages pipeline) error {
	for v := range stages.Doc().Values() {
		name, spec := v.Doc().First()
		if err := stageTypes[name].parse(p, stage{name: name, spec: spec}); err != nil {
			return err
		}
	}
	return nil
}

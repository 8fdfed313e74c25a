package mrengine

import (
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// Output describes a final $out or $merge. The plan's rows are what to write,
// and the router writes them.
type Output struct {
	Stage      string // "$out", which replaces the collection, or "$merge"
	Database   string // empty for the query's own
	Collection string

	// The rest is for $merge, with its defaults filled in.
	On             []string // the paths that identify a document; nil leaves them to the target
	WhenMatched    Action
	WhenNotMatched Action
	// Pipeline is the update of RunPipeline. Its variables are the query's,
	// and Let evaluated on the row, which binds "new" unless told otherwise.
	Pipeline, Let document.Doc
}

// Action is what $merge does with a row.
type Action string

// The actions. Fail serves both with and without a match.
const (
	MergeFields  Action = "merge"
	Replace      Action = "replace"
	KeepExisting Action = "keepExisting"
	RunPipeline  Action = "pipeline"
	Fail         Action = "fail"
	Insert       Action = "insert"
	Discard      Action = "discard"
)

// Output returns where the rows go, or nil if they go to the client.
func (p *Plan) Output() *Output { return p.output }

func parseOut(p *Plan, s stage) error {
	if s.spec.Type() == document.TypeObject && !s.spec.Doc().Get("timeseries").IsMissing() {
		return dberr.Unsupported("$out to a time-series collection")
	}
	if s.spec.Type() == document.TypeObject && s.spec.Doc().Get("db").IsMissing() {
		return dberr.New(dberr.MissingField, "$out needs a collection's name, or both db and coll")
	}
	p.output = &Output{Stage: s.name}
	return p.output.setTarget(s.spec)
}

func (out *Output) setTarget(spec document.Value) error {
	if spec.Type() == document.TypeString {
		spec = object("coll", spec)
	}
	o := optionsOf("the target of "+out.Stage, spec, "db", "coll")
	out.Database, out.Collection = o.text("db"), o.text("coll")
	o.check(out.Collection != "", dberr.InvalidNamespace, "needs the name of a collection")
	return o.err
}

func parseMerge(p *Plan, s stage) error {
	spec := s.spec
	if spec.Type() == document.TypeString {
		spec = object("into", spec)
	}
	o := optionsOf(s.name, spec, "into", "on", "let", "whenMatched", "whenNotMatched")
	o.require("into")
	out := &Output{Stage: s.name, On: mergePaths(o), WhenNotMatched: o.action("whenNotMatched", Insert, Discard, Fail)}
	o.fail(out.setTarget(o.spec.Get("into")))
	if o.spec.Get("whenMatched").Type() == document.TypeArray {
		out.WhenMatched, out.Pipeline, out.Let = RunPipeline, o.array("whenMatched"), mergeVariables(o)
		if o.err == nil {
			o.fail(p.checkMergePipeline(out))
		}
	} else {
		out.WhenMatched = o.action("whenMatched", MergeFields, Replace, KeepExisting, Fail)
		o.check(!o.has("let"), 51199, "takes \"let\" only if whenMatched is a pipeline")
	}
	o.check(out.WhenNotMatched == Insert || out.WhenMatched != KeepExisting && out.WhenMatched != Fail, 51181,
		"cannot combine whenMatched %q with whenNotMatched %q", out.WhenMatched, out.WhenNotMatched)
	p.output = out
	return o.err
}

// action returns an option that is one of choices, or the first of them if it is missing.
func (o *options) action(name string, choices ...Action) Action {
	if !o.has(name) {
		return choices[0]
	}
	a := Action(o.text(name))
	o.check(slices.Contains(choices, a), dberr.BadValue, "needs %q to be one of %q", name, choices)
	return a
}

func mergePaths(o *options) (paths []string) {
	on := o.spec.Get("on")
	if on.IsMissing() {
		return nil
	}
	if on.Type() != document.TypeArray {
		on = document.ArrayOf(on)
	}
	for _, p := range o.pathList("on", on.Doc()) {
		paths = append(paths, p.String())
	}
	o.check(len(paths) > 0, 51187, "needs at least one field in \"on\"")
	o.check(len(slices.Compact(slices.Sorted(slices.Values(paths)))) == len(paths), 31465, "has a field twice in \"on\"")
	return paths
}

func mergeVariables(o *options) document.Doc {
	root, let := document.String("$$ROOT"), o.object("let")
	given := let.Get("new")
	if given.IsMissing() {
		return document.Build().Concat(let).Add("new", root).Doc()
	}
	o.check(given.Identical(root), 51273, "can bind the variable \"new\" only to $$ROOT")
	return let
}

func (p *Plan) checkMergePipeline(out *Output) error {
	for v := range out.Pipeline.Values() {
		name, _, err := splitStage(v)
		if err != nil {
			return err
		}
		if !slices.Contains([]string{"$addFields", "$set", "$project", "$unset", "$replaceRoot", "$replaceWith"}, name) {
			return dberr.New(dberr.InvalidOptions, "%s is not allowed in the pipeline of $merge", name)
		}
	}
	_, err := compileBindings(out.Let, &p.env)
	if err == nil {
		_, err = p.nested("$merge", out.Pipeline, out.Let)
	}
	return err
}

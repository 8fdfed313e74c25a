package update

import (
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

const maxStages = 1000

type pipeline []*query.Projection

type stageCompiler func(spec document.Value, env *expr.Env) (*query.Projection, error)

var stages = map[string]stageCompiler{
	"$addFields":   onObject(query.CompileAddFields),
	"$set":         onObject(query.CompileAddFields),
	"$project":     onObject(query.CompileProject),
	"$unset":       func(spec document.Value, _ *expr.Env) (*query.Projection, error) { return query.CompileUnset(spec) },
	"$replaceRoot": onObject(compileReplaceRoot),
	"$replaceWith": query.CompileReplaceRoot,
}

func onObject(compile func(document.Doc, *expr.Env) (*query.Projection, error)) stageCompiler {
	return func(spec document.Value, env *expr.Env) (*query.Projection, error) {
		if spec.Type() != document.TypeObject {
			return nil, dberr.New(dberr.TypeMismatch, "this stage of an update needs an object, not %.200s", spec)
		}
		return compile(spec.Doc(), env)
	}
}

func compileReplaceRoot(spec document.Doc, env *expr.Env) (*query.Projection, error) {
	args, err := expr.Arguments("$replaceRoot", document.Object(spec), 1, "newRoot")
	if err != nil {
		return nil, err
	}
	return query.CompileReplaceRoot(args[0], env)
}

func compilePipeline(spec document.Doc, env *expr.Env) (pipeline, error) {
	if spec.Len() > maxStages {
		return nil, dberr.New(7749501, "a pipeline cannot have more than %d stages", maxStages)
	}
	var p pipeline
	for v := range spec.Values() {
		if v.Type() != document.TypeObject || v.Doc().Len() != 1 {
			return nil, dberr.New(40323, "a pipeline stage must be an object with exactly one field, not %.200s", v)
		}
		name, operand := v.Doc().First()
		compile := stages[name]
		if compile == nil {
			return nil, dberr.New(dberr.InvalidOptions, "%s is not a stage that an update can use", name)
		}
		stage, err := compile(operand, env)
		if err != nil {
			return nil, err
		}
		p = append(p, stage)
	}
	return p, nil
}

func (p pipeline) apply(d document.Doc, _ bool) (document.Doc, error) {
	for _, stage := range p {
		var err error
		if d, err = stage.Apply(d); err != nil {
			return nil, err
		}
	}
	return d, nil
}

package accum

import (
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
	"github.com/tranchedb/tranche/internal/query/expr"
)

type function = func(this document.Value, args ...document.Value) (document.Value, error)

// script is the JavaScript of one $accumulator. finalize may be nil.
type script struct{ init, accumulate, merge, finalize function }

func compileScripted(name string, operand document.Value, env *expr.Env) (*Accumulator, error) {
	args, err := expr.Arguments(name, operand, 4, "accumulateArgs", "init", "accumulate", "merge", "finalize", "initArgs", "lang")
	if err != nil {
		return nil, err
	}
	accumulateArgs, sources, initArgs, lang := args[0], args[1:5], args[5], args[6]
	if !lang.IsMissing() && !lang.Identical(document.String("js")) {
		return nil, dberr.New(4544705, `$accumulator supports only lang: "js"`)
	}
	if initArgs.IsMissing() {
		initArgs = document.ArrayOf()
	}
	var s script
	for i, f := range []*function{&s.init, &s.accumulate, &s.merge, &s.finalize} {
		if !sources[i].IsMissing() {
			if *f, err = env.Function(name, sources[i]); err != nil {
				return nil, err
			}
		}
	}
	input, err := compileArguments("accumulateArgs", accumulateArgs, env)
	if err != nil {
		return nil, err
	}
	initial, err := compileArguments("initArgs", initArgs, env)
	if err != nil {
		return nil, err
	}
	return &Accumulator{input: input, start: func(groupKey document.Value) (State, error) {
		args, err := initial(keyRoot(groupKey))
		if err != nil {
			return nil, err
		}
		state := &scripted{script: &s}
		state.held.Set(args)
		return state, nil
	}}, nil
}

func compileArguments(name string, spec document.Value, env *expr.Env) (func(document.Doc) (document.Value, error), error) {
	e, err := expr.Compile(spec, env)
	if err != nil {
		return nil, err
	}
	return func(root document.Doc) (document.Value, error) {
		v, err := e.Eval(root)
		if err == nil && v.Type() != document.TypeArray {
			err = dberr.New(4544712, "$accumulator needs an array as %s, not %s", name, v.Type())
		}
		return v, err
	}, nil
}

// scripted calls init only once it has input of its own, so a state that just
// merges others adds nothing to them.
type scripted struct {
	*script
	held    monoid.Copy // the arguments of init until started, then the script's state
	started bool
}

func (s *scripted) keep(state document.Value, err error) error {
	if err == nil {
		s.held.Set(state)
		s.started = true
	}
	return err
}

func (s *scripted) start() error {
	if s.started {
		return nil
	}
	return s.keep(s.init(document.Missing, slices.Collect(s.held.Value().Doc().Values())...))
}

func (s *scripted) Add(args document.Value) error {
	if err := s.start(); err != nil {
		return err
	}
	return s.keep(s.accumulate(document.Missing, slices.AppendSeq([]document.Value{s.held.Value()}, args.Doc().Values())...))
}

func (s *scripted) Merge(partial document.Value) error {
	switch later := partial.Doc().At(0); {
	case later.IsMissing():
		return nil
	case s.started:
		return s.keep(s.merge(document.Missing, s.held.Value(), later))
	default:
		return s.keep(later, nil)
	}
}

func (s *scripted) Partial() document.Value {
	if !s.started {
		return document.ArrayOf()
	}
	return document.ArrayOf(s.held.Value())
}

func (s *scripted) Result() (document.Value, error) {
	if err := s.start(); err != nil || s.finalize == nil {
		return s.held.Value(), err
	}
	result, err := s.finalize(document.Missing, s.held.Value())
	return result.Clone(), err
}

func (s *scripted) Size() int { return s.held.Size() }

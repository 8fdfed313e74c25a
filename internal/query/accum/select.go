package accum

import (
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// keyRoot returns what an expression that depends on the group alone reads its fields from.
func keyRoot(groupKey document.Value) document.Doc {
	if groupKey.Type() == document.TypeObject {
		return groupKey.Doc()
	}
	return document.Empty()
}

// startCounted compiles the argument n into a way to start a group's state.
func startCounted(name string, n document.Value, env *expr.Env, empty func(n int) State) (func(document.Value) (State, error), error) {
	count, err := expr.Compile(n, env)
	if err != nil {
		return nil, err
	}
	if v, ok := count.Constant(); ok {
		if _, err := monoid.Count(name, v); err != nil {
			return nil, err
		}
	}
	return func(groupKey document.Value) (State, error) {
		v, err := count.Eval(keyRoot(groupKey))
		if err != nil {
			return nil, err
		}
		n, err := monoid.Count(name, v)
		if err != nil {
			return nil, err
		}
		return empty(n), nil
	}, nil
}

// counted compiles {n, input}.
func counted(empty func(n int, c document.Collation) State) compiler {
	return func(name string, operand document.Value, env *expr.Env) (*Accumulator, error) {
		args, err := expr.Arguments(name, operand, 2, "n", "input")
		if err != nil {
			return nil, err
		}
		input, err := expr.Compile(args[1], env)
		if err != nil {
			return nil, err
		}
		start, err := startCounted(name, args[0], env, func(n int) State { return empty(n, env.Collation) })
		return &Accumulator{input: input.Eval, start: start}, err
	}
}

package accum

import (
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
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

// The arguments of ranking.
const (
	top, bottom  = false, true
	one, several = false, true
)

// ranking compiles {output, sortBy}, with n as well if the result is a list.
func ranking(fromBottom, list bool) compiler {
	names := []string{"output", "sortBy"}
	present := func(values []document.Value) document.Value { return append(values, document.Null)[0] }
	if list {
		names = append(names, "n")
		present = func(values []document.Value) document.Value {
			if fromBottom {
				slices.Reverse(values)
			}
			return document.ArrayOf(values...)
		}
	}
	return func(name string, operand document.Value, env *expr.Env) (*Accumulator, error) {
		args, err := expr.Arguments(name, operand, len(names), names...)
		if err != nil {
			return nil, err
		}
		input, err := compileRanked(name, args[0], args[1], fromBottom, env)
		if err != nil {
			return nil, err
		}
		n := append(args, document.Int32(1))[2]
		start, err := startCounted(name, n, env, func(n int) State { return monoid.Ranked(n, present) })
		return &Accumulator{input: input, start: start}, err
	}
}

func compileRanked(name string, output, sortBy document.Value, reversed bool, env *expr.Env) (func(document.Doc) (document.Value, error), error) {
	if sortBy.Type() != document.TypeObject {
		return nil, dberr.New(5788604, "%s needs an object as sortBy, not %s", name, sortBy.Type())
	}
	order, err := query.CompileSort(sortBy.Doc(), env)
	if err != nil {
		return nil, err
	}
	value, err := expr.Compile(output, env)
	if err != nil {
		return nil, err
	}
	var ranker monoid.Ranker
	var key []byte
	return func(root document.Doc) (document.Value, error) {
		v, err := value.Eval(root)
		if err != nil {
			return document.Missing, err
		}
		if key, err = order.AppendKey(key[:0], root); err != nil {
			return document.Missing, err
		}
		if reversed {
			document.Invert(key)
		}
		return ranker.Input(key, v), nil
	}, nil
}

// Package accum compiles the accumulators of $group. Each is a monoid, so a
// group can be computed in pieces that spill, travel and merge.
package accum

import (
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// State is one group's running value.
type State = monoid.State

// Accumulator is a compiled accumulator. It is not safe for concurrent use, and
// neither are the states of one Accumulator with each other.
type Accumulator struct {
	input   func(root document.Doc) (document.Value, error)
	start   func(groupKey document.Value) (State, error)
	ordered bool
}

// A compiler compiles the operand of the named accumulator.
type compiler func(name string, operand document.Value, env *expr.Env) (*Accumulator, error)

var accumulators = map[string]struct {
	compile compiler
	ordered bool
}{
	"$sum":          {compile: inBulk(monoid.Sums)},
	"$count":        {compile: compileCount},
	"$avg":          {compile: inBulk(monoid.Averages)},
	"$stdDevPop":    {compile: plain(monoid.PopulationDeviation)},
	"$stdDevSamp":   {compile: plain(monoid.SampleDeviation)},
	"$min":          {compile: collated(monoid.Min)},
	"$max":          {compile: collated(monoid.Max)},
	"$addToSet":     {compile: collated(monoid.Set)},
	"$setUnion":     {compile: collated(setUnion)},
	"$first":        {compile: plain(monoid.First), ordered: true},
	"$last":         {compile: plain(monoid.Last), ordered: true},
	"$push":         {compile: plain(monoid.Push), ordered: true},
	"$concatArrays": {compile: plain(concatArrays), ordered: true},
	"$mergeObjects": {compile: plain(monoid.MergeObjects), ordered: true},
	"$firstN":       {compile: counted(monoid.FirstN), ordered: true},
	"$lastN":        {compile: counted(monoid.LastN), ordered: true},
	"$minN":         {compile: counted(monoid.MinN)},
	"$maxN":         {compile: counted(monoid.MaxN)},
	"$top":          {compile: ranking(top, one)},
	"$topN":         {compile: ranking(top, several)},
	"$bottom":       {compile: ranking(bottom, one)},
	"$bottomN":      {compile: ranking(bottom, several)},
	"$accumulator":  {compile: compileScripted, ordered: true},
	"$median":       {compile: refuse},
	"$percentile":   {compile: refuse},
}

// Compile compiles a spec such as {$sum: "$x"}.
func Compile(spec document.Value, env *expr.Env) (*Accumulator, error) {
	if spec.Type() != document.TypeObject {
		return nil, dberr.New(40234, "an accumulator must be an object such as {$sum: 1}, not %s", spec.Type())
	}
	name, operand := spec.Doc().First()
	kind, ok := accumulators[name]
	switch {
	case !strings.HasPrefix(name, "$"):
		return nil, dberr.New(40234, "an accumulator must be an object with an operator, such as {$sum: 1}")
	case spec.Doc().Len() > 1:
		return nil, dberr.New(40238, "an object that holds the accumulator %s must have no other field", name)
	case !ok:
		return nil, dberr.New(15952, "unknown group operator '%s'", name)
	case operand.Type() == document.TypeArray:
		return nil, dberr.New(40237, "the %s accumulator takes one operand, not an array", name)
	}
	if env == nil {
		env = &expr.Env{}
	}
	a, err := kind.compile(name, operand, env)
	if err != nil {
		return nil, err
	}
	a.ordered = kind.ordered
	return a, nil
}

// Input returns what root contributes to its group, for State.Add. It is valid
// until the next call, and while root is.
func (a *Accumulator) Input(root document.Doc) (document.Value, error) { return a.input(root) }

// New returns the empty state of the group whose _id is groupKey.
func (a *Accumulator) New(groupKey document.Value) (State, error) { return a.start(groupKey) }

// OrderSensitive reports whether the result follows the order of the input.
func (a *Accumulator) OrderSensitive() bool { return a.ordered }

func collated(empty func(document.Collation) monoid.Reusable) compiler {
	return func(_ string, operand document.Value, env *expr.Env) (*Accumulator, error) {
		input, err := expr.Compile(operand, env)
		if err != nil {
			return nil, err
		}
		start := func(document.Value) (State, error) { return empty(env.Collation), nil }
		return &Accumulator{input: input.Eval, start: start}, nil
	}
}

func plain(empty func() monoid.Reusable) compiler {
	return collated(func(document.Collation) monoid.Reusable { return empty() })
}

func inBulk(maker func() func() monoid.Reusable) compiler {
	return func(name string, operand document.Value, env *expr.Env) (*Accumulator, error) {
		return plain(maker())(name, operand, env)
	}
}

func setUnion(c document.Collation) monoid.Reusable {
	return monoid.Flatten("$setUnion", monoid.Set(c))
}

func concatArrays() monoid.Reusable { return monoid.Flatten("$concatArrays", monoid.Push()) }

func compileCount(name string, operand document.Value, env *expr.Env) (*Accumulator, error) {
	if operand.Type() != document.TypeObject || !operand.Doc().IsEmpty() {
		return nil, dberr.New(dberr.TypeMismatch, "$count takes no arguments: write {$count: {}}")
	}
	return inBulk(monoid.Sums)(name, document.Int32(1), env)
}

func refuse(name string, _ document.Value, _ *expr.Env) (*Accumulator, error) {
	return nil, dberr.Unsupported("the accumulator %s", name)
}

package expr

import (
	"cmp"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
)

// These are the accumulators that are also expressions.
var summaryOperators = table{
	"$sum":          summary(monoid.Sum),
	"$avg":          summary(monoid.Average),
	"$stdDevPop":    summary(monoid.PopulationDeviation),
	"$stdDevSamp":   summary(monoid.SampleDeviation),
	"$mergeObjects": summary(monoid.MergeObjects),
	"$min":          collatedSummary(monoid.Min),
	"$max":          collatedSummary(monoid.Max),
	"$firstN":       selection(monoid.FirstN),
	"$lastN":        selection(monoid.LastN),
	"$minN":         selection(monoid.MinN),
	"$maxN":         selection(monoid.MaxN),
}

func summary(empty func() monoid.Reusable) operator {
	return collatedSummary(func(document.Collation) monoid.Reusable { return empty() })
}

// collatedSummary makes an operator that accumulates its operands, or the
// elements of its only operand.
func collatedSummary(empty func(document.Collation) monoid.Reusable) operator {
	return listed(0, many, func(c *call) (node, error) {
		running := empty(c.env.Collation)
		return c.apply(func(c *call, args []value) (v value, err error) {
			running.Reset()
			if len(args) == 1 && isArray(args[0]) {
				err = monoid.AddEach(running, args[0])
			} else {
				for i := 0; i < len(args) && err == nil; i++ {
					err = cmp.Or(running.Add(args[i]), c.interrupted())
				}
			}
			if err == nil {
				v, err = c.resultOf(running)
			}
			if running.Size() > smallValue {
				running = empty(c.env.Collation)
			}
			return v, err
		})
	})
}

func (c *call) resultOf(s monoid.State) (value, error) {
	v, err := s.Result()
	if err != nil {
		return value{}, err
	}
	return c.account(v)
}

func selection(empty func(n int, c document.Collation) monoid.State) operator {
	return named(func(c *call, args []value) (value, error) {
		n, err := monoid.Count(c.name, args[0])
		if err != nil {
			return value{}, err
		}
		if !isArray(args[1]) {
			return value{}, c.needs(5788200, "an array as input", args[1])
		}
		selected := empty(n, c.env.Collation)
		if err := monoid.AddEach(selected, args[1]); err != nil {
			return value{}, err
		}
		return c.resultOf(selected)
	}, 2, "n", "input")
}

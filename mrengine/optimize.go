package mrengine

import (
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/document"
)

// A preserver is an operator that treats each document by itself, and leaves
// some of its fields alone. A filter on those fields can run before it.
type preserver interface {
	preserves(topLevelField string) bool
}

// optimize moves filters and limits toward the input, and joins those that
// meet. It changes no result, though it may avoid an error by not evaluating a
// document that would be dropped. It looks only at the query, so that the
// router and every shard agree.
func (p *Plan) optimize() error {
	for i := 1; i < len(p.stages); i++ {
		for j := i; j > 0 && overtakes(p.stages[j], p.stages[j-1]); j-- {
			p.stages[j-1], p.stages[j] = p.stages[j], p.stages[j-1]
		}
	}
	if err := p.joinMatches(); err != nil {
		return err
	}
	for i := len(p.stages) - 1; i > 0; i-- {
		next, ok := p.stages[i].operator.(slice)
		if !ok {
			continue
		}
		switch op := p.stages[i-1].operator.(type) {
		case slice:
			if both, ok := op.then(next); ok {
				p.stages[i-1].operator = both
				p.stages = slices.Delete(p.stages, i, i+1)
			}
		case *sorting:
			op.limit = next.needs()
		}
	}
	return nil
}

// overtakes reports whether s should run before the stage that precedes it.
func overtakes(s, previous stage) bool {
	switch op := s.operator.(type) {
	case match:
		if _, sorts := previous.operator.(*sorting); sorts {
			return true
		}
		kept, ok := previous.operator.(preserver)
		return ok && filterReadsOnly(s.spec.Doc(), kept)
	case slice:
		// A $skip alone gains nothing, and would keep the reshaping off the shards.
		_, reshapes := previous.operator.(*reshape)
		return reshapes && op.limit > 0
	default:
		return false
	}
}

// filterReadsOnly reports whether a valid filter surely reads no field that kept changes.
func filterReadsOnly(filter document.Doc, kept preserver) bool {
	for name, v := range filter.All() {
		switch {
		case name == "$and" || name == "$or" || name == "$nor":
			for branch := range v.Doc().Values() {
				if !filterReadsOnly(branch.Doc(), kept) {
					return false
				}
			}
		case strings.HasPrefix(name, "$") || !kept.preserves(topField(name)):
			return false
		}
	}
	return true
}

// joinMatches makes one filter of the leading ones, so that all of them prune.
func (p *Plan) joinMatches() error {
	n := 0
	for n < len(p.stages) && p.stages[n].name == "$match" {
		n++
	}
	if n < 2 {
		return nil
	}
	filters := make([]document.Value, n)
	for i := range filters {
		filters[i] = p.stages[i].spec
	}
	rest := p.stages[n:]
	p.stages = nil
	err := parseMatch(p, stage{name: "$match", spec: call("$and", filters...)})
	p.stages = append(p.stages, rest...)
	return err
}

package mrengine

import (
	"slices"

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
	p.hoist()
	if err := p.joinMatches(); err != nil {
		return err
	}
	p.joinSlices()
	return p.dropUnreadFields()
}

func (p *Plan) hoist() {
	effort := 1 << 20 // bytes of stages to look at, so that no pipeline is slow to plan
	for i := 1; i < len(p.stages); i++ {
		for j := i; j > 0; j-- {
			if effort -= p.stages[j-1].spec.Size() + p.stages[j].spec.Size(); effort < 0 || !overtakes(p.stages[j], p.stages[j-1]) {
				break
			}
			p.stages[j-1], p.stages[j] = p.stages[j], p.stages[j-1]
		}
	}
}

// joinSlices makes one of neighbouring skips and limits, and tells a sort of the limit after it.
func (p *Plan) joinSlices() {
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
}

// overtakes reports whether s should run before the stage that precedes it.
func overtakes(s, previous stage) bool {
	switch op := s.operator.(type) {
	case match:
		if _, sorts := previous.operator.(*sorting); sorts {
			return true
		}
		kept, ok := previous.operator.(preserver)
		var read fieldSet
		return ok && read.addFilter(s.spec.Doc()) && !slices.ContainsFunc(read, func(field string) bool { return !kept.preserves(field) })
	case slice:
		// A $skip alone would only keep a reshaping off the shards.
		_, reshapes := previous.operator.(*reshape)
		_, joins := previous.operator.(*lookup)
		return joins || reshapes && op.limit > 0
	default:
		return false
	}
}

// dropUnreadFields projects away what the first group will not read, ahead of
// the stages that would copy it or send it to the router.
func (p *Plan) dropUnreadFields() error {
	end := slices.IndexFunc(p.stages, func(s stage) bool {
		_, groups := s.operator.(*group)
		return groups
	})
	if end < 1 {
		return nil
	}
	var read, kept fieldSet
	at := -1
	for i := end; i >= 0; i-- {
		reader, ok := p.stages[i].operator.(fieldReader)
		if !ok || !reader.addReads(p.stages[i].spec, &read) {
			break
		}
		_, unwinds := reader.(*unwind)
		_, joins := reader.(*lookup)
		_, afterSort := operatorAt[*sorting](p.stages, i-1)
		_, afterSlice := operatorAt[slice](p.stages, i-1)
		_, isSlice := reader.(slice)
		if unwinds || joins || (afterSort || afterSlice) && !isSlice {
			at, kept = i, read
		}
	}
	if at < 0 {
		return nil
	}
	rest := slices.Clone(p.stages[at:])
	p.stages = p.stages[:at]
	err := parseProject(p, stage{name: "$project", spec: kept.inclusion()})
	p.stages = append(p.stages, rest...)
	return err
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

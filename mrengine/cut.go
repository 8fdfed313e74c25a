package mrengine

import (
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
)

// shardPart is what a task runs: steps, then at most one of sort and group.
type shardPart struct {
	steps []stage
	sort  *sorting
	group *group
	limit int64 // rows that the router can use; zero is all
	// trim, if not nil, drops the fields that the router has no use for.
	trim     *query.Projection
	trimSpec document.Doc
	covers   int // how many of the plan's stages the router need not run
}

func (s *shardPart) onlyFilters() bool {
	_, filters := operatorAt[match](s.steps, 0)
	return len(s.steps) == 0 || len(s.steps) == 1 && filters
}

// cut gives the shards as much of the plan as they can run.
func (p *Plan) cut() {
	s := &p.shard
	n, oneToOne := 0, 0
	for ; n < len(p.stages); n++ {
		if _, ok := p.stages[n].operator.(step); !ok {
			break
		}
		if _, expands := p.stages[n].operator.(expander); !expands && oneToOne == n {
			oneToOne++
		}
	}
	s.steps, s.covers = p.stages[:n], n+1
	if s.group, _ = operatorAt[*group](p.stages, n); s.group != nil {
		return
	}
	if s.sort, _ = operatorAt[*sorting](p.stages, n); s.sort == nil {
		// Expanding at the router sends less, and keeps the task resumable.
		s.steps, s.covers = p.stages[:oneToOne], oneToOne
	}
	next := s.covers
	if w, ok := operatorAt[slice](p.stages, next); ok {
		s.limit = w.needs()
		next++
	}
	if r, ok := operatorAt[*reshape](p.stages, next); ok {
		s.trimSpec = r.plain
	}
}

// compileTrim prepares the trim, which only a task needs.
func (p *Plan) compileTrim() (err error) {
	if s := &p.shard; s.trimSpec != nil && s.trim == nil {
		s.trim, err = query.CompileProject(s.trimSpec, &p.env)
	}
	return err
}

func trimmed(trim *query.Projection, d document.Doc) (document.Doc, error) {
	if trim == nil {
		return d, nil
	}
	return trim.Apply(d)
}

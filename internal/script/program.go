package script

import (
	"context"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
	"github.com/tranchedb/tranche/internal/script/fold"
	"github.com/tranchedb/tranche/internal/script/interp"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// Job is the JavaScript of a mapReduce command.
type Job struct {
	Map, Reduce, Finalize string
	Scope                 document.Doc
	// Interpret switches the compiler off.
	Interpret bool
}

// Tier says how a job runs.
type Tier struct {
	Compiled bool
	// Reason names the construct that the compiler declined, with its line and function.
	Reason string
}

// Program is a checked job. It is safe for concurrent use.
type Program struct {
	host *Host
	job  Job
}

// Compile checks a job and chooses its tier.
func (h *Host) Compile(ctx context.Context, job Job) (*Program, error) {
	for phase, source := range map[lang.Phase]string{lang.Map: job.Map, lang.Reduce: job.Reduce, lang.Finalize: job.Finalize} {
		if _, err := h.parse(ctx, phase, source); err != nil {
			return nil, err
		}
	}
	return &Program{h, job}, nil
}

// Tier says how the job runs.
func (p *Program) Tier() Tier { return Tier{Reason: "the compiler is off"} }

// NewValues returns the state that holds one key's emitted values.
func (p *Program) NewValues() accum.State { return &fold.Gathered{} }

// Mapper runs map.
type Mapper struct{ *interp.Session }

// NewMapper returns a mapper for one goroutine.
func (p *Program) NewMapper(ctx context.Context, emit func(key, value document.Value) error) (*Mapper, error) {
	return &Mapper{p.host.pool.Open(ctx, interp.Spec{Phase: lang.Map, Source: p.job.Map, Scope: p.job.Scope}, emit)}, nil
}

// Map runs map on d, perhaps later.
func (m *Mapper) Map(d document.Doc) error { return m.Call(document.Object(d), document.Missing) }

// Reducer runs reduce and finalize.
type Reducer struct{ *interp.Session }

// NewReducer returns a reducer for one goroutine.
func (p *Program) NewReducer(ctx context.Context, out func(key, value document.Value) error) (*Reducer, error) {
	return &Reducer{p.host.pool.Open(ctx, interp.Spec{Phase: lang.Reduce, Source: p.job.Reduce, Finalize: p.job.Finalize, Scope: p.job.Scope}, out)}, nil
}

// Reduce runs reduce and finalize, perhaps later.
func (r *Reducer) Reduce(key, values document.Value) error { return r.Call(key, values) }

package script

import (
	"context"
	"fmt"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
	"github.com/tranchedb/tranche/internal/script/compile"
	"github.com/tranchedb/tranche/internal/script/fold"
	"github.com/tranchedb/tranche/internal/script/lang"
	"github.com/tranchedb/tranche/internal/script/reads"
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
	// Compiled is set if all of the job's functions are.
	Compiled bool
	// Reason names the first construct that the compiler declined, with its line and function.
	Reason string
}

// Program is a checked job. It is safe for concurrent use.
type Program struct {
	host *Host
	job  Job
	tier Tier
	// code lacks the phases that are interpreted. Map may be compiled though reduce is not.
	code map[lang.Phase]*compile.Code
	fold *fold.Plan // nil if reduce is no fold

	reads      []string
	readsKnown bool
}

// Compile checks a job and chooses its tier.
func (h *Host) Compile(ctx context.Context, job Job) (*Program, error) {
	job.Scope = job.Scope.Clone()
	scope, err := h.parseScope(ctx, job.Scope)
	if err != nil {
		return nil, err
	}
	p := &Program{host: h, job: job, tier: Tier{Compiled: true}, code: map[lang.Phase]*compile.Code{}}
	for _, part := range job.parts() {
		if part.phase == lang.Finalize && *part.source == "" {
			continue
		}
		script, err := h.parse(ctx, part.phase, *part.source)
		if err != nil {
			return nil, err
		}
		switch part.phase {
		case lang.Map:
			p.reads, p.readsKnown = reads.Fields(script, job.Scope, scope.Functions)
		case lang.Reduce:
			p.fold = fold.Analyze(script, job.Scope)
		}
		if job.Interpret || h.interpret {
			p.tier = Tier{Reason: "the compiler is switched off"}
		} else if p.code[part.phase], err = compile.Compile(script, scope); err != nil && p.tier.Compiled {
			p.tier = Tier{Reason: err.Error()}
		}
	}
	return p, nil
}

type part struct {
	phase  lang.Phase
	source *string
}

func (j *Job) parts() []part {
	return []part{{lang.Map, &j.Map}, {lang.Reduce, &j.Reduce}, {lang.Finalize, &j.Finalize}}
}

func (h *Host) parseScope(ctx context.Context, values document.Doc) (compile.Scope, error) {
	scope := compile.Scope{Values: values, Functions: map[string]*lang.Script{}}
	for name, v := range values.All() {
		if v.Type() != document.TypeCode {
			delete(scope.Functions, name)
			continue
		}
		script, err := h.parse(ctx, lang.Function, v.Str())
		if err != nil {
			return scope, fmt.Errorf("scope.%s: %w", name, err)
		}
		scope.Functions[name] = script
	}
	return scope, nil
}

// Tier says how the job runs.
func (p *Program) Tier() Tier { return p.tier }

// MapReads returns the top-level fields that map can observe, sorted. They are
// names, not paths, so one may contain a dot. If they are known, a document
// cut down to them, in any order, gives the same emits and errors as the whole,
// except that an error names the _id only if the document has it.
func (p *Program) MapReads() (fields []string, known bool) {
	return slices.Clone(p.reads), p.readsKnown
}

// Folds reports whether the states of NewValues combine values as they arrive.
func (p *Program) Folds() bool { return p.fold != nil }

// NewValues returns the state that holds one key's emitted values. Its result
// is the array to give to Reduce, and may be larger than a document.
//
// What Partial and Result return is valid until the state next changes or is
// asked again. The state is also a monoid.Reusable: one that is Reset for each
// key of a merge allocates nothing, and a sum's never does.
func (p *Program) NewValues() accum.State {
	if p.fold == nil {
		return &fold.Gathered{}
	}
	return p.fold.New()
}

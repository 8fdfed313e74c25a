package script

import (
	"context"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/compile"
	"github.com/tranchedb/tranche/internal/script/interp"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// maxDetour is the most calls that follow one that gave up into the interpreter.
const maxDetour = 1024

func gaveUp(err error) bool {
	_, ok := err.(compile.GaveUp) //nolint:errorlint // it is never wrapped, and this runs for every call
	return ok
}

// tiers shares a stream of calls between the tiers, keeping results in order.
//
// When compiled code gives up, the interpreter must catch up before the next
// compiled call, which costs a round trip. So if that happens often, runs of
// calls are sent along, doubling in length, to fill its batches.
type tiers struct {
	session     *interp.Session
	compiled    bool // there is compiled code, and the interpreter holds no state that it lacks
	detour      int  // calls still to be sent along
	nextDetour  int
	interpreted int64 // calls given to the interpreter
}

func (t *tiers) tryCompiled() bool { return t.compiled && t.detour == 0 }

// succeeded notes a compiled call.
func (t *tiers) succeeded() { t.nextDetour = max(0, t.nextDetour-1) }

// gaveUp notes a call that compiled code could not finish.
func (t *tiers) gaveUp(stateful bool) {
	t.compiled = !stateful
	t.detour = 1 + t.nextDetour
	t.nextDetour = min(2*t.nextDetour+8, maxDetour)
}

func (t *tiers) interpret(a, b document.Value) error {
	t.interpreted++
	if err := t.session.Call(a, b); err != nil || !t.compiled {
		return err
	}
	if t.detour--; t.detour > 0 {
		return nil
	}
	return t.session.Flush()
}

// Flush delivers the results of all calls so far.
func (t *tiers) Flush() error { return t.session.Flush() }

// Close frees the interpreter. Results that were not flushed are dropped.
func (t *tiers) Close() { t.session.Close() }

// machine returns nil if the phase is interpreted.
func (p *Program) machine(ctx context.Context, phase lang.Phase) *compile.Machine {
	if p.code[phase] == nil {
		return nil
	}
	return p.code[phase].NewMachine(ctx, p.host.limits)
}

// Mapper runs map for one goroutine.
type Mapper struct {
	tiers
	program *Program
	machine *compile.Machine
	emit    func(key, value document.Value) error
	cut     document.Builder
}

// NewMapper returns a mapper. What it gives to emit is valid during that call.
func (p *Program) NewMapper(ctx context.Context, emit func(key, value document.Value) error) (*Mapper, error) {
	m := &Mapper{program: p, machine: p.machine(ctx, lang.Map), emit: emit}
	m.session = p.host.pool.Open(ctx, interp.Spec{Phase: lang.Map, Source: p.job.Map, Scope: p.job.Scope}, emit)
	m.compiled = m.machine != nil
	return m, ctx.Err()
}

// Map runs map on d, now or by the next Flush. It does not keep d.
func (m *Mapper) Map(d document.Doc) error {
	if m.tryCompiled() {
		emitted, err := m.machine.Map(d)
		if !gaveUp(err) {
			m.succeeded()
			for i := 0; i < len(emitted) && err == nil; i++ {
				err = m.emit(emitted[i].Key, emitted[i].Value)
			}
			return err
		}
		m.gaveUp(compile.Stateful(m.machine))
	}
	return m.interpret(m.observable(d), d.Get("_id"))
}

// observable returns the part of d that is worth sending to the interpreter.
func (m *Mapper) observable(d document.Doc) document.Value {
	if !m.program.readsKnown {
		return document.Object(d)
	}
	m.cut.Reset()
	for _, name := range m.program.reads {
		m.cut.Add(name, d.Get(name))
	}
	return m.cut.Value()
}

// Reducer runs reduce and finalize for one goroutine.
type Reducer struct {
	tiers
	reduce, finalize *compile.Machine
	out              func(key, value document.Value) error
}

// NewReducer returns a reducer. What it gives to out is valid during that call.
func (p *Program) NewReducer(ctx context.Context, out func(key, value document.Value) error) (*Reducer, error) {
	return p.newReducer(ctx, p.job.Finalize, out)
}

// NewRereducer is NewReducer without finalize, for results that will be reduced again.
func (p *Program) NewRereducer(ctx context.Context, out func(key, value document.Value) error) (*Reducer, error) {
	return p.newReducer(ctx, "", out)
}

func (p *Program) newReducer(ctx context.Context, finalize string, out func(key, value document.Value) error) (*Reducer, error) {
	r := &Reducer{reduce: p.machine(ctx, lang.Reduce), out: out}
	if finalize != "" {
		r.finalize = p.machine(ctx, lang.Finalize)
	}
	r.session = p.host.pool.Open(ctx, interp.Spec{Phase: lang.Reduce, Source: p.job.Reduce, Finalize: finalize, Scope: p.job.Scope}, out)
	r.compiled = r.reduce != nil && (r.finalize != nil || finalize == "")
	return r, ctx.Err()
}

// Reduce runs reduce on an array of values, and finalize if there is one, now
// or by the next Flush. Results keep their order. It does not keep its arguments.
func (r *Reducer) Reduce(key, values document.Value) error {
	if r.tryCompiled() {
		result, err := r.reduce.Call(document.Missing, key, values)
		if err == nil && r.finalize != nil {
			result, err = r.finalize.Call(document.Missing, key, result)
		}
		if err == nil {
			r.succeeded()
			return r.out(key, result)
		}
		if !gaveUp(err) {
			return err
		}
		r.gaveUp(compile.Stateful(r.reduce, r.finalize))
	}
	return r.interpret(key, values)
}

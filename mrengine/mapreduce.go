package mrengine

import (
	"context"
	"errors"
	"io"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
	"github.com/tranchedb/tranche/internal/script"
)

func encodeJob(j script.Job) document.Value {
	return document.Build().Str("map", j.Map).Str("reduce", j.Reduce).Str("finalize", j.Finalize).
		Object("scope", j.Scope).Bool("interpret", j.Interpret).Value()
}

func decodeJob(d document.Doc) script.Job {
	return script.Job{
		Map: d.Get("map").Str(), Reduce: d.Get("reduce").Str(), Finalize: d.Get("finalize").Str(),
		Scope: d.Get("scope").Doc(), Interpret: d.Get("interpret").Bool(),
	}
}

func parseMapReduce(p *Plan, s stage) (err error) {
	if p.engine.scripts == nil {
		return dberr.Unsupported("mapReduce on a server without JavaScript")
	}
	if p.program == nil {
		if p.program, err = p.engine.scripts.Compile(&p.ctx, decodeJob(s.spec.Doc())); err != nil {
			return err
		}
	}
	p.add(s, &group{reduction: job{p.program}, ordered: true})
	return nil
}

// Program returns the compiled functions of a mapReduce, or nil.
func (p *Plan) Program() *script.Program { return p.program }

// job is the reduction of a mapReduce: each group has one state, the values emitted for it.
type job struct{ program *script.Program }

func (j job) appendStates(states []accum.State, _ document.Value) ([]accum.State, error) {
	return append(states, j.program.NewValues()), nil
}

func (j job) newMapper(ctx context.Context, t *table) (mapper, error) {
	return j.program.NewMapper(ctx, func(key, value document.Value) error {
		states, err := t.find(nullIfNullish(key))
		if err != nil {
			return err
		}
		if err := states[0].Add(value); err != nil {
			return err
		}
		return t.grew(value.Size())
	})
}

func (j job) results(ctx context.Context, groups *combiner) Rows {
	return &reducing{ctx: ctx, program: j.program, groups: groups}
}

// reducing hands groups to a reducer, which answers in batches of its own choosing.
type reducing struct {
	ctx     context.Context
	program *script.Program
	groups  *combiner
	reducer *script.Reducer

	builder document.Builder
	batch   []byte // results, one after another
	unread  []byte // the end of batch
}

func (r *reducing) Next() (Row, error) {
	for len(r.unread) == 0 {
		r.batch = r.batch[:0]
		if err := r.feed(); err != nil {
			return Row{}, err
		}
		r.unread = r.batch
	}
	var row Row
	row.Doc, r.unread = document.Cut(r.unread)
	return row, nil
}

func (r *reducing) feed() error {
	id, states, err := r.groups.nextGroup()
	if errors.Is(err, io.EOF) && r.reducer != nil {
		defer r.Close() // frees an interpreter without waiting for the cursor
		return r.reducer.Flush()
	}
	if err != nil {
		return err
	}
	if r.reducer == nil {
		if r.reducer, err = r.program.NewReducer(r.ctx, r.collect); err != nil {
			return err
		}
	}
	values, err := states[0].Result()
	if err != nil {
		return err
	}
	return r.reducer.Reduce(id, values)
}

func (r *reducing) collect(key, value document.Value) error {
	r.batch = append(r.batch, r.builder.Reset().Add("_id", key).Add("value", nullIfMissing(value)).Doc()...)
	return nil
}

func (r *reducing) Close() {
	if r.reducer != nil {
		r.reducer.Close()
		r.reducer = nil
	}
}

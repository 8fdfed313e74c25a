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
	p.add(s, &group{reduction: job{p.program, valuesLimit(p.engine.budget)}, ordered: true})
	p.job = s.spec.Doc()
	return nil
}

// Program returns the compiled functions of a mapReduce, or nil.
func (p *Plan) Program() *script.Program { return p.program }

// job is the reduction of a mapReduce: each group has one state, the values emitted for it.
type job struct {
	program     *script.Program
	valuesLimit int // bytes of one key that are reduced in one call
}

func (j job) appendStates(states []accum.State, _ document.Value) ([]accum.State, error) {
	return append(states, j.program.NewValues()), nil
}

func (j job) results(ctx context.Context, groups *combiner) Rows {
	return &reducing{job: j, ctx: ctx, groups: groups}
}

// reducing hands groups to a reducer, which answers in batches of its own choosing.
type reducing struct {
	job
	ctx     context.Context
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
	values, more, err := r.nextValues()
	if errors.Is(err, io.EOF) && r.reducer != nil {
		return r.flush()
	}
	id := r.groups.id
	if err == nil && more {
		if id, err = id.Clone(), r.flush(); err == nil {
			values, err = r.rereduce(id, values)
		}
	}
	if err == nil && r.reducer == nil {
		r.reducer, err = r.program.NewReducer(r.ctx, r.collect)
	}
	if err != nil {
		return err
	}
	return r.reducer.Reduce(id, values)
}

// nextValues returns an array of the next values, and whether their key has more than those.
func (r *reducing) nextValues() (values document.Value, more bool, err error) {
	if err := r.groups.start(); err != nil {
		return values, false, err
	}
	size, err := r.groups.merge(r.valuesLimit)
	if err == nil && size > r.valuesLimit {
		_, more, err = r.groups.peekSameGroup()
	}
	if err == nil {
		values, err = r.groups.merged[0].Result()
	}
	return values, more, err
}

// flush takes the results so far, and frees the interpreter without waiting for the cursor.
func (r *reducing) flush() error {
	if r.reducer == nil {
		return nil
	}
	defer r.Close()
	return r.reducer.Flush()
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

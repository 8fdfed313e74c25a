package mrengine

import (
	"context"
	"math"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// valuesLimit leaves room for the copies that a call of reduce makes of its values.
func valuesLimit(b *rows.Budget) int { return int(min(max(b.Limit()/16, 1<<20), MaxRowSize)) }

// A caller calls reduce and waits for the result.
type caller struct {
	reducer *script.Reducer
	result  document.Value
}

type reducerMaker func(context.Context, func(key, value document.Value) error) (*script.Reducer, error)

func newCaller(ctx context.Context, newReducer reducerMaker) (c *caller, err error) {
	c = &caller{}
	c.reducer, err = newReducer(ctx, func(_, value document.Value) error {
		c.result = nullIfMissing(value).Clone()
		return nil
	})
	return c, err
}

func (c *caller) call(key, values document.Value) (document.Value, error) {
	err := c.reducer.Reduce(key, values)
	if err == nil {
		err = c.reducer.Flush()
	}
	return c.result, err
}

// rereduce reads on through a key whose values outgrow memory, of which batch
// is the first. It returns the results of the batches, to be reduced in their place.
func (r *reducing) rereduce(key, batch document.Value) (document.Value, error) {
	c, err := newCaller(r.ctx, r.program.NewRereducer)
	if err != nil {
		return document.Missing, err
	}
	defer c.reducer.Close()
	results := document.Build().ResetArray()
	for more := true; ; {
		result, err := r.reduceChecked(c, key, batch)
		if err == nil && results.Push(result).Size() > r.valuesLimit {
			result, err = r.reduceChecked(c, key, results.Value())
			results.ResetArray().Push(result)
		}
		if err != nil || !more {
			return results.Value(), err
		}
		if batch, more, err = r.nextValues(); err != nil {
			return document.Missing, err
		}
	}
}

// reduceChecked reduces values at once and also in two unequal parts, which
// shows up a function that is wrong on its own results.
func (r *reducing) reduceChecked(c *caller, key, values document.Value) (document.Value, error) {
	whole, err := c.call(key, values)
	if err != nil {
		return whole, err
	}
	parts, part := document.Build().ResetArray(), document.Build().ResetArray()
	n, i := values.Doc().Len(), 0
	for v := range values.Doc().Values() {
		part.Push(v)
		if i++; i == 1+n/8 || i == n {
			result, err := c.call(key, part.Value())
			if err != nil {
				return result, err
			}
			parts.Push(result)
			part.ResetArray()
		}
	}
	inParts, err := c.call(key, parts.Value())
	if err == nil && !agree(whole, inParts) {
		return whole, dberr.New(dberr.ExceededMemoryLimit,
			"the values of the key %.200s take more than %d MiB and must be reduced in batches, but reduce gives another answer when it is run on its own results: "+
				"make it return the kind of value that it is given, or give the shards more memory", key, r.valuesLimit>>20)
	}
	return whole, err
}

// agree reports whether two results are equal but for the rounding of doubles.
func agree(a, b document.Value) bool {
	const tolerance = 1e-10
	switch t := a.Type(); {
	case t != b.Type():
	case t == document.TypeDouble:
		x, y := a.Double(), b.Double()
		if (x != math.Trunc(x) || math.Abs(x) > 1<<53) && math.Abs(x-y) <= tolerance*math.Abs(x) && !math.IsInf(x, 0) {
			return true
		}
	case t == document.TypeObject || t == document.TypeArray:
		others := b.Doc().Fields()
		for name, v := range a.Doc().All() {
			if other, w, ok := others.Next(); !ok || other != name || !agree(v, w) {
				return false
			}
		}
		_, _, longer := others.Next()
		return !longer
	}
	return document.Equal(a, b, nil)
}

// Job returns the functions of a mapReduce, for NewFolder.
func (p *Plan) Job() document.Doc { return p.job }

// A Folder reduces a job's results with the documents that its output already has.
type Folder struct{ caller *caller }

// NewFolder returns a folder for what Plan.Job returned.
func (e *Engine) NewFolder(ctx context.Context, job document.Doc) (*Folder, error) {
	program, err := e.scripts.Compile(ctx, decodeJob(job))
	if err != nil {
		return nil, err
	}
	c, err := newCaller(ctx, program.NewReducer)
	return &Folder{c}, err
}

// Fold returns what is to replace old.
func (f *Folder) Fold(old, result document.Doc) (document.Doc, error) {
	value, err := f.caller.call(result.Get("_id"), document.ArrayOf(old.Get("value"), result.Get("value")))
	return document.Build().Add("_id", old.Get("_id")).Add("value", value).Doc(), err
}

// Close frees the folder's interpreter.
func (f *Folder) Close() { f.caller.reducer.Close() }

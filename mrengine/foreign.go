package mrengine

import (
	"errors"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// A foreign is the far side of a join, for one run. It starts by fetching the
// documents that are asked for. Once that has cost about as much as reading
// the whole collection would, it does so, if the collection fits in memory.
type foreign struct {
	plan       *Plan
	collection string
	path       string       // what is joined on; may be empty
	restrict   document.Doc // a filter; may be empty
	// absentIsNull lets a document without the path match null.
	absentIsNull bool
	// assured is how many bytes a table may take even if the budget is spent.
	assured    int
	positional bool // the path may name a position in an array

	spent    int64 // on fetching, in documents scanned
	count    int64 // of the collection; negative until it is known
	whole    *joinTable
	tooLarge bool
	account  rows.Account

	isNull *query.Filter // compiled when first needed
	key    []byte
}

// What fetching costs, in documents scanned.
const (
	costOfRead  = 256
	costOfValue = 16
	costOfScan  = 1 << 40 // of the whole collection
)

var errTooLarge = errors.New("the documents do not fit in memory")

func (p *Plan) newForeign(collection, path string) *foreign {
	positional := slices.ContainsFunc(strings.Split(path, "."), func(name string) bool { return query.ArrayIndex(name) >= 0 })
	return &foreign{plan: p, collection: collection, path: path, positional: positional, count: -1, account: p.engine.budget.Account()}
}

func (f *foreign) close() { f.account.Release() }

// tableFor returns a table with at least the documents that match one of
// values, or nil if they do not fit in memory. It is valid until the next call.
func (f *foreign) tableFor(values []document.Value) (*joinTable, error) {
	if whole, err := f.wholeTable(costOfRead + costOfValue*int64(len(values))); whole != nil || err != nil {
		return whole, err
	}
	return f.load(f.equalsAny(values))
}

// wholeTable returns the whole collection if the time has come to hold it.
// Otherwise it notes that the caller is about to spend cost.
func (f *foreign) wholeTable(cost int64) (_ *joinTable, err error) {
	if f.whole != nil || f.tooLarge {
		return f.whole, nil
	}
	first := f.spent == 0
	if f.spent += cost; first {
		return nil, nil
	}
	if f.count < 0 {
		indexed := false
		if f.count, err = f.plan.count(f.collection, nil, 0); err == nil {
			indexed, err = f.plan.query.Collections.Indexed(&f.plan.ctx, f.collection, f.path)
		}
		if err != nil {
			return nil, err
		}
		if !indexed {
			f.spent += costOfScan
		}
	}
	if f.spent >= f.count {
		f.whole, err = f.load(nil)
		f.tooLarge = f.whole == nil
	}
	return f.whole, err
}

// load reads the documents that match filter, or returns nil if they do not fit.
func (f *foreign) load(filter document.Doc) (*joinTable, error) {
	t := f.newTable()
	err := f.plan.each(f.collection, newPipeline().unlessEmpty("$match", filter).unlessEmpty("$match", f.restrict).Doc(), func(d document.Doc) error {
		if err := t.add(d); err != nil {
			return err
		}
		// A table cannot spill, so it leaves half of the budget to those that can.
		size := t.size()
		if fits := f.account.Hold(size) && int64(size) <= min(f.plan.engine.budget.Limit()/2, maxHashed); !fits && size > f.assured {
			return errTooLarge
		}
		return nil
	})
	if errors.Is(err, errTooLarge) {
		f.account.Release()
		return nil, nil
	}
	return t, err
}

// keyOf returns the key that v is hashed under, which is valid until the next call.
func (f *foreign) keyOf(v document.Value) []byte {
	f.key = document.AppendKey(f.key[:0], nullIfNullish(v), f.plan.env.Collation)
	return f.key
}

// eachKey visits the keys of the values that a foreign document matches.
func (f *foreign) eachKey(d document.Doc, visit func(key []byte)) (err error) {
	if f.path == "" {
		return nil
	}
	query.DistinctValues(d, f.path, func(v document.Value) { visit(f.keyOf(v)) })
	if !f.absentIsNull {
		return nil
	}
	if f.isNull == nil {
		if f.isNull, err = query.CompileFilter(f.equalsAny([]document.Value{document.Null}), &f.plan.env); err != nil {
			return err
		}
	}
	null, err := f.isNull.Match(d)
	if null {
		visit(f.keyOf(document.Null))
	}
	return err
}

// equalsAny returns the filter that matches where the path equals one of values.
func (f *foreign) equalsAny(values []document.Value) document.Doc {
	list, seen := document.Build().ResetArray(), query.NewValueSet(nil)
	var branches []document.Value
	for _, v := range values {
		switch v = nullIfNullish(v); {
		case !seen.Add(v):
		case v.IsNullish() && !f.absentIsNull:
			branches = append(branches, object(f.path, object("$type", document.String("null"))))
		case v.Type() == document.TypeRegex || v.Type() == document.TypeObject && isComputed(v):
			// $in would take these for a pattern and an operator.
			branches = append(branches, object(f.path, object("$eq", v)))
		default:
			list.Push(v)
		}
	}
	in := object(f.path, object("$in", list.Value()))
	if branches == nil {
		return in.Doc()
	}
	return call("$or", append(branches, in)...).Doc()
}

func nullIfNullish(v document.Value) document.Value {
	if v.IsNullish() {
		return document.Null
	}
	return v
}

// A joinTable is one goroutine's use of hashedDocs.
type joinTable struct {
	*foreign
	*hashedDocs
	found []uint32
}

func (f *foreign) newTable() *joinTable { return &joinTable{foreign: f, hashedDocs: newHashedDocs()} }

// add adds a copy of d.
func (t *joinTable) add(d document.Doc) error {
	t.hashedDocs.add(d)
	return t.eachKey(d, t.index)
}

// appendMatches appends the documents that equalsAny(values) matches, in natural order.
func (t *joinTable) appendMatches(docs []document.Doc, values []document.Value) ([]document.Doc, error) {
	t.found = t.found[:0]
	for _, v := range values {
		if v.Type() == document.TypeArray { // only the elements of arrays are hashed
			return t.appendChecked(docs, t.all(), values)
		}
		if t.found = t.appendFound(t.found, t.keyOf(v)); len(t.found) > 2*len(t.positions) {
			t.dropRepeats()
		}
	}
	if len(t.found) > 1 {
		t.dropRepeats()
	}
	start := len(docs)
	for _, position := range t.found {
		docs = append(docs, t.at(position))
	}
	return t.confirm(docs, start, values)
}

// confirm drops, from start on, the documents that have one of the keys of values and still do not match.
func (f *foreign) confirm(docs []document.Doc, start int, values []document.Value) ([]document.Doc, error) {
	if f.positional { // a filter does not look inside an array that it reached by position
		return f.appendChecked(docs[:start], docs[start:], values)
	}
	return docs, nil
}

func (t *joinTable) dropRepeats() {
	slices.Sort(t.found)
	t.found = slices.Compact(t.found)
}

func (f *foreign) appendChecked(docs, candidates []document.Doc, values []document.Value) ([]document.Doc, error) {
	filter, err := query.CompileFilter(f.equalsAny(values), &f.plan.env)
	if err != nil {
		return nil, err
	}
	for _, d := range candidates {
		if ok, err := filter.Match(d); err != nil {
			return nil, err
		} else if ok {
			docs = append(docs, d)
		}
	}
	return docs, nil
}

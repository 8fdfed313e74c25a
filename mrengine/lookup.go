package mrengine

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
)

// lookup is $lookup. It finds its matches in one of four ways:
//
//   - The shards hash a small collection that is sent to them (broadcast.go).
//   - The router asks for the matches of a batch of input, which an index can serve.
//   - Once that has cost as much as a scan, it hashes the whole collection (foreign.go),
//   - or if that does not fit in memory, partitions both sides (partitioned.go).
type lookup struct {
	collection string // empty if stages start with $documents
	as         path
	stages     document.Doc
	let        *bindings
	inner      *Plan // stages, compiled; it can run only if let is empty

	// If there is a foreignPath, only documents that equal something there can
	// match: a value at localPath, or else the variable.
	foreignPath, localPath, variable string
}

func parseLookup(p *Plan, s stage) error {
	o := optionsOf(s.name, s.spec, "from", "as", "localField", "foreignField", "let", "pipeline")
	o.require("as")
	l := &lookup{as: o.path("as"), stages: o.array("pipeline"), localPath: o.path("localField").String(), foreignPath: o.path("foreignField").String()}
	o.check(o.has("localField") == o.has("foreignField"), dberr.FailedToParse, "needs both or neither of localField and foreignField")
	o.check(o.has("pipeline") || o.has("localField"), dberr.FailedToParse, "needs a pipeline, or a localField and a foreignField")
	o.check(o.has("pipeline") || !o.has("let"), dberr.FailedToParse, "takes \"let\" only with a pipeline")
	var err error
	l.let, err = compileBindings(o.object("let"), &p.env)
	o.fail(err)
	l.inner, err = p.nested(s.name, l.stages, o.object("let"))
	o.fail(err)
	if l.collection = o.source("from", l.inner); o.err != nil {
		return o.err
	}
	if l.foreignPath == "" && l.collection != "" {
		l.findEquality(l.stages.Lookup("0", "$match", "$expr"))
	}
	p.add(s, l)
	return nil
}

// findEquality looks for {$eq: ["$path", "$$variable"]} among what condition requires.
func (l *lookup) findEquality(condition document.Value) {
	if condition.Type() != document.TypeObject {
		return
	}
	operator, operands := condition.Doc().First()
	if operands.Type() != document.TypeArray {
		return
	}
	switch operator {
	case "$and":
		for operand := range operands.Doc().Values() {
			l.findEquality(operand)
		}
	case "$eq":
		a, b := operands.Doc().At(0), operands.Doc().At(1)
		if a.Type() == document.TypeString && b.Type() == document.TypeString {
			l.noteEquality(a.Str(), b.Str())
			l.noteEquality(b.Str(), a.Str())
		}
	}
}

func (l *lookup) noteEquality(field, variable string) {
	dotted, isPath := strings.CutPrefix(field, "$")
	name, isVariable := strings.CutPrefix(variable, "$$")
	if isPath && !strings.Contains(dotted, "$") && isVariable && slices.Contains(l.let.names, name) {
		l.foreignPath, l.variable = dotted, name
	}
}

// sameForAll reports whether every document surely gets the same matches.
func (l *lookup) sameForAll() bool {
	return l.foreignPath == "" && len(l.let.names) == 0 &&
		!bytes.Contains(l.stages, []byte("$sample")) && !bytes.Contains(l.stages, []byte("$rand"))
}

func (l *lookup) preserves(field string) bool { return !l.as.startsWith(field) }

func (l *lookup) open(p *Plan, in Rows) Rows {
	j := l.start(p)
	j.in = in
	return j
}

func (l *lookup) start(p *Plan) *joining {
	j := &joining{lookup: l, plan: p, foreign: p.newForeign(l.collection, l.foreignPath), batchSize: leastBatch}
	j.foreign.absentIsNull = true
	return j
}

// Input is read in batches, so that one read serves many documents.
const (
	leastBatch    = 128
	greatestBatch = 8192
	batchBytes    = 1 << 20
)

// joining is one run of a lookup.
type joining struct {
	*lookup
	plan    *Plan
	in      Rows
	foreign *foreign

	batchSize   int
	batch       []byte           // input documents, one after another
	unread      []byte           // the end of batch
	table       *joinTable       // has the matches of the batch; nil if they must be read one by one
	end         error            // what follows the batch
	partitioned *partitionedJoin // if not nil, has the matches of all the input

	constant       document.Value // the result, once known, if it is the same for every document
	values         []document.Value
	matches        []document.Doc
	array, builder document.Builder
}

func (j *joining) Close() {
	j.in.Close()
	if j.foreign.close(); j.partitioned != nil {
		j.partitioned.close()
	}
}

func (j *joining) Next() (Row, error) {
	for len(j.unread) == 0 {
		if j.end != nil {
			return Row{}, j.end
		}
		if err := j.readBatch(); err != nil {
			return Row{}, err
		}
	}
	var d document.Doc
	d, j.unread = document.Cut(j.unread)
	d, err := j.joined(d)
	return Row{Doc: d}, err
}

// joined returns d with its matches.
func (j *joining) joined(d document.Doc) (document.Doc, error) {
	joined := j.constant
	if joined.IsMissing() {
		if err := j.join(d); err != nil {
			return nil, err
		}
		if joined = j.array.Value(); j.sameForAll() {
			j.constant = joined
		}
	}
	d = j.as.set(&j.builder, d, joined)
	return d, checkRowSize(lookupResult, len(d))
}

func (j *joining) readBatch() (err error) {
	j.batch = j.batch[:0]
	for n := 0; n < j.batchSize && len(j.batch) < batchBytes && j.end == nil; n++ {
		var row Row
		if row, j.end = j.in.Next(); j.end == nil {
			j.batch = append(j.batch, row.Doc...)
		}
	}
	j.unread, j.batchSize = j.batch, min(2*j.batchSize, greatestBatch)
	if len(j.batch) == 0 || j.foreignPath == "" || j.collection == "" || j.foreign.whole != nil || j.partitioned != nil {
		j.table = j.foreign.whole
		return nil
	}
	var all []document.Value
	for rest := j.batch; len(rest) > 0; {
		var d document.Doc
		d, rest = document.Cut(rest)
		if _, err := j.bind(d); err != nil {
			return err
		}
		for _, v := range j.values {
			all = append(all, v.Clone())
		}
	}
	if j.table, err = j.foreign.tableFor(all); err == nil && (j.table == nil || j.foreign.tooLarge && j.end == nil) {
		return j.partition()
	}
	return err
}

// bind returns d's variables, and sets values to what its matches must equal.
// No values mean that any document may match.
func (j *joining) bind(d document.Doc) (document.Doc, error) {
	vars, err := j.let.bind(d)
	j.values = j.values[:0]
	if j.localPath != "" {
		query.DistinctValues(d, j.localPath, func(v document.Value) { j.values = append(j.values, v) })
		if len(j.values) == 0 {
			j.values = append(j.values, document.Null)
		}
	} else if v := vars.Get(j.variable); j.variable != "" && v.Type() != document.TypeArray {
		// For anything but an array, a filter's equality includes an expression's.
		j.values = append(j.values, v)
	}
	return vars, err
}

// join writes d's matches to array.
func (j *joining) join(d document.Doc) error {
	vars, err := j.bind(d)
	if err != nil {
		return err
	}
	j.array.ResetArray()
	known := len(j.values) > 0 && j.table != nil
	if j.partitioned != nil {
		j.matches, known, err = j.partitioned.next(j.matches[:0])
	} else if known {
		j.matches, err = j.table.appendMatches(j.matches[:0], j.values)
	}
	var matches Rows
	switch {
	case err != nil:
	case !known:
		matches, err = j.find(vars)
	case j.stages.IsEmpty():
		return j.collectMatches()
	default:
		matches, err = j.refine(j.matches, vars)
	}
	if err != nil {
		return err
	}
	return j.plan.collect(&j.array, matches, lookupResult)
}

const lookupResult = "the result of $lookup"

func (j *joining) collectMatches() error {
	for _, d := range j.matches {
		if err := checkRowSize(lookupResult, j.array.Push(document.Object(d)).Size()); err != nil {
			return err
		}
	}
	return j.plan.ctx.Err()
}

// find returns the matches that no hash table can give.
func (j *joining) find(vars document.Doc) (_ Rows, err error) {
	if len(j.values) > 0 {
		return j.plan.read(j.collection, j.withEquality(), vars)
	}
	if j.foreignPath == "" && j.collection != "" {
		if j.table, err = j.foreign.wholeTable(costOfScan); err != nil {
			return nil, err
		}
	}
	if whole := j.foreign.whole; whole != nil {
		return j.refine(whole.all(), vars)
	}
	return j.plan.read(j.collection, j.stages, vars)
}

// refine runs the lookup's pipeline over candidates.
func (j *joining) refine(candidates []document.Doc, vars document.Doc) (Rows, error) {
	if len(j.let.names) == 0 {
		return j.inner.Over(j.plan.ctx.Context, candidates)
	}
	return j.plan.runOver(candidates, j.stages, vars)
}

// withEquality returns the pipeline with a $match on values straight after its source.
func (j *joining) withEquality() document.Doc {
	stages, rest := newPipeline(), j.stages.Fields()
	if j.collection == "" {
		_, source, _ := rest.Next()
		stages.Push(source)
	}
	stages.stage("$match", document.Object(j.foreign.equalsAny(j.values)))
	for _, s, ok := rest.Next(); ok; _, s, ok = rest.Next() {
		stages.Push(s)
	}
	return stages.Doc()
}

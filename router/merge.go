package router

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/mrengine"
)

func (op *operation) outputWrite(namespace string) dispatch.Write {
	return dispatch.Write{Namespace: namespace, BypassValidation: op.flag("bypassDocumentValidation"), Now: op.started}
}

// checkOutput refuses a namespace that a job cannot write to.
func checkOutput(namespace string) error {
	if catalog.InScope(namespace, "admin") {
		return dberr.New(dberr.InvalidNamespace, "a job cannot write to the admin database")
	}
	return catalog.CheckWritable(namespace)
}

// writeStage carries out a pipeline's $out or $merge.
func (op *operation) writeStage(out *mrengine.Output, q mrengine.Query, rows mrengine.Rows) error {
	m := merger{operation: op, Output: out, query: q, namespace: cmp.Or(out.Database, op.request.Database) + "." + out.Collection}
	err := checkOutput(m.namespace)
	if err == nil && out.Stage != "$out" {
		err = m.prepare()
	}
	switch {
	case err != nil:
		rows.Close()
		return err
	case out.Stage == "$out":
		return op.cluster.Replace(op.ctx, op.outputWrite(m.namespace), rows, &op.progress)
	default:
		return op.cluster.AfterAll(rows, &op.progress, m.apply)
	}
}

// A merger turns the rows of a $merge into statements.
type merger struct {
	*operation
	*mrengine.Output
	query     mrengine.Query
	namespace string
	on        []string
	sparse    bool // whether only sparse indexes vouch for on, so that it must have values
}

// prepare settles the fields that identify a document, which a unique index must vouch for.
func (m *merger) prepare() error {
	target, err := m.cluster.Fresh(m.ctx, m.namespace)
	if err != nil {
		return err
	}
	c := catalog.NewCollection(m.namespace, nil)
	if target != nil {
		c = target.Collection
	}
	primary := pathsOf(document.Build().Concat(c.Key).Int("_id", 1).Doc())
	if m.on = slices.Sorted(slices.Values(m.On)); m.On == nil {
		m.on = primary
	}
	vouches := func(index *catalog.Index) bool {
		return index.IsUnique() && index.Usable() && slices.Equal(m.on, pathsOf(index.Key())) &&
			document.Doc(index.Spec).Get("partialFilterExpression").IsMissing() && (index.Name() != catalog.IDIndex || !c.Sharded)
	}
	m.sparse = !slices.Equal(m.on, primary) && !slices.ContainsFunc(c.Indexes, func(index *catalog.Index) bool { return vouches(index) && !index.IsSparse() })
	if m.sparse && !slices.ContainsFunc(c.Indexes, vouches) {
		return dberr.New(51183, "$merge needs a unique index of %s on exactly the fields %v", m.namespace, m.on)
	}
	return c.CheckStored()
}

func pathsOf(pattern document.Doc) []string {
	var paths []string
	for path := range pattern.All() {
		paths = append(paths, path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (m *merger) apply(batch []document.Doc) error {
	w := m.outputWrite(m.namespace)
	if m.WhenMatched == mrengine.Fail {
		return dispatch.FirstFailure(m.cluster.Insert(m.ctx, w, batch))
	}
	statements := make([]dispatch.Statement, len(batch))
	for i, row := range batch {
		var err error
		if statements[i], err = m.statement(row); err != nil {
			return err
		}
	}
	outcomes, err := m.cluster.Run(m.ctx, w, statements)
	for i, o := range outcomes {
		if o.Err == nil && o.Matched == 0 && m.WhenNotMatched == mrengine.Fail {
			outcomes[i].Err = dberr.New(13113, "$merge found no document of %s that matches %s", m.namespace, statements[i].Filter)
		}
	}
	return dispatch.FirstFailure(outcomes, err)
}

func (m *merger) statement(row document.Doc) (s dispatch.Statement, err error) {
	if slices.Contains(m.on, "_id") {
		row = document.WithID(row)
	}
	var filter document.Builder
	for _, path := range m.on {
		v := row.Lookup(strings.Split(path, ".")...)
		if v.Type() == document.TypeArray || v.IsNullish() && m.sparse {
			return s, dberr.New(51132, "the field %s that $merge matches on must not be an array, nor null or missing if its index is sparse", path)
		}
		filter.OpenObject(path).Add("$eq", cmp.Or(v, document.Null)).End()
	}
	s = dispatch.Statement{Filter: filter.Doc(), Collation: m.query.Collation, Upsert: m.WhenNotMatched == mrengine.Insert, Insert: document.WithID(row)}
	switch m.WhenMatched {
	case mrengine.Replace:
		s.Update = document.Object(row)
	case mrengine.KeepExisting:
		s.Update = document.Build().Object("$setOnInsert", document.Empty()).Value()
	case mrengine.MergeFields:
		s.Update = document.Build().Object("$set", row).Value()
	default:
		s.Update = document.Array(m.Pipeline)
		s.Vars, err = m.vars(row)
	}
	return s, err
}

// vars returns the variables that the whenMatched pipeline has for a row.
func (m *merger) vars(row document.Doc) (document.Doc, error) {
	var b document.Builder
	for name, spec := range m.Let.All() {
		e, err := expr.Compile(spec, m.env(m.query.Vars))
		if err != nil {
			return nil, err
		}
		v, err := e.Eval(row)
		if err != nil {
			return nil, err
		}
		b.Add(name, cmp.Or(v, document.Undefined))
	}
	return shadowing(b.Doc(), m.query.Vars), nil
}

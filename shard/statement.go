package shard

import (
	"bytes"
	"errors"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/update"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// A statement is a compiled update or delete.
type statement struct {
	*rpc.Statement
	search search
	update *update.Update // nil for a delete
}

// runAll runs the request's statements in turn.
func (w *writer) runAll() error {
	if len(w.request.Statements) > 1 || w.request.Statements[0].Multi {
		w.readOwnWrites()
	}
	for _, s := range w.request.Statements {
		run := w.runSingle
		if s.Multi {
			run = w.runMulti
		}
		succeeded, err := run(s)
		if err == nil && w.isDue() {
			err = w.commit()
		}
		if err != nil || !succeeded && w.request.Ordered {
			return err
		}
	}
	return nil
}

func (w *writer) compile(s *rpc.Statement) (*statement, error) {
	order, err := collation.Parse(s.Collation)
	if err != nil {
		return nil, err
	}
	env := w.env(order)
	if len(s.Vars) > 0 {
		env.Vars = s.Vars
	}
	c := &statement{Statement: s, search: search{ranges: rpc.SetOf(s.Ranges), collation: order, hint: s.Hint, exhaustive: s.Multi}}
	if c.search.filter, err = query.CompileFilter(s.Filter, env); err != nil {
		return nil, err
	}
	if !document.Doc(s.Sort).IsEmpty() {
		if c.search.sort, err = query.CompileSort(s.Sort, env); err != nil {
			return nil, err
		}
	}
	if len(s.Update) > 0 {
		_, spec := document.Doc(s.Update).First()
		c.update, err = update.Compile(spec, s.ArrayFilters, c.search.filter, env)
	}
	return c, err
}

// runSingle runs a statement that writes at most one document. It reports
// whether the statement was done here without an error.
func (w *writer) runSingle(s *rpc.Statement) (succeeded bool, err error) {
	ranges := rpc.SetOf(s.Ranges)
	if !w.served.Covers(ranges) {
		return false, w.awaitDecision(ranges)
	}
	if past := w.history.single(s); past != nil {
		w.report(past)
		return past.Result.Error == nil && past.Result.Claim == nil, nil
	}
	result := &rpc.Result{Claim: s.Claim}
	if s.Claim == nil {
		if result, err = w.evaluate(s); isVerdict(err) {
			result = &rpc.Result{Error: rpc.ErrorOf(err)}
		} else if err != nil {
			return false, err
		}
	}
	result.Number = s.Number
	outcome := &stored.Outcome{Statement: s.Number, Step: s.Step, Key: ranges[0].Start, Result: result}
	if result.Elsewhere { // nothing has happened, so there is nothing to record
		w.report(outcome)
		return false, nil
	}
	w.reliesOn = append(w.reliesOn, ranges...)
	w.outcomes.List = append(w.outcomes.List, outcome)
	return result.Error == nil, nil
}

// single returns the recorded outcome that answers s, if any: its final one,
// or else the latest claim unless s proposes a later one.
func (h history) single(s *rpc.Statement) *stored.Outcome {
	var latest *stored.Outcome
	for _, o := range h[s.Number] {
		switch claim := o.Result.GetClaim(); {
		case o.Step == inheritedStep:
			return o
		case o.Step != s.Step:
		case claim == nil:
			return o
		case claim.Attempt >= max(s.Claim.GetAttempt(), latest.GetResult().GetClaim().GetAttempt()):
			latest = o
		}
	}
	return latest
}

// evaluate finds the statement's document and stages its change. The search
// holds no latch, so what it finds is read and tested again under one.
func (w *writer) evaluate(given *rpc.Statement) (*rpc.Result, error) {
	s, err := w.compile(given)
	if err != nil {
		return nil, err
	}
	for raced := false; ; {
		key, certain, err := w.findOne(s)
		var result *rpc.Result
		if err == nil && key != nil {
			result, err = w.modify(s, key)
		}
		if err == nil && result == nil && (key == nil || certain) {
			if result = (&rpc.Result{}); s.Upsert {
				result, err = w.upsert(s)
			}
			// The duplicate may be a match that another upsert has just inserted.
			if dberr.Is(err, dberr.DuplicateKey) && !raced {
				raced = true
				continue
			}
		}
		if errors.Is(err, errLatched) {
			err = w.commitAndWait()
		} else if result != nil {
			return result, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// findOne returns the key of the first match, or nil. If it is certain that no
// other key can match, it leaves the test to the caller.
func (w *writer) findOne(s *statement) (key []byte, certain bool, err error) {
	p, err := w.choosePath(w.ctx, w.reader, s.search)
	if err != nil {
		return nil, false, err
	}
	if p.key != nil {
		return p.key, true, nil
	}
	var least, position []byte
	err = untilEnough(w.walk(w.ctx, w.reader, p, func(_, candidate []byte, d document.Doc) error {
		matches, err := s.search.filter.Match(d)
		if !matches {
			return err
		}
		if s.search.sort == nil || p.sorted {
			key = bytes.Clone(candidate)
			return errEnough
		}
		if position, err = s.search.sort.AppendKey(position[:0], d); err == nil && (key == nil || bytes.Compare(position, least) < 0) {
			key, least = append(key[:0], candidate...), append(least[:0], position...)
		}
		return err
	}))
	return key, false, err
}

// modify updates or deletes the document at key. It returns nil if there is none that matches.
func (w *writer) modify(s *statement, key []byte) (*rpc.Result, error) {
	if err := w.latch(w.documents, key, true); err != nil {
		return nil, err
	}
	old, err := w.document(w.reader, key)
	if old == nil {
		return nil, err
	}
	if matches, err := s.search.filter.Match(old); !matches {
		return nil, err
	}
	var doc document.Doc
	if w.folder != nil {
		doc, err = w.folder.Fold(old, document.Doc(s.Update).Get("u").Doc())
	} else if s.update != nil {
		doc, err = s.update.Apply(old)
	}
	if err != nil {
		return nil, err
	}
	result := &rpc.Result{Matched: 1, Image: s.image(old, doc)}
	if bytes.Equal(old, doc) {
		// MongoDB counts a replacement that leaves _id out as a modification, unless it is empty.
		if _, given := document.Doc(s.Update).First(); s.update.IsReplacement() && !given.Doc().IsEmpty() && !bytes.Equal(given.Doc(), old) {
			result.Modified = 1
		}
		return result, nil
	}
	if doc != nil {
		if err := w.admitUpdate(key, old, doc); err != nil {
			return nil, err
		}
		result.Modified = 1
	}
	c, err := w.prepare(key, old, doc)
	if err != nil {
		return nil, err
	}
	v := verifier{draft: w.draft}
	defer v.close()
	if err := v.verify(c); err != nil {
		return nil, err
	}
	return result, w.stage(c)
}

func (w *writer) admitUpdate(key []byte, old, doc document.Doc) error {
	if !w.schema.KeyedByID() {
		now, err := w.schema.AppendPrimaryKey(nil, doc)
		if err != nil || !bytes.Equal(now, key) { // the only error is an array in the key
			return dberr.New(dberr.IllegalOperation, "changing the value of the shard key %s is not supported by Tranche: delete the document and insert it again",
				document.Doc(w.Definition.Key))
		}
	}
	return w.admit(old, doc)
}

func (w *writer) upsert(s *statement) (*rpc.Result, error) {
	doc := document.Doc(s.Insert)
	if len(doc) == 0 {
		seed, err := s.update.Upsert()
		if err != nil {
			return nil, err
		}
		doc = document.WithID(seed)
	}
	if err := document.CheckStorable(doc); err != nil {
		return nil, err
	}
	key, err := w.schema.AppendPrimaryKey(nil, doc)
	if err != nil {
		return nil, err
	}
	if !w.served.Contains(key) {
		return &rpc.Result{Elsewhere: true}, nil
	}
	c, err := w.prepareInsert(key, doc, true)
	if err != nil {
		return nil, err
	}
	v := verifier{draft: w.draft}
	defer v.close()
	if err := v.verifyNew(c); err != nil {
		return nil, err
	}
	w.relyOnKey(key)
	return &rpc.Result{Upserted: document.Build().Add("_id", doc.Get("_id")).Doc(), Image: s.image(nil, doc)}, w.stage(c)
}

func (s *statement) image(old, doc document.Doc) []byte {
	switch s.Image {
	case rpc.Statement_BEFORE:
		return old
	case rpc.Statement_AFTER:
		return doc.Clone()
	default:
		return nil
	}
}

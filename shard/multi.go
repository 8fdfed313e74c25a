package shard

import (
	"bytes"
	"errors"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// maxCandidates bounds the keys that a multi statement collects at a time.
const maxCandidates = 1 << 16

// A multiWrite is a multi statement on its way through its ranges in
// primary-key order. Each commit records the interval that it finished, so
// however the statement is repeated or rerouted, it meets each document once.
type multiWrite struct {
	*writer
	statement *statement
	left      keyspace.Set // not yet in any outcome
	result    *rpc.Result  // of the documents since the last outcome
}

func finishedBy(o *stored.Outcome) keyspace.Set { return rpc.SetOf(o.Result.GetFinished()) }

// runMulti reports whether the statement was done here in full and without an error.
func (w *writer) runMulti(s *rpc.Statement) (succeeded bool, err error) {
	wanted := rpc.SetOf(s.Ranges)
	if err := w.awaitDecision(wanted); err != nil {
		return false, err
	}
	mine := wanted.Intersect(w.served)
	m := multiWrite{writer: w, left: mine, result: &rpc.Result{Number: s.Number}}
	succeeded = w.served.Covers(wanted)
	for _, o := range w.history[s.Number] {
		if finished := finishedBy(o).Intersect(mine); len(finished) > 0 {
			past := &rpc.Result{Number: s.Number}
			if mine.Contains(o.Key) { // of the shards that now share the interval, one counts it
				past = o.Result.CloneVT()
			}
			past.Finished = rpc.RangesOf(finished)
			w.written.Results = append(w.written.Results, past)
			m.left, succeeded = m.left.Subtract(finished), succeeded && past.Error == nil
		}
	}
	if len(m.left) == 0 {
		return succeeded, nil
	}
	if m.statement, err = w.compile(s); err == nil {
		err = m.run()
	}
	if isVerdict(err) {
		m.result.Error = rpc.ErrorOf(err)
		m.finishBefore(keyspace.Everything().End)
		return false, nil
	}
	return succeeded, err
}

func (m *multiWrite) run() error {
	for len(m.left) > 0 {
		keys, end, err := m.candidates()
		if err != nil {
			return err
		}
		for _, key := range keys {
			if err := m.visit(key); err != nil {
				return err
			}
		}
		m.finishBefore(end)
	}
	return nil
}

// candidates returns in order the keys of all matches that lie before end.
func (m *multiWrite) candidates() (keys [][]byte, end []byte, err error) {
	s := m.statement.search
	s.ranges = m.left
	p, err := m.choosePath(m.ctx, m.reader, s)
	if err != nil {
		return nil, nil, err
	}
	end = keyspace.Everything().End
	err = untilEnough(m.walk(m.ctx, m.reader, p, func(_, key []byte, d document.Doc) error {
		if matches, err := s.filter.Match(d); !matches {
			return err
		}
		if keys = append(keys, bytes.Clone(key)); len(keys) < maxCandidates {
			return nil
		}
		if p.index == nil {
			keys, end = keys[:len(keys)-1], keys[len(keys)-1]
			return errEnough
		}
		slices.SortFunc(keys, bytes.Compare) // an index yields keys in any order: keep the lower half
		keys, end = keys[:maxCandidates/2], keys[maxCandidates/2]
		p.ranges = p.ranges.Intersect(keyspace.Set{{End: end}})
		return nil
	}))
	slices.SortFunc(keys, bytes.Compare)
	return keys, end, err
}

func (m *multiWrite) visit(key []byte) error {
	for {
		err := errLatched
		var result *rpc.Result
		if !m.isDue() {
			result, err = m.modify(m.statement, key)
		}
		if !errors.Is(err, errLatched) {
			m.result.Matched += result.GetMatched()
			m.result.Modified += result.GetModified()
			return err
		}
		m.finishBefore(key)
		if err := m.commitAndWait(); err != nil {
			return err
		}
	}
}

// finishBefore adds the outcome for everything that is left before end.
func (m *multiWrite) finishBefore(end []byte) {
	finished := m.left.Intersect(keyspace.Set{{End: end}})
	if len(finished) == 0 {
		return
	}
	m.result.Finished = rpc.RangesOf(finished)
	m.outcomes.List = append(m.outcomes.List, &stored.Outcome{Statement: m.result.Number, Step: multiStep, Key: finished[0].Start, Result: m.result})
	m.reliesOn = append(m.reliesOn, finished...)
	m.left, m.result = m.left.Subtract(finished), &rpc.Result{Number: m.result.Number}
}

// multiStep keeps a multi statement's outcomes apart from those of the upsert that may follow it.
const multiStep = 1<<32 - 1

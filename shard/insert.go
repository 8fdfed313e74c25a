package shard

import (
	"bytes"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// An insertion is a document whose keys are latched, or which has already failed.
type insertion struct {
	change
	outcome stored.Outcome
	failure error
}

// insertAll inserts the request's documents in runs. A run is latched whole
// and then verified with one iterator, which costs far less than one for each.
func (w *writer) insertAll() error {
	numbers, docs := w.request.Inserts, w.request.Documents
	run := make([]insertion, 0, min(len(numbers), 4096))
	keys := make([]byte, 0, 16*cap(run))
	w.mutations = slices.Grow(w.mutations, min(len(docs), draftBytes)+32*cap(run))
	for len(numbers) > 0 {
		run, keys = run[:0], keys[:0]
		var stop error // why the run ends before the documents do
		for size := 0; len(numbers) > 0 && size < draftBytes && len(run) < cap(run); {
			doc, rest := document.Cut(docs)
			if past := w.history[numbers[0]]; len(past) > 0 {
				w.report(past[0])
				if past[0].Result != nil && w.request.Ordered {
					return nil
				}
				numbers, docs = numbers[1:], rest
				continue
			}
			start := len(keys)
			var err error
			if keys, err = w.schema.AppendPrimaryKey(keys, doc); err != nil {
				return err // the router has derived the same key
			}
			key := slices.Clip(keys[start:])
			if !w.served.Contains(key) {
				if stop = w.awaitDecision(keyspace.Set{keyspace.Prefix(key)}); stop == nil {
					stop = errStale
				}
				break
			}
			c, err := w.prepareInsert(key, doc, false)
			if err != nil && !isVerdict(err) {
				stop = err
				break
			}
			run = append(run, insertion{change: c, outcome: stored.Outcome{Statement: numbers[0], Key: key}, failure: err})
			numbers, docs, size = numbers[1:], rest, size+len(doc)
			for _, e := range c.added {
				size += len(e.key)
			}
		}
		failed, err := w.stageRun(run)
		if err == nil {
			err = w.commitAndWait()
		}
		if err != nil || failed && w.request.Ordered {
			return err
		}
		if stop != nil && !errors.Is(stop, errLatched) {
			return stop
		}
	}
	return nil
}

func (w *writer) prepareInsert(key []byte, doc document.Doc, again bool) (change, error) {
	if err := w.admit(nil, doc); err != nil {
		return change{}, err
	}
	if err := w.latch(w.documents, key, again); err != nil {
		return change{}, err
	}
	return w.prepare(key, nil, doc)
}

// stageRun stages a run, up to its first failure if the write is ordered.
func (w *writer) stageRun(run []insertion) (failed bool, err error) {
	v := verifier{draft: w.draft}
	defer v.close()
	verify := v.verifyNew
	if vacant, err := v.isVacant(run); err != nil {
		return false, err
	} else if vacant {
		verify = v.verify
	}
	for i := range run {
		next := &run[i]
		err := next.failure
		if err == nil {
			err = verify(next.change)
		}
		if err == nil {
			err = w.stage(next.change)
		}
		if err != nil {
			if !isVerdict(err) {
				return failed, err
			}
			failed, next.outcome.Result = true, &rpc.Result{Number: next.outcome.Statement, Error: rpc.ErrorOf(err)}
		}
		w.relyOnKey(next.outcome.Key)
		w.outcomes.List = append(w.outcomes.List, &next.outcome)
		if failed && w.request.Ordered {
			break
		}
	}
	return failed, nil
}

// isVacant reports whether the store has no document among the keys of a long
// run. Loads and jobs insert neighbouring keys, so one seek then does for all.
func (v *verifier) isVacant(run []insertion) (bool, error) {
	const worthAsking = 16
	if len(run) < worthAsking {
		return false, nil
	}
	least, greatest := run[0].outcome.Key, run[0].outcome.Key
	for i := range run {
		if key := run[i].outcome.Key; bytes.Compare(key, greatest) > 0 {
			greatest = key
		} else if bytes.Compare(key, least) < 0 {
			least = key
		}
	}
	it, err := v.reader.NewIter(v.documents.bounds(keyspace.Range{Start: least, End: keyspace.PrefixEnd(greatest)}))
	if err != nil {
		return false, err
	}
	// The limit keeps the seek from stepping over a wide range of deleted documents.
	state := it.SeekGEWithLimit(v.documents.key(least), v.documents.key(keyspace.PrefixEnd(least)))
	return state == pebble.IterExhausted, it.Close()
}

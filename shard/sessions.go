package shard

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// sessionLifetime is how long retry records outlive their last write. Drivers are promised 30 minutes.
const sessionLifetime = 35 * time.Minute

// sessions indexes the retry records. A session keeps only the records of its
// latest txn, numbered from zero, so the usual write overwrites one key and
// looks nothing up.
type sessions struct {
	mu   sync.Mutex
	byID map[string]session
}

type session struct {
	txn           int64
	records       uint32
	lastStatement int32
	written       int64 // Unix seconds
}

func recordKey(id []byte, number uint32) []byte {
	return binary.BigEndian.AppendUint32(recordSpace(id), number)
}

func (s *sessions) load(db pebble.Reader) error {
	byID := map[string]session{}
	err := member.Each(db, []byte{tagRecord}, func(_ []byte, r *stored.Record) error {
		byID[string(r.Session)] = session{r.Txn, byID[string(r.Session)].records + 1, r.LastStatement, r.Written}
		return nil
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byID = byID
	return err
}

// record stores records as part of applying an entry.
func (s *sessions) record(b member.Batch, records []*stored.Record, now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range records {
		state, known := s.byID[string(r.Session)]
		if known && (r.Txn < state.txn || r.Txn == state.txn && len(r.Outcomes) == 0) {
			continue
		}
		if !known || r.Txn > state.txn {
			for number := uint32(1); number < state.records; number++ {
				b.Remove(recordKey(r.Session, number))
			}
			state = session{txn: r.Txn}
		}
		// A record that is handed over keeps its age, or moves would keep every session alive.
		r.LastStatement, r.Written = max(r.LastStatement, state.lastStatement), max(cmp.Or(r.Written, now), state.written)
		b.Put(recordKey(r.Session, state.records), r)
		s.byID[string(r.Session)] = session{r.Txn, state.records + 1, r.LastStatement, r.Written}
	}
}

func (s *sessions) expire(b member.Batch, before int64, commit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, state := range s.byID {
		if state.written < before {
			for number := range state.records {
				b.Remove(recordKey([]byte(id), number))
			}
			delete(s.byID, id)
		}
	}
	commit()
}

func (s *sessions) anyBefore(before int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, state := range s.byID {
		if state.written < before {
			return true
		}
	}
	return false
}

func (s *sessions) ids() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.byID))
}

// history is what has become of the statements of one txn, by their numbers.
type history map[int32][]*stored.Outcome

// history returns the outcomes of a txn's statements from first on. The caller holds the session's latch.
func (s *sessions) history(ctx context.Context, r pebble.Reader, id []byte, txn int64, first int32) (history, error) {
	s.mu.Lock()
	state, known := s.byID[string(id)]
	s.mu.Unlock()
	switch {
	case known && txn < state.txn:
		return nil, dberr.New(dberr.TransactionTooOld, "txnNumber %d is older than %d, which the session has already used", txn, state.txn)
	case !known || txn > state.txn || first > state.lastStatement:
		return nil, nil
	}
	h := history{}
	return h, eachRecord(ctx, r, id, func(record *stored.Record, outcomes []*stored.Outcome) error {
		if record.Txn != txn || record.LastStatement < first {
			return errEnough
		}
		for _, o := range outcomes {
			h.add(o)
		}
		return nil
	})
}

// add adds an outcome, unless it has it: a range that leaves and returns brings its outcomes again.
func (h history) add(o *stored.Outcome) (isNew bool) {
	isNew = !slices.ContainsFunc(h[o.Statement], func(seen *stored.Outcome) bool {
		return seen.Step == o.Step && bytes.Equal(seen.Key, o.Key) && seen.Result.GetClaim().GetAttempt() == o.Result.GetClaim().GetAttempt()
	})
	if isNew {
		h[o.Statement] = append(h[o.Statement], o)
	}
	return isNew
}

// eachRecord visits a session's records, newest first, until visit has had enough.
func eachRecord(ctx context.Context, r pebble.Reader, id []byte, visit func(*stored.Record, []*stored.Outcome) error) error {
	return untilEnough(recordSpace(id).scan(ctx, r, keyspace.All(), true, func(_ []byte, value document.Doc) error {
		record, outcomes, err := unpackRecord(value.Clone())
		if err != nil {
			return err
		}
		return visit(record, outcomes)
	}))
}

func unpackRecord(packed []byte) (*stored.Record, []*stored.Outcome, error) {
	record, outcomes := &stored.Record{}, &stored.Outcomes{}
	err := record.UnmarshalVTUnsafe(packed)
	if err == nil {
		err = outcomes.UnmarshalVTUnsafe(record.Outcomes)
	}
	return record, outcomes.List, err
}

package shard

import (
	"bytes"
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
	"github.com/tranchedb/tranche/internal/rpc"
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
		r.LastStatement, r.Written = max(r.LastStatement, state.lastStatement), now
		b.Put(recordKey(r.Session, state.records), r)
		s.byID[string(r.Session)] = session{r.Txn, state.records + 1, r.LastStatement, now}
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
	return h, eachRecord(ctx, r, id, func(record *stored.Record, outcomes []*stored.Outcome) bool {
		if record.Txn != txn || record.LastStatement < first {
			return false
		}
		for _, o := range outcomes {
			// A range that leaves and returns brings its outcomes a second time.
			if !slices.ContainsFunc(h[o.Statement], func(seen *stored.Outcome) bool { return sameOutcome(seen, o) }) {
				h[o.Statement] = append(h[o.Statement], o)
			}
		}
		return true
	})
}

func sameOutcome(a, b *stored.Outcome) bool {
	return a.Step == b.Step && bytes.Equal(a.Key, b.Key) && a.Result.GetClaim().GetAttempt() == b.Result.GetClaim().GetAttempt()
}

// eachRecord visits a session's records, newest first, while visit returns true.
func eachRecord(ctx context.Context, r pebble.Reader, id []byte, visit func(*stored.Record, []*stored.Outcome) bool) error {
	return untilEnough(recordSpace(id).scan(ctx, r, keyspace.All(), true, func(_ []byte, value document.Doc) error {
		var record stored.Record
		var outcomes stored.Outcomes
		if err := record.UnmarshalVTUnsafe(value.Clone()); err != nil {
			return err
		}
		if err := outcomes.UnmarshalVTUnsafe(record.Outcomes); err != nil {
			return err
		}
		if !visit(&record, outcomes.List) {
			return errEnough
		}
		return nil
	}))
}

// inheritedStep marks an outcome from before the collection's key was changed.
// Under the new key a retry may take any steps and go to any range, so the
// outcome answers every step, and travels with every range.
const inheritedStep = multiStep - 1

// A passage returns an outcome as another shard is to have it, or nil.
type passage func(*stored.Outcome) *stored.Outcome

// alongWith passes the outcomes that travel with ranges.
func alongWith(ranges keyspace.Set) passage {
	return func(o *stored.Outcome) *stored.Outcome {
		if o.Step == inheritedStep || ranges.Contains(o.Key) || len(finishedBy(o).Intersect(ranges)) > 0 {
			return o
		}
		return nil
	}
}

// toNewKey passes the outcomes that end a single statement. The others speak of the old keys.
func toNewKey(o *stored.Outcome) *stored.Outcome {
	result := o.Result
	missed := result != nil && result.Matched == 0 && result.Upserted == nil && result.Error == nil
	switch {
	case o.Step == inheritedStep:
	case o.Step == multiStep, len(result.GetClaim().GetKey()) > 0, o.Step > 0 && missed:
		return nil
	case result.GetClaim() != nil: // of no document, which means that nothing matched
		result = &rpc.Result{Number: o.Statement}
	}
	return &stored.Outcome{Statement: o.Statement, Step: inheritedStep, Result: result}
}

// exportRecord returns what passes of a session's records for a collection, or
// nil if it has none. Even without outcomes, the record tells the recipient
// which txns are over.
func exportRecord(ctx context.Context, r pebble.Reader, id []byte, collection uint64, pass passage) ([]byte, error) {
	var exported *stored.Record
	var travelling stored.Outcomes
	err := eachRecord(ctx, r, id, func(record *stored.Record, outcomes []*stored.Outcome) bool {
		if exported == nil {
			exported = &stored.Record{Session: id, Txn: record.Txn, LastStatement: record.LastStatement}
		}
		for _, o := range outcomes {
			if passed := pass(o); passed != nil && record.Collection == collection {
				travelling.List = append(travelling.List, passed)
			}
		}
		return true
	})
	if err != nil || exported == nil {
		return nil, err
	}
	if exported.Outcomes, err = travelling.MarshalVT(); err != nil {
		return nil, err
	}
	return exported.MarshalVT()
}

// adopt stages records that another shard has exported.
func (d *draft) adopt(exported [][]byte) error {
	for _, packed := range exported {
		record := &stored.Record{}
		if err := record.UnmarshalVTUnsafe(packed); err != nil {
			return err
		}
		record.Collection = d.Id
		d.records = append(d.records, record)
	}
	return nil
}

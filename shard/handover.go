package shard

import (
	"context"
	"slices"

	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// Retry records are handed over to the shards that take their documents, in a
// move or under a new shard key. The first shard keeps its own: an outcome is
// a fact, and true anywhere.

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

// exportRecords hands send what passes of some sessions' records for the view's
// collection, in batches of about draftBytes. Even without outcomes, a record
// tells the recipient which txns are over.
func (v *view) exportRecords(ctx context.Context, sessions []string, pass passage, send func([][]byte) error) error {
	var batch [][]byte
	var exported *stored.Record // of the present session
	var passing stored.Outcomes
	size := 0
	pack := func(last bool) (err error) {
		if exported != nil {
			var packed []byte
			if exported.Outcomes, err = passing.MarshalVT(); err == nil {
				packed, err = exported.MarshalVT()
			}
			batch, passing.List, size = append(batch, packed), nil, size+len(exported.Session)
		}
		if err == nil && len(batch) > 0 && (size >= draftBytes || last) {
			err, batch, size = send(batch), nil, 0
		}
		return err
	}
	for i, id := range sessions {
		exported = nil
		err := eachRecord(ctx, v.snapshot, []byte(id), func(record *stored.Record, outcomes []*stored.Outcome) error {
			if exported == nil {
				exported = &stored.Record{Session: []byte(id), Txn: record.Txn, LastStatement: record.LastStatement, Written: record.Written}
			}
			for _, o := range outcomes {
				if passed := pass(o); passed != nil && record.Collection == v.Id {
					passing.List, size = append(passing.List, passed), size+passed.SizeVT()
				}
			}
			if size < draftBytes {
				return nil
			}
			return pack(false)
		})
		if err == nil {
			err = pack(i == len(sessions)-1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// adopt stages records that another shard has exported, without the outcomes
// that this one has. Otherwise they would multiply as a range goes to and fro.
func (d *draft) adopt(ctx context.Context, exported [][]byte) error {
	for _, packed := range exported {
		record, outcomes, err := unpackRecord(packed)
		if err != nil {
			return err
		}
		if len(outcomes) > 0 {
			known := history{}
			err = eachRecord(ctx, d.reader, record.Session, func(own *stored.Record, outcomes []*stored.Outcome) error {
				for _, o := range outcomes {
					if own.Txn == record.Txn && own.Collection == d.Id {
						known.add(o)
					}
				}
				return nil
			})
			if err != nil {
				return err
			}
			fresh := stored.Outcomes{List: slices.DeleteFunc(outcomes, func(o *stored.Outcome) bool { return !known.add(o) })}
			if record.Outcomes, err = fresh.MarshalVT(); err != nil {
				return err
			}
		}
		record.Collection = d.Id
		d.records = append(d.records, record)
	}
	return nil
}

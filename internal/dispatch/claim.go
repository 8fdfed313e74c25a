package dispatch

import (
	"errors"
	"io"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// runClaimed runs a single write whose ranges span shards. Two attempts at it,
// perhaps through different routers, could each find another match. So every
// attempt goes through the statement's home, the first key of its ranges:
//
//  1. Find a match, or failing that make the document to upsert.
//  2. Claim it at home. The claim that stands may be an earlier attempt's.
//  3. Run the statement on that one key.
//  4. Only if that has durably matched nothing, make the next claim.
//
// A shard that owns all the ranges runs the statement directly and keeps its
// outcome at home too, so the two ways exclude each other.
//
// The statement is left pending if the collection is replaced meanwhile.
func (d *delivery) runClaimed(i int, s *routed) error {
	for attempt := uint32(1); ; {
		proposal, err := d.findTarget(s)
		if err != nil {
			if isTransient(err) {
				return err
			}
			d.fail(i, err)
			return nil
		}
		proposal.Attempt = attempt
		result, err := d.step(&rpc.Statement{Number: d.number(i), Claim: proposal}, pointAt(s.ranges[0].Start))
		if claim := result.GetClaim(); len(claim.GetKey()) > 0 {
			wire := d.onWire(i, s)
			wire.Step, wire.Insert, wire.Upsert = claim.Attempt, claim.Insert, len(claim.Insert) > 0
			wire.Sort, wire.Hint = nil, primaryOrder
			result, err = d.step(wire, keyspace.Set{keyspace.Prefix(claim.Key)})
			if result != nil && result.Matched == 0 && result.Upserted == nil && result.Error == nil {
				attempt = claim.Attempt + 1
				continue
			}
		}
		if result != nil {
			d.outcomes[i].add(result)
			d.outcomes[i].Done = true
		}
		return err
	}
}

var primaryOrder = Hint(document.Build().Int("$natural", 1).Value(), nil, nil)

func isTransient(err error) bool {
	code := dberr.From(err).Code
	return code == dberr.HostUnreachable || code == dberr.Interrupted || code == dberr.MaxTimeMSExpired || code == dberr.ShutdownInProgress
}

// findTarget proposes the document that a statement should change.
func (d *delivery) findTarget(s *routed) (*rpc.Claim, error) {
	u, err := s.compileUpdate()
	if err != nil {
		return nil, err
	}
	_, rows, err := d.Read(d.ctx, Read{Namespace: d.Namespace, Hint: s.Hint, Query: mrengine.Query{
		Pipeline: mrengine.Find{Filter: s.Filter, Sort: s.Sort, Limit: 1}.Pipeline(), Vars: s.env.Vars, Collation: s.Collation, Now: d.Now,
	}})
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	claim := &rpc.Claim{}
	row, err := rows.Next()
	if errors.Is(err, io.EOF) {
		if !s.Upsert {
			return claim, nil
		}
		if row.Doc, err = s.Insert, nil; row.Doc == nil {
			row.Doc, err = u.Upsert()
		}
		if err == nil {
			row.Doc = document.WithID(row.Doc)
			claim.Insert, err = row.Doc, document.CheckStorable(row.Doc)
		}
	}
	if err == nil {
		claim.Key, err = d.route.AppendPrimaryKey(nil, row.Doc)
	}
	return claim, err
}

// step runs one statement on a range that cannot span shards. It returns nil
// if the collection has been replaced.
func (d *delivery) step(s *rpc.Statement, at keyspace.Set) (*rpc.Result, error) {
	s.Ranges = rpc.RangesOf(at)
	for id := d.route.Id; d.route != nil && d.route.Id == id; {
		var r round
		d.to(&r, d.route.Chunks.At(at[0].Start).Shard).Statements = []*rpc.Statement{s}
		if err := d.send(r); err != nil {
			return nil, err
		}
		if results := r[0].written.Results; len(results) > 0 {
			d.retry = rpc.Backoff{}
			return results[0], nil
		}
		if err := d.reroute(r); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

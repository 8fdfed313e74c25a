package dispatch

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
)

// Insert inserts documents, creating the collection if need be. It gives an
// _id to those that have none, in place.
func (c *Cluster) Insert(ctx context.Context, w Write, docs []document.Doc) ([]Outcome, error) {
	d := c.deliver(ctx, w, len(docs))
	defer d.close()
	if err := d.identify(docs); err != nil {
		return nil, err
	}
	const mostGuessed = 1 << 20
	var key []byte
	for d.pending() {
		if err := d.ensureRoute(); err != nil {
			return nil, err
		}
		var r round
		sent, refusal := 0, d.route.CheckStored()
		for i := d.next; i < len(docs); i++ {
			if d.outcomes[i].Done {
				continue
			}
			err := refusal
			if err == nil {
				err = document.CheckStorable(docs[i])
			}
			if err == nil {
				key, err = d.route.ShardKey.AppendKey(key[:0], docs[i])
			}
			if err != nil {
				if !d.Ordered || sent == 0 {
					d.fail(i, err)
				}
				if d.Ordered {
					break
				}
				continue
			}
			shard := d.route.Chunks.At(key).Shard
			if !d.admits(r, shard) {
				break
			}
			write := d.to(&r, shard)
			if write.Inserts == nil && !d.Ordered && len(docs) > 1 { // growing would copy a batch several times
				write.Documents = make([]byte, 0, min(len(docs[i])*(len(docs)-i)*9/8, mostGuessed)/len(r))
			}
			write.Documents, write.Inserts = append(write.Documents, docs[i]...), append(write.Inserts, d.number(i))
			sent++
		}
		if err := d.send(r); err != nil {
			return nil, err
		}
		if done := d.noteInserts(r); done < sent && d.pending() {
			if err := d.reroute(r); err != nil {
				return nil, err
			}
		}
	}
	return d.outcomes, nil
}

func (d *delivery) ensureRoute() (err error) {
	if d.route == nil {
		d.route, err = d.Ensure(d.ctx, d.Namespace)
	}
	return err
}

func (d *delivery) noteInserts(r round) (done int) {
	for _, p := range r {
		for _, number := range p.written.Inserted {
			d.outcomes[d.position(number)] = Outcome{Done: true, Matched: 1}
		}
		for _, result := range p.written.Results {
			d.fail(d.position(result.Number), result.Error.Err())
		}
		done += len(p.written.Inserted) + len(p.written.Results)
	}
	return done
}

// identify puts an _id first in every document. A client's retry has to get
// the same ids, or it would go to other shards, so a retryable write counts
// them up from one that is on record.
func (d *delivery) identify(docs []document.Doc) error {
	lacksID := func(doc document.Doc) bool { return doc.Get("_id").IsMissing() }
	if !d.borrowed && slices.ContainsFunc(docs, lacksID) {
		id := document.NewObjectID().ObjectID()
		_, _ = rand.Read(id[4:9]) // it never fails
		claim := &rpc.Statement{Number: -1 - d.number(0), Claim: &rpc.Claim{Attempt: 1, Key: id[:]}}
		var result *rpc.Result
		for result == nil {
			err := d.ensureRoute()
			if err == nil {
				err = d.route.CheckStored()
			}
			if err == nil {
				result, err = d.step(claim, pointAt(keyspace.Everything().Start))
			}
			if err != nil {
				return err
			}
		}
		if result.Error != nil {
			return result.Error.Err()
		}
		id = [12]byte(result.Claim.Key)
		for i, doc := range docs {
			if lacksID(doc) {
				binary.BigEndian.PutUint32(id[8:], uint32(id[8])<<24|uint32(i))
				docs[i] = document.Build().Add("_id", document.ObjectID(id)).Concat(doc).Doc()
			}
		}
	}
	for i, doc := range docs {
		docs[i] = document.WithID(doc)
	}
	return nil
}

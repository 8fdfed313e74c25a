package shard

import (
	"context"
	"fmt"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
)

// Sample implements rpc.ShardServer.
func (s *Server) Sample(ctx context.Context, request *rpc.SampleRequest) (*rpc.SampleReply, error) {
	target, err := catalog.NewSchema(request.Target)
	if err != nil {
		return nil, err
	}
	v, err := s.definedView(ctx, request.Collection)
	if err != nil {
		return nil, err
	}
	defer v.close()
	reply, due := &rpc.SampleReply{}, int64(0)
	return reply, v.scanPrimary(ctx, v.snapshot, v.served, false, func(_ []byte, d document.Doc) error {
		if due -= int64(len(d)); due > 0 {
			return nil
		}
		due = request.EveryBytes
		bound, err := target.BoundOf(d)
		reply.Bounds = append(reply.Bounds, bound)
		return err
	})
}

// Rewrite implements rpc.ShardServer. The source does not change meanwhile,
// and the target's chunks stay where they are. So a call that is repeated makes
// the same batches, and under the same sessions they are retries.
func (s *Server) Rewrite(ctx context.Context, request *rpc.RewriteRequest) (*rpc.Empty, error) {
	target, err := catalog.NewSchema(request.Target)
	if err != nil {
		return nil, err
	}
	v, err := s.definedView(ctx, request.Source)
	if err != nil {
		return nil, err
	}
	defer v.close()
	outboxes := map[string]*outbox{}
	for _, shard := range request.Shards {
		session := fmt.Appendf(nil, "rewrite %d %s %s", target.Id, s.machine.membership().ShardId, shard.Id)
		outboxes[shard.Name] = &outbox{to: s.others.Get(s.machine.Cluster(), shard), write: &rpc.Write{
			Collection: target.Id, Namespace: target.Namespace, Session: session, BypassValidation: true,
		}}
	}
	var key []byte
	err = v.scanPrimary(ctx, v.snapshot, v.served, false, func(_ []byte, d document.Doc) (err error) {
		if key, err = target.ShardKey.AppendKey(key[:0], d); err != nil {
			return err
		}
		return outboxes[catalog.ChunkMap(request.Chunks).At(key).Shard].add(ctx, d)
	})
	for _, o := range outboxes {
		if err == nil {
			err = o.flush(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	// A retry may go to any shard under the new key.
	return &rpc.Empty{}, v.exportRecords(ctx, s.machine.sessions.ids(), toNewKey, func(records [][]byte) error {
		for _, o := range outboxes {
			if err := o.share(ctx, records); err != nil {
				return err
			}
		}
		return nil
	})
}

// An outbox collects documents to insert on one shard.
type outbox struct {
	to    *rpc.Group
	write *rpc.Write
}

func (o *outbox) add(ctx context.Context, d document.Doc) error {
	o.write.Documents = append(o.write.Documents, d...)
	o.write.Inserts = append(o.write.Inserts, int32(len(o.write.Inserts)))
	if len(o.write.Documents) < draftBytes {
		return nil
	}
	return o.flush(ctx)
}

func (o *outbox) share(ctx context.Context, records [][]byte) error {
	o.write.Records = records
	for retry := (rpc.Backoff{}); ; {
		// Another shard's documents may make an index multikey at the same moment.
		if _, err := o.to.Write(ctx, o.write, nil); !dberr.Is(err, dberr.StaleConfig) || retry.Wait(ctx) != nil {
			return err
		}
	}
}

func (o *outbox) flush(ctx context.Context) error {
	if len(o.write.Inserts) == 0 {
		return nil
	}
	var retry rpc.Backoff
	for o.write.Txn++; ; {
		written, err := o.to.Write(ctx, o.write, nil)
		overtaken := dberr.Is(err, dberr.TransactionTooOld) // an earlier call got past this batch
		if err != nil && !overtaken {
			return err
		}
		if len(written.GetResults()) > 0 {
			return written.Results[0].Error.Err()
		}
		if overtaken || len(written.Inserted) == len(o.write.Inserts) {
			o.write.Documents, o.write.Inserts = o.write.Documents[:0], o.write.Inserts[:0]
			return nil
		}
		if err := retry.Wait(ctx); err != nil {
			return dberr.New(dberr.OperationFailed, "a shard does not accept the rewritten documents: %v", err)
		}
	}
}

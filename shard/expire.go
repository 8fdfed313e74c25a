package shard

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// expiryInterval is how often expired documents and sessions are deleted.
const expiryInterval = 10 * time.Second

// expire deletes old retry records, and the documents that TTL indexes have outlived, until ctx ends.
func (s *Server) expire(ctx context.Context, term replica.Term) {
	write := &rpc.Write{Session: []byte(rand.Text())}
	for rpc.Sleep(ctx, expiryInterval) == nil {
		var err error
		if before := time.Now().Add(-sessionLifetime).Unix(); s.machine.sessions.anyBefore(before) {
			err = s.member.Propose(term, &stored.Entry{Command: &stored.Entry_ExpireBefore{ExpireBefore: before}})
		}
		collections, _ := s.machine.all()
		for _, c := range collections {
			err = errors.Join(err, s.expireDocuments(ctx, c, write))
		}
		if err != nil && ctx.Err() == nil {
			s.log.Warn("cannot delete what has expired", "error", err)
		}
	}
}

// expireDocuments is an ordinary delete of many documents. What it leaves undone is done the next time.
func (s *Server) expireDocuments(ctx context.Context, c *collection, write *rpc.Write) error {
	write.Collection, write.Namespace, write.Statements = c.Id, c.Definition.Namespace, nil
	for _, index := range c.Definition.Indexes {
		if filter, order := index.Expired(time.Now()); filter != nil {
			write.Statements = append(write.Statements, &rpc.Statement{
				Number: int32(len(write.Statements)), Ranges: rpc.RangesOf(c.served), Filter: filter, Collation: order, Multi: true,
			})
		}
	}
	if len(write.Statements) == 0 || len(c.served) == 0 || c.Definition.WritesWait || c.Definition.Staged() {
		return nil
	}
	write.Txn++
	_, err := s.write(ctx, write)
	return err
}

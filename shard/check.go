package shard

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// maxProblems bounds the report on a badly damaged shard.
const maxProblems = 100

// Check implements rpc.ShardServer.
func (s *Server) Check(ctx context.Context, _ *rpc.Empty) (*rpc.CheckReply, error) {
	reply := &rpc.CheckReply{Token: rand.Uint64()}
	if err := s.command(ctx, &stored.Entry{Command: &stored.Entry_Digest{Digest: &rpc.DigestRequest{Token: reply.Token}}}); err != nil {
		return nil, err
	}
	collections, _ := s.machine.all()
	for _, c := range collections {
		v, err := s.view(ctx, c.Id)
		if err != nil {
			return nil, err
		}
		if v.isDefined() {
			err = checker{v, reply}.run(ctx)
		}
		if v.close(); err != nil {
			return nil, err
		}
	}
	return reply, nil
}

// A checker verifies one collection in one snapshot.
type checker struct {
	*view
	reply *rpc.CheckReply
}

func (c checker) problem(format string, args ...any) {
	if len(c.reply.Problems) < maxProblems {
		c.reply.Problems = append(c.reply.Problems, c.Definition.Namespace+": "+fmt.Sprintf(format, args...))
	}
}

// A tally stands for a set of index entries, whatever their order.
type tally struct {
	count int64
	sum   uint64
}

func (t tally) with(key []byte) tally { return tally{t.count + 1, t.sum + xxhash.Sum64(key)} }

func (c checker) run(ctx context.Context) error {
	indexer, err := newIndexer(c.schema.Secondary)
	if err != nil {
		return err
	}
	expected := map[uint32]tally{}
	accounted := rpc.SetOf(c.Garbage)
	for _, ch := range c.chunks {
		accounted = append(accounted, ch.keys)
		if err := c.chunk(ctx, ch, indexer, expected); err != nil {
			return err
		}
	}
	strays, err := c.count(ctx, keyspace.All().Subtract(keyspace.NewSet(accounted...)))
	if err != nil {
		return err
	}
	if strays.Docs > 0 {
		c.problem("%d documents lie outside the shard's chunks", strays.Docs)
	}
	unsettled := c.unsettled()
	for _, index := range c.schema.Secondary {
		if index.Building {
			continue
		}
		var found tally
		var previous []byte
		err := indexSpace(c.Id, index.Id).scan(ctx, c.snapshot, keyspace.All(), false, func(entryKey []byte, value document.Doc) error {
			key := primaryKeyOf(entryKey, value)
			if unsettled.Contains(key) {
				return nil
			}
			found = found.with(entryKey)
			if indexKey := entryKey[:len(entryKey)-len(key)]; index.Unique && index.Name() != "_id_" && c.served.Contains(key) {
				if bytes.Equal(indexKey, previous) {
					c.problem("unique index %s holds a key twice", index.Name())
				}
				previous = append(previous[:0], indexKey...)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if want := expected[index.Id]; found != want {
			c.problem("index %s does not match the documents: it has %d entries, and they call for %d", index.Name(), found.count, want.count)
		}
		if slices.Contains(indexer.multikey, index.Id) && !c.isMultikey(index.Id) {
			c.problem("index %s holds arrays but is not marked multikey", index.Name())
		}
	}
	return nil
}

// unsettled returns the ranges whose index entries are being written or deleted in bulk.
func (c checker) unsettled() keyspace.Set {
	if c.Transfer.GetState() == stored.Transfer_INCOMING {
		return c.moving().Union(rpc.SetOf(c.Garbage))
	}
	return rpc.SetOf(c.Garbage)
}

func (c checker) chunk(ctx context.Context, ch *chunk, indexer *indexer, expected map[uint32]tally) error {
	state, err := c.storedChunk(ch)
	if err != nil {
		return err
	}
	var docs, size int64
	unsettled := c.unsettled().Contains(ch.keys.Start)
	err = c.scanPrimary(ctx, c.snapshot, keyspace.Set{ch.keys}, false, func(key []byte, d document.Doc) error {
		docs, size = docs+1, size+int64(len(d))
		if err := document.Validate(d, document.MaxDepth); err != nil {
			c.problem("the document at key %x is damaged: %v", key, err)
			return nil
		}
		if derived, err := c.schema.AppendPrimaryKey(nil, d); err != nil || !bytes.Equal(derived, key) {
			c.problem("the document with _id %s is stored under the wrong key", d.Get("_id"))
		}
		if unsettled {
			return nil
		}
		entries, _ := indexer.entries(key, d) // an index that cannot hold a document is still being built
		for _, e := range entries {
			expected[e.index.Id] = expected[e.index.Id].with(e.key[indexIDSize:])
		}
		return nil
	})
	if c.served.Contains(ch.keys.Start) {
		c.reply.Docs += docs
	}
	if usage := state.Usage; err == nil && (usage.GetDocs() != docs || usage.GetBytes() != size) {
		c.problem("the chunk from %s counts %d documents and %d bytes, but holds %d and %d",
			document.Doc(state.Bounds.Min.Doc), usage.GetDocs(), usage.GetBytes(), docs, size)
	}
	return err
}

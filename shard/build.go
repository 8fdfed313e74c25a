package shard

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
)

// buildRun is how many documents an index build latches at a time.
const buildRun = 1 << 15

// BuildIndexes implements rpc.ShardServer. Writes have maintained the indexes
// since they were defined, so what is left is to visit every older document
// while no writer can change it.
func (s *Server) BuildIndexes(ctx context.Context, c *rpc.CollectionID) (*rpc.Empty, error) {
	d, err := s.draft(ctx, c.Id)
	if err != nil {
		return nil, err
	}
	defer d.close()
	if err := s.member.Confirm(ctx, d.term); err != nil { // a deposed leader would find nothing to build
		return nil, err
	}
	building := slices.DeleteFunc(slices.Clone(d.schema.Secondary), func(index *catalog.IndexSchema) bool { return !index.Building })
	if d.indexer, err = newIndexer(building); err != nil {
		return nil, err
	}
	for left := d.served; len(left) > 0 && len(building) > 0; {
		end, err := d.indexRun(ctx, left)
		if err == nil {
			err = d.commit()
		}
		if errors.Is(err, errStale) && d.isCurrent() { // a write has made an index multikey meanwhile
			continue
		}
		if err == nil {
			err = errors.Join(d.latches.wait(ctx), s.member.CheckSpace())
		}
		if err != nil {
			return nil, err
		}
		left = left.Subtract(keyspace.Set{{End: end}})
	}
	return &rpc.Empty{}, nil
}

// isCurrent reports whether the draft's shape is still the collection's.
func (d *draft) isCurrent() bool {
	now, _ := d.server.machine.collection(d.Id)
	return now.isDefined() && now.Shape == d.Shape
}

// indexRun stages the entries of the first documents of ranges, and returns the key that they end before.
func (d *draft) indexRun(ctx context.Context, ranges keyspace.Set) (end []byte, err error) {
	end = keyspace.Everything().End
	stopAt := func(key []byte) error {
		end = bytes.Clone(key)
		return errEnough
	}
	counted := 0
	err = untilEnough(d.scanPrimary(ctx, d.reader, ranges, false, func(key []byte, _ document.Doc) error {
		if counted++; counted > buildRun {
			return stopAt(key)
		}
		return nil
	}))
	if err == nil {
		err = d.latches.takeRange(ctx, d.documents, keyspace.Range{Start: ranges[0].Start, End: end})
	}
	if err != nil {
		return nil, err
	}

	// Only now can the documents be read.
	var unverified []change
	size := 0
	err = untilEnough(d.scanPrimary(ctx, d.reader, ranges.Intersect(keyspace.Set{{End: end}}), false, func(key []byte, doc document.Doc) error {
		if size >= entryBatchBytes {
			return stopAt(key)
		}
		c, err := d.prepare(key, nil, doc)
		if errors.Is(err, errLatched) {
			return stopAt(key)
		}
		for _, e := range c.added {
			size += len(e.key)
		}
		if slices.ContainsFunc(c.added, func(e entry) bool { return e.index.Unique }) {
			c.key, c.doc = bytes.Clone(key), doc.Clone()
			unverified, size = append(unverified, c), size+len(doc)
		} else {
			d.stageEntries(c)
		}
		return err
	}))
	if err != nil {
		return nil, err
	}
	v := verifier{draft: d}
	defer v.close()
	for _, c := range unverified {
		if err := v.verify(c); err != nil {
			return nil, err
		}
		d.stageEntries(c)
	}
	return end, nil
}

package shard

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/shard/internal/colcache"
)

// A view is a collection's data and its ownership at one point of the log.
type view struct {
	*collection // nil if the shard has never heard of it
	term        replica.Term
	store       *replica.Store
	snapshot    *pebble.Snapshot
	applied     uint64 // the snapshot holds the log up to at least this index
	columns     *colcache.Cache
}

// view returns a view that holds every write acknowledged before the call.
func (s *Server) view(ctx context.Context, id uint64) (*view, error) {
	term, err := s.member.Lead(ctx)
	if err != nil {
		return nil, err
	}
	store, err := s.member.Acquire()
	if err != nil {
		return nil, err
	}
	v := s.machine.view(id, store.DB)
	v.term, v.store, v.columns = term, store, s.columns
	if err := s.member.Confirm(ctx, term); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func (m *machine) view(id uint64, db *pebble.DB) *view {
	m.mu.RLock()
	defer m.mu.RUnlock()
	applied := m.applied.Load() // before the snapshot is taken
	return &view{collection: m.collections[id], applied: applied, snapshot: db.NewSnapshot()}
}

// definedView is view for a collection that the shard must know.
func (s *Server) definedView(ctx context.Context, id uint64) (*view, error) {
	v, err := s.view(ctx, id)
	if err == nil && !v.isDefined() {
		v.close()
		return nil, errStale
	}
	return v, err
}

func (v *view) close() {
	_ = v.snapshot.Close() // it fails only if already closed
	v.store.Release()
}

func (c *collection) isDefined() bool { return c != nil && c.schema != nil }

// isNamed reports whether c is the collection that a router means by namespace.
func (c *collection) isNamed(namespace string) bool {
	return c.isDefined() && c.Definition.Namespace == namespace
}

// undecided reports whether a move is about to decide who owns some of ranges.
func (c *collection) undecided(ranges keyspace.Set) bool {
	return c != nil && len(c.awaiting) > 0 && len(c.awaiting.Intersect(ranges)) > 0
}

// await returns once a collection is no longer blocked, or this member no longer leads.
func (s *Server) await(ctx context.Context, id uint64, blocked func(*collection) bool) error {
	const recheckLeadership = 200 * time.Millisecond
	for {
		c, changed := s.machine.collection(id)
		if c == nil || !blocked(c) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(recheckLeadership):
			if _, err := s.member.Lead(ctx); err != nil {
				return err
			}
		}
	}
}

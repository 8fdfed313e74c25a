package replica

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

// Machine gives entries their meaning. It must be deterministic, and its keys
// must not start with a zero byte. Its methods never run concurrently.
type Machine interface {
	// Load rebuilds the machine's memory from db, at start and after a
	// snapshot is installed. It must not keep db.
	Load(db pebble.Reader) error
	// Apply writes an entry's effects into b, which is not indexed, and calls
	// commit at most once, so that it can hold its own locks around the commit.
	// Reads of db see all earlier entries. An error is a refusal that every
	// member reaches alike, and it goes to the proposer. A machine that cannot
	// read db must panic instead, or members would differ.
	Apply(e Entry, db pebble.Reader, b *pebble.Batch, commit func()) error
}

// errFenced answers a command that was appended in another term than it was
// evaluated in: other leaders may have written in between.
var errFenced = errors.New("fenced")

// applier feeds committed entries to the machine. Apart from the atomics, its
// fields belong to Raft's applying goroutine.
type applier struct {
	g       *Group
	machine Machine

	db        *pebble.DB
	batch     *pebble.Batch
	at        position
	committed bool   // whether the present entry has been committed to db
	commit    func() // commitEntry, bound once

	applied    atomic.Uint64
	membership atomic.Pointer[membership]
}

// load points the applier and the machine at a state.
func (a *applier) load(db *pebble.DB) (err error) {
	if a.at, err = readPosition(db); err != nil {
		return err
	}
	if a.at.index > 0 {
		if err := a.g.log.Anchor(a.at.index, a.at.term); err != nil {
			return err
		}
	}
	a.db, a.batch, a.commit = db, db.NewBatch(pebble.WithMaxRetainedSizeBytes(4<<20)), a.commitEntry
	a.applied.Store(a.at.index)
	a.membership.Store(a.at.membership)
	return a.machine.Load(db)
}

// ApplyBatch implements raft.BatchingFSM, which unlike raft.FSM is shown
// changes of membership whole.
func (a *applier) ApplyBatch(logs []*raft.Log) []any {
	replies := make([]any, len(logs))
	for i, l := range logs {
		replies[i] = a.Apply(l)
	}
	return replies
}

// Apply returns nil or the error for the proposer.
func (a *applier) Apply(l *raft.Log) any {
	a.at.index, a.at.term, a.committed = l.Index, l.Term, false
	var refusal error
	if l.Type == raft.LogConfiguration {
		a.applyMembership(l)
	} else {
		refusal = a.applyCommand(l)
	}
	if !a.committed {
		a.batch.Reset()
		a.commitEntry()
	}
	a.batch.Reset()
	a.g.truncator.grew(1, uint64(len(l.Data)))
	a.g.unflushed.Add(uint64(len(l.Data)))
	return refusal
}

func (a *applier) applyMembership(l *raft.Log) {
	a.at.membership = &membership{raft.DecodeConfiguration(l.Data), l.Index}
	a.check(a.at.membership.write(a.batch))
	a.commitEntry()
	a.membership.Store(a.at.membership)
}

func (a *applier) applyCommand(l *raft.Log) error {
	c, err := decodeCommand(l.Data)
	a.check(err)
	if c.term != Term(l.Term) {
		return errFenced
	}
	if c.kind == kindBarrier {
		return nil
	}
	a.at.time = c.after(a.at.time)
	return a.machine.Apply(Entry{Index: l.Index, Time: a.at.time, Data: c.data}, a.db, a.batch, a.commit)
}

func (a *applier) commitEntry() {
	a.check(a.at.writeApplied(a.batch))
	a.check(a.batch.Commit(pebble.NoSync))
	a.committed = true
	a.applied.Store(a.at.index)
}

func (a *applier) check(err error) {
	if err != nil {
		fatal(a.g.config.Logger, fmt.Errorf("%s cannot apply entry %d: %w", a.g.config.Name, a.at.index, err))
	}
}

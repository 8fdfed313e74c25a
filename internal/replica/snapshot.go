package replica

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

// snapshots is the raft.SnapshotStore. It stores nothing, as the state is its
// own snapshot. A leader sends a checkpoint of it, and a follower
//
//  1. unpacks that into a new folder and opens it,
//  2. has Raft accept it, which ends in applier.Restore,
//  3. records the folder's name in its log: the one step that a crash can tell,
//  4. anchors its log at the new state, as it also does at every start, and
//  5. deletes the old folder after its last reader.
type snapshots struct {
	g *Group

	sending  atomic.Int64
	lastSent atomic.Pointer[time.Time]

	receiving sync.Mutex
	staged    atomic.Pointer[Store] // whoever swaps it out owns it
}

// The ids of the only two snapshots.
const (
	presentID = "present"
	stagedID  = "staged"
)

// catchUpTime is how long after a transfer the log is kept for a follower that
// works through what was written meanwhile.
const catchUpTime = 5 * time.Minute

// neededFrom returns the first entry that must stay for a snapshot not to have
// been sent in vain.
func (s *snapshots) neededFrom() uint64 {
	if s.sending.Load() > 0 {
		return 0
	}
	needed := uint64(math.MaxUint64)
	if sent := s.lastSent.Load(); sent != nil && time.Since(*sent) < catchUpTime {
		for _, server := range s.g.servers() {
			if c := s.g.transport.Contact(server.Address); c.Reachable {
				needed = min(needed, c.Matched)
			}
		}
	}
	return needed
}

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	store, err := s.g.Acquire()
	if err != nil {
		return nil, err
	}
	defer store.Release()
	at, err := readPosition(store.DB)
	if err != nil || at.index == 0 {
		return nil, err
	}
	return []*raft.SnapshotMeta{at.snapshotMeta(presentID)}, nil
}

func (s *snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if id == stagedID {
		// Raft passes these on to Restore, and needs no position while it takes no snapshots.
		return &raft.SnapshotMeta{ID: id}, io.NopCloser(strings.NewReader("")), nil
	}
	g := s.g
	dir := g.path(checkpointPrefix + rand.Text())
	s.sending.Add(1)
	finish := func() error {
		s.lastSent.Store(new(time.Now()))
		s.sending.Add(-1)
		return g.config.FS.RemoveAll(dir)
	}
	at, err := s.checkpoint(dir)
	if err != nil {
		return nil, nil, errors.Join(err, finish())
	}
	g.config.Logger.Info("sending a snapshot to a member that is behind the log", "index", at.index)
	r, w := io.Pipe()
	var writer sync.WaitGroup
	writer.Go(func() { w.CloseWithError(writeArchive(w, g.config.FS, dir)) })
	return at.snapshotMeta(id), readCloser{r, sync.OnceValue(func() error {
		r.Close()
		writer.Wait()
		return finish()
	})}, nil
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }

// checkpoint links the state into dir and returns the position of that copy.
func (s *snapshots) checkpoint(dir string) (position, error) {
	store, err := s.g.Acquire()
	if err != nil {
		return position{}, err
	}
	defer store.Release()
	if err := store.flush(s.g.ctx); err != nil {
		return position{}, err
	}
	if err := store.DB.Checkpoint(dir); err != nil {
		return position{}, err
	}
	// Another flush may have come in between, so only the copy can tell.
	o := stateOptions(&s.g.config)
	o.ReadOnly = true
	db, err := pebble.Open(dir, o)
	if err != nil {
		return position{}, err
	}
	at, err := readPosition(db)
	return at, errors.Join(err, db.Close())
}

// receive is transport.Member's Receive.
func (s *snapshots) receive(index, term uint64, data io.Reader, install func() error) (needed bool, err error) {
	s.receiving.Lock()
	defer s.receiving.Unlock()
	g := s.g
	// Raft would install it regardless, and forget changes of membership after it.
	if has, err := g.log.Has(index, term); has || err != nil || index <= g.applier.applied.Load() {
		return false, err
	}
	dir := statePrefix + rand.Text()
	store, err := s.stage(dir, index, data)
	if err != nil {
		g.config.Logger.Warn("cannot receive a snapshot", "error", err)
		return true, errors.Join(err, g.config.FS.RemoveAll(g.path(dir)))
	}
	s.staged.Store(store)
	err = install()
	if refused := s.staged.Swap(nil); refused != nil {
		g.discard(refused)
	}
	return true, err
}

func (s *snapshots) stage(dir string, index uint64, data io.Reader) (*Store, error) {
	g := s.g
	if err := readArchive(data, g.config.FS, g.path(dir), g.space.local); err != nil {
		return nil, err
	}
	store, err := g.openStore(dir, true)
	if err != nil {
		return nil, err
	}
	at, err := readPosition(store.DB)
	if err == nil && at.index != index {
		err = fmt.Errorf("the snapshot at entry %d holds entry %d", index, at.index)
	}
	if err != nil {
		return nil, errors.Join(err, store.close())
	}
	return store, nil
}

// Create is called only for the staged snapshot, whose data Raft never sees.
func (s *snapshots) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return &stagedSink{}, nil
}

type stagedSink struct{ raft.DiscardSnapshotSink }

func (*stagedSink) ID() string { return stagedID }

// Restore makes the staged snapshot the state.
func (a *applier) Restore(io.ReadCloser) error {
	g := a.g
	store := g.snapshots.staged.Swap(nil)
	if store == nil {
		return errors.New("the snapshot was withdrawn")
	}
	a.check(g.log.Set(stateDirKey, []byte(store.dir)))
	old := g.store.Swap(store)
	a.check(a.load(store.DB))
	g.retiring.Go(func() { g.discard(old) })
	g.config.Logger.Info("installed a snapshot", "index", a.at.index)
	return nil
}

// Snapshot is never called: see truncator.
func (a *applier) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }

// discard deletes a state after its last reader.
func (g *Group) discard(s *Store) {
	if err := errors.Join(s.close(), g.config.FS.RemoveAll(g.path(s.dir))); err != nil {
		g.config.Logger.Error("cannot delete an unused state", "folder", s.dir, "error", err)
	}
}

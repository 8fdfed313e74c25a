package replica

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/replica/raftlog"
)

// A member's directory holds its log and, under the name that the log
// records, its state. Any other folder with one of these prefixes is left over
// from a snapshot that was being sent, received or replaced.
const (
	logDir           = "log"
	statePrefix      = "state-"
	checkpointPrefix = "checkpoint-"
)

var stateDirKey = []byte("StateDir")

// Store is a member's state, pinned open. Only the group writes to it.
type Store struct {
	DB *pebble.DB

	dir    string
	pins   atomic.Int64 // one is the group's, for as long as this is its state
	unused chan struct{}
}

// Acquire pins the present state. If a snapshot replaces it, it stays readable
// until it is released. Close waits for that too.
func (g *Group) Acquire() (*Store, error) {
	for {
		s := g.store.Load()
		if s == nil {
			return nil, g.errClosed
		}
		if n := s.pins.Load(); n > 0 && s.pins.CompareAndSwap(n, n+1) {
			return s, nil
		}
	}
}

// Release unpins the state. Its iterators and snapshots must be closed first.
func (s *Store) Release() {
	if s.pins.Add(-1) == 0 {
		close(s.unused)
	}
}

// close drops the group's pin and closes the database after its last reader.
func (s *Store) close() error {
	s.Release()
	<-s.unused
	return s.DB.Close()
}

// flush makes all that has been applied durable. On a full disk Pebble retries
// without end, hence the context.
func (s *Store) flush(ctx context.Context) error {
	flushed, err := s.DB.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *Group) path(name string) string { return g.config.FS.PathJoin(g.config.Dir, name) }

func (g *Group) openStore(dir string, mustExist bool) (*Store, error) {
	o := stateOptions(&g.config)
	o.ErrorIfNotExists = mustExist
	o.EventListener = &pebble.EventListener{
		FlushEnd:      func(pebble.FlushInfo) { g.tablesWritten.Add(1) },
		CompactionEnd: func(pebble.CompactionInfo) { g.tablesWritten.Add(1) },
	}
	db, err := pebble.Open(g.path(dir), o)
	if err != nil {
		return nil, err
	}
	s := &Store{DB: db, dir: dir, unused: make(chan struct{})}
	s.pins.Store(1)
	return s, nil
}

// recoverStore opens the state that the log names, or creates the first.
func (g *Group) recoverStore() (*Store, error) {
	const firstDir = statePrefix + "0"
	dir, err := g.log.Get(stateDirKey)
	if errors.Is(err, raftlog.ErrNotFound) {
		return g.createStore(firstDir)
	}
	if err != nil {
		return nil, err
	}
	s, err := g.openStore(string(dir), true)
	if err != nil {
		return nil, fmt.Errorf("its log is there but its state cannot be opened: %w", err)
	}
	leftovers, err := g.foldersBeside(s.dir)
	for _, name := range leftovers {
		err = errors.Join(err, g.config.FS.RemoveAll(g.path(name)))
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (g *Group) createStore(dir string) (*Store, error) {
	errNoLog := errors.New("its state is there but its log is lost; restore the whole directory, or empty it to copy from the other members")
	others, err := g.foldersBeside(dir)
	if err != nil {
		return nil, err
	}
	if len(others) > 0 {
		return nil, errNoLog
	}
	s, err := g.openStore(dir, false)
	if err != nil {
		return nil, err
	}
	at, err := readPosition(s.DB)
	if err == nil && at.index > 0 {
		err = errNoLog
	}
	if err == nil {
		err = g.log.Set(stateDirKey, []byte(dir))
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// foldersBeside lists the states and checkpoints other than dir.
func (g *Group) foldersBeside(dir string) ([]string, error) {
	names, err := g.config.FS.List(g.config.Dir)
	var others []string
	for _, name := range names {
		if name != dir && (strings.HasPrefix(name, statePrefix) || strings.HasPrefix(name, checkpointPrefix)) {
			others = append(others, name)
		}
	}
	return others, err
}

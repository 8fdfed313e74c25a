// Package datadir owns a server's data directory: the lock that keeps a second
// process out, and the record of the directory's format and owner.
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tranchedb/tranche/internal/dberr"
)

// Format is the version of everything kept in a data directory.
const Format = 1

const (
	recordFile = "tranche.json"
	draftFile  = recordFile + ".tmp"
	lockFile   = "tranche.lock"
)

// Owner is the server whose data a directory holds.
type Owner struct {
	Cluster string `json:"cluster,omitempty"` // empty until the server joins one
	Role    string `json:"role"`
	Name    string `json:"name,omitempty"`
}

func (o Owner) server() string { return strings.TrimSpace(o.Role + " " + o.Name) }

type record struct {
	Format int `json:"format"`
	Owner
}

// Dir is a locked data directory. It is safe for concurrent use.
type Dir struct {
	path string
	lock io.Closer

	mu    sync.Mutex
	owner Owner
}

// Open locks the directory at path for the given server. It claims a missing
// or empty directory, and refuses one that holds anything else than that
// server's data in this version's format.
func Open(path, role, name string) (*Dir, error) {
	d := &Dir{path: path, owner: Owner{Role: role, Name: name}}
	if err := d.open(); err != nil {
		return nil, fmt.Errorf("data directory %s: %w", path, err)
	}
	return d, nil
}

func (d *Dir) open() (err error) {
	if d.path == "" {
		return errors.New("the path is empty")
	}
	if err := makeDir(d.path); err != nil {
		return err
	}
	// This comes first so that not even a lock is left in a stranger's folder.
	if err := d.refuseForeign(); err != nil {
		return err
	}
	// A lock is known within the process by its name, so the name must be unique.
	resolved, err := filepath.EvalSymlinks(d.Path("."))
	if err != nil {
		return err
	}
	if resolved, err = filepath.Abs(resolved); err != nil {
		return err
	}
	if d.lock, err = vfs.Default.Lock(filepath.Join(resolved, lockFile)); err != nil {
		if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
			return err
		}
		return fmt.Errorf("it is in use by another Tranche server; stop that one or choose another directory (%w)", err)
	}
	if err := d.checkOrClaim(); err != nil {
		return errors.Join(err, d.lock.Close())
	}
	return nil
}

func (d *Dir) refuseForeign() error {
	names, err := vfs.Default.List(d.path)
	if err != nil || slices.Contains(names, recordFile) {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if name != lockFile && name != draftFile && name != "lost+found" {
			return fmt.Errorf("it holds %q but no %s, so it is not Tranche's; choose an empty directory", name, recordFile)
		}
	}
	return nil
}

func (d *Dir) checkOrClaim() error {
	text, err := os.ReadFile(d.Path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return d.write(d.owner)
	}
	if err != nil {
		return err
	}
	var found record
	err = json.Unmarshal(text, &found)
	switch {
	case found.Format > Format:
		return fmt.Errorf("it has format %d and this version reads format %d; run a newer Tranche", found.Format, Format)
	case err != nil || found.Format != Format:
		return fmt.Errorf("its %s is damaged or of an unknown format", recordFile)
	case found.Role != d.owner.Role || found.Name != d.owner.Name:
		return fmt.Errorf("it belongs to %s, not %s; choose another directory", found.server(), d.owner.server())
	}
	d.owner = found.Owner
	return nil
}

// write replaces the record atomically and durably.
func (d *Dir) write(o Owner) error {
	text, err := json.MarshalIndent(record{Format: Format, Owner: o}, "", "  ")
	if err != nil {
		return err
	}
	f, err := os.Create(d.Path(draftFile))
	if err != nil {
		return err
	}
	_, err = f.Write(append(text, '\n'))
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(d.Path(draftFile), d.Path(recordFile)); err != nil {
		return err
	}
	return SyncDir(vfs.Default, d.path)
}

// makeDir is os.MkdirAll, made to survive a power loss.
func makeDir(path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return SyncDir(vfs.Default, parent)
}

// SyncDir makes the names in a directory durable.
func SyncDir(fsys vfs.FS, path string) error {
	dir, err := fsys.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Owner returns the server that the directory belongs to.
func (d *Dir) Owner() Owner {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.owner
}

// Path returns the path of a file or folder in the directory.
func (d *Dir) Path(sub string) string { return filepath.Join(d.path, sub) }

// Join durably records the cluster that the data belongs to. Joining the same
// cluster again does nothing, and any other is refused.
func (d *Dir) Join(cluster string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case cluster == "":
		return dberr.New(dberr.BadValue, "%s cannot join a cluster that has no id", d.owner.server())
	case d.owner.Cluster == cluster:
		return nil
	case d.owner.Cluster != "":
		return dberr.New(dberr.IllegalOperation, "%s belongs to cluster %s and cannot join cluster %s; start it on an empty directory",
			d.owner.server(), d.owner.Cluster, cluster)
	}
	joined := d.owner
	joined.Cluster = cluster
	if err := d.write(joined); err != nil {
		return fmt.Errorf("data directory %s: %w", d.path, err)
	}
	d.owner = joined
	return nil
}

// Close unlocks the directory.
func (d *Dir) Close() error { return d.lock.Close() }

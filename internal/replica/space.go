package replica

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"github.com/tranchedb/tranche/internal/dberr"
)

// Pebble cannot survive a full disk, so writes are refused while less than a
// reserve is free, which leaves room for deletes and compactions. Should the
// disk fill all the same, deleting the ballast file buys a little more.
const (
	maxReserve    = 1 << 30   // or a tenth of a small disk
	maxBallast    = 128 << 20 // or a fiftieth
	ballastFile   = "ballast"
	spaceInterval = 250 * time.Millisecond
)

// CheckSpace returns an OutOfDiskSpace error while this member's disk is nearly
// full or, on a leader, while no majority has room. It costs two atomic loads.
// Propose does not call it, since only the caller knows which writes add data.
func (g *Group) CheckSpace() error {
	if err := g.space.elsewhere.Load(); err != nil {
		return *err
	}
	return g.space.local()
}

// spaceMonitor watches the disk that holds a member's directory.
type spaceMonitor struct {
	fs        vfs.FS
	dir, name string
	logger    *slog.Logger
	shortage  atomic.Pointer[error]
	elsewhere atomic.Pointer[error] // the shortage of other members
	ballasted atomic.Bool
}

func (m *spaceMonitor) local() error {
	if err := m.shortage.Load(); err != nil {
		return *err
	}
	return nil
}

// measure updates the shortage and returns the size of ballast there is room for.
func (m *spaceMonitor) measure() (ballast int64) {
	usage, err := m.fs.GetDiskUsage(m.dir)
	if err != nil {
		return 0 // not every file system can tell
	}
	reserve := min(maxReserve, usage.TotalBytes/10)
	if usage.AvailBytes < reserve {
		err := dberr.New(dberr.OutOfDiskSpace, "%s is nearly out of disk space: %s free, and writes need %s; free some space or delete data",
			m.name, humanize.IBytes(usage.AvailBytes), humanize.IBytes(reserve))
		if m.shortage.Swap(&err) == nil {
			m.logger.Warn("refusing writes", "error", err)
		}
		return 0
	}
	if m.shortage.Swap(nil) != nil {
		m.logger.Info("disk space has returned; accepting writes")
	}
	if size := min(maxBallast, usage.TotalBytes/50); usage.AvailBytes > reserve+2*size {
		return int64(size)
	}
	return 0
}

func (m *spaceMonitor) run(ctx context.Context) {
	for sleep(ctx, spaceInterval) {
		if size := m.measure(); size > 0 && !m.ballasted.Swap(true) {
			if err := m.makeBallast(size); err != nil {
				m.logger.Warn("cannot make the ballast file", "error", err)
			}
		}
	}
}

func (m *spaceMonitor) makeBallast(size int64) error {
	path := m.fs.PathJoin(m.dir, ballastFile)
	if info, err := m.fs.Stat(path); err == nil && info.Size() == size {
		return nil
	}
	f, err := m.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err = f.Preallocate(0, size); err == nil {
		_, err = f.WriteAt([]byte{0}, size-1) // preallocation leaves the length at zero
	}
	return errors.Join(err, f.Close())
}

func (m *spaceMonitor) dropBallast() {
	if m.fs.Remove(m.fs.PathJoin(m.dir, ballastFile)) == nil {
		m.logger.Error("the disk is full; deleted the ballast file")
	}
	m.ballasted.Store(false)
	m.measure()
}

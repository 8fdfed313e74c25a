package replica

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
)

// Config describes one member of a group.
type Config struct {
	// Name is the same on all members, and messages use it as it is: "shard s2".
	Name string
	// Dir is a directory for this member alone, on FS or, if that is nil, on disk.
	Dir string
	FS  vfs.FS

	// Address is where the other members reach Server.
	Address string
	// Peers lists all members of a new group, this one included. Without any,
	// the new group has one member. Join makes a new member found no group but
	// wait for AddMember. Neither matters once the member is in a group, but
	// one whose disk was lost needs either, or it founds a group of its own.
	Peers []string
	Join  bool

	// These tune the state's database. Zero values are defaults.
	Cache        *pebble.Cache
	MemTableSize uint64
	BlockSize    int
	// Regions returns sorted keys that no table reaches across. Otherwise a table that holds
	// a record and the newest documents overlaps all older ones, and compacting it rewrites them.
	Regions func() [][]byte

	// Open registers the Raft service on Server, which the caller serves
	// afterwards. Dial returns a new connection, which the group closes. A
	// group that will never have a second member needs neither.
	Server *grpc.Server
	Dial   func(address string) (*grpc.ClientConn, error)

	Logger *slog.Logger

	tuning tuning
}

// tuning holds what only tests change.
type tuning struct {
	// timeout is the silence after which followers hold an election, and after
	// which a leader steps down. Heartbeats are five to ten times as frequent.
	timeout time.Duration
	// The log is truncated after every span of this many bytes or entries.
	spanBytes, spanEntries uint64
}

// complete checks c and fills in its defaults.
func (c *Config) complete() error {
	if c.FS == nil {
		c.FS = vfs.Default
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.tuning = tuning{
		timeout:     cmp.Or(c.tuning.timeout, 700*time.Millisecond),
		spanBytes:   cmp.Or(c.tuning.spanBytes, min(max(2*cmp.Or(c.MemTableSize, defaultMemTableSize), 32<<20), 64<<20)), // a span may be cached whole
		spanEntries: cmp.Or(c.tuning.spanEntries, 100_000),
	}
	listed := len(c.Peers)
	c.Peers = slices.Compact(slices.Sorted(slices.Values(c.Peers)))
	switch {
	case len(c.Peers) != listed || slices.Contains(c.Peers, ""):
		return fmt.Errorf("the peers of %s include an empty or repeated address", c.Name)
	case listed > 0 && !slices.Contains(c.Peers, c.Address):
		return fmt.Errorf("the peers of %s do not include this member's own address, %s", c.Name, c.Address)
	case listed > maxMembers:
		return fmt.Errorf("%s has %d peers, over the limit of %d", c.Name, listed, maxMembers)
	case (listed > 1 || c.Join) && (c.Server == nil || c.Dial == nil):
		return fmt.Errorf("%s has other members but no means to reach them", c.Name)
	}
	return nil
}

func (c *Config) raftConfig(id raft.ServerID) *raft.Config {
	return &raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            id,
		HeartbeatTimeout:   c.tuning.timeout,
		ElectionTimeout:    c.tuning.timeout,
		LeaderLeaseTimeout: c.tuning.timeout,
		CommitTimeout:      40 * time.Millisecond,
		MaxAppendEntries:   128,
		BatchApplyCh:       true,
		// The state is its own snapshot, and the truncator shortens the log.
		NoSnapshotRestoreOnStart: true,
		SnapshotInterval:         24 * time.Hour,
		SnapshotThreshold:        math.MaxUint64,
		TrailingLogs:             math.MaxUint64,
		NoLegacyTelemetry:        true,
		Logger:                   raftLogger(c.Logger),
	}
}

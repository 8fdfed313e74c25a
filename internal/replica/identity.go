package replica

import (
	"crypto/rand"
	"errors"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/tranchedb/tranche/internal/replica/raftlog"
)

var (
	memberKey = []byte("Member")
	groupKey  = []byte("Group")
	termKey   = []byte("CurrentTerm") // Raft's
)

// identity says who a disk is. Raft is safe only if no voter forgets a vote or
// an entry, so a member is not an address but a disk:
//
//  1. A member's id is drawn at random when its log is created, is stored in
//     that log, and is lost with it. Memberships list ids, and a member answers
//     only what is addressed to its own. A server that returns with an empty
//     disk is therefore a stranger, whose answers count towards no quorum until
//     a leader has added it and brought it up to date.
//  2. A member belongs to one group for life: the one it founds, or the first
//     that addresses it by id. It records that before it votes or stores an
//     entry, and refuses all other groups.
//  3. A group is founded only when every one of its peers belongs to none. A
//     majority would not do: two emptied members could outvote the last copy.
type identity struct {
	log    *raftlog.Log
	member raft.ServerID

	mu    sync.Mutex
	group string // the founder's id; empty until this member belongs to a group
}

func loadIdentity(log *raftlog.Log) (*identity, error) {
	member, err := log.Get(memberKey)
	if errors.Is(err, raftlog.ErrNotFound) {
		member = []byte(rand.Text())
		err = log.Set(memberKey, member)
	}
	if err != nil {
		return nil, err
	}
	group, err := log.Get(groupKey)
	if err != nil && !errors.Is(err, raftlog.ErrNotFound) {
		return nil, err
	}
	id := &identity{log: log, member: raft.ServerID(member), group: string(group)}
	if _, last := log.Bounds(); last == 0 && id.group == string(member) {
		// A crash cut the founding short, before any other member heard of it.
		id.group = ""
		if err := log.SetUint64(termKey, 0); err != nil {
			return nil, err
		}
		return id, log.Set(groupKey, nil)
	}
	return id, nil
}

func (id *identity) groupID() string {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.group
}

// enter makes the member one of group, unless it belongs to another.
func (id *identity) enter(group string) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.group == "" {
		if err := id.log.Set(groupKey, []byte(group)); err != nil {
			return err
		}
		id.group = group
	}
	if id.group != group {
		return errors.New("this member belongs to another group")
	}
	return nil
}

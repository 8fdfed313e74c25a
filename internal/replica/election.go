package replica

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// checkTimeout makes a follower check now whether its leader has been silent
// for too long. Raft offers no way but to shorten the timeout, so the timeout
// is lengthened by a nanosecond first.
func (g *Group) checkTimeout() {
	c := g.raft.ReloadableConfig()
	for _, timeout := range []time.Duration{g.config.tuning.timeout + 1, g.config.tuning.timeout} {
		c.HeartbeatTimeout, c.ElectionTimeout = timeout, timeout
		if err := g.raft.ReloadConfig(c); err != nil {
			g.config.Logger.Error("cannot hasten the election", "error", err)
		}
	}
}

// watchLeader starts an election soon after the timeout. Left to itself, Raft
// looks so seldom that it takes up to three timeouts to miss a leader. The
// random interval keeps followers from standing at once.
func (g *Group) watchLeader() {
	timeout := g.config.tuning.timeout
	for sleep(g.ctx, timeout/10+rand.N(timeout/5)) {
		leader, _ := g.raft.LeaderWithID()
		if leader != "" && g.raft.State() == raft.Follower && time.Since(g.raft.LastContact()) > timeout {
			g.checkTimeout()
		}
	}
}

// handOver passes leadership to the reachable voter that is furthest along.
// Raft's own choice may be a dead one.
func (g *Group) handOver() error {
	heirs := slices.DeleteFunc(g.voters(), func(s raft.Server) bool { return !g.transport.Contact(s.Address).Reachable })
	slices.SortFunc(heirs, func(a, b raft.Server) int {
		return cmp.Compare(g.transport.Contact(b.Address).Matched, g.transport.Contact(a.Address).Matched)
	})
	err := errors.New("no other voting member is reachable")
	for _, heir := range heirs {
		if err = g.raft.LeadershipTransferToServer(heir.ID, heir.Address).Error(); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	// The heir may yet need this member's vote.
	for deadline := time.Now().Add(g.config.tuning.timeout); g.leaderAddress() == "" && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	return nil
}

package replica

import (
	"errors"
	"fmt"
)

// ErrUnknownOutcome reports a proposal that was in the log when its proposer
// stopped leading. The next leader may or may not apply it.
var ErrUnknownOutcome = errors.New("the leader changed before the write was confirmed, so it may or may not have been applied")

// NotLeaderError reports that a request had no effect, because this member
// does not lead, or no longer leads in the request's term.
type NotLeaderError struct {
	Group  string
	Leader string // the leader's address, or empty if none is known
	// Reachable counts the voting Members that this one is in touch with,
	// itself included. Members is zero while it waits to be added to a group.
	Reachable, Members int
}

func (e *NotLeaderError) Error() string {
	switch {
	case e.Leader != "":
		return fmt.Sprintf("%s is now led by %s", e.Group, e.Leader)
	case e.Members == 0:
		return fmt.Sprintf("this member of %s is empty and waits for its peers to start or to add it", e.Group)
	}
	return fmt.Sprintf("%s has no leader: %d of %d members reachable", e.Group, e.Reachable, e.Members)
}

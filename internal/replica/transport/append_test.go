package transport

import (
	"fmt"
	"testing"

	"github.com/hashicorp/raft"
)

func TestAppendRequestsAreCutByBytes(t *testing.T) {
	const mib = 1 << 20
	data := make([]byte, 9*mib)
	for _, c := range []struct {
		sizes []int
		want  string // previous index/term + entries, and commit index
	}{
		{nil, "[10/1+0 c10]"},
		{[]int{1, 1, 1, 1, 1}, "[10/1+5 c13]"},
		{[]int{2 * mib, 2 * mib, 1}, "[10/1+2 c12 12/3+1 c13]"},
		{[]int{1, 9 * mib, 9 * mib, 1}, "[10/1+1 c11 11/2+1 c12 12/3+1 c13 13/4+1 c13]"},
	} {
		args := &raft.AppendEntriesRequest{Term: 9, PrevLogEntry: 10, PrevLogTerm: 1, LeaderCommitIndex: 13}
		for i, size := range c.sizes {
			args.Entries = append(args.Entries, &raft.Log{Index: uint64(11 + i), Term: uint64(2 + i), Data: data[:size]})
		}
		var got []string
		var received []*raft.Log
		for _, r := range appendRequests(args) {
			got = append(got, fmt.Sprintf("%d/%d+%d c%d", r.LogIndex, r.LogTerm, len(r.Entries), r.CommitIndex))
			received = append(received, r.raftAppend(raft.RPCHeader{}).Entries...)
		}
		if fmt.Sprint(got) != c.want {
			t.Fatalf("sizes %v: got %v, want %s", c.sizes, got, c.want)
		}
		for i, sent := range args.Entries {
			if e := received[i]; e.Index != sent.Index || e.Term != sent.Term || len(e.Data) != len(sent.Data) {
				t.Errorf("sizes %v: entry %d arrived changed", c.sizes, sent.Index)
			}
		}
	}
}

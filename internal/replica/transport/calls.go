package transport

import (
	"context"

	"github.com/hashicorp/raft"
)

// Identify asks whoever listens at an address who they are.
func (t *Transport) Identify(ctx context.Context, hostPort string) (*Identity, error) {
	conn, err := t.dial(hostPort)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	return NewRaftClient(conn).Identify(ctx, &IdentifyRequest{})
}

// Probe returns the term that a peer was in at some moment during the call.
func (t *Transport) Probe(target raft.ServerAddress) (uint64, error) {
	reply, err := t.peer(target).call(&Request{Kind: Request_PROBE})
	return reply.GetTerm(), err
}

// RequestPreVote implements raft.WithPreVote. A member refuses until it too has
// missed its leader, which is usually moments away, so a refusal is retried
// rather than left to cost a whole election timeout.
func (t *Transport) RequestPreVote(_ raft.ServerID, target raft.ServerAddress, args *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	const attempts = 3
	request := &Request{Kind: Request_PRE_VOTE, Term: args.Term, LogIndex: args.LastLogIndex, LogTerm: args.LastLogTerm}
	for attempt := 1; ; attempt++ {
		reply, err := t.peer(target).call(request)
		if err != nil {
			return err
		}
		resp.Term, resp.Granted = reply.Term, reply.Ok
		if reply.Ok || reply.Term > args.Term || attempt == attempts || !t.pause(t.config.Timeout/4) {
			return nil
		}
	}
}

// RequestVote implements raft.Transport.
func (t *Transport) RequestVote(_ raft.ServerID, target raft.ServerAddress, args *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	reply, err := t.peer(target).call(&Request{
		Kind: Request_VOTE, Term: args.Term, LogIndex: args.LastLogIndex, LogTerm: args.LastLogTerm, HandOver: args.LeadershipTransfer,
	})
	resp.Term, resp.Granted = reply.GetTerm(), reply.GetOk()
	return err
}

// TimeoutNow implements raft.Transport.
func (t *Transport) TimeoutNow(_ raft.ServerID, target raft.ServerAddress, _ *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	p := t.peer(target)
	_, term := t.config.Member.State()
	_, err := p.call(&Request{Kind: Request_TIMEOUT_NOW, Term: term})
	return err
}

package transport

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// maxAppendBytes bounds the entries of one message, unless it has only one.
// Raft bounds only their number.
const maxAppendBytes = 4 << 20

// appendRequests cuts Raft's request into messages.
func appendRequests(args *raft.AppendEntriesRequest) []*Request {
	entries := make([]Entry, len(args.Entries))
	var requests []*Request
	index, term := args.PrevLogEntry, args.PrevLogTerm
	for next := 0; next < len(entries) || requests == nil; {
		r := &Request{Kind: Request_APPEND, Term: args.Term, LogIndex: index, LogTerm: term, Entries: make([]*Entry, 0, len(entries)-next)}
		for size := 0; next < len(entries); next++ {
			l := args.Entries[next]
			if size += len(l.Data); size > maxAppendBytes && len(r.Entries) > 0 {
				break
			}
			e := &entries[next]
			e.Term, e.Type, e.Data = l.Term, uint32(l.Type), l.Data
			r.Entries = append(r.Entries, e)
			index, term = l.Index, l.Term
		}
		// A follower commits up to the end of its own log, which beyond this
		// message may be stale.
		r.CommitIndex = min(args.LeaderCommitIndex, index)
		requests = append(requests, r)
	}
	return requests
}

func (r *Request) raftAppend(from raft.RPCHeader) *raft.AppendEntriesRequest {
	logs := make([]*raft.Log, len(r.Entries))
	for i, e := range r.Entries {
		logs[i] = &raft.Log{Index: r.LogIndex + 1 + uint64(i), Term: e.Term, Type: raft.LogType(e.Type), Data: e.Data}
	}
	return &raft.AppendEntriesRequest{
		RPCHeader: from, Term: r.Term, PrevLogEntry: r.LogIndex, PrevLogTerm: r.LogTerm, Entries: logs, LeaderCommitIndex: r.CommitIndex,
	}
}

func (r *Reply) raftAppend() raft.AppendEntriesResponse {
	return raft.AppendEntriesResponse{Term: r.Term, Success: r.Ok, LastLog: r.LastIndex, NoRetryBackoff: r.NoRetryBackoff}
}

// appended passes on the reply to a request, and reports whether it succeeded.
func (p *peer) appended(request *Request, reply *Reply, resp *raft.AppendEntriesResponse) bool {
	*resp = reply.raftAppend()
	if reply.Ok {
		p.matched(request.LogIndex + uint64(len(request.Entries)))
	}
	return reply.Ok
}

// AppendEntries implements raft.Transport.
func (t *Transport) AppendEntries(_ raft.ServerID, target raft.ServerAddress, args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	p := t.peer(target)
	if args.PrevLogEntry == 0 && len(args.Entries) == 0 && args.LeaderCommitIndex == 0 {
		return p.heartbeat(args.Term, resp)
	}
	for _, request := range appendRequests(args) {
		reply, err := p.call(request)
		if err != nil {
			args.Entries = nil // the wait may be long
			p.awaitReturn(args.Term)
			return err
		}
		if !p.appended(request, reply, resp) {
			break
		}
	}
	return nil
}

func (p *peer) heartbeat(term uint64, resp *raft.AppendEntriesResponse) error {
	// After stepping down, Raft goes on beating for as long as an append to the
	// peer is stuck, which would keep the peer from voting.
	if state, now := p.t.config.Member.State(); state != raft.Leader || now != term {
		return raft.ErrNotLeader
	}
	reply, err := p.call(&Request{Kind: Request_HEARTBEAT, Term: term})
	if err == nil {
		*resp = reply.raftAppend()
	}
	return err
}

// pipeline sends requests without waiting for replies. Only two are in flight:
// a follower syncs each one, so under load few and large ones are faster.
type pipeline struct {
	peer    *peer
	stream  *stream
	sent    chan *pipelined
	replied chan raft.AppendFuture
	done    chan struct{}
}

// pipelined is a raft.AppendFuture.
type pipelined struct {
	start    time.Time
	args     *raft.AppendEntriesRequest
	resp     *raft.AppendEntriesResponse
	requests []*Request
	err      error
	done     chan struct{}
}

func (f *pipelined) Start() time.Time                      { return f.start }
func (f *pipelined) Request() *raft.AppendEntriesRequest   { return f.args }
func (f *pipelined) Response() *raft.AppendEntriesResponse { return f.resp }
func (f *pipelined) Error() error                          { <-f.done; return f.err }

// AppendEntriesPipeline implements raft.Transport.
func (t *Transport) AppendEntriesPipeline(_ raft.ServerID, target raft.ServerAddress) (raft.AppendPipeline, error) {
	p := t.peer(target)
	s, err := p.open(&p.entries)
	if err != nil {
		return nil, err
	}
	pl := &pipeline{peer: p, stream: s, sent: make(chan *pipelined, 1), replied: make(chan raft.AppendFuture, 1), done: make(chan struct{})}
	if err := t.spawn(pl.receive); err != nil {
		s.cancel()
		return nil, err
	}
	return pl, nil
}

func (pl *pipeline) AppendEntries(args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	f := &pipelined{start: time.Now(), args: args, resp: resp, requests: appendRequests(args), done: make(chan struct{})}
	// Queued first, so that the receiver's deadline covers the sending too.
	select {
	case pl.sent <- f:
	case <-pl.done:
		return nil, raft.ErrPipelineShutdown
	}
	for _, request := range f.requests {
		if err := pl.stream.Send(request); err != nil {
			return nil, err
		}
	}
	return f, nil
}

var errRejected = errors.New("the follower rejected the entries")

// receive runs until the first failure. Raft then stops reading replies, so
// going on would leave it blocked in AppendEntries.
func (pl *pipeline) receive() {
	defer close(pl.done)
	defer pl.stream.cancel()
	deadline := time.AfterFunc(appendTimeout, pl.stream.cancel)
	defer deadline.Stop()
	ended := pl.stream.Context().Done()
	for {
		var f *pipelined
		select {
		case f = <-pl.sent:
		case <-ended:
			return
		}
		f.err = pl.awaitReplies(f, deadline)
		close(f.done)
		if f.err != nil && !errors.Is(f.err, errRejected) {
			return // Raft would take any reply as contact with the peer
		}
		select {
		case pl.replied <- f:
		case <-ended:
			return
		}
		if f.err != nil {
			return
		}
	}
}

func (pl *pipeline) awaitReplies(f *pipelined, deadline *time.Timer) error {
	for _, request := range f.requests {
		deadline.Reset(appendTimeout)
		reply, err := pl.stream.Recv()
		if err != nil {
			return err
		}
		pl.peer.answered(reply)
		if !pl.peer.appended(request, reply, f.resp) {
			return errRejected
		}
	}
	return nil
}

func (pl *pipeline) Consumer() <-chan raft.AppendFuture { return pl.replied }

func (pl *pipeline) Close() error {
	pl.stream.cancel()
	<-pl.done
	return nil
}

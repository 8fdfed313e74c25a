package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	snapshotPartSize = 1 << 20
	// A transfer holds up truncation, so it is given up when the peer stops
	// answering heartbeats or stops taking data. Loading it counts as the latter.
	snapshotSilence = 10 * time.Second
	snapshotStall   = 10 * time.Minute
)

// InstallSnapshot implements raft.Transport. It sends data to its end, whatever
// args.Size says, and on failure it closes data early if that is an io.Closer.
func (t *Transport) InstallSnapshot(_ raft.ServerID, target raft.ServerAddress, args *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	p := t.peer(target)
	reply, err := p.sendSnapshot(args, data)
	if err != nil {
		if closer, ok := data.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
		p.awaitReturn(args.Term)
		return err
	}
	resp.Term, resp.Success = reply.Term, reply.Ok
	if reply.Ok {
		p.matched(args.LastLogIndex)
	}
	return nil
}

func (p *peer) sendSnapshot(args *raft.InstallSnapshotRequest, data io.Reader) (*Reply, error) {
	id, hostPort := Split(p.address)
	conn, err := p.t.dial(hostPort)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := p.streamContext()
	defer cancel()

	start := time.Now()
	var lastSent atomic.Int64 // since start
	if err := p.t.spawn(func() {
		defer cancel()
		for ctx.Err() == nil && p.t.config.Member.Replicates(args.Term, id) &&
			min(time.Since(start), time.Since(p.lastHeard())) < snapshotSilence &&
			time.Since(start)-time.Duration(lastSent.Load()) < snapshotStall {
			p.t.pause(p.t.config.Timeout / 5)
		}
	}); err != nil {
		return nil, err
	}

	stream, err := NewRaftClient(conn).Install(ctx)
	if err != nil {
		return nil, err
	}
	err = stream.Send(&SnapshotPart{
		Term: args.Term, LogIndex: args.LastLogIndex, LogTerm: args.LastLogTerm,
		Membership: args.Configuration, MembershipIndex: args.ConfigurationIndex,
	})
	for err == nil {
		var part bytes.Buffer
		part.Grow(snapshotPartSize + bytes.MinRead)
		// Returning cancels the stream, so the peer never takes a part for the whole.
		if _, err := part.ReadFrom(io.LimitReader(data, snapshotPartSize)); err != nil {
			return nil, err
		}
		if part.Len() == 0 {
			break
		}
		err = stream.Send(&SnapshotPart{Data: part.Bytes()})
		lastSent.Store(int64(time.Since(start)))
	}
	if err != nil && !errors.Is(err, io.EOF) { // io.EOF: the peer has replied early
		return nil, err
	}
	return stream.CloseAndRecv()
}

func (s service) Install(stream Raft_InstallServer) error {
	t := s.t
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	return t.serve(ctx, func(c *caller) error {
		head, err := stream.Recv()
		if err != nil {
			return err
		}
		_, term := t.config.Member.State()
		reply := &Reply{Term: term}
		if head.Term < term {
			return stream.SendAndClose(reply)
		}
		// An earlier transfer may hang on a sender that is gone.
		t.mu.Lock()
		t.stopReceiving()
		t.stopReceiving = cancel
		t.mu.Unlock()

		// The data goes past Raft, whose main loop would do nothing else meanwhile.
		needed, err := t.config.Member.Receive(head.LogIndex, head.LogTerm, &partReader{stream: stream}, func() (err error) {
			reply, err = c.deliver(raft.RPC{Reader: bytes.NewReader(nil), Command: &raft.InstallSnapshotRequest{
				RPCHeader: c.header, SnapshotVersion: raft.SnapshotVersionMax,
				Term: head.Term, LastLogIndex: head.LogIndex, LastLogTerm: head.LogTerm,
				Configuration: head.Membership, ConfigurationIndex: head.MembershipIndex,
			}})
			return err
		})
		if err != nil {
			return err
		}
		reply.Ok = reply.Ok || !needed
		return stream.SendAndClose(reply)
	})
}

// partReader reads the data of a snapshot's parts.
type partReader struct {
	stream Raft_InstallServer
	rest   []byte
}

func (r *partReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		part, err := r.stream.Recv()
		if err != nil {
			return 0, err
		}
		r.rest = part.Data
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

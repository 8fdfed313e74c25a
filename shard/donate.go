package shard

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// A donation is the donor's side of a move. Its invariant: every document and
// retry record of the ranges is either in the snapshot of the first round, or
// was noted by the watcher, which started before that snapshot. The watcher
// lives in this leader's memory, so the freeze is fenced by the term in which
// it started.
type donation struct {
	server  *Server
	stream  rpc.Shard_DonateServer
	term    replica.Term
	move    uint64
	watcher *watcher
	pending *rpc.Donation
}

// Donate implements rpc.ShardServer.
func (s *Server) Donate(stream rpc.Shard_DonateServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	d := &donation{server: s, stream: stream, move: request.Move.GetId(), pending: &rpc.Donation{}}
	if d.term, err = s.member.Lead(stream.Context()); err != nil {
		return err
	}
	d.watcher = s.machine.watchers.add(request.Move.GetCollection(), request.Move.Ranges())
	defer s.machine.watchers.remove(d.watcher)
	for first := true; ; first = false {
		if err := d.round(stream.Context(), first, request.Last); err != nil || request.Last {
			return err
		}
		if request, err = stream.Recv(); err != nil {
			return err
		}
	}
}

func (d *donation) round(ctx context.Context, first, last bool) error {
	id, ranges := d.watcher.collection, d.watcher.ranges
	if last {
		freeze := &stored.Transfer{Move: d.move, State: stored.Transfer_FROZEN, Ranges: rpc.RangesOf(ranges)}
		if err := d.server.member.Propose(d.term, &stored.Entry{Collection: id, Command: &stored.Entry_Seal{Seal: freeze}}); err != nil {
			return err
		}
	}
	keys, sessions, err := d.server.machine.watchers.take(d.watcher)
	if err != nil {
		return err
	}
	v, err := d.server.definedView(ctx, id)
	if err != nil {
		return err
	}
	defer v.close()
	if first {
		if !v.served.Covers(ranges) {
			return dberr.New(dberr.OperationFailed, "the donor does not own the ranges of move %d", d.move)
		}
		keys, sessions = nil, d.server.machine.sessions.ids()
		if err := v.scanPrimary(ctx, v.snapshot, ranges, false, d.addDocument); err != nil {
			return err
		}
	}
	for _, key := range keys {
		doc, err := v.document(v.snapshot, []byte(key))
		if err == nil {
			err = d.addDocument([]byte(key), doc)
		}
		if err != nil {
			return err
		}
	}
	err = v.exportRecords(ctx, sessions, alongWith(ranges), func(records [][]byte) error {
		d.pending.Records = records
		return d.send()
	})
	if err != nil {
		return err
	}
	d.pending.EndOfRound = true
	d.pending.Usage, _ = v.usage(ranges)
	return d.send()
}

func (d *donation) addDocument(key []byte, doc document.Doc) error {
	d.pending.Rows = rpc.AppendRow(d.pending.Rows, key, doc)
	if len(d.pending.Rows) < draftBytes {
		return nil
	}
	return d.send()
}

func (d *donation) send() error {
	full := d.pending
	d.pending = &rpc.Donation{Rows: full.Rows[:0]}
	return d.stream.Send(full)
}

// maxWatchedBytes bounds the keys that a watcher holds. Writes that outrun a
// move by so much abort it.
const maxWatchedBytes = 64 << 20

// A watcher notes what is written to ranges while they are being copied.
type watcher struct {
	collection     uint64
	ranges         keyspace.Set
	keys, sessions map[string]struct{}
	size           int
}

type watchers struct {
	mu   sync.Mutex
	list []*watcher
}

func (ws *watchers) add(collection uint64, ranges keyspace.Set) *watcher {
	w := &watcher{collection: collection, ranges: ranges, keys: map[string]struct{}{}, sessions: map[string]struct{}{}}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.list = append(ws.list, w)
	return w
}

func (ws *watchers) remove(w *watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.list = slices.DeleteFunc(ws.list, func(other *watcher) bool { return other == w })
}

// note is called after a write has been committed, and before the next entry is applied.
func (ws *watchers) note(collection uint64, write *stored.Write) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.list {
		for _, r := range write.Records {
			w.sessions[string(r.Session)] = struct{}{}
		}
		if w.collection != collection || w.size > maxWatchedBytes {
			continue
		}
		for m := range mutations(write.Mutations).all() {
			if m.kind == mutateDocument && w.ranges.Contains(m.key) {
				w.keys[string(m.key)] = struct{}{}
				w.size += len(m.key)
			}
		}
	}
}

// take returns what w has noted since the last call.
func (ws *watchers) take(w *watcher) (keys, sessions []string, err error) {
	ws.mu.Lock()
	noted := *w
	w.keys, w.sessions, w.size = map[string]struct{}{}, map[string]struct{}{}, 0
	ws.mu.Unlock()
	if noted.size > maxWatchedBytes {
		return nil, nil, dberr.New(dberr.OperationFailed, "the range is being written faster than it can be copied")
	}
	return slices.Sorted(maps.Keys(noted.keys)), slices.Collect(maps.Keys(noted.sessions)), nil
}

package dispatch

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
)

// Write is what the statements of one batch have in common.
type Write struct {
	Namespace string
	// Session is the client's, if the write is retryable.
	Session Session
	// First is the number of the batch's first statement within the session's txn.
	First            int
	Ordered          bool
	BypassValidation bool
	Vars             document.Doc
	Now              time.Time

	job document.Doc // reduces each replacement with the document that it replaces
}

// Session names a write, so that repeating it has no further effect.
type Session struct {
	ID  []byte
	Txn int64
}

// Outcome is what became of a statement. Those after a failure in an ordered
// batch are not done.
type Outcome struct {
	Done              bool
	Err               error
	Matched, Modified int64
	Upserted          document.Doc // {_id: value}
	Image             document.Doc
}

// sessionPool lends sessions to writes that have none, so that the router can
// repeat any write whose outcome it does not learn. Reusing them keeps down
// the number that shards remember.
type sessionPool struct {
	mu   sync.Mutex
	idle []Session
}

func (p *sessionPool) borrow() Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		s := p.idle[last]
		p.idle = p.idle[:last]
		return Session{s.ID, s.Txn + 1}
	}
	return Session{ID: []byte(rand.Text())}
}

func (p *sessionPool) giveBack(s Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
}

// A delivery takes one batch to the shards, in as many rounds as that needs.
type delivery struct {
	*Cluster
	Write
	ctx      context.Context
	route    *Route
	retry    rpc.Backoff
	outcomes []Outcome
	next     int // the statements before it are done
	borrowed bool
}

func (c *Cluster) deliver(ctx context.Context, w Write, statements int) *delivery {
	d := &delivery{Cluster: c, Write: w, ctx: ctx, outcomes: make([]Outcome, statements), borrowed: w.Session.ID == nil}
	if d.borrowed {
		d.Session = c.sessions.borrow()
	}
	return d
}

func (d *delivery) close() {
	if d.borrowed {
		d.sessions.giveBack(d.Session)
	}
}

// pending reports whether there is more to do.
func (d *delivery) pending() bool {
	for ; d.next < len(d.outcomes) && d.outcomes[d.next].Done; d.next++ {
		if d.Ordered && d.outcomes[d.next].Err != nil {
			return false
		}
	}
	return d.next < len(d.outcomes)
}

func (d *delivery) fail(i int, err error) { d.outcomes[i].Done, d.outcomes[i].Err = true, err }

func (d *delivery) number(i int) int32 { return int32(d.First + i) }

func (d *delivery) position(number int32) int { return int(number) - d.First }

// A parcel is what one shard is sent in a round, and its answer.
type parcel struct {
	shard   string
	write   *rpc.Write
	written *rpc.Written
}

type round []parcel

// to returns the write for a shard, adding it to the round if need be.
func (d *delivery) to(r *round, shard string) *rpc.Write {
	if i := slices.IndexFunc(*r, func(p parcel) bool { return p.shard == shard }); i >= 0 {
		return (*r)[i].write
	}
	w := &rpc.Write{
		Collection: d.route.Id, Namespace: d.Namespace, Session: d.Session.ID, Txn: d.Session.Txn,
		Ordered: d.Ordered, BypassValidation: d.BypassValidation, Vars: d.Vars, NowMillis: d.Now.UnixMilli(), Job: d.job,
	}
	*r = append(*r, parcel{shard: shard, write: w})
	return w
}

// admits reports whether a statement for a shard may join a round. An ordered
// batch goes to one shard at a time.
func (d *delivery) admits(r round, shard string) bool {
	return !d.Ordered || len(r) == 0 || r[0].shard == shard
}

func (d *delivery) send(r round) error {
	send := func(p *parcel) (err error) {
		p.written, err = d.route.shards[p.shard].Write(d.ctx, p.write, d.hasLeft(d.ctx, d.route, p.shard))
		return err
	}
	if len(r) == 1 {
		return send(&r[0])
	}
	var sending errgroup.Group
	for i := range r {
		sending.Go(func() error { return send(&r[i]) })
	}
	return sending.Wait()
}

// reroute follows a round that left something undone. The route is nil afterwards if the collection is gone.
func (d *delivery) reroute(r round) (err error) {
	if slices.ContainsFunc(r, func(p parcel) bool { return len(p.written.Inserted)+len(p.written.Results) > 0 }) {
		d.retry = rpc.Backoff{}
	}
	d.route, err = d.refresh(d.ctx, d.route, &d.retry)
	return err
}

package mrengine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// maxBroadcast bounds what the collections of a broadcast take on a shard.
const maxBroadcast = 32 << 20

// Broadcast is small collections that travel with a query, so that each shard
// can join its own documents to them. The workers of a task share its tables.
type Broadcast struct {
	docs map[string][]byte // of each collection, one after another

	mu       sync.Mutex
	tables   map[[2]string]*hashedDocs // by collection and path
	accounts []rows.Account
}

// NewBroadcast takes what Plan.Broadcast returned.
func NewBroadcast(docs map[string][]byte) *Broadcast {
	if len(docs) == 0 {
		return nil
	}
	return &Broadcast{docs: docs, tables: map[[2]string]*hashedDocs{}}
}

// Close frees the tables. b may be nil.
func (b *Broadcast) Close() {
	for i := 0; b != nil && i < len(b.accounts); i++ {
		b.accounts[i].Release()
	}
}

// Broadcast returns the documents that the plan's tasks need, if any.
func (p *Plan) Broadcast() map[string][]byte {
	if p.query.Broadcast == nil {
		return nil
	}
	return p.query.Broadcast.docs
}

// leadingJoins returns the positions of the lookups that alone keep a group or a sort off the shards.
func (p *Plan) leadingJoins() (at []int) {
	for i, s := range p.stages {
		switch op := s.operator.(type) {
		case step:
		case *group, *sorting:
			return at
		case *lookup:
			if op.collection == "" || len(Joined(op.stages)) > 0 {
				return nil
			}
			at = append(at, i)
		default:
			return nil
		}
	}
	return nil
}

// WithBroadcast returns a plan that joins on the shards, if that is better
// than p: the joined collections are small, and the input, which is the named
// collection, is large enough to repay sending them.
func (p *Plan) WithBroadcast(ctx context.Context, collection string) (*Plan, error) {
	joins := p.leadingJoins()
	if len(joins) == 0 || p.query.Collections == nil {
		return p, nil
	}
	var filter document.Doc
	if _, ok := operatorAt[match](p.stages, 0); ok {
		filter = p.stages[0].spec.Doc()
	}
	if n, err := p.count(collection, filter, leastBatch); err != nil || n < leastBatch {
		return p, err
	}
	room, total := int(min(maxBroadcast, p.engine.budget.Limit()/4)), int64(0)
	var names []string
	for _, i := range joins {
		if name := p.stages[i].operator.(*lookup).collection; !slices.Contains(names, name) {
			n, err := p.count(name, nil, 0)
			if total += n; err != nil || total*hashedOverhead > int64(room) {
				return p, err
			}
			names = append(names, name)
		}
	}
	worthwhile := max(1, total/costOfValue)
	if n, err := p.count(collection, filter, worthwhile); err != nil || n < worthwhile {
		return p, err
	}
	docs := map[string][]byte{}
	for _, name := range names {
		packed := []byte{}
		err := p.each(name, newPipeline().Doc(), func(d document.Doc) error {
			if packed, room = append(packed, d...), room-len(d)-hashedOverhead; room < 0 {
				return errTooLarge
			}
			return nil
		})
		if errors.Is(err, errTooLarge) {
			return p, nil
		} else if err != nil {
			return nil, err
		}
		docs[name] = packed
	}
	q := p.query
	q.Broadcast = NewBroadcast(docs)
	return p.engine.Plan(ctx, q)
}

// joinOnShards makes steps of the lookups that the broadcast serves.
func (p *Plan) joinOnShards() {
	if p.query.Broadcast != nil {
		for _, i := range p.leadingJoins() {
			p.stages[i].operator = &broadcastLookup{joining: p.stages[i].operator.(*lookup).start(p)}
		}
	}
}

// broadcastLookup is a lookup whose whole collection is at hand.
type broadcastLookup struct{ *joining }

func (l *broadcastLookup) open(p *Plan, in Rows) Rows { return pull(p, l, in) }

func (l *broadcastLookup) apply(d document.Doc) (_ document.Doc, err error) {
	if l.table == nil {
		if l.table, err = l.plan.query.Broadcast.table(l.foreign); err != nil {
			return nil, err
		}
		l.foreign.whole = l.table
	}
	return l.joined(d)
}

func (b *Broadcast) table(f *foreign) (*joinTable, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	name := [2]string{f.collection, f.path}
	if b.tables[name] == nil {
		t, account := f.newTable(), f.plan.engine.budget.Account()
		for rest := b.docs[f.collection]; len(rest) > 0; {
			var d document.Doc
			d, rest = document.Cut(rest)
			if err := t.add(d); err != nil {
				return nil, err
			}
		}
		account.Hold(t.size()) // it is too small to be worth refusing
		b.tables[name], b.accounts = t.hashedDocs, append(b.accounts, account)
	}
	return &joinTable{foreign: f, hashedDocs: b.tables[name]}, nil
}

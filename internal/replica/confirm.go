package replica

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"
)

// confirmer proves leadership without a write. If a majority of the voters,
// each asked after a call began, were in no later term, then no later leader
// had been elected when it began. Raft's VerifyLeader will not do: it counts
// members without a vote, and replies to earlier requests.
//
// Callers draw rising tickets. Each voter has at most one probe in flight,
// whose answer serves all tickets drawn before it was sent.
type confirmer struct {
	mu      sync.Mutex
	tickets uint64
	waiting int
	probes  map[raft.ServerAddress]*probe
	news    chan struct{} // closed and replaced with each answer
	probers sync.WaitGroup
}

type probe struct {
	running bool
	ticket  uint64 // the last that the voter has answered
	term    Term   // its term then
}

// Confirm proves that this member still led in term t at some moment after the
// call began, so that its state holds every write acknowledged before. It costs
// a round trip that concurrent callers share, and in a group of one nothing.
func (g *Group) Confirm(ctx context.Context, t Term) error {
	tenure := g.tenure.Load()
	if !g.leadsIn(t) {
		return g.notLeader()
	}
	if g.alone() {
		return nil
	}
	c := &g.confirmer
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tickets++
	c.waiting++
	defer func() { c.waiting-- }()
	for ticket := c.tickets; ; {
		if !g.leadsIn(t) {
			return g.notLeader()
		}
		if g.confirmed(ticket, t) {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		news := c.news
		c.mu.Unlock()
		select {
		case <-news:
		case <-tenure.ctx.Done():
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
}

// confirmed reports whether a majority has answered a ticket, and sees to it
// that the others are asked.
func (g *Group) confirmed(ticket uint64, t Term) bool {
	c := &g.confirmer
	var voters, agree int
	for _, s := range g.servers() {
		if s.Suffrage != raft.Voter {
			continue
		}
		voters++
		if s.ID == g.identity.member {
			agree++
			continue
		}
		p := c.probes[s.Address]
		if p == nil {
			p = &probe{}
			c.probes[s.Address] = p
		}
		if p.ticket >= ticket && p.term <= t {
			agree++
		} else if p.ticket < ticket && !p.running {
			p.running = true
			c.probers.Go(func() { g.probe(s.Address, p) })
		}
	}
	return agree > voters/2
}

func (g *Group) probe(voter raft.ServerAddress, p *probe) {
	c := &g.confirmer
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.waiting > 0 && p.ticket < c.tickets && g.ctx.Err() == nil {
		ticket := c.tickets
		c.mu.Unlock()
		term, err := g.transport.Probe(voter)
		if err != nil {
			sleep(g.ctx, g.config.tuning.timeout/10)
		}
		c.mu.Lock()
		if err == nil {
			p.ticket, p.term = ticket, Term(term)
			close(c.news)
			c.news = make(chan struct{})
		}
	}
	p.running = false
}

// wait waits for the probes once the group's context has ended.
func (c *confirmer) wait() {
	c.mu.Lock()
	c.probes = nil // from here on, callers find the context ended and start none
	c.mu.Unlock()
	c.probers.Wait()
}

package demo

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

type message struct {
	ID      string    `bson:"_id"`
	Sent    time.Time `bson:"sent"`
	From    string    `bson:"from"`
	To      []string  `bson:"to"`
	Subject string    `bson:"subject"`
}

var (
	roles    = []string{"support", "billing", "sales", "orders", "alerts", "jobs", "legal", "press"}
	domains  = []string{"example.com", "example.org"}
	subjects = []string{"Invoice", "Order", "Ticket", "Quote", "Delivery", "Report"}
)

const mailboxesPerRole = 25

// A postOffice generates mail, the same every time, and tallies it independently of the cluster.
type postOffice struct {
	random    *rand.Rand
	mailboxes []string
	// A few mailboxes get much of the mail, as real ones do.
	popular *rand.Zipf

	sent     int64
	received map[string]int64
}

func newPostOffice() *postOffice {
	p := &postOffice{random: rand.New(rand.NewPCG(1, 2)), received: map[string]int64{}}
	for i := range len(roles) * mailboxesPerRole {
		p.mailboxes = append(p.mailboxes, fmt.Sprintf("%s-%02d@%s", roles[i%len(roles)], 1+i/len(roles), domains[i%len(domains)]))
	}
	p.random.Shuffle(len(p.mailboxes), func(i, j int) { p.mailboxes[i], p.mailboxes[j] = p.mailboxes[j], p.mailboxes[i] })
	p.popular = rand.NewZipf(p.random, 1.2, 3, uint64(len(p.mailboxes)-1))
	return p
}

func (p *postOffice) next(n int64) []message {
	const scatter = 0x9e3779b97f4a7c15 // odd, so no two ids are alike
	messages := make([]message, n)
	for i := range messages {
		p.sent++
		m := message{
			ID:      fmt.Sprintf("%016x", uint64(p.sent)*scatter),
			Sent:    time.Date(2026, time.January, 1, 0, int(p.sent), 0, 0, time.UTC),
			From:    p.mailboxes[p.random.IntN(len(p.mailboxes))],
			Subject: fmt.Sprintf("%s %d", subjects[p.random.IntN(len(subjects))], p.sent),
		}
		for range 1 + p.random.IntN(3) {
			if to := p.mailboxes[p.popular.Uint64()]; !slices.Contains(m.To, to) {
				m.To = append(m.To, to)
				p.received[to]++
			}
		}
		messages[i] = m
	}
	return messages
}

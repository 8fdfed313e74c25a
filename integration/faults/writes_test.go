//go:build faults && linux

package faults

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/tranchedb/tranche/internal/rpc"
)

// receipts records how often each token may be found at the end.
type receipts struct {
	mu      sync.Mutex
	allowed map[int]struct{ least, most int }
}

// expect records that a write has left a token there so many times, or if it failed that nobody knows.
func (r *receipts) expect(token, times int, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.allowed == nil {
		r.allowed = map[int]struct{ least, most int }{}
	}
	allowed := r.allowed[token]
	if allowed.least, allowed.most = times, times; failure != nil {
		allowed.least, allowed.most = 0, 1
	}
	r.allowed[token] = allowed
}

func (r *receipts) audit(found []int) (err error) {
	times := map[int]int{}
	for _, token := range found {
		if _, known := r.allowed[token]; !known {
			return fmt.Errorf("nobody wrote %d", token)
		}
		times[token]++
	}
	for token, allowed := range r.allowed {
		if n := times[token]; n < allowed.least || n > allowed.most {
			err = errors.Join(err, fmt.Errorf("write %d is there %d times, not %d to %d", token, n, allowed.least, allowed.most))
		}
	}
	return err
}

const counterCount = 12

// counters checks that an increment takes effect once, however often it is sent.
type counters struct{ receipts }

func newCounters(c *client) (behaviour, error) {
	return &counters{}, c.fill(bson.M{"k": 1}, counterCount, func(i int) bson.M {
		return bson.M{"_id": i, "k": i, "team": i % 3, "pad": padding(1000)}
	})
}

func (w *counters) step(c *client) (err error) {
	i := c.IntN(counterCount)
	// A team has documents on several shards, of which a retry could choose another.
	filter := pick(c.Rand, []bson.M{{"k": i}, {"_id": i}, {"team": i % 3}})
	update := bson.M{"$inc": bson.M{"n": 1}, "$push": bson.M{"tokens": c.token()}}
	if c.number == 0 {
		err = repeatUpdate(c, filter, update)
	} else if result, failure := c.via(c.either).UpdateOne(c.ctx, filter, update); failure != nil {
		err = failure
	} else if result.MatchedCount != 1 || result.ModifiedCount != 1 {
		err = fmt.Errorf("an increment of %v gave %+v", filter, result)
	}
	w.expect(c.token(), 1, err)
	return err
}

// repeatUpdate sends a retryable write several times, as a driver would that lost the replies.
func repeatUpdate(c *client, filter, update bson.M) error {
	send, err := retryableUpdate(c, c.workload, filter, update)
	for sent := 0; sent < 3 && err == nil; sent++ {
		err = errors.Join(send(), rpc.Sleep(c.ctx, upTo(c.Rand, 80*time.Millisecond)))
	}
	return err
}

// retryableUpdate returns a function that sends one and the same write until
// it is acknowledged. Every reply must say that it matched one document.
func retryableUpdate(c *client, collection string, filter, update bson.M) (send func() error, _ error) {
	// The session is never ended: the driver would reuse it, not knowing of this txnNumber.
	session, err := c.either.StartSession()
	command := ordered("update", collection, "updates", bson.A{bson.M{"q": filter, "u": update}}, "txnNumber", int64(1)<<40)
	return func() error {
		for {
			var reply struct{ N int }
			err := c.either.Database(c.database()).RunCommand(mongo.NewSessionContext(c.ctx, session), command).Decode(&reply)
			if err == nil && reply.N != 1 {
				return fmt.Errorf("a retryable update of %v in %s matched %d documents", filter, collection, reply.N)
			}
			if !isTransient(err) {
				return err
			}
		}
	}, err
}

func (w *counters) verify(c *client) error {
	docs, err := findAll[struct {
		N      int
		Tokens []int
	}](c.ctx, c.via(c.steady), bson.M{})
	if err != nil {
		return err
	}
	var tokens []int
	for _, doc := range docs {
		if tokens = append(tokens, doc.Tokens...); doc.N != len(doc.Tokens) {
			return fmt.Errorf("n is %d after %d increments", doc.N, len(doc.Tokens))
		}
	}
	return w.audit(tokens)
}

// ledger checks that acknowledged inserts stay, and acknowledged deletes too.
type ledger struct{ receipts }

func newLedger(c *client) (behaviour, error) {
	key := pick(c.Rand, []bson.M{{"_id": "hashed"}, {"_id": 1}, {"token": 1}})
	return &ledger{}, admin(c.ctx, c.steady, "shardCollection", c.namespace(c.workload), "key", key).Err()
}

func (w *ledger) step(c *client) error {
	const batch = 4
	first := c.token() * batch
	docs := make([]bson.M, batch)
	for i := range docs {
		docs[i] = bson.M{"_id": c.Int64(), "token": first + i, "pad": padding(500)}
	}
	_, err := c.via(c.either).InsertMany(c.ctx, docs)
	for i := range docs {
		w.expect(first+i, 1, err)
	}
	if err != nil || c.IntN(2) == 0 {
		return err
	}
	result, err := c.via(c.either).DeleteOne(c.ctx, bson.M{"token": first})
	if w.expect(first, 0, err); err == nil && result.DeletedCount != 1 {
		return fmt.Errorf("deleting the acknowledged insert %d removed %d documents", first, result.DeletedCount)
	}
	return err
}

func (w *ledger) verify(c *client) error {
	tokens, err := tokensIn(c, c.via(c.steady))
	if err != nil {
		return err
	}
	return w.audit(tokens)
}

func tokensIn(c *client, collection *mongo.Collection) (tokens []int, _ error) {
	docs, err := findAll[struct{ Token int }](c.ctx, collection, bson.M{})
	for _, doc := range docs {
		tokens = append(tokens, doc.Token)
	}
	return tokens, err
}

const sweepCount, sweptDocs = 50, 120

// sweeps checks that updateMany meets each document once.
type sweeps struct{ failed atomic.Int64 }

func newSweeps(c *client) (behaviour, error) {
	err := c.fill(nil, sweptDocs, func(i int) bson.M { return bson.M{"_id": i, "n": 0, "pad": padding(400)} })
	if err == nil && c.IntN(2) == 0 {
		_, err = c.via(c.steady).Indexes().CreateOne(c.ctx, mongo.IndexModel{Keys: bson.M{"n": 1}})
	}
	return &sweeps{}, err
}

func (w *sweeps) step(c *client) error {
	result, err := c.via(c.steady).UpdateMany(c.ctx, bson.M{}, bson.M{"$inc": bson.M{"n": 1}})
	if err != nil {
		w.failed.Add(1)
	} else if result.MatchedCount != sweptDocs || result.ModifiedCount != sweptDocs {
		return fmt.Errorf("updateMany of %d documents gave %+v", sweptDocs, result)
	}
	return err
}

func (w *sweeps) verify(c *client) error {
	docs, err := findAll[struct{ N int64 }](c.ctx, c.via(c.steady), bson.M{})
	if err == nil && len(docs) != sweptDocs {
		return fmt.Errorf("%d of %d documents are left", len(docs), sweptDocs)
	}
	for i, doc := range docs {
		if doc.N < sweepCount || doc.N > sweepCount+w.failed.Load() {
			return fmt.Errorf("document %d has n = %d after %d updates and %d that failed", i, doc.N, sweepCount, w.failed.Load())
		}
	}
	return err
}

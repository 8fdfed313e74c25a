//go:build faults && linux

package faults

import (
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/anishathalye/porcupine"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const registerCount = 6

// registers checks that reads, writes and compare-and-sets of one document are linearizable.
type registers struct {
	clock     atomic.Int64
	mu        sync.Mutex
	histories [registerCount][]porcupine.Operation
	lastSeen  [registerCount]atomic.Int64 // makes many compare-and-sets succeed
}

type accessKind string

const (
	read accessKind = "read"
	swap accessKind = "swap"
	cas  accessKind = "cas"
)

// An access is an operation with its outcome.
type access struct {
	kind           accessKind
	expected, next int64
	seen           int64 // by a read or a swap
	matched        bool  // by a compare-and-set
	unknown        bool  // it failed, so it may take effect at any later time
}

var registerModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		switch value, a := state.(int64), input.(access); {
		case a.kind == read:
			return a.seen == value, value
		case a.kind == swap:
			return a.unknown || a.seen == value, a.next
		case a.expected == value:
			return a.unknown || a.matched, a.next
		default:
			return a.unknown || !a.matched, value
		}
	},
	DescribeOperation: func(input, _ any) string { return fmt.Sprintf("%+v", input) },
}

func newRegisters(c *client) (behaviour, error) {
	return &registers{}, c.fill(bson.M{"k": 1}, registerCount, func(i int) bson.M {
		return bson.M{"_id": i, "k": i, "v": 0, "pad": padding(2000)}
	})
}

func (r *registers) step(c *client) error {
	return r.access(c, c.IntN(registerCount), pick(c.Rand, []accessKind{read, read, swap, cas}))
}

func (r *registers) access(c *client, key int, kind accessKind) (err error) {
	a := access{kind: kind, expected: r.lastSeen[key].Load(), next: int64(c.token())}
	filter := bson.M{pick(c.Rand, []string{"k", "k", "_id"}): key} // _id alone lacks the shard key
	set, projection := bson.M{"$set": bson.M{"v": a.next}}, bson.M{"v": 1}
	collection := c.via(c.either)
	var doc struct{ V int64 }
	call := r.clock.Add(1)
	switch kind {
	case read:
		err = collection.FindOne(c.ctx, filter, options.FindOne().SetProjection(projection)).Decode(&doc)
	case swap:
		err = collection.FindOneAndUpdate(c.ctx, filter, set, options.FindOneAndUpdate().SetProjection(projection)).Decode(&doc)
	case cas:
		filter["v"] = a.expected
		result, failure := collection.UpdateOne(c.ctx, filter, set)
		a.matched, err = failure == nil && result.MatchedCount == 1, failure
	}
	end := r.clock.Add(1)
	switch a.seen = doc.V; {
	case err != nil && kind == read:
		return err
	case err != nil:
		a.unknown, end = true, math.MaxInt64
	case kind == read:
		r.lastSeen[key].Store(a.seen)
	case kind == swap || a.matched:
		r.lastSeen[key].Store(a.next)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.histories[key] = append(r.histories[key], porcupine.Operation{ClientId: c.number, Input: a, Call: call, Return: end})
	return err
}

func (r *registers) verify(c *client) error {
	for key := range registerCount {
		if err := r.access(c, key, read); err != nil {
			return err
		}
		if result, info := porcupine.CheckOperationsVerbose(registerModel, r.histories[key], *patience); result != porcupine.Ok {
			path := filepath.Join(c.Dir, "history.html")
			if err := porcupine.VisualizePath(registerModel, info, path); err != nil {
				return err
			}
			return fmt.Errorf("the history of register %d is not linearizable (%s): see %s", key, result, path)
		}
	}
	return nil
}

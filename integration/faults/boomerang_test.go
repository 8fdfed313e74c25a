//go:build faults && linux

package faults

import (
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/rpc"
)

// boomerang has a leader lose its office and win it back while it evaluates
// one slow write. Its successor changes the same document in between, and only
// the term fence keeps the slow write from undoing that. Random faults all but
// never line up this way.
func boomerang(s *strike) error {
	if s.group.name == "config" || s.group.name == spareShard {
		s.group = s.groups["shard0"]
	}
	name := fmt.Sprint("boomerang", s.schedule.len())
	c := s.collection(s.steady, name)
	if _, err := c.InsertOne(s.ctx, bson.M{"_id": 0}); err != nil {
		return tolerate(err)
	}
	if admin(s.ctx, s.steady, "moveChunk", s.namespace(name), "find", bson.M{"_id": 0}, "to", s.group.name).Err() != nil {
		s.count("fault", "boomerang not set up") // the write may still be slow on another shard, which does no harm
	}
	first, err := s.group.leader(s.ctx, nil)
	if err != nil {
		return err
	}
	s.length = *stormTime
	s.announce(first)
	increment := func(filter bson.M) error {
		_, err := c.UpdateOne(s.ctx, filter, bson.M{"$inc": bson.M{"n": 1}})
		return err
	}
	var writes errgroup.Group
	wait := fmt.Sprintf("while (Date.now() < %d) {} return true", time.Now().Add(s.length).UnixMilli())
	writes.Go(func() error { return increment(bson.M{"_id": 0, "$where": wait}) })
	writes.Go(func() error {
		if err := rpc.Sleep(s.ctx, s.length/10); err != nil {
			return err
		}
		defer s.network.partition(nil, false)
		s.network.partition(between(first, s.group.members...), false)
		second, err := s.group.leader(s.ctx, first)
		if err != nil {
			return err
		}
		// The third member misses this write, so it cannot win the next election.
		s.network.partition(between(s.group.others(first, second)[0], s.group.members...), false)
		if err := increment(bson.M{"_id": 0}); err != nil {
			return err
		}
		s.network.partition(between(second, s.group.members...), false)
		_, err = s.group.leader(s.ctx, second)
		return err
	})
	var doc struct{ N int }
	if err = writes.Wait(); err == nil {
		err = c.FindOne(s.ctx, bson.M{}).Decode(&doc)
	}
	if err == nil && doc.N != 2 {
		return fmt.Errorf("two acknowledged increments left n at %d", doc.N)
	}
	return tolerate(err)
}

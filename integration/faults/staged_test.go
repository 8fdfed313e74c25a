//go:build faults && linux

package faults

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/rpc"
)

// staged is for a sequence of events that random faults all but never line up.
// It gives play a collection of one document, whose shard the victim leads.
func staged(play func(s *strike, name string) error) func(*strike) error {
	return func(s *strike) (err error) {
		if s.group.name == "config" || s.group.name == spareShard {
			s.group = s.groups["shard0"]
		}
		name := fmt.Sprint(s.name, s.schedule.len())
		if _, err := s.collection(s.steady, name).InsertOne(s.ctx, bson.M{"_id": 0}); err != nil {
			return tolerate(err)
		}
		if admin(s.ctx, s.steady, "moveChunk", s.namespace(name), "find", bson.M{"_id": 0}, "to", s.group.name).Err() != nil {
			s.count("fault", "staged on another shard") // which proves less, but does no harm
		}
		// A play waits for the other members to carry on without the victim, so they must both have their votes.
		if err = s.group.awaitVoters(s.ctx); err == nil {
			s.victim, err = s.group.leader(s.ctx, nil)
		}
		if err != nil {
			return err
		}
		return tolerate(play(s, name))
	}
}

func (s *strike) increment(routers *mongo.Client, name string, filter bson.M) error {
	_, err := s.collection(routers, name).UpdateOne(s.ctx, filter, bson.M{"$inc": bson.M{"n": 1}})
	return err
}

func (s *strike) expectIncrements(name string, want int) error {
	var doc struct{ N int }
	err := s.collection(s.steady, name).FindOne(s.ctx, bson.M{"_id": 0}).Decode(&doc)
	if err == nil && doc.N != want {
		return fmt.Errorf("read n = %d after %d acknowledged increments", doc.N, want)
	}
	return err
}

// boomerang has a leader lose its office and win it back while it evaluates
// one slow write. Its successor changes the same document in between, and only
// the term fence keeps the slow write from undoing that.
func boomerang(s *strike, name string) error {
	s.length = 3500 * time.Millisecond
	s.announce(s.victim)
	var writes errgroup.Group
	wait := fmt.Sprintf("while (Date.now() < %d) {} return true", time.Now().Add(s.length).UnixMilli())
	writes.Go(func() error { return s.increment(s.steady, name, bson.M{"_id": 0, "$where": wait}) })
	writes.Go(func() error {
		if err := rpc.Sleep(s.ctx, s.length/10); err != nil {
			return err
		}
		defer s.network.partition(nil, false)
		s.network.partition(between(s.victim, s.group.members...), false)
		second, err := s.group.leader(s.ctx, s.victim)
		if err != nil {
			return err
		}
		// The third member misses this write, so it cannot win the next election.
		s.network.partition(between(s.group.others(s.victim, second)[0], s.group.members...), false)
		if err := s.increment(s.steady, name, bson.M{"_id": 0}); err != nil {
			return err
		}
		s.network.partition(between(second, s.group.members...), false)
		_, err = s.group.leader(s.ctx, second)
		return err
	})
	if err := writes.Wait(); err != nil {
		return err
	}
	return s.expectIncrements(name, 2)
}

// sleeper wakes a paused leader to reads that began after its successor's
// write. It still takes itself for the leader, and must not answer them.
func sleeper(s *strike, name string) error {
	s.announce(s.victim)
	peers := s.group.others(s.victim)
	leaderCut, routerCut := between(s.victim, peers...), between(s.Router[0], peers...)
	if err := s.victim.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	s.network.partition(func(f flow) bool { return leaderCut(f) || routerCut(f) }, false)
	err := s.increment(s.fickle, name, bson.M{"_id": 0})
	var reads errgroup.Group
	for i := 0; i < 4 && err == nil; i++ {
		reads.Go(func() error { return s.expectIncrements(name, 1) })
	}
	const delivery = 100 * time.Millisecond
	failure := errors.Join(rpc.Sleep(s.ctx, delivery), s.victim.Signal(syscall.SIGCONT), rpc.Sleep(s.ctx, delivery))
	s.network.partition(nil, false)
	return errors.Join(failure, err, reads.Wait())
}

// leftBehind keeps a killed leader down until the others have truncated their
// logs, so that it catches up by a snapshot while chunks move.
func leftBehind(s *strike, name string) error {
	const size, writes = 4 << 20, 36 // more than the two spans of log that a member keeps
	s.announce(s.victim)
	if err := s.victim.Kill(); err != nil {
		return err
	}
	c := s.collection(s.steady, name)
	_, err := c.UpdateByID(s.ctx, 0, bson.M{"$set": bson.M{"pad": padding(size)}})
	for i := 0; i < writes && err == nil; i++ {
		err = s.increment(s.steady, name, bson.M{"_id": 0})
	}
	if failure := s.start(s.victim); failure != nil || err != nil {
		return cmp.Or(failure, err)
	}
	return s.expectIncrements(name, writes)
}

//go:build faults && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/testbed"
)

// A fault breaks something for a while, and has mended it when it returns.
type fault struct {
	name   string
	weight int
	inject func(*strike) error
}

var faults = []fault{
	{"kill", 12, func(s *strike) error { return s.restart((*testbed.Process).Kill, s.victim) }},
	{"kill-group", 2, func(s *strike) error { return s.restart((*testbed.Process).Kill, s.group.members...) }},
	{"kill-router", 6, func(s *strike) error { return s.restart((*testbed.Process).Kill, s.Router[1]) }},
	{"terminate", 4, func(s *strike) error { return s.restart((*testbed.Process).Stop, s.victim) }},
	{"empty-disk", 2, emptyDisk},
	{"pause", 6, func(s *strike) error { return s.pause(s.victim) }},
	{"pause-router", 2, func(s *strike) error { return s.pause(s.Router[1]) }},
	{"isolate", 4, func(s *strike) error { return s.cut(between(s.victim, s.Processes()...)) }},
	{"isolate-from-peers", 4, func(s *strike) error { return s.cut(between(s.victim, s.group.members...)) }},
	// One router keeps asking the deposed leader, while the other writes to its successor.
	{"split-brain", 4, func(s *strike) error {
		return s.cut(between(s.victim, append(s.group.others(), s.Router[0])...))
	}},
	{"bridge", 2, func(s *strike) error { return s.cut(between(s.victim, s.group.others(s.victim)[0])) }},
	{"mute", 2, func(s *strike) error { return s.cut(func(f flow) bool { return f.from == s.victim.Address }) }},
	{"deafen", 2, func(s *strike) error { return s.cut(func(f flow) bool { return f.to == s.victim.Address }) }},
	{"lose-replies", 4, func(s *strike) error {
		return s.cut(func(f flow) bool { return f.from == s.victim.Address && f.reply })
	}},
	{"lose-calls", 2, func(s *strike) error {
		return s.cut(func(f flow) bool { return f.from == s.victim.Address && !f.reply })
	}},
	{"kill-router-unanswered", 4, killRouterUnanswered},
	{"boomerang", 2, staged(boomerang)},
	{"sleeper", 4, staged(sleeper)},
	{"job-map", 2, staged(killDuring("map"))},
	{"job-reduce", 2, staged(killDuring("reduce"))},
	{"job-output", 2, staged(killDuring("output"))},
	{"left-behind", 1, staged(leftBehind)},
}

// A strike is one fault with its random choices made.
type strike struct {
	*trial
	ctx    context.Context
	name   string
	group  *group
	victim *testbed.Process // usually the group's leader
	length time.Duration
	reset  bool // whether a partition ends by breaking its connections
}

// storm injects faults, one after another.
func (t *trial) storm(ctx context.Context) error {
	var deck []fault
	for _, f := range faults {
		if *onlyFault == "" || *onlyFault == f.name {
			deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	if len(deck) == 0 {
		return fmt.Errorf("there is no fault named %q", *onlyFault)
	}
	random := t.random("storm")
	for start := time.Now(); time.Since(start) < *stormTime; {
		if err := rpc.Sleep(ctx, upTo(random, 400*time.Millisecond)); err != nil {
			return err
		}
		f := pick(random, deck)
		s := &strike{
			trial: t, ctx: ctx, name: f.name, length: 100*time.Millisecond + upTo(random, 1200*time.Millisecond), reset: random.IntN(2) == 0,
			group: t.groups[pick(random, []string{"config", "config", "shard0", "shard0", "shard1", "shard1", spareShard})],
		}
		var err error
		if s.victim = pick(random, s.group.members); random.IntN(5) > 0 {
			s.victim, err = s.group.leader(ctx, nil)
		}
		if err == nil {
			err = f.inject(s)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		t.count("fault", f.name)
	}
	return nil
}

func (s *strike) announce(victims ...*testbed.Process) {
	var names []string
	for _, p := range victims {
		names = append(names, nameOf(p))
	}
	s.schedule.add("%s %v for %v (reset: %v)", s.name, names, s.length.Round(time.Millisecond), s.reset)
}

func (s *strike) restart(stop func(*testbed.Process) error, victims ...*testbed.Process) error {
	s.announce(victims...)
	for _, p := range victims {
		if err := stop(p); err != nil {
			return fmt.Errorf("stopping %s: %w", nameOf(p), err)
		}
	}
	return errors.Join(rpc.Sleep(s.ctx, s.length/2), s.start(victims...))
}

func emptyDisk(s *strike) error {
	if s.group.forgetful == nil {
		s.group.forgetful = s.victim
	}
	return s.restart(func(p *testbed.Process) error { return errors.Join(p.Kill(), os.RemoveAll(p.Dir())) }, s.group.forgetful)
}

func (s *strike) pause(victim *testbed.Process) error {
	s.announce(victim)
	return errors.Join(victim.Signal(syscall.SIGSTOP), rpc.Sleep(s.ctx, s.length), victim.Signal(syscall.SIGCONT))
}

func (s *strike) cut(isCut func(flow) bool) error {
	s.announce(s.victim)
	s.network.partition(isCut, false)
	defer s.network.partition(nil, s.reset)
	return rpc.Sleep(s.ctx, s.length)
}

// between cuts everything between one server and the others.
func between(one *testbed.Process, others ...*testbed.Process) func(flow) bool {
	cut := map[[2]string]bool{}
	for _, other := range others {
		cut[[2]string{one.Address, other.Address}], cut[[2]string{other.Address, one.Address}] = true, true
	}
	return func(f flow) bool { return cut[[2]string{f.from, f.to}] }
}

// killRouterUnanswered kills a router whose writes have taken effect without
// its knowing, so that drivers repeat them through the other.
func killRouterUnanswered(s *strike) error {
	router := s.Router[1]
	s.network.partition(func(f flow) bool { return f.to == router.Address }, false)
	defer s.network.partition(nil, true)
	return errors.Join(rpc.Sleep(s.ctx, s.length/4), s.restart((*testbed.Process).Kill, router))
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}

package configserver

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/balancer"
	"github.com/tranchedb/tranche/internal/catalog"
)

// A leftover is the unfinished work on some namespaces. Two leftovers share
// none, so one that waits for a dead shard holds up no other.
type leftover struct {
	held     []lock
	recorded []func() error // each finishes a move or a change
}

// recover takes up what earlier leaders left unfinished. It locks the
// namespaces concerned before it returns, and works in the background.
func (l *leader) recover() {
	for _, left := range l.leftovers() {
		release, _ := l.locks.take(context.Background(), left.held...) // nobody else has these yet
		l.spawn(func() {
			defer release()
			if err := l.finishAll(left); err != nil && l.ctx.Err() == nil {
				l.log.Error("cannot finish the work of an earlier leader", "error", err)
			}
		})
	}
}

func (l *leader) leftovers() (all []leftover) {
	now := l.now()
	add := func(collections []*catalog.Collection, recorded ...func() error) {
		next := leftover{recorded: recorded}
		for _, c := range collections {
			for _, related := range []*catalog.Collection{c, now.collections[c.GetId()], now.collections[c.GetRewriteOf()]} {
				if related != nil {
					next.held = append(next.held, definitionLock(related.Namespace))
				}
			}
		}
		all = slices.DeleteFunc(all, func(other leftover) bool {
			overlaps := conflict([]*[]lock{&other.held}, next.held)
			if overlaps {
				next = leftover{append(next.held, other.held...), append(next.recorded, other.recorded...)}
			}
			return overlaps
		})
		all = append(all, next)
	}
	for _, move := range now.moves {
		add([]*catalog.Collection{now.collections[move.Collection]}, func() error { return balancer.Settle(l.ctx, move, mover{l}, mover{l}) })
	}
	for _, change := range now.changes {
		touched := slices.Clone(change.Define)
		for _, id := range change.Retire {
			touched = append(touched, now.collections[id])
		}
		add(touched, func() error { return l.finish(change) })
	}
	for _, c := range now.collections {
		if c.WritesWait || c.RewriteOf != 0 || isBuilding(c) {
			add([]*catalog.Collection{c})
		}
	}
	return all
}

func (l *leader) finishAll(left leftover) error {
	var recorded errgroup.Group
	for _, finish := range left.recorded {
		recorded.Go(finish)
	}
	if err := recorded.Wait(); err != nil {
		return err
	}
	var rest errgroup.Group
	for c := range maps.Values(l.now().collections) {
		switch {
		case !slices.Contains(left.held, definitionLock(c.Namespace)):
		case c.WritesWait: // the client that asked for a new key asks this leader again
			rest.Go(func() error { return l.abandonRewrite(c.Id) })
		case isBuilding(c):
			rest.Go(func() error { return l.build(c) })
		}
	}
	return rest.Wait()
}

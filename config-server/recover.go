package configserver

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/balancer"
	"github.com/tranchedb/tranche/internal/catalog"
)

// recover takes up what earlier leaders left unfinished. It locks the
// namespaces concerned before it returns, and works in the background.
func (l *leader) recover() {
	now := l.now()
	var held []lock
	hold := func(c *catalog.Collection) { held = append(held, definitionLock(c.GetNamespace())) }
	for _, move := range now.moves {
		hold(now.collections[move.Collection])
	}
	for _, change := range now.changes {
		for _, definition := range change.Define {
			hold(definition)
			if old := now.collections[definition.Id]; old != nil {
				hold(old)
			}
		}
		for _, id := range change.Retire {
			hold(now.collections[id])
		}
	}
	for _, c := range now.collections {
		if c.WritesWait || c.RewriteOf != 0 || isBuilding(c) {
			hold(c)
		}
	}
	if len(held) == 0 {
		return
	}
	release, _ := l.locks.take(context.Background(), held...) // nobody else has any yet
	l.spawn(func() {
		defer release()
		if err := l.finishAll(now, held); err != nil && l.ctx.Err() == nil {
			l.log.Error("cannot finish the work of an earlier leader", "error", err)
		}
	})
}

func (l *leader) finishAll(left *state, held []lock) error {
	var recorded errgroup.Group
	for _, move := range left.moves {
		recorded.Go(func() error { return balancer.Settle(l.ctx, move, mover{l}, mover{l}) })
	}
	for _, change := range left.changes {
		recorded.Go(func() error { return l.finish(change) })
	}
	if err := recorded.Wait(); err != nil {
		return err
	}
	var rest errgroup.Group
	for c := range maps.Values(l.now().collections) {
		switch {
		case !slices.Contains(held, definitionLock(c.Namespace)):
		case c.WritesWait: // the client that asked for a new key asks this leader again
			rest.Go(func() error { return l.abandonRewrite(c.Id) })
		case isBuilding(c):
			rest.Go(func() error { return l.build(c) })
		}
	}
	return rest.Wait()
}

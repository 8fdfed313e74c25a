package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/dberr"
)

// ErrBalancerStopped says that there is no balance to wait for.
var ErrBalancerStopped = errors.New("the balancer is stopped")

// AddShard joins a running shard to the cluster and returns its name. The host
// is a member's address, or NAME/A,B,C. The balancer then fills the shard.
func (c *Client) AddShard(ctx context.Context, host string) (name string, err error) {
	var reply struct {
		Name string `bson:"shardAdded"`
	}
	err = c.admin(ctx, &reply, bson.E{Key: "addShard", Value: host})
	return reply.Name, err
}

// AwaitBalance returns once the balancer has nothing to move, and shows observe
// each status on the way. It fails if the balancer is stopped or a shard is unreachable.
func (c *Client) AwaitBalance(ctx context.Context, observe func(*Status)) error {
	return poll(ctx, func() (bool, error) {
		status, err := c.Status(ctx)
		if err != nil {
			return false, err
		}
		if observe(status); status.BalancerStopped {
			return false, ErrBalancerStopped
		}
		if i := slices.IndexFunc(status.Shards, Shard.isUnreachable); i >= 0 {
			return false, status.Shards[i].unreachableError()
		}
		return c.isBalanced(ctx, status)
	})
}

func (c *Client) isBalanced(ctx context.Context, status *Status) (bool, error) {
	if len(status.Moves) > 0 {
		return false, nil
	}
	for _, collection := range status.Collections {
		var reply struct {
			Compliant bool `bson:"balancerCompliant"`
		}
		err := c.admin(ctx, &reply, bson.E{Key: "balancerCollectionStatus", Value: collection.Namespace})
		if !reply.Compliant && !hasCode(err, dberr.NamespaceNotFound) {
			return false, err
		}
	}
	return true, nil
}

func (s Shard) isUnreachable() bool { return s.Unreachable != "" }

func (s Shard) unreachableError() error {
	return fmt.Errorf("shard %s is unreachable (%s); chunks will move when it is back", s.Name, s.Unreachable)
}

// DrainShard starts moving a shard's chunks to the others, and does not wait.
// Called again once the shard is empty, it removes the shard.
func (c *Client) DrainShard(ctx context.Context, name string) (removed bool, err error) {
	var reply struct{ State string }
	err = c.admin(ctx, &reply, bson.E{Key: "removeShard", Value: name})
	return reply.State == "completed", err
}

// RemoveShard drains a shard and removes it, and shows observe each status on
// the way. It fails if chunks cannot move because shards are unreachable.
// Whenever it gives up, the draining goes on, and another call finishes it.
func (c *Client) RemoveShard(ctx context.Context, name string, observe func(*Status)) error {
	if removed, err := c.DrainShard(ctx, name); removed || err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) {
		status, err := c.Status(ctx)
		if err != nil {
			return false, err
		}
		shard, present := status.Shard(name)
		if observe(status); !present { // someone else has finished the removal
			return true, nil
		}
		canReceive := func(s Shard) bool { return !s.Draining && !s.isUnreachable() }
		switch {
		case status.ByShard()[name].Chunks == 0:
			return c.DrainShard(ctx, name)
		case shard.isUnreachable():
			return false, shard.unreachableError()
		case !slices.ContainsFunc(status.Shards, canReceive):
			return false, fmt.Errorf("no shard that could take the chunks of %s is reachable; they will move when one is back", name)
		}
		return false, nil
	})
}

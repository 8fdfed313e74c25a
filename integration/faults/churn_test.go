//go:build faults && linux

package faults

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/testbed"
)

// errRefused marks a step that achieved nothing, for a good reason.
var errRefused = errors.New("refused")

var churned = []string{"registers", "registers", "counters", "counters", "sweeps", "sweeps", "scans", "scans", "ledger", "upserts", "unique"}

// churn splits, merges and moves the other workloads' chunks by hand.
type churn struct{ unverified }

func newChurn(*client) (behaviour, error) { return churn{}, nil }

type chunk struct {
	Min, Max bson.Raw
	Shard    string
}

func (churn) step(c *client) error {
	namespace := c.namespace(pick(c.Rand, churned))
	chunks, err := findAll[chunk](c.ctx, c.steady.Database("config").Collection("chunks"), bson.M{"ns": namespace})
	if err != nil {
		return err
	}
	if len(chunks) == 0 {
		return fmt.Errorf("config.chunks lists nothing for %s", namespace)
	}
	i := c.IntN(len(chunks))
	bounds := bson.A{chunks[i].Min, chunks[i].Max}
	var command []any
	switch choice := c.IntN(8); {
	case choice < 2 || choice < 5 && len(chunks) == 1:
		command = []any{"split", namespace, "bounds", bounds}
	case choice < 4 && i > 0 && chunks[i-1].Shard == chunks[i].Shard:
		command = []any{"mergeChunks", namespace, "bounds", bson.A{chunks[i-1].Min, chunks[i].Max}}
	default:
		others := slices.DeleteFunc(slices.Clone(shardNames), func(name string) bool {
			return name == chunks[i].Shard || name == spareShard && c.spareRemoved.Load()
		})
		command = []any{"moveRange", namespace, "min", chunks[i].Min, "toShard", pick(c.Rand, others)}
	}
	switch err := admin(c.ctx, c.steady, command...).Err(); {
	case err == nil:
		c.count("chunks", command[0].(string))
		return nil
	case hasCode(err, dberr.InternalError):
		return fmt.Errorf("%v: %w", command, err)
	default: // the chunks have changed meanwhile, or a fault has aborted the move
		return errors.Join(errRefused, err)
	}
}

// elastic, in some trials, drains the spare shard or adds it again.
type elastic struct {
	unverified
	idle bool
}

func newElastic(c *client) (behaviour, error) { return elastic{idle: c.IntN(3) > 0}, nil }

func (w elastic) step(c *client) error {
	if w.idle {
		return nil
	}
	if c.spareRemoved.Load() {
		c.schedule.add("adding %s", spareShard)
		err := admin(c.ctx, c.steady, "addShard", spareShard+"/"+testbed.Addresses(c.Shard[spareShard])).Err()
		if err == nil {
			c.spareRemoved.Store(false)
			c.count("shards", "added")
		}
		return err
	}
	c.schedule.add("draining %s", spareShard)
	for {
		var reply struct{ State string }
		err := admin(c.ctx, c.steady, "removeShard", spareShard).Decode(&reply)
		if reply.State == "completed" || hasCode(err, dberr.ShardNotFound) { // the answer that said so was lost
			c.spareRemoved.Store(true)
			c.count("shards", "drained")
			return nil
		}
		if err := errors.Join(err, rpc.Sleep(c.ctx, 100*time.Millisecond)); err != nil {
			return err
		}
	}
}

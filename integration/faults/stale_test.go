//go:build faults && linux

package faults

import (
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// stale checks that a router never writes into a collection that the other has dropped or resharded.
type stale struct{ unverified }

func newStale(*client) (behaviour, error) { return stale{}, nil }

func (stale) step(c *client) error {
	name := fmt.Sprint(c.workload, c.token()) // a change that has failed may yet happen
	behind, ahead := c.collection(c.steady, name), c.collection(c.fickle, name)
	_, err := behind.InsertMany(c.ctx, []bson.M{{"token": 0}, {"token": 2}})
	if err != nil {
		return err
	}
	send, err := retryableUpdate(c, name, bson.M{"token": 0}, bson.M{"$inc": bson.M{"token": 1}})
	if err == nil {
		err = send()
	}
	if err != nil {
		return err
	}
	want, change := []int{1, 2, 3}, pick(c.Rand, []string{"drop", "shardCollection", "reshardCollection"})
	if change == "drop" {
		want, err = []int{3}, ahead.Drop(c.ctx)
	} else {
		err = admin(c.ctx, c.fickle, change, c.namespace(name), "key", bson.M{"token": pick(c.Rand, []any{1, 1, "hashed"})}).Err()
	}
	if err == nil {
		_, err = behind.InsertOne(c.ctx, bson.M{"token": 3})
	}
	if err == nil && change != "drop" { // the retry record has to follow the document under its new key
		_ = admin(c.ctx, c.steady, "moveRange", c.namespace(name), "min", bson.M{"token": int64(0)}, "toShard", pick(c.Rand, shardNames)) // it may be refused
		err = send()
	}
	if err != nil {
		return err
	}
	for _, collection := range []*mongo.Collection{ahead, behind} {
		tokens, err := tokensIn(c, collection)
		if err != nil {
			return err
		}
		if slices.Sort(tokens); !slices.Equal(tokens, want) {
			return fmt.Errorf("after %s, %s holds %v, not %v", change, name, tokens, want)
		}
	}
	return nil
}

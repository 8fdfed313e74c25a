//go:build faults && linux

package faults

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// race runs f through both routers at once.
func race(c *client, f func(side int, collection *mongo.Collection) error) (failures [2]error) {
	var racing sync.WaitGroup
	for side, routers := range []*mongo.Client{c.steady, c.either} {
		racing.Go(func() { failures[side] = f(side, c.via(routers)) })
	}
	racing.Wait()
	return failures
}

// upserts checks that racing upserts of one _id make one document with both changes.
type upserts struct{ ids []int64 }

func newUpserts(c *client) (behaviour, error) {
	return &upserts{}, c.fill(nil, 4, func(int) bson.M { return bson.M{"_id": c.Int64()} })
}

func (w *upserts) step(c *client) error {
	id := c.Int64()
	var inserted [2]int64
	failures := race(c, func(side int, collection *mongo.Collection) error {
		update := bson.M{"$inc": bson.M{"n": 1}, "$set": bson.M{fmt.Sprint("side", side): padding(300)}}
		result, err := collection.UpdateByID(c.ctx, id, update, options.UpdateOne().SetUpsert(true))
		if err == nil {
			inserted[side] = result.UpsertedCount
		}
		return err
	})
	if err := cmp.Or(tolerate(failures[0]), tolerate(failures[1]), failures[0], failures[1]); err != nil {
		return err
	}
	if w.ids = append(w.ids, id); inserted[0]+inserted[1] != 1 {
		return fmt.Errorf("the upserts of %d inserted %v documents", id, inserted)
	}
	return nil
}

func (w *upserts) verify(c *client) error {
	docs, err := findAll[struct {
		N            int
		Side0, Side1 string
	}](c.ctx, c.via(c.steady), bson.M{"_id": bson.M{"$in": w.ids}})
	if err == nil && len(docs) != len(w.ids) {
		return fmt.Errorf("%d pairs of upserts made %d documents", len(w.ids), len(docs))
	}
	for _, doc := range docs {
		if doc.N != 2 || doc.Side0 == "" || doc.Side1 == "" {
			return fmt.Errorf("a document lacks a change: %.10v", doc)
		}
	}
	return err
}

// unique checks that a pinned collection's unique index holds while the collection moves.
type unique struct {
	receipts
	taken []int
}

func newUnique(c *client) (behaviour, error) {
	w := &unique{}
	err := c.fill(nil, 8, func(i int) bson.M {
		w.expect(-i, 1, nil)
		w.taken = append(w.taken, -i)
		return bson.M{"_id": c.Int64(), "token": -i}
	})
	if err == nil {
		_, err = c.via(c.steady).Indexes().CreateOne(c.ctx, mongo.IndexModel{Keys: bson.M{"token": 1}, Options: options.Index().SetUnique(true)})
	}
	return w, err
}

func (w *unique) step(c *client) error {
	token, ids := c.token(), [2]int64{c.Int64(), c.Int64()}
	failures := race(c, func(side int, collection *mongo.Collection) error {
		_, err := collection.InsertOne(c.ctx, bson.M{"_id": ids[side], "token": token, "pad": padding(500)})
		return err
	})
	winner := slices.Index(failures[:], nil)
	if winner < 0 {
		w.expect(token, 1, failures[0])
		if mongo.IsDuplicateKeyError(failures[0]) {
			return failures[1]
		}
		return failures[0]
	}
	w.expect(token, 1, nil)
	if err := refusesDuplicate(failures[1-winner], token); err != nil {
		return err
	}
	old := pick(c.Rand, w.taken)
	w.taken = append(w.taken, token)
	_, err := c.via(c.either).UpdateByID(c.ctx, ids[winner], bson.M{"$set": bson.M{"token": old}})
	return refusesDuplicate(err, old)
}

func refusesDuplicate(err error, token int) error {
	if mongo.IsDuplicateKeyError(err) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("the unique index accepted %d twice", token))
}

func (w *unique) verify(c *client) error {
	tokens, err := tokensIn(c, c.via(c.steady))
	if err != nil {
		return err
	}
	return w.audit(tokens)
}

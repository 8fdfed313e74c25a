//go:build faults && linux

package faults

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const queuedJobs = 400

// queue checks that findAndModify with a sort takes one job, which nobody else has.
type queue struct{ receipts }

func newQueue(c *client) (behaviour, error) {
	return &queue{}, c.fill(pick(c.Rand, []bson.M{nil, {"lane": 1}}), queuedJobs, func(i int) bson.M {
		return bson.M{"_id": i, "lane": i % 7, "priority": c.Int32(), "pad": padding(100)}
	})
}

func (w *queue) step(c *client) error {
	var job struct{ Takers []int }
	err := c.via(c.either).FindOneAndUpdate(c.ctx, bson.M{"takers": nil}, bson.M{"$push": bson.M{"takers": c.token()}},
		options.FindOneAndUpdate().SetSort(bson.M{"priority": -1}).SetReturnDocument(options.After)).Decode(&job)
	if errors.Is(err, mongo.ErrNoDocuments) { // they are all taken
		return nil
	}
	if w.expect(c.token(), 1, err); err == nil && (len(job.Takers) != 1 || job.Takers[0] != c.token()) {
		return fmt.Errorf("%d was handed a job that %v have taken", c.token(), job.Takers)
	}
	return err
}

func (w *queue) verify(c *client) error {
	jobs, err := findAll[struct{ Takers []int }](c.ctx, c.via(c.steady), bson.M{})
	var tokens []int
	for i, job := range jobs {
		if tokens = append(tokens, job.Takers...); len(job.Takers) > 1 {
			return fmt.Errorf("job %d was taken by %v", i, job.Takers)
		}
	}
	return errors.Join(expectCount(int64(len(jobs)), queuedJobs, err), w.audit(tokens))
}

// batches checks bulkWrite, pipeline updates and deleteMany, while indexes (a
// TTL index among them) come and go. The cluster's check compares those with the documents.
type batches struct{ receipts }

func newBatches(c *client) (behaviour, error) {
	err := c.fill(pick(c.Rand, []bson.M{nil, {"_id": "hashed"}}), 1, func(int) bson.M { return bson.M{"token": 0} })
	w := &batches{}
	w.expect(0, 1, nil)
	return w, err
}

func (w *batches) step(c *client) error {
	if c.number == 0 {
		return toggleIndex(c)
	}
	const size = 6
	var writes []mongo.ClientBulkWrite
	add := func(model mongo.ClientWriteModel) {
		writes = append(writes, mongo.ClientBulkWrite{Database: c.database(), Collection: c.workload, Model: model})
	}
	batch := bson.M{"batch": c.token()}
	for i := range size {
		doc := bson.M{"_id": c.Int64(), "batch": c.token(), "n": 0, "tags": bson.A{i, -i}, "at": time.Now().Add(time.Hour), "pad": padding(300)}
		add(mongo.NewClientInsertOneModel().SetDocument(doc))
	}
	increment := bson.A{bson.M{"$set": bson.M{"n": bson.M{"$add": bson.A{"$n", 1}}}}}
	add(mongo.NewClientUpdateManyModel().SetFilter(batch).SetUpdate(increment))
	add(mongo.NewClientUpdateOneModel().SetFilter(batch).SetUpdate(bson.M{"$set": bson.M{"token": c.token()}}))
	add(mongo.NewClientDeleteManyModel().SetFilter(bson.M{"batch": c.token(), "n": 1, "token": nil}))
	result, err := c.steady.BulkWrite(c.ctx, writes)
	if failure, ok := errors.AsType[mongo.ClientBulkWriteException](err); ok && failure.WriteError != nil {
		err = mongo.CommandError{Code: int32(failure.WriteError.Code), Message: failure.WriteError.Message}
	}
	if w.expect(c.token(), 1, err); err == nil && (result.InsertedCount != size || result.ModifiedCount != size+1 || result.DeletedCount != size-1) {
		return fmt.Errorf("a bulk write of %d documents gave %+v", size, result)
	}
	return err
}

func toggleIndex(c *client) error {
	indexes := c.via(c.steady).Indexes()
	field := pick(c.Rand, []string{"batch", "tags", "at"})
	if c.IntN(3) == 0 {
		return indexes.DropOne(c.ctx, field+"_1")
	}
	model := mongo.IndexModel{Keys: bson.M{field: 1}}
	if field == "at" {
		model.Options = options.Index().SetExpireAfterSeconds(0)
	}
	_, err := indexes.CreateOne(c.ctx, model)
	return err
}

func (w *batches) verify(c *client) error {
	docs, err := findAll[struct{ Token int }](c.ctx, c.via(c.steady), bson.M{"token": bson.M{"$exists": true}})
	var tokens []int
	for _, doc := range docs {
		tokens = append(tokens, doc.Token)
	}
	return errors.Join(err, w.audit(tokens))
}

// outputs checks that a job's results reach their collection whole and once.
type outputs struct {
	added, doubtful atomic.Int64 // runs that added to the running totals, and that may have
}

func newOutputs(c *client) (behaviour, error) {
	return &outputs{}, c.fill(nil, scannedDocs, func(i int) bson.M {
		return bson.M{"_id": i, "team": i % scannedTeams, "amount": i + 1, "pad": padding(200)}
	})
}

func (w *outputs) step(c *client) error {
	db, totals := c.via(c.steady).Database(), bson.M{"$group": bson.M{"_id": "$team", "value": bson.M{"$sum": "$amount"}}}
	aggregate := func(output bson.M) bson.D {
		return ordered("aggregate", c.workload, "pipeline", bson.A{totals, output}, "cursor", bson.M{})
	}
	adding := bson.A{bson.M{"$set": bson.M{"value": bson.M{"$add": bson.A{"$value", "$$new.value"}}}}}
	if c.IntN(2) == 0 {
		err := db.RunCommand(c.ctx, pick(c.Rand, []bson.D{
			aggregate(bson.M{"$merge": bson.M{"into": "running", "whenMatched": adding}}),
			teamJob(c, bson.M{"reduce": "running"}),
		})).Err()
		if err != nil {
			w.doubtful.Add(1)
		} else {
			w.added.Add(1)
		}
		return err
	}
	err := db.RunCommand(c.ctx, pick(c.Rand, []bson.D{
		aggregate(bson.M{"$out": "latest"}), teamJob(c, bson.M{"replace": "latest"}), teamJob(c, bson.M{"merge": "latest"}),
	})).Err()
	if err != nil {
		return err
	}
	return expectTotals(findAll[teamTotal](c.ctx, db.Collection("latest"), bson.M{}))
}

func (w *outputs) verify(c *client) error {
	running, err := findAll[teamTotal](c.ctx, c.collection(c.steady, "running"), bson.M{})
	added, doubtful := int(w.added.Load()), int(w.doubtful.Load())
	if err == nil && added > 0 && len(running) != scannedTeams {
		return fmt.Errorf("the running totals are %v", running)
	}
	for _, got := range running {
		if once := teamTotals()[got.Team].Value; got.Value%once != 0 || got.Value < added*once || got.Value > (added+doubtful)*once {
			return fmt.Errorf("team %d has %d after %d runs of %d, and %d that failed", got.Team, got.Value, added, once, doubtful)
		}
	}
	return err
}

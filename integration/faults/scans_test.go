//go:build faults && linux

package faults

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/tranchedb/tranche/internal/rpc"
)

const scannedDocs, scannedTeams = 200, 5

// scans checks that reads and jobs meet each document once. The documents stay
// the same, except that their indexed field keeps changing.
type scans struct{}

var scanKinds = map[string]func(*client) error{
	"count": func(c *client) error {
		n, err := c.via(c.either).EstimatedDocumentCount(c.ctx)
		return expectCount(n, scannedDocs, err)
	},
	"count of a range": func(c *client) error {
		from := c.Int64N(scannedDocs)
		n, err := c.via(c.either).CountDocuments(c.ctx, bson.M{"_id": bson.M{"$gte": from}})
		return expectCount(n, scannedDocs-from, err)
	},
	"count by index": func(c *client) error {
		n, err := c.via(c.either).CountDocuments(c.ctx, bson.M{"rank": bson.M{"$gte": 0}}, options.Count().SetHint("rank_1"))
		return expectCount(n, scannedDocs, err)
	},
	"slow cursor":   func(c *client) error { return readSlowly(c, options.Find(), false) },
	"sorted cursor": func(c *client) error { return readSlowly(c, options.Find().SetSort(bson.M{"_id": 1}), true) },
	"index scan":    func(c *client) error { return readSlowly(c, options.Find().SetHint("rank_1"), false) },
	"aggregate": func(c *client) error {
		cursor, err := c.via(c.steady).Aggregate(c.ctx, bson.A{bson.M{"$group": bson.M{"_id": "$team", "value": bson.M{"$sum": "$amount"}}}})
		return expectTotals(drain[teamTotal](c.ctx, cursor, err))
	},
	"mapReduce": func(c *client) error {
		var reply struct{ Results []teamTotal }
		err := c.via(c.either).Database().RunCommand(c.ctx, teamJob(c, bson.M{"inline": 1})).Decode(&reply)
		return expectTotals(reply.Results, err)
	},
	"job cursor": func(c *client) error {
		cursor, err := c.via(c.steady).Database().RunCommandCursor(c.ctx, append(teamJob(c, bson.M{"inline": 1}), bson.E{Key: "cursor", Value: bson.M{"batchSize": 1}}))
		return expectTotals(drain[teamTotal](c.ctx, cursor, err))
	},
	"backward cursor": func(c *client) error { return readSlowly(c, options.Find().SetHint(bson.M{"$natural": -1}), false) },
	"blocking sort":   func(c *client) error { return readSlowly(c, options.Find().SetSort(bson.M{"amount": 1}), true) },
	"distinct": func(c *client) error {
		var amounts []int
		err := c.via(c.either).Distinct(c.ctx, "amount", bson.M{}).Decode(&amounts)
		return expectCount(int64(len(amounts)), scannedDocs, err)
	},
	"join and union of a view": func(c *client) error {
		cursor, err := c.collection(c.steady, "view").Aggregate(c.ctx, bson.A{
			bson.M{"$lookup": bson.M{"from": c.workload, "localField": "_id", "foreignField": "_id", "as": "twin"}},
			bson.M{"$unwind": "$twin"}, bson.M{"$unionWith": c.workload},
			bson.M{"$group": bson.M{"_id": "$team", "twice": bson.M{"$sum": "$amount"}}},
			bson.M{"$project": bson.M{"value": bson.M{"$divide": bson.A{"$twice", 2}}}},
		})
		return expectTotals(drain[teamTotal](c.ctx, cursor, err))
	},
}

func teamJob(c *client, out bson.M) bson.D {
	return ordered("mapReduce", c.workload, "out", out,
		"map", "function() { emit(this.team, this.amount) }", "reduce", "function(key, values) { return Array.sum(values) }")
}

func newScans(c *client) (behaviour, error) {
	err := c.fill(pick(c.Rand, []bson.M{nil, nil, {"amount": "hashed"}}), scannedDocs, func(i int) bson.M {
		return bson.M{"_id": i, "team": i % scannedTeams, "amount": i + 1, "rank": c.Int32(), "pad": padding(300)}
	})
	if err == nil {
		_, err = c.via(c.steady).Indexes().CreateOne(c.ctx, mongo.IndexModel{Keys: bson.M{"rank": 1}})
	}
	if err == nil {
		err = c.via(c.steady).Database().CreateView(c.ctx, "view", c.workload, bson.A{bson.M{"$unset": "pad"}})
	}
	return scans{}, err
}

func (scans) step(c *client) error {
	if _, err := c.via(c.either).UpdateByID(c.ctx, c.IntN(scannedDocs), bson.M{"$set": bson.M{"rank": c.Int32()}}); err != nil {
		return err
	}
	return scan(c, pick(c.Rand, slices.Sorted(maps.Keys(scanKinds))))
}

func (scans) verify(c *client) error {
	for _, kind := range []string{"count", "count by index", "aggregate"} {
		if err := scan(c, kind); tolerate(err) != nil { // the driver may not know yet that a router was restarted
			return err
		}
	}
	return nil
}

func scan(c *client, kind string) error {
	if err := scanKinds[kind](c); err != nil {
		return fmt.Errorf("%s: %w", kind, err)
	}
	return nil
}

func expectCount(n, want int64, err error) error {
	if err == nil && n != want {
		return fmt.Errorf("counted %d documents, not %d", n, want)
	}
	return err
}

// readSlowly takes long enough over a cursor for chunks to move and leaders to change.
func readSlowly(c *client, find *options.FindOptionsBuilder, sorted bool) error {
	cursor, err := c.via(c.steady).Find(c.ctx, bson.M{}, find.SetBatchSize(25))
	if err != nil {
		return err
	}
	defer cursor.Close(c.ctx)
	seen := map[int32]bool{}
	for cursor.Next(c.ctx) {
		id := cursor.Current.Lookup("_id").Int32()
		if seen[id] || sorted && int(id) != len(seen) {
			return fmt.Errorf("document %d came twice or out of order, after %d others", id, len(seen))
		}
		if seen[id] = true; cursor.RemainingBatchLength() == 0 && !c.calm.Load() {
			if err := rpc.Sleep(c.ctx, upTo(c.Rand, 100*time.Millisecond)); err != nil {
				return err
			}
		}
	}
	return expectCount(int64(len(seen)), scannedDocs, cursor.Err())
}

type teamTotal struct {
	Team  int `bson:"_id"`
	Value int
}

func teamTotals() []teamTotal {
	want := make([]teamTotal, scannedTeams)
	for i := range scannedDocs {
		team := i % scannedTeams
		want[team] = teamTotal{team, want[team].Value + i + 1}
	}
	return want
}

func expectTotals(totals []teamTotal, err error) error {
	want := teamTotals()
	slices.SortFunc(totals, func(a, b teamTotal) int { return a.Team - b.Team })
	if err == nil && !slices.Equal(totals, want) {
		return fmt.Errorf("the totals are %v, not %v", totals, want)
	}
	return err
}

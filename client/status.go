package client

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Status is what a cluster consists of, and where its data lies.
type Status struct {
	Cluster         string   `bson:"cluster" json:"cluster"`
	ConfigServers   []string `bson:"configServers" json:"configServers"`
	BalancerStopped bool     `bson:"balancerStopped" json:"balancerStopped"`
	// ChunkSize is the size in bytes at which chunks split, unless a collection has its own.
	ChunkSize   int64        `bson:"chunkSize" json:"chunkSize"`
	Shards      []Shard      `bson:"shards" json:"shards"`
	Collections []Collection `bson:"collections" json:"collections"`
	// Moves are those under way.
	Moves []Move `bson:"moves" json:"moves"`
}

// Shard is a group of members that keep the same chunks.
type Shard struct {
	Name     string   `bson:"name" json:"name"`
	Members  []string `bson:"members" json:"members"`
	Zones    []string `bson:"zones" json:"zones"`
	Draining bool     `bson:"draining" json:"draining"`
	// Unreachable says why the shard did not answer, if it did not. Its
	// documents and bytes then count as zero.
	Unreachable string `bson:"unreachable" json:"unreachable,omitempty"`
}

// Collection is how a collection is spread.
type Collection struct {
	Namespace string `bson:"ns" json:"ns"`
	Key       bson.D `bson:"key" json:"key"`
	// Pinned says that a unique index keeps the collection on one shard.
	Pinned bool `bson:"pinned" json:"pinned"`
	// Shares has an entry for each shard that owns chunks of it.
	Shares []Share `bson:"shards" json:"shards"`
}

// Share is what one shard holds of a collection.
type Share struct {
	Shard string `bson:"name" json:"name"`
	Usage `bson:",inline"`
}

// Usage is an amount of data. Bytes are those of the documents, uncompressed and without indexes.
type Usage struct {
	Chunks int64 `bson:"chunks" json:"chunks"`
	Docs   int64 `bson:"docs" json:"docs"`
	Bytes  int64 `bson:"bytes" json:"bytes"`
}

// Move is a range of a collection on its way between shards.
type Move struct {
	Namespace string `bson:"ns" json:"ns"`
	From      string `bson:"from" json:"from"`
	To        string `bson:"to" json:"to"`
	Reason    string `bson:"reason" json:"reason"`
}

// Status asks the config servers and every shard.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	var status Status
	if err := c.admin(ctx, &status, bson.E{Key: "clusterStatus", Value: 1}); err != nil {
		return nil, err
	}
	return &status, nil
}

// Shard returns the shard of that name.
func (s *Status) Shard(name string) (shard Shard, ok bool) {
	if i := slices.IndexFunc(s.Shards, func(shard Shard) bool { return shard.Name == name }); i >= 0 {
		return s.Shards[i], true
	}
	return shard, false
}

// ByShard returns what each shard holds of all collections.
func (s *Status) ByShard() map[string]Usage {
	held := map[string]Usage{}
	for _, c := range s.Collections {
		for _, share := range c.Shares {
			held[share.Shard] = held[share.Shard].plus(share.Usage)
		}
	}
	return held
}

// Total returns what all shards hold of all collections.
func (s *Status) Total() (total Usage) {
	for _, c := range s.Collections {
		total = total.plus(c.Total())
	}
	return total
}

// Total returns what all shards hold of the collection.
func (c Collection) Total() (total Usage) {
	for _, share := range c.Shares {
		total = total.plus(share.Usage)
	}
	return total
}

func (u Usage) plus(v Usage) Usage {
	return Usage{u.Chunks + v.Chunks, u.Docs + v.Docs, u.Bytes + v.Bytes}
}

// Findings is the outcome of a check.
type Findings struct {
	// Docs is how many documents were read.
	Docs     int64    `bson:"docs"`
	Problems []string `bson:"problems"`
}

// Check verifies that each key has one owner, that counters and indexes agree
// with the documents, and that the members of each group hold the same data.
// It reads everything, while the cluster goes on serving.
func (c *Client) Check(ctx context.Context) (findings Findings, err error) {
	err = c.admin(ctx, &findings, bson.E{Key: "checkCluster", Value: 1})
	return findings, err
}

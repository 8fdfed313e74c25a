// Package balancer keeps chunks near their size and spread over the shards.
//
// The policy is a pure function: [Plan] takes a picture of the cluster and
// returns one round of splits, merges and moves, each with its reason. It
// keeps nothing between rounds, so a new config leader carries on where the
// last one stopped. Moves are chosen in this order, and a shard takes part in
// at most one:
//
//  1. off draining shards;
//  2. into the zones where chunks belong;
//  3. to even out each collection's bytes;
//  4. to spread the collections that are too small for that.
//
// While the data stands still, the moves come to an end. The first two kinds
// put a chunk where it may stay, and no move takes it anywhere else. The last
// two each narrow a gap between two shards, and so lower a sum of squares (of
// bytes per shard in a zone, in a collection, and in small collections) that
// no later kind of move can raise.
package balancer

package mrengine

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/tranchedb/tranche/internal/background"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// A shuffle finishes a large group on the shards instead of the router.
//
//  1. Each task keeps its partial rows on a Tape, and sends Samples of them.
//  2. Partitions cuts the group keys into ranges of equal weight. A key with
//     many values so gets a partition to itself.
//  3. Each partition is the input of a task of the plan's next round, which is
//     the stages after the group, cut in two again. Its Reduce merges the
//     partition from every tape, finishes the groups and runs the shard part.
//
// If that round ends in a group too, the steps repeat.

// Tape keeps rows for later, on disk if they do not fit in memory.
type Tape = rows.Tape

// NewTape returns an empty tape.
func (e *Engine) NewTape() *Tape { return rows.NewTape(e.budget) }

// Workers returns how many goroutines keep the engine's cores busy.
func (e *Engine) Workers() int { return 1 + cap(e.helpers) }

// Groups reports whether the rows of a task are partial groups, which can be shuffled.
func (p *Plan) Groups() bool { return p.shard.group != nil }

// NextRound returns the plan of what follows the group.
func (p *Plan) NextRound(ctx context.Context) (*Plan, error) {
	next := &Plan{engine: p.engine, query: p.query, program: p.program}
	next.query.Round++
	return next.compile(ctx)
}

// Round returns how many groups come before the plan's stages.
func (p *Plan) Round() int { return p.query.Round }

// enterRound drops the stages of the rounds before the query's.
func (p *Plan) enterRound() {
	for range p.query.Round {
		p.reduces, p.stages, p.shard = p.shard.group, p.stages[p.shard.covers:], shardPart{}
		p.cut()
	}
}

// EndsOnShards reports whether the tasks' rows are the result, apart from their order.
func (p *Plan) EndsOnShards() bool { return p.Resumable() && p.shard.covers == len(p.stages) }

// KeepsGroups reports whether the results are the groups of the round before, unchanged.
func (p *Plan) KeepsGroups() bool { return len(p.stages) == 0 }

// Samples describes a tape of partial rows to Partitions.
func Samples(partials *Tape, emit func(Row)) error {
	const most = 256
	var b document.Builder
	return partials.Sample(most, func(row Row, bytes int64) {
		p := decodePartial(row)
		// No group key begins another, so even the start of one divides no group.
		key := p.groupKey[:min(len(p.groupKey), rows.KeyPrefix)]
		if b.Reset().Int("bytes", bytes); p.id.Size() <= rows.KeyPrefix {
			b.OpenObject("first").Add("_id", p.id).End()
		}
		emit(Row{Key: key, Doc: b.Doc()})
	})
}

// Partition is the groups whose keys lie in a range.
type Partition struct {
	Keys  keyspace.Range
	Bytes int64 // an estimate, of their partial rows
	// First is {_id} of a group at the start of Keys, unless that is too long.
	First document.Doc
}

// Partitions cuts the groups of some tapes into a multiple of reducers, if there is enough for each.
func Partitions(samples []Row, reducers int) []Partition {
	const leastBytes, mostBytes, mostTurns = 128 << 10, 32 << 20, 16
	total := int64(0)
	for _, s := range samples {
		total += s.Doc.Get("bytes").Int()
	}
	turns := min(1+total/mostBytes/int64(reducers), mostTurns)
	return partition(samples, max(total/(turns*int64(reducers)), leastBytes))
}

func partition(samples []Row, size int64) []Partition {
	slices.SortStableFunc(samples, func(a, b Row) int { return bytes.Compare(a.Key, b.Key) })
	all := []Partition{{Keys: keyspace.Everything()}}
	for len(samples) > 0 {
		first, weight := samples[0], int64(0)
		for ; len(samples) > 0 && bytes.Equal(samples[0].Key, first.Key); samples = samples[1:] {
			weight += samples[0].Doc.Get("bytes").Int()
		}
		if last := &all[len(all)-1]; last.Bytes >= size || last.Bytes > 0 && weight >= size {
			next := Partition{Keys: keyspace.Range{Start: first.Key, End: last.Keys.End}, First: first.Doc.Get("first").Doc()}
			last.Keys.End = first.Key
			all = append(all, next)
		}
		all[len(all)-1].Bytes += weight
	}
	return all
}

// Reduce is RunTask for a round after the first. Its input is the partial rows
// of the numbered partition, from every tape. It owns them, and calls emit on another goroutine.
func (p *Plan) Reduce(ctx context.Context, partition int, partials []Rows, emit func(Row) error) (err error) {
	merged := rows.Merge(partials)
	defer merged.Close()
	background.Run(func() { err = p.RunTask(ctx, Input{Splits: []Split{reducedSplit{p, uint32(partition), merged}}}, emit) })
	return err
}

// A reducedSplit is the finished groups of a partition. Their keys count them, which keeps them in order.
type reducedSplit struct {
	plan      *Plan
	partition uint32
	partials  Rows
}

// Scan implements Split. It is a task's only split, so it runs on the plan's own goroutine.
func (s reducedSplit) Scan(ctx context.Context, visit visitor) error {
	groups := s.plan.reduces.results(ctx, s.plan.reduces.newCombiner(ctx, s.partials))
	defer groups.Close()
	var key [12]byte
	binary.BigEndian.PutUint32(key[:], s.partition)
	n := uint64(0)
	return rows.Each(ctx, groups, func(row Row) error {
		n++
		binary.BigEndian.PutUint64(key[4:], n)
		return visit(key[:], row.Doc)
	})
}

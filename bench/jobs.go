package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// In jobs and pipelines, ROUND stands for a number that differs from run to run, so that no run repeats another.
func forRound(text string, round int) string {
	return strings.ReplaceAll(text, "ROUND", strconv.Itoa(round+1))
}

const sum = `function(key, values) { return Array.sum(values); }`

func jobRows() []row {
	return []row{
		job{name: "mapReduce: count per key", data: events, mapper: `function() { emit(this.kind, ROUND); }`, reduce: sum}.row(),
		job{
			name: "mapReduce: objects, filter, finalize", data: events, query: `{"amount": {"$gt": ROUND}}`,
			mapper: `function() { emit({region: this.region, status: this.status}, {n: 1, total: this.amount, most: this.amount}); }`,
			reduce: `function(key, values) {
				var r = {n: 0, total: 0, most: 0};
				values.forEach(function(v) { r.n += v.n; r.total += v.total; r.most = Math.max(r.most, v.most); });
				return r;
			}`,
			finalize: `function(key, r) { r.mean = r.total / r.n; return r; }`,
		}.row(),
		job{
			name: "mapReduce: word count", data: events, reduce: sum,
			mapper: `function() { var words = this.text.split(" "); for (var i = 0; i < words.length; i++) emit(words[i], ROUND); }`,
		}.row(),
		job{
			name: "mapReduce: 160,000 keys into a collection", data: events, reduce: sum, into: "totals",
			mapper: `function() { emit(this._id % 160000, this.amount * ROUND); }`,
		}.row(),
		job{
			name: "mapReduce that the compiler declines", data: events, reduce: sum,
			mapper: `function() { function* labels(e) { yield e.kind; yield* e.tags; } for (const label of labels(this)) emit(label, ROUND); }`,
		}.row(),
		pipeline("aggregate: group", `{"$group": {"_id": "$kind", "n": {"$sum": ROUND}, "mean": {"$avg": "$amount"}}}`, events),
		pipeline("aggregate: group and top-k",
			`{"$group": {"_id": "$user", "total": {"$sum": "$amount"}}}, {"$sort": {"total": -1, "_id": 1}}, {"$limit": 1ROUND}`, events),
		pipeline("aggregate: unwind and group", `{"$unwind": "$tags"}, {"$group": {"_id": "$tags", "n": {"$sum": ROUND}}}`, events),
		pipeline("aggregate: $lookup, then group",
			`{"$lookup": {"from": "users", "localField": "user", "foreignField": "_id", "as": "who"}},
			 {"$unwind": "$who"}, {"$group": {"_id": "$who.country", "total": {"$sum": "$amount"}, "n": {"$sum": ROUND}}}`, events, users),
	}
}

// A job is a mapReduce command.
type job struct {
	name                            string
	data                            *dataset
	mapper, reduce, finalize, query string
	into                            string // empty for inline output
}

func (j job) row() row {
	return row{name: j.name, data: []*dataset{j.data}, reportFirst: true, run: j.run}
}

func (j job) run(ctx context.Context, s *server, round int) (measurement, error) {
	command := bson.D{{Key: "mapReduce", Value: j.data.name}, {Key: "map", Value: forRound(j.mapper, round)}, {Key: "reduce", Value: j.reduce}}
	if j.finalize != "" {
		command = append(command, bson.E{Key: "finalize", Value: j.finalize})
	}
	if j.query != "" {
		command = append(command, bson.E{Key: "query", Value: parse("%s", forRound(j.query, round))})
	}
	out := parse(`{"inline": 1}`)
	if j.into != "" {
		out = parse(`{"replace": %q}`, j.into)
	}
	var reply bson.Raw
	m, err := timed(func() (err error) {
		reply, err = s.RunCommand(ctx, append(command, bson.E{Key: "out", Value: out})).Raw()
		return err
	})
	if err != nil {
		return m, err
	}
	if tier, ok := reply.Lookup("tier").StringValueOK(); ok && (tier == "compiled") == strings.Contains(j.name, "declines") {
		return m, fmt.Errorf("the job ran %s, which is not what its row measures", tier)
	}
	if j.into != "" {
		m.answer, err = s.contents(ctx, j.into)
		return m, err
	}
	results, err := reply.Lookup("results").Array().Values()
	for _, result := range results {
		m.answer.add(result.Value)
	}
	return m, err
}

func pipeline(name, stages string, data ...*dataset) row {
	return row{name: name, data: data, reportFirst: !*breadth, run: func(ctx context.Context, s *server, round int) (measurement, error) {
		command := parse(`{"aggregate": %q, "pipeline": [%s], "cursor": {}, "allowDiskUse": true}`, data[0].name, forRound(stages, round))
		var a answer
		m, err := timed(func() error {
			cursor, err := s.RunCommandCursor(ctx, command)
			a, err = drain(ctx, cursor, err, (*answer).add)
			return err
		})
		m.answer = a
		return m, err
	}}
}

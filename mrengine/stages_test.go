package mrengine

import (
	"context"
	"reflect"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script"
)

var garden = map[string][]document.Doc{
	"c": docs(`
		{_id: 1, bed: 'north', h: 30, tags: ['herb', 'tall']},
		{_id: 2, bed: 'South', h: 10, tags: []},
		{_id: 3, bed: 'north', h: 20, tags: 'herb'},
		{_id: 4, bed: 'south', h: null},
		{_id: 5, h: 60, tags: ['tall', null]}`),
	"beds": docs(`
		{_id: 'north', drains: 'south', sun: 4},
		{_id: 'south', drains: ['pond', 'north'], sun: 9},
		{_id: 'pond', drains: null},
		{_id: null}`),
}

func checkEverywhere(t *testing.T, q Query, want string) {
	t.Helper()
	for _, l := range []layout{oneSplit, scattered, {tasks: 2, splits: 3, workers: 2, memory: 1}} {
		got, err := newCluster(t, l, garden).run(q)
		if err != nil {
			t.Fatalf("%+v: %v", l, err)
		}
		checkSame(t, q.Pipeline.String(), got, docs(want))
	}
}

var examples = map[string]struct{ stages, want string }{
	"reshaping": {`{$match: {h: 30}}, {$set: {a.b: '$h'}}, {$unset: ['tags', 'bed']}, {$replaceRoot: {newRoot: {x: '$a', id: '$_id'}}}`,
		`{x: {b: 30}, id: 1}`},
	"slices":            {`{$skip: 1}, {$limit: 3}, {$skip: 1}, {$project: {_id: 1}}, {$limit: 9}`, `{_id: 3}, {_id: 4}`},
	"skip past a limit": {`{$limit: 2}, {$skip: 2}`, ``},
	"match after limit": {`{$sort: {h: -1}}, {$limit: 2}, {$match: {bed: 'north'}}, {$project: {_id: 1}}`, `{_id: 1}`},
	"no error from a dropped document": {`{$sort: {h: -1}}, {$project: {q: {$divide: [60, {$subtract: ['$h', 30]}]}}}, {$limit: 1}`,
		`{_id: 5, q: 2.0}`},
	"unwind": {`{$unwind: {path: '$tags', includeArrayIndex: 'i', preserveNullAndEmptyArrays: true}}, {$skip: 1}, {$limit: 3}, {$unset: ['bed', 'h']}`,
		`{_id: 1, tags: 'tall', i: {$numberLong: '1'}}, {_id: 2, i: null}, {_id: 3, tags: 'herb', i: null}`},
	"group in natural order": {`{$group: {_id: {b: '$bed'}, all: {$push: '$_id'}}}`,
		`{_id: {b: null}, all: [5]}, {_id: {b: 'South'}, all: [2]}, {_id: {b: 'north'}, all: [1, 3]}, {_id: {b: 'south'}, all: [4]}`},
	"group after sort": {`{$sort: {h: -1}}, {$group: {_id: 0, all: {$push: '$_id'}, top: {$first: '$h'}}}`, `{_id: 0, all: [5, 1, 3, 2, 4], top: 60}`},
	"sortByCount":      {`{$unwind: '$tags'}, {$sortByCount: '$tags'}`, `{_id: 'herb', count: 2}, {_id: 'tall', count: 2}, {_id: null, count: 1}`},
	"count of nothing": {`{$match: {h: 0}}, {$count: 'n'}`, ``},
	"sample":           {`{$sample: {size: 3}}, {$group: {_id: '$_id'}}, {$count: 'n'}`, `{n: 3}`},
	"bucket": {`{$bucket: {groupBy: '$h', boundaries: [10, 30, 60], default: 'rest'}}`,
		`{_id: 10, count: 2}, {_id: 30, count: 1}, {_id: 'rest', count: 2}`},
	"bucketAuto": {`{$bucketAuto: {groupBy: '$h', buckets: 2}}`, `{_id: {min: null, max: 30}, count: 3}, {_id: {min: 30, max: 60}, count: 2}`},
	"granularity": {`{$match: {h: {$gt: 0}}}, {$bucketAuto: {groupBy: '$h', buckets: 2, granularity: '1-2-5'}}`,
		`{_id: {min: 5.0, max: 50.0}, count: 3}, {_id: {min: 50.0, max: 100.0}, count: 1}`},
	"powers of two": {`{$match: {h: {$gt: 0}}}, {$bucketAuto: {groupBy: '$h', buckets: 1, granularity: 'POWERSOF2'}}`, `{_id: {min: 8, max: 64}, count: 4}`},
	"facet":         {`{$facet: {n: [{$count: 'n'}], last: [{$skip: 4}, {$project: {_id: 1}}]}}`, `{n: [{n: 5}], last: [{_id: 5}]}`},
	"redact": {`{$limit: 1}, {$replaceWith: {k: 1, in: [{k: 1}, {k: 2}, 3]}}, {$redact: {$cond: [{$eq: ['$k', '$$ROOT.k']}, '$$DESCEND', '$$PRUNE']}}`,
		`{k: 1, in: [{k: 1}, 3]}`},
	"documents": {`{$documents: [{a: 2}, {a: 1}]}, {$sort: {a: 1}}`, `{a: 1}, {a: 2}`},
	"unionWith": {`{$count: 'n'}, {$unionWith: {coll: 'beds', pipeline: [{$count: 'n'}]}}, {$unionWith: 'absent'}`, `{n: 5}, {n: 4}`},
	"lookup": {`{$lookup: {from: 'beds', localField: 'bed', foreignField: 'drains', as: 'up'}}, {$project: {_id: '$up._id'}}`,
		`{_id: ['south']}, {_id: []}, {_id: ['south']}, {_id: ['north']}, {_id: ['pond', null]}`},
	"lookup by expression": {`{$lookup: {from: 'beds', let: {b: '$bed'}, pipeline: [{$match: {$expr: {$eq: ['$drains', '$$b']}}}], as: 'up'}}, {$project: {_id: '$up._id'}}`,
		`{_id: []}, {_id: []}, {_id: []}, {_id: ['north']}, {_id: [null]}`},
	"correlated lookup": {`{$lookup: {from: 'c', let: {h: ['$h']}, pipeline: [{$match: {$expr: {$not: {$in: ['$h', '$$h']}}}}, {$limit: 1}], as: 'o'}}, {$project: {_id: '$o._id'}}`,
		`{_id: [2]}, {_id: [1]}, {_id: [1]}, {_id: [1]}, {_id: [1]}`},
	"random lookup":      {`{$lookup: {from: 'c', pipeline: [{$limit: 1}, {$project: {r: {$rand: {}}}}], as: 'o'}}, {$group: {_id: '$o'}}, {$count: 'n'}`, `{n: 5}`},
	"lookup by position": {`{$lookup: {from: 'c', localField: 'tags', foreignField: 'tags.0', as: 'o'}}, {$limit: 1}, {$project: {_id: '$o._id'}}`, `{_id: [1, 5]}`},
	"graphLookup of null": {`{$limit: 1}, {$graphLookup: {from: 'beds', startWith: [null, []], connectFromField: 'x', connectToField: 'drains', as: 'g'}}, {$project: {_id: '$g._id'}}`,
		`{_id: ['pond']}`},
	"lookup then group": {`{$lookup: {from: 'beds', localField: 'bed', foreignField: '_id', as: 'b'}}, {$unwind: '$b'}, {$match: {b.sun: 4}}, {$group: {_id: '$b.sun', h: {$sum: '$h'}}}`,
		`{_id: 4, h: 50}`},
	"graphLookup": {`{$limit: 1}, {$graphLookup: {from: 'beds', startWith: '$bed', connectFromField: 'drains', connectToField: '_id', as: 'g', maxDepth: 2}}, {$project: {_id: '$g._id'}}`,
		`{_id: ['north', 'south', 'pond']}`},
	"ranks": {`{$setWindowFields: {sortBy: {tags: -1}, output: {r: {$rank: {}}, d: {$denseRank: {}}, n: {$documentNumber: {}}}}}, {$project: {r: ['$r', '$d', '$n']}}, {$limit: 3}`,
		`{_id: 1, r: [1, 1, 1]}, {_id: 5, r: [1, 1, 2]}, {_id: 3, r: [3, 2, 3]}`},
	"windows": {`{$match: {h: {$gt: 0}}}, {$setWindowFields: {sortBy: {_id: 1}, output: {
				s: {$sum: '$h', window: {range: [-1, 0]}}, p: {$shift: {output: '$h', by: -1, default: 0}}, e: {$expMovingAvg: {input: '$h', alpha: 0.5}},
				d: {$derivative: {input: '$h'}, window: {documents: [-1, 0]}}, i: {$integral: {input: '$h'}, window: {documents: ['unbounded', 'current']}},
				c: {$covariancePop: ['$_id', '$h'], window: {documents: [-1, 0]}}}}}, {$project: {_id: ['$s', '$p', '$e', '$d', '$i', '$c']}}`,
		`{_id: [30, 0, 30.0, null, 0, 0.0]}, {_id: [40, 30, 20.0, -20.0, 20.0, -5.0]}, {_id: [30, 10, 20.0, 10.0, 35.0, 2.5]}, {_id: [60, 20, 40.0, 20.0, 115.0, 20.0]}`},
	"fill": {`{$fill: {sortBy: {_id: 1}, output: {h: {method: 'linear'}, bed: {method: 'locf'}, tags: {value: 0}}}}, {$skip: 3}`,
		`{_id: 4, bed: 'south', h: 40.0, tags: 0}, {_id: 5, h: 60, tags: ['tall', null], bed: 'south'}`},
	"densify": {`{$project: {_id: 0, h: 1}}, {$densify: {field: 'h', range: {step: 20, bounds: 'full'}}}`, `{h: null}, {h: 10}, {h: 20}, {h: 30}, {h: 50}, {h: 60}`},
	"densify partitions": {`{$match: {bed: 'north'}}, {$project: {_id: 0, bed: 1, h: 1}}, {$densify: {field: 'h', partitionByFields: ['bed'], range: {step: 15, bounds: [15, 60]}}}`,
		`{bed: 'north', h: 15}, {bed: 'north', h: 20}, {bed: 'north', h: 30}, {bed: 'north', h: 45}`},
}

func TestStages(t *testing.T) {
	for name, c := range examples {
		t.Run(name, func(t *testing.T) { checkEverywhere(t, aggregate(c.stages), c.want) })
	}
}

func TestCommands(t *testing.T) {
	doc := func(text string) document.Doc { return parse(text).Doc() }
	job := script.Job{Map: "function() { emit(this.bed, this._id) }", Reduce: "function(k, v) { return v.join() }", Finalize: "function(k, v) { return v + end }", Scope: doc(`{end: '.'}`)}
	for name, c := range map[string]struct {
		q    Query
		want string
	}{
		"find":        {Query{Pipeline: Find{Filter: doc(`{h: {$gt: 10}}`), Projection: doc(`{h: 1}`), Sort: doc(`{h: 1}`), Skip: 1, Limit: 1}.Pipeline()}, `{_id: 1, h: 30}`},
		"positional":  {Query{Pipeline: Find{Filter: doc(`{tags: 'tall'}`), Projection: doc(`{tags.$: 1}`), Limit: 1}.Pipeline()}, `{_id: 1, tags: ['tall']}`},
		"backwards":   {Query{Pipeline: Find{Projection: doc(`{_id: 1}`), Sort: doc(`{$natural: -1}`), Limit: 2}.Pipeline()}, `{_id: 5}, {_id: 4}`},
		"count":       {Query{Pipeline: Count(nil, 2, 9)}, `{n: 3}`},
		"count none":  {Query{Pipeline: Count(nil, 7, 0)}, `{n: 0}`},
		"count limit": {Query{Pipeline: Count(doc(`{h: {$gt: 0}}`), 1, 2)}, `{n: 2}`},
		"distinct":    {Query{Pipeline: Distinct(nil, "tags")}, `{_id: null}, {_id: 'herb'}, {_id: 'tall'}`},
		"collation":   {Query{Pipeline: Distinct(nil, "bed"), Collation: doc(`{locale: 'en', strength: 2}`)}, `{_id: 'north'}, {_id: 'South'}`},
		"mapReduce": {Query{Pipeline: MapReduce{Job: job}.Pipeline()},
			`{_id: null, value: '5.'}, {_id: 'South', value: '2.'}, {_id: 'north', value: '1,3.'}, {_id: 'south', value: '4.'}`},
		"sorted mapReduce": {Query{Pipeline: MapReduce{Job: job, Filter: doc(`{h: {$gt: 10}}`), Sort: doc(`{h: 1}`), Limit: 2}.Pipeline()}, `{_id: 'north', value: '3,1.'}`},
	} {
		t.Run(name, func(t *testing.T) { checkEverywhere(t, c.q, c.want) })
	}
}

var refusals = map[string]dberr.Code{
	`1`:                             dberr.TypeMismatch,
	`{}`:                            40323,
	`{$nope: 1}`:                    40324,
	`{$geoNear: {}}`:                dberr.CommandNotSupported,
	`{$limit: 0}`:                   15958,
	`{$skip: 0.5}`:                  5107200,
	`{$group: {n: {$sum: 1}}}`:      15955,
	`{$count: 'a.b'}`:               16412,
	`{$unwind: 'a'}`:                28818,
	`{$unwind: {path: '$a', x: 1}}`: dberr.UnknownField,
	`{$out: 'o'}, {$limit: 1}`:      40601,
	`{$limit: 1}, {$documents: []}`: 40602,
	`{$facet: {a: [{$facet: {}}]}}`: 40600,
	`{$redact: 1}`:                  17053,
	`{$fill: {output: {a: {}}}}`:    6050203,
	`{$unionWith: {coll: 'c', pipeline: [{$out: 'o'}]}}`:                                   51047,
	`{$unionWith: {coll: 'c', pipeline: [{$_distinct: 1}]}}`:                               40324,
	`{$lookup: {from: 'c', as: 'a', pipeline: [{$set: {a: '$$nope'}}]}}`:                   17276,
	`{$bucket: {groupBy: '$h', boundaries: [0, 20]}}`:                                      7158303,
	`{$merge: {into: 'o', whenMatched: 'fail', whenNotMatched: 'discard'}}`:                51181,
	`{$merge: {into: 'o', whenMatched: [{$limit: 1}]}}`:                                    dberr.InvalidOptions,
	`{$setWindowFields: {output: {r: {$sum: 1, window: {documents: [0, 1]}}}}}`:            5339901,
	`{$densify: {field: 'h', range: {step: 1e-9, bounds: 'full'}}}, {$count: 'n'}`:         5897900,
	strings.Repeat(`{$skip: 1}, `, maxStages) + `{$skip: 1}`:                               7749501,
	strings.Repeat(`{$unionWith: {coll: 'c', pipeline: [`, 21) + strings.Repeat(`]}}`, 21): 232,
}

func TestRefusals(t *testing.T) {
	for stages, want := range refusals {
		if _, err := newCluster(t, scattered, garden).run(aggregate(stages)); !dberr.Is(err, want) {
			t.Errorf("%.100s: got %v, want code %d", stages, err, want)
		}
	}
	if _, err := UserPipeline(Distinct(nil, "a")); !dberr.Is(err, 40324) {
		t.Errorf("an internal stage from a client: got %v", err)
	}
}

func plan(t testing.TB, q Query) *Plan {
	t.Helper()
	p, err := New(Options{Scripts: scripts}).Plan(context.Background(), q)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestOutput(t *testing.T) {
	for stages, want := range map[string]*Output{
		`{$limit: 1}`:                  nil,
		`{$out: {db: 'd', coll: 'o'}}`: {Stage: "$out", Database: "d", Collection: "o"},
		`{$merge: 'o'}`:                {Stage: "$merge", Collection: "o", WhenMatched: MergeFields, WhenNotMatched: Insert},
		`{$merge: {into: 'o', on: 'a.b', let: {v: '$n'}, whenMatched: [{$set: {n: {$size: '$$v'}}}], whenNotMatched: 'discard'}}`: {
			Stage: "$merge", Collection: "o", On: []string{"a.b"}, WhenMatched: RunPipeline, WhenNotMatched: Discard,
			Pipeline: list(`{$set: {n: {$size: '$$v'}}}`), Let: parse(`{v: '$n', new: '$$ROOT'}`).Doc(),
		},
	} {
		if got := plan(t, aggregate(stages)).Output(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", stages, got, want)
		}
	}
}

func TestCut(t *testing.T) {
	for _, c := range []struct {
		stages, shards, router string
		resumable, sorted      bool
	}{
		{`{$match: {a: 1}}, {$set: {b: 1}}, {$sort: {c: 1}}, {$match: {d: 1}}, {$match: {b: 1}}`,
			`{$match: {$and: [{a: 1}, {d: 1}]}}, {$set: {b: 1}}, {$match: {b: 1}}, {$sort: {c: 1}}`, ``, false, false},
		{`{$sort: {a: 1}}, {$project: {b: 1}}, {$limit: 5}, {$skip: 2}`,
			`{$sort: {a: 1}}, {$limit: 5}, {$project: {b: 1}}`, `{$limit: 5}, {$project: {b: 1}}, {$skip: 2}`, false, true},
		{`{$skip: 2}, {$limit: 5}`, `{$limit: 7}`, `{$skip: 2}, {$limit: 5}`, true, false},
		{`{$unwind: '$a'}, {$limit: 5}`, ``, `{$unwind: '$a'}, {$limit: 5}`, true, false},
		{`{$unwind: '$a'}, {$group: {_id: '$b.c'}}`,
			`{$project: {_id: false, b: true, a: true}}, {$unwind: '$a'}, {$group: {_id: '$b.c'}}`, `{$mergeGroups: {}}`, false, false},
		{`{$sort: {a: 1}}, {$group: {_id: '$$ROOT'}}`, `{$sort: {a: 1}}`, `{$group: {_id: '$$ROOT'}}`, false, true},
	} {
		p := plan(t, aggregate(c.stages))
		checkSame(t, c.stages, []document.Doc{p.Explain()}, docs(`{shardsPart: [`+c.shards+`], mergerPart: [`+c.router+`]}`))
		if p.Resumable() != c.resumable || (p.Sort() != nil) != c.sorted {
			t.Errorf("%s: resumable is %t and sort is %v", c.stages, p.Resumable(), p.Sort())
		}
	}
}

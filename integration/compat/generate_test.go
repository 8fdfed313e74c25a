package compat

import (
	"math"
	"math/rand/v2"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// A generator draws from few values, so that filters often match and keys often tie.
//
// Only the fields m and r hold arrays, and no index or sort has both, so every
// index can be built. The others can be shard keys.
type generator struct{ *rand.Rand }

var (
	scalarPaths = []string{"a", "b", "s", "o.x"}
	scalars     = []any{
		nil, 0, 1, 2, 3, -1, int64(2), 1.0, 2.5, math.NaN(), math.Inf(1), int64(1<<53 + 1), float64(1 << 53), bson.NewDecimal128(0x303e<<48, 25),
		"", "a", "A", "ab", "á", "b", "B", true, false, bson.DateTime(5), doc("x", 1), doc("x", "A"), bson.MinKey{}, bson.MaxKey{},
	}
	caseless = doc("locale", "en", "strength", 2)
)

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) scalar() any { return oneOf(g, scalars...) }

func (g generator) list(element func() any) bson.A {
	list := bson.A{}
	for range g.IntN(4) {
		list = append(list, element())
	}
	return list
}

// value is mostly a scalar, and otherwise an array that may hold arrays.
func (g generator) value() any {
	if g.oneIn(6) {
		return g.list(g.value)
	}
	return g.scalar()
}

func (g generator) someOf(fields bson.D) bson.D {
	return slices.DeleteFunc(fields, func(bson.E) bool { return g.oneIn(5) })
}

func (g generator) document(id int) bson.D {
	row := func() any { return oneOf(g, g.scalar(), any(g.someOf(doc("x", g.value(), "y", g.scalar())))) }
	return append(doc("_id", id), g.someOf(doc(
		"a", g.scalar(), "b", g.IntN(4), "s", oneOf(g, "a", "A", "ab", "b", "B"), "o", oneOf(g, g.scalar(), any(doc("x", g.scalar()))),
		"m", oneOf(g, g.scalar(), any(g.list(g.value))), "r", oneOf(g, row(), any(g.list(row))),
	))...)
}

func (g generator) documents(n int) bson.A {
	var docs bson.A
	for id := range n {
		docs = append(docs, g.document(id))
	}
	return docs
}

// pattern gives directions to between one and most of the paths.
func (g generator) pattern(paths []string, most int, directions ...any) bson.D {
	var pattern bson.D
	for _, i := range g.Perm(len(paths))[:1+g.IntN(most)] {
		pattern = append(pattern, bson.E{Key: paths[i], Value: oneOf(g, directions...)})
	}
	return pattern
}

func (g generator) shardKey() bson.D {
	key := g.pattern(append([]string{"_id"}, scalarPaths...), 2, 1)
	if g.oneIn(3) {
		key[g.IntN(len(key))].Value = "hashed"
	}
	return key
}

func (g generator) indexKey() bson.D {
	if g.oneIn(6) {
		key := g.pattern(scalarPaths, 2, 1)
		key[g.IntN(len(key))].Value = "hashed"
		return key
	}
	return g.pattern(slices.Concat(scalarPaths, oneOf(g, []string{"m"}, []string{"r.x", "r.y"})), 3, 1, -1)
}

func (g generator) condition() bson.D {
	switch g.IntN(12) {
	case 0, 1, 2:
		return doc("$eq", g.value())
	case 3:
		return doc(oneOf(g, "$gt", "$gte"), g.scalar(), oneOf(g, "$lt", "$lte"), g.scalar())
	case 4, 5:
		return doc(oneOf(g, "$in", "$in", "$nin", "$all"), g.list(g.value))
	case 6:
		return oneOf(g, doc("$exists", true), doc("$exists", false), doc("$size", 1), doc("$type", oneOf(g, "number", "string", "null", "array")))
	case 7:
		return doc("$regex", oneOf(g, "^a", "^ab?", "b$"), "$options", oneOf(g, "", "i"))
	case 8:
		return doc(oneOf(g, "$not", "$elemMatch"), g.condition())
	default:
		return doc(oneOf(g, "$gt", "$gte", "$lt", "$lte", "$ne"), g.value())
	}
}

// filter mostly tests the fields of key.
func (g generator) filter(key bson.D) bson.D {
	switch g.IntN(12) {
	case 0, 1, 2:
		return doc(oneOf(g, "$and", "$or", "$or", "$nor"), bson.A{g.filter(key), g.filter(key)})
	case 3:
		return doc("r", doc("$elemMatch", g.someOf(doc("x", g.condition(), "y", g.condition()))))
	case 4:
		return doc(oneOf(g, "_id", "a", "b", "m", "r.x"), g.condition())
	}
	var filter bson.D
	for _, field := range key[:1+g.IntN(len(key))] {
		filter = append(filter, bson.E{Key: field.Key, Value: g.condition()})
	}
	return filter
}

// sort is mostly an order that an index on key could yield.
func (g generator) sort(key bson.D) bson.D {
	var sort bson.D
	flipped := g.oneIn(2)
	for _, field := range key[g.IntN(len(key)):] {
		direction := 1
		if (field.Value == -1) != flipped != g.oneIn(8) {
			direction = -1
		}
		sort = append(sort, bson.E{Key: field.Key, Value: direction})
	}
	return sort
}

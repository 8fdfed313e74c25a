package update_test

import (
	"bytes"
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/document/doctest"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/internal/query/update"
)

var json = document.MustParseJSON

// An example updates doc, which gains {_id: 0}, or is an upsert if there is none.
type example struct {
	doc, filter, update, arrayFilters string
	want                              string
	code                              dberr.Code
}

func (e example) compile() (*update.Update, error) {
	env := &expr.Env{Now: time.UnixMilli(5000)}
	f, err := query.CompileFilter(json(cmp.Or(e.filter, "{}")), env)
	if err != nil {
		return nil, err
	}
	return update.Compile(doctest.Value(e.update), doctest.Value(cmp.Or(e.arrayFilters, "[]")).Doc(), f, env)
}

func withID(text string) document.Doc { return document.Build().Int("_id", 0).Concat(json(text)).Doc() }

func run(t *testing.T, examples []example) {
	t.Helper()
	for _, e := range examples {
		var got document.Doc
		want := json(cmp.Or(e.want, "{}"))
		u, err := e.compile()
		if err == nil && e.doc == "" {
			got, err = u.Upsert()
		} else if err == nil {
			want = withID(want.String())
			got, err = u.Apply(withID(e.doc))
		}
		if e.code != 0 && !dberr.Is(err, e.code) || e.code == 0 && (err != nil || !bytes.Equal(got, want)) {
			t.Errorf("%.200s on %.200s: got %.200s, %v; want %s, code %d", e.update, e.doc, got, err, e.want, e.code)
		}
	}
}

func TestFieldOperators(t *testing.T) {
	run(t, []example{
		{doc: `{"m":1}`, update: `{"$set":{"z.10":1,"z.9":1,"a":1,"m":2}}`, want: `{"m":2,"a":1,"z":{"9":1,"10":1}}`},
		{doc: `{"a":[1]}`, update: `{"$set":{"a.3.b":1}}`, want: `{"a":[1,null,null,{"b":1}]}`},
		{doc: `{"a":[1,2],"b":1,"c":1}`, update: `{"$unset":{"a.0":1,"a.7":1,"b":1,"c.d":1,"e.f":1}}`, want: `{"a":[null,2],"c":1}`},
		{doc: `{"a":2147483647,"b":1}`, update: `{"$inc":{"a":1,"b":0.5,"c":2}}`, want: `{"a":2147483648,"b":1.5,"c":2}`},
		{doc: `{"a":3}`, update: `{"$mul":{"a":2,"b":2.5}}`, want: `{"a":6,"b":0.0}`},
		{doc: `{"a":3,"b":3}`, update: `{"$min":{"a":3.0,"c":1},"$max":{"b":"x"}}`, want: `{"a":3,"b":"x","c":1}`},
		{doc: `{"a":12}`, update: `{"$bit":{"a":{"and":10,"xor":1}}}`, want: `{"a":9}`},
		{doc: `{}`, update: `{"$currentDate":{"a":true}}`, want: `{"a":{"$date":{"$numberLong":"5000"}}}`},
		{doc: `{"a":1,"b":2}`, update: `{"$rename":{"a":"c.d","x":"y.z"}}`, want: `{"b":2,"c":{"d":1}}`},
		{doc: `{"a":1}`, update: `{"$setOnInsert":{"a.b":1,"c.d":1}}`, want: `{"a":1}`},

		{doc: `{"a":1}`, update: `{"$set":{"a.b":1}}`, code: dberr.PathNotViable},
		{doc: `{"a":[]}`, update: `{"$set":{"a.b":1}}`, code: dberr.PathNotViable},
		{doc: `{}`, update: `{"$set":{"a.b":1},"$unset":{"a":1}}`, code: dberr.ConflictingUpdateOperators},
		{doc: `{}`, update: `{"$set":{"a..b":1}}`, code: dberr.EmptyFieldName},
		{doc: `{}`, update: `{"$set":{"$a":1}}`, code: dberr.DollarPrefixedFieldName},
		{doc: `{}`, update: `{"$set":{"a":1},"b":1}`, code: dberr.FailedToParse},
		{doc: `{"a":"x"}`, update: `{"$inc":{"a":1}}`, code: dberr.TypeMismatch},
		{doc: `{"a":9223372036854775807}`, update: `{"$inc":{"a":1}}`, code: dberr.BadValue},
		{doc: `{"a":[1]}`, update: `{"$rename":{"a.0":"b"}}`, code: dberr.BadValue},
		{doc: `{"a":[1],"b":1}`, update: `{"$rename":{"b":"a.0"}}`, code: dberr.BadValue},
	})
}

func TestArrayOperators(t *testing.T) {
	run(t, []example{
		{doc: `{"a":[1]}`, update: `{"$push":{"a":[2],"b":1}}`, want: `{"a":[1,[2]],"b":[1]}`},
		{doc: `{"a":[1,2]}`, update: `{"$push":{"a":{"$each":[8,9],"$position":-1,"$slice":-3}}}`, want: `{"a":[8,9,2]}`},
		{doc: `{"a":[{"k":1},5]}`, update: `{"$push":{"a":{"$each":[{"k":2}],"$sort":{"k":-1}}}}`, want: `{"a":[{"k":2},{"k":1},5]}`},
		{doc: `{"a":[1,1]}`, update: `{"$addToSet":{"a":{"$each":[1.0,2,2]}}}`, want: `{"a":[1,1,2]}`},
		{doc: `{"a":[1,2],"b":[1,2],"c":[]}`, update: `{"$pop":{"a":1,"b":-1,"c":1,"d":1}}`, want: `{"a":[1],"b":[2],"c":[]}`},
		{doc: `{"a":[1,[1],1.0]}`, update: `{"$pull":{"a":1}}`, want: `{"a":[[1]]}`},
		{doc: `{"a":[1,[5],5]}`, update: `{"$pull":{"a":{"$gt":2}}}`, want: `{"a":[1]}`},
		{doc: `{"a":[1,{"k":1,"j":1},{}]}`, update: `{"$pull":{"a":{"k":1}}}`, want: `{"a":[1,{}]}`},
		{doc: `{"a":[1,2,3]}`, update: `{"$pullAll":{"a":[3,1]}}`, want: `{"a":[2]}`},

		{doc: `{"a":1}`, update: `{"$push":{"a":1}}`, code: dberr.BadValue},
		{doc: `{"a":1}`, update: `{"$pull":{"a.b":1}}`, code: dberr.PathNotViable},
		{doc: `{}`, update: `{"$push":{"a":{"$each":[],"$sort":2}}}`, code: dberr.BadValue},
	})
}

func TestPositionalOperators(t *testing.T) {
	run(t, []example{
		{doc: `{"a":[{"k":1},{"k":2}]}`, filter: `{"a.k":2}`, update: `{"$inc":{"a.$.k":1}}`, want: `{"a":[{"k":1},{"k":3}]}`},
		{doc: `{"a":[[1],[2,3]]}`, update: `{"$inc":{"a.$[].$[x]":1}}`, arrayFilters: `[{"x":{"$ne":2}}]`, want: `{"a":[[2],[2,4]]}`},
		{doc: `{"a":[{"k":1},{}]}`, update: `{"$set":{"a.$[x].p":1,"a.$[].q":1}}`, arrayFilters: `[{"x.k":1}]`, want: `{"a":[{"k":1,"p":1,"q":1},{"q":1}]}`},

		{doc: `{"a":[1]}`, update: `{"$set":{"a.$":1}}`, code: dberr.BadValue},
		{doc: `{}`, update: `{"$set":{"a.$[]":1}}`, code: dberr.BadValue},
		{doc: `{"a":[1]}`, update: `{"$set":{"a.$[x]":1}}`, code: dberr.BadValue},
		{doc: `{"a":[1]}`, update: `{"$set":{"a.0":1}}`, arrayFilters: `[{"x":1}]`, code: dberr.FailedToParse},
		{doc: `{"a":[1]}`, update: `{"$set":{"a.$[x]":1,"a.$[]":2}}`, arrayFilters: `[{"x":1}]`, code: dberr.ConflictingUpdateOperators},
		{doc: `{"a":[1]}`, filter: `{"a":1}`, update: `{"$set":{"a.$":1,"a.0":2}}`, code: dberr.ConflictingUpdateOperators},
	})
}

func TestPositionIsFoundAnewForEachDocument(t *testing.T) {
	u, err := example{filter: `{"a":1}`, update: `{"$set":{"a.$":2}}`}.compile()
	if err != nil {
		t.Fatal(err)
	}
	for _, doc := range []string{`{"a":[0,1]}`, `{"a":[1,0]}`, `{"a":[0,1]}`} {
		if got, err := u.Apply(withID(doc)); err != nil || !bytes.Equal(got, withID(strings.Replace(doc, "1", "2", 1))) {
			t.Errorf("%s: got %s, %v", doc, got, err)
		}
	}
}

func TestIDNeverChanges(t *testing.T) {
	run(t, []example{
		{doc: `{"a":1}`, update: `{"b":1}`, want: `{"b":1}`},
		{doc: `{"a":1}`, update: `{"b":1,"_id":0.0}`, want: `{"b":1}`},
		{doc: `{"a":1}`, update: `[{"$set":{"b":"$a"}},{"$unset":["_id","a"]}]`, want: `{"b":1}`},
		{doc: `{}`, update: `{"$set":{"_id":0}}`},
		{doc: `{}`, update: `{"_id":1}`, code: dberr.ImmutableField},
		{doc: `{}`, update: `{"$set":{"_id":0.0}}`, code: dberr.ImmutableField},
		{doc: `{}`, update: `{"$unset":{"_id":1}}`, code: dberr.ImmutableField},
		{doc: `{}`, update: `[{"$replaceRoot":{"newRoot":{"_id":1}}}]`, code: dberr.ImmutableField},
	})
}

func TestUpsert(t *testing.T) {
	run(t, []example{
		{filter: `{"a.b":1,"c":{"$gt":1},"$and":[{"d":{"$in":[2]}}]}`, update: `{"$inc":{"d":1},"$setOnInsert":{"e":1}}`, want: `{"a":{"b":1},"d":3,"e":1}`},
		{filter: `{"a":1,"_id":2}`, update: `{"b":1}`, want: `{"_id":2,"b":1}`},
		{filter: `{"A":1}`, update: `[{"$set":{"_id":"$A"}}]`, want: `{"_id":1,"A":1}`},
		{filter: `{"a":1,"a.b":1}`, update: `{"$set":{"c":1}}`, code: dberr.NotSingleValueField},
		{filter: `{"_id":1}`, update: `{"_id":2}`, code: dberr.ImmutableField},
		{update: `{"$set":{"_id":[1]}}`, code: dberr.InvalidIDField},
		{filter: `{"$expr":true}`, update: `{}`, code: 224},
	})
}

func TestAnUpdateCannotExhaustMemory(t *testing.T) {
	many := `{"a":[[]` + strings.Repeat(",[]", 9999) + `]}`
	run(t, []example{
		{doc: `{"a":[]}`, update: `{"$set":{"a.999999999":1}}`, code: 34},
		{doc: many, update: `{"$set":{"a.$[].1000000":1}}`, code: dberr.BSONObjectTooLarge},
		{doc: many, update: `{"$push":{"a.$[]":"` + strings.Repeat("x", 1<<20) + `"}}`, code: dberr.BSONObjectTooLarge},
		{doc: `{}`, update: `{"$set":{"a` + strings.Repeat(".a", 500) + `":1}}`, code: dberr.Overflow},
	})
}

func TestSimpleUpdatesDoNotAllocate(t *testing.T) {
	u, err := example{update: `{"$set":{"a.b":"x"},"$inc":{"n":1},"$push":{"list":1}}`}.compile()
	if err != nil {
		t.Fatal(err)
	}
	d := withID(`{"a":{"b":1},"n":1,"list":[1],"other":"text"}`)
	if got := testing.AllocsPerRun(10, func() { _, err = u.Apply(d) }); got != 0 || err != nil {
		t.Errorf("%v allocations; error %v", got, err)
	}
}

// FuzzUpdate checks that any update is refused, or gives a valid document with the same _id.
func FuzzUpdate(f *testing.F) {
	for _, seed := range doctest.Values(`{"$set":{"a.$":1,"b.c":2},"$rename":{"n":"m"}}, {"$push":{"a":{"$each":[1],"$sort":{"b":1},"$slice":2}}},
		{"$pull":{"a.1.b":{"$gt":1}},"$bit":{"n":{"or":1}}}, {"$unset":{"a.$[].b":1}}, {"x":1}`) {
		f.Add([]byte(seed.Doc()))
	}
	old, env := withID(`{"a":[1,{"b":[2]}],"b":{},"n":1}`), &expr.Env{}
	filter, err := query.CompileFilter(json(`{"a":1}`), env)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, spec []byte) {
		if document.Validate(spec, document.MaxDepth) != nil {
			return
		}
		u, err := update.Compile(document.Object(spec), nil, filter, env)
		if err != nil {
			return
		}
		if d, err := u.Apply(old); err == nil && (document.Validate(d, document.MaxStoredDepth) != nil || !d.At(0).Identical(old.At(0))) {
			t.Fatalf("%s gave %x", document.Doc(spec), []byte(d))
		}
	})
}

package query_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/document/doctest"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// project runs a stage, or for any other name a find whose filter is that name.
func project(t *testing.T, kind, text string, d document.Doc) (document.Doc, error) {
	var p *query.Projection
	var err error
	switch spec, env := doctest.Value(text), (&expr.Env{}); kind {
	case "$project":
		p, err = query.CompileProject(spec.Doc(), env)
	case "$set":
		p, err = query.CompileAddFields(spec.Doc(), env)
	case "$unset":
		p, err = query.CompileUnset(spec)
	case "$replaceWith":
		p, err = query.CompileReplaceRoot(spec, env)
	default:
		p, err = query.CompileFindProjection(spec.Doc(), compileFilter(t, json(kind), nil), env)
	}
	if err != nil {
		return nil, err
	}
	return p.Apply(d)
}

const projected = `{"_id":1,"a":[{"x":1,"y":2},3,{"x":4}],"n":5}`

func TestProjection(t *testing.T) {
	for _, c := range [][3]string{
		{`{}`, `{}`, projected},
		{`{}`, `{"_id":1}`, `{"_id":1}`},
		{`{}`, `{"n":1,"a.y":true,"_id":0}`, `{"a":[{"y":2},{}],"n":5}`},
		{`{}`, `{"a":{"x":0},"n.z":0}`, `{"_id":1,"a":[{"y":2},3,{}],"n":5}`},
		{`{}`, `{"a":{"$slice":-1}}`, `{"_id":1,"a":[{"x":4}],"n":5}`},
		{`{}`, `{"a":{"$slice":[1,1]},"_id":1}`, `{"_id":1,"a":[3]}`},
		{`{}`, `{"a":{"$elemMatch":{"x":4}},"n":1}`, `{"_id":1,"n":5,"a":[{"x":4}]}`},
		{`{}`, `{"a":{"$elemMatch":{"x":9}}}`, `{"_id":1}`},
		{`{"a.x":{"$gt":1}}`, `{"a.$":1}`, `{"_id":1,"a":[{"x":4}]}`},
		{`{"a.y":2}`, `{"a.x.$":1}`, `{"_id":1,"a":[{"x":1}]}`},
		{"$project", `{"z":"$n","n":1,"gone":"$nothing"}`, `{"_id":1,"n":5,"z":5}`},
		{"$project", `{"a.z":"$n"}`, `{"_id":1,"a":[{"z":5},{"z":5},{"z":5}]}`},
		{"$set", `{"z.y":1,"a":"$n","n":"$$REMOVE"}`, `{"_id":1,"a":5,"z":{"y":1}}`},
		{"$unset", `["a.x","_id"]`, `{"a":[{"y":2},3,{}],"n":5}`},
		{"$replaceWith", `{"m":"$n"}`, `{"m":5}`},
	} {
		if got, err := project(t, c[0], c[1], json(projected)); err != nil || !bytes.Equal(got, json(c[2])) {
			t.Errorf("%s %s: got %s, %v; want %s", c[0], c[1], got, err, c[2])
		}
	}
}

func TestBadProjectionsAreRefused(t *testing.T) {
	for c, code := range map[[2]string]dberr.Code{
		{`{}`, `{"a":1,"n":0}`}:             31254,
		{`{}`, `{"a":"$n","n":0}`}:          31254,
		{`{}`, `{"a":1,"a.x":1}`}:           31250,
		{`{}`, `{"a":{}}`}:                  51270,
		{`{}`, `{"a.$":1}`}:                 51246,
		{`{}`, `{"a.$":1,"n.$":1}`}:         31276,
		{`{}`, `{"a.x":{"$elemMatch":{}}}`}: 31275,
		{"$project", `{}`}:                  51272,
		{"$project", `{"a.$":1}`}:           16410,
		{"$set", `{"a":{"b.c":1}}`}:         40183,
		{"$unset", `[1]`}:                   31120,
		{"$replaceWith", `"$n"`}:            40228,
	} {
		if _, err := project(t, c[0], c[1], json(projected)); !dberr.Is(err, code) {
			t.Errorf("%s: got %v, want code %d", c, err, code)
		}
	}
}

func TestWideProjection(t *testing.T) {
	spec := document.Build()
	for i := range 50 {
		spec.Int(fmt.Sprint("f", i), 1)
	}
	d := spec.Doc()
	if got, err := project(t, "$project", d.String(), d); err != nil || !bytes.Equal(got, d) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestProjectionCannotGrowWithoutLimit(t *testing.T) {
	d := document.Build().Str("s", strings.Repeat("x", 1<<20)).Add("a", doctest.Value("[0"+strings.Repeat(",0", 9999)+"]")).Doc()
	if _, err := project(t, "$set", `{"a.copy":"$s"}`, d); !dberr.Is(err, dberr.BSONObjectTooLarge) {
		t.Errorf("got %v", err)
	}
}

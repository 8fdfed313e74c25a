package query_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/document/doctest"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

func TestIndexKeys(t *testing.T) {
	var keys query.Keys
	for _, c := range []struct {
		pattern, doc, want   string
		multikey, allMissing bool
	}{
		{`{"a":1,"b":1}`, `{"b":2}`, `[null,2]`, false, false},
		{`{"a.b":1}`, `{"a":1}`, `[null]`, false, true},
		{`{"a.b":1}`, `{"a":[]}`, `[null]`, true, true},
		{`{"a":1}`, `{"a":[]}`, `[{"$undefined":true}]`, true, false},
		{`{"a":1,"b":1}`, `{"a":[2,1,1.0,[3]],"b":0}`, `[1,0], [2,0], [[3],0]`, true, false},
		{`{"a.x":1,"a.y":1}`, `{"a":[{"x":1,"y":[2,3]},{"x":4},5]}`, `[null,null], [1,2], [1,3], [4,null]`, true, false},
		{`{"a.1":1}`, `{"a":[1,[2]]}`, `[[2]]`, true, false},
	} {
		check(t, parsePattern(t, json(c.pattern), nil).IndexKeys(json(c.doc), &keys))
		var want [][]byte
		for _, tuple := range doctest.Values(c.want) {
			var key []byte
			for v := range tuple.Doc().Values() {
				key = document.AppendKey(key, v, nil)
			}
			want = append(want, key)
		}
		if !slices.EqualFunc(keys.List, want, bytes.Equal) || keys.Multikey != c.multikey || keys.AllMissing != c.allMissing {
			t.Errorf("%s of %s: got %x (multikey %t, all missing %t), want %s", c.pattern, c.doc, keys.List, keys.Multikey, keys.AllMissing, c.want)
		}
	}
}

func TestDocumentsThatCannotBeIndexed(t *testing.T) {
	wide := document.Build().Str("b", strings.Repeat("x", 1<<20)).Add("a", doctest.Value("[0"+strings.Repeat(",0", 100)+"]")).Doc()
	for _, c := range []struct {
		pattern string
		doc     document.Doc
		code    dberr.Code
	}{
		{`{"a":1,"b":1}`, json(`{"a":[1],"b":[1]}`), dberr.CannotIndexParallelArrays},
		{`{"a.b":"hashed"}`, json(`{"a":[]}`), 16766},
		{`{"a.0":1}`, json(`{"a":[{"0":1}]}`), 16746},
		{`{"a":1,"b":1}`, wide, dberr.ExceededMemoryLimit},
	} {
		p := parsePattern(t, json(c.pattern), nil)
		if err := p.IndexKeys(c.doc, &query.Keys{}); !dberr.Is(err, c.code) {
			t.Errorf("%s: got %v, want code %d", c.pattern, err, c.code)
		}
		if _, err := p.AppendKey(nil, c.doc); !dberr.Is(err, dberr.ShardKeyNotFound) {
			t.Errorf("%s as a shard key: got %v", c.pattern, err)
		}
	}
}

func TestBadPatternsAreRefused(t *testing.T) {
	for _, spec := range doctest.Values(`{}, {"a":0}, {"a":"x"}, {"a":"text"}, {"$**":1}, {"a..b":1}, {"$a":1}, {"a":"hashed","b":"hashed"}`) {
		if _, err := query.ParsePattern(spec.Doc(), nil); err == nil {
			t.Errorf("%s was accepted", spec)
		}
	}
}

func TestBoundHasTheKeyOfItsDocument(t *testing.T) {
	p := parsePattern(t, json(`{"a.b":1,"b":"hashed"}`), ignoringCase(t))
	for _, d := range population() {
		want, err := p.AppendKey(nil, d)
		if err != nil {
			continue
		}
		bound, err := p.Bound(d)
		check(t, err)
		if got, err := p.AppendBound(nil, bound); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%s has the bound %s, with another key; error %v", d, bound, err)
		}
	}
}

func TestSort(t *testing.T) {
	for spec, ordered := range map[string]string{
		`{"a":1}`:           `{"a":{"$minKey":1}}, {"a":[]}, {}, {"a":[9,1]}, {"a":2}, {"a":"x"}, {"a":[[0]]}`,
		`{"a":-1}`:          `{"a":[9,1]}, {"a":2}, {"a":null}, {"a":[]}`,
		`{"a":1,"b":-1}`:    `{"a":1,"b":"xy"}, {"a":1,"b":"x"}, {"a":1}, {"a":2,"b":"z"}`,
		`{"a.x":1,"a.y":1}`: `{"a":{"x":1,"y":5}}, {"a":[{"x":1,"y":9},{"x":2,"y":0}]}`,
	} {
		s, err := query.CompileSort(json(spec), &expr.Env{})
		check(t, err)
		var last []byte
		for _, d := range doctest.Values(ordered) {
			key, err := s.AppendKey(nil, d.Doc())
			if err != nil || bytes.Compare(last, key) >= 0 {
				t.Errorf("%s: %s is out of order; error %v", spec, d, err)
			}
			last = key
		}
	}
}

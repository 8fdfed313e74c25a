package document_test

import (
	"bytes"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/document/doctest"
)

func TestBuilder(t *testing.T) {
	var b document.Builder
	for _, c := range []struct {
		build func() document.Value
		want  string
	}{
		{b.Value, `{}`},
		{func() document.Value {
			return b.Reset().Int("i", 1).Int("l", 1<<40).Str("s", "x").Bool("b", true).Add("gone", document.Missing).Object("none", nil).Value()
		}, `{"i":1,"l":1099511627776,"s":"x","b":true}`},
		{func() document.Value {
			return b.Reset().OpenArray("a").Push(document.Missing).OpenObject("ignored").Int("x", 1).End().Int("", 2).End().OpenObject("open").Value()
		}, `{"a":[null,{"x":1},2],"open":{}}`},
		{func() document.Value {
			return b.ResetArray().Grow(100).Concat(document.MustParseJSON(`{"x":1,"y":2}`)).Value()
		}, `[1,2]`},
	} {
		if got := c.build(); !got.Identical(doctest.Value(c.want)) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestBuiltDocumentsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first, second := anyShape.Value(t, 2), anyShape.Value(t, 2)
		d := document.Build().Add("ab", first).Add("a", second).Doc()
		if err := document.Validate(d, document.MaxDepth); err != nil {
			t.Fatal(err)
		}
		if !d.Get("ab").Identical(first) || !d.Get("a").Identical(second) || !d.At(1).Clone().Identical(second) || !d.Get("b").IsMissing() || d.Len() != 2 {
			t.Fatalf("%s does not hold %s and %s", d, first, second)
		}
		theirs := bson.Raw(d).Lookup("a")
		if byte(theirs.Type) != byte(second.Type()) || !bytes.Equal(theirs.Value, second.AppendPayload(nil)) || len(theirs.Value) != second.Size() {
			t.Fatalf("the driver reads %s as %s", second, theirs)
		}
	})
}

package collation

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

func parse(t *testing.T, spec string) document.Collation {
	t.Helper()
	c, err := Parse(document.MustParseJSON(spec))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestOrder(t *testing.T) {
	for spec, chain := range map[string]string{
		`{"locale":"en"}`:                                    "a < A < á < b < z",
		`{"locale":"en","strength":2}`:                       "a = A < á = Á < b",
		`{"locale":"en","strength":1}`:                       "a = Á < b < ss = ß",
		`{"locale":"en","strength":1,"caseLevel":true}`:      "a = á < A = Á < b",
		`{"locale":"en","strength":5}`:                       "a < a\x01 < é = e\u0301",
		`{"locale":"en","numericOrdering":true}`:             "a0b < a1 = a01 < a2 < a10 < a9999999999 < ab",
		`{"locale":"en","caseFirst":"upper"}`:                "A < a < Á < á < AB < Ab < aB < ab",
		`{"locale":"en","alternate":"shifted"}`:              "ab = a-b = a.b! < aB < a-c",
		`{"locale":"en","alternate":"shifted","strength":4}`: "a_b < a-b < ab < a-c",
		`{"locale":"sv"}`:                                    "z < å < ä < ö",
		`{"locale":"fr_CA"}`:                                 "cote < côte < coté < côté",
		`{"locale":"sr_Latn"}`:                               "cz < č < lz < lj",
	} {
		c, words := parse(t, spec), strings.Fields(chain)
		for i := 1; i < len(words); i += 2 {
			a, b, want := words[i-1], words[i+1], map[string]int{"<": -1, "=": 0}[words[i]]
			if c.Compare(a, b) != want || c.Compare(b, a) != -want || bytes.Compare(c.AppendKey(nil, a), c.AppendKey(nil, b)) != want {
				t.Errorf("%s: want %q %s %q", spec, a, words[i], b)
			}
		}
	}
}

// Stored indexes hold these keys. If a new x/text changes them, the stored format has changed.
func TestKeysAreFrozen(t *testing.T) {
	for spec, want := range map[string]string{
		`{"locale":"en"}`: "15ef1605010914e614ed1b6200000020004300200020002000200020000008020202020202",
		`{"locale":"sv","strength":1,"caseLevel":true,"numericOrdering":true}`: "19061605010914e714e714ed1b62000002",
	} {
		if got := hex.EncodeToString(parse(t, spec).AppendKey(nil, "Åb 07я")); got != want {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func TestNormalizedSpecIsTheSameCollation(t *testing.T) {
	for _, locale := range locales {
		spec := `{"locale":"` + locale + `","strength":1}`
		full, err := Normalize(document.MustParseJSON(spec))
		if err != nil || full.Len() != 10 || parse(t, full.String()) != parse(t, spec) {
			t.Errorf("%s became %s; error %v", spec, full, err)
		}
	}
	if parse(t, `{}`) != nil || parse(t, `{"locale":"simple"}`) != nil {
		t.Error("the simple collation is not nil")
	}
}

func TestRefusals(t *testing.T) {
	for spec, code := range map[string]dberr.Code{
		`{"strength":1}`:                                              dberr.MissingField,
		`{"locale":"xx"}`:                                             dberr.BadValue,
		`{"locale":"simple","strength":1}`:                            dberr.FailedToParse,
		`{"locale":"en","strength":0}`:                                dberr.BadValue,
		`{"locale":"en","caseLevel":1}`:                               dberr.TypeMismatch,
		`{"locale":"en","colour":1}`:                                  dberr.UnknownField,
		`{"locale":"sv","caseFirst":"upper"}`:                         dberr.CommandNotSupported,
		`{"locale":"en","alternate":"shifted","maxVariable":"space"}`: dberr.CommandNotSupported,
	} {
		if _, err := Parse(document.MustParseJSON(spec)); !dberr.Is(err, code) {
			t.Errorf("%s: got %v, want code %d", spec, err, code)
		}
	}
}

package regex_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/query/regex"
)

func compile(t *testing.T, pattern, options string) *regex.Regex {
	t.Helper()
	r, err := regex.Compile(pattern, options)
	if err != nil {
		t.Fatalf("/%s/%s: %v", pattern, options, err)
	}
	return r
}

func TestMatchFollowsPCRE(t *testing.T) {
	for _, c := range []struct{ pattern, options, yes, no string }{
		{`a$`, "", "a\n", "a\n\n"},
		{`a\Z`, "", "a\n", "a\nb"},
		{`a\z`, "", "a", "a\n"},
		{`^b$`, "m", "a\nb\nc", "ab"},
		{`\n^`, "m", "\na", "a\n"},
		{`a.b`, "s", "a\nb", "ab"},
		{`^É`, "iu", "é", "e"},
		{"a b # c\n [ ]", "x", "ab ", "a b "},
		{`(?x: a )b c`, "", "ab c", "abc"},
		{`\s`, "", "\v", "\u00a0"},
		{`[\S]\h\R`, "", "a\t\r\n", " \t\n"},
		{`(?=a)a\b`, "", "aé", "ab"},
		{`\Qa.\E+$`, "", "a..", "ab"},
		{`^(a|b)\1`, "", "bb", "ab"},
		{`(?P<x>a|b)(?P=x)`, "", "aa", "ab"},
		{`(?<!a)b`, "", "cb", "ab"},
		{`^(?:ab)++(?:ab|c)`, "", "ababc", "abab"},
		{`[]a[]`, "", "[", "b"},
		{`^a{1001}$`, "", strings.Repeat("a", 1001), strings.Repeat("a", 1000)},
		{`^(a+)+$`, "", "aa", strings.Repeat("a", 10000) + "b"},
	} {
		r := compile(t, c.pattern, c.options)
		for subject, want := range map[string]bool{c.yes: true, c.no: false} {
			if got, err := r.Match(subject); got != want || err != nil {
				t.Errorf("/%s/%s on %.20q: got %t, %v", c.pattern, c.options, subject, got, err)
			}
		}
	}
}

func TestBothEnginesFindTheSame(t *testing.T) {
	for _, c := range [][3]string{
		{`(?<n>é)(x)?(b)`, "aébéb", "[[1 4 1 3 -1 -1 3 4] [4 7 4 6 -1 -1 6 7]]"},
		{`a*`, "aéa", "[[0 1] [1 1] [3 4]]"},
		{`a*`, "", "[[0 0]]"},
		{`^a`, "aa", "[[0 1]]"},
	} {
		for _, pattern := range []string{c[0], "(?=)" + c[0]} {
			var all [][]int
			r := compile(t, pattern, "")
			err := r.FindAll(c[1], func(match []int) bool { all = append(all, match); return true })
			if fmt.Sprint(all) != c[2] || err != nil {
				t.Fatalf("/%s/ on %q: got %v, %v; want %s", pattern, c[1], all, err, c[2])
			}
			if first, err := r.Find(c[1]); fmt.Sprint(first) != fmt.Sprint(all[0]) || err != nil {
				t.Errorf("/%s/ on %q: Find gave %v, %v", pattern, c[1], first, err)
			}
		}
	}
}

func TestPrefix(t *testing.T) {
	for pattern, want := range map[string]string{
		`^abc`: "abc", `\Aa\.b\d`: "a.b", `^abé?`: "ab", `^ab{0,1}`: "a", `^ab+`: "ab", `^ab(?#)*`: "a", `^ab(?)*`: "a", `^ab++*`: "a", `^a|b`: "", `abc`: "",
	} {
		if got := compile(t, pattern, "").Prefix(); got != want {
			t.Errorf("/%s/: got %q, want %q", pattern, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for c, code := range map[[2]string]dberr.Code{
		{"(", ""}: 51091, {")", ""}: 51091, {"[a", ""}: 51091, {`\y`, ""}: 51091, {`\`, ""}: 51091, {"a", "ig"}: 51108, {"\x00", ""}: dberr.BadValue,
		{strings.Repeat("(", 300) + strings.Repeat(")", 300), ""}: 51091,
		{strings.Repeat("a", regex.MaxPatternSize+1), ""}:         51091,
		{`(a(?R)?)`, ""}: dberr.CommandNotSupported,
	} {
		if _, err := regex.Compile(c[0], c[1]); !dberr.Is(err, code) {
			t.Errorf("/%.20s/%s: got %v, want code %d", c[0], c[1], err, code)
		}
	}
}

func TestRunawayBacktrackingEnds(t *testing.T) {
	if _, err := compile(t, `^(a|aa)+\1$`, "").Match(strings.Repeat("a", 100) + "b"); !dberr.Is(err, 51156) {
		t.Errorf("got %v", err)
	}
}

// FuzzPrefix checks that no pattern panics, and that every match has the prefix that bounds rely on.
func FuzzPrefix(f *testing.F) {
	f.Add(`^ab*\Qc\E(?i:d)[[:alpha:]\s]$`, "acDe")
	f.Add(`\Aa\.++(?#x)?`, "a.")
	f.Fuzz(func(t *testing.T, pattern, subject string) {
		r, err := regex.Compile(pattern, "")
		if err != nil || !utf8.ValidString(subject) { // a BSON string always is
			return
		}
		if match, _ := r.Find(subject); match != nil && !strings.HasPrefix(subject, r.Prefix()) {
			t.Fatalf("/%s/ matches %q, which lacks the prefix %q", pattern, subject, r.Prefix())
		}
	})
}

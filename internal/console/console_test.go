package console

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func printed(lines ...Line) string {
	var b strings.Builder
	NewScreen(&b).Print(lines...)
	return b.String()
}

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"plain é 東京 \ufffd":        "plain é 東京 \ufffd",
		"👩\u200d🚀":                 "👩\u200d🚀",
		"\x1b[2J\r\n\t\x7f":        `\x1b[2J\r\n\t\x7f`,
		"\u009b31m":                `\u009b31m`,
		"a\u202eb\u200bc\u2028":    `a\u202eb\u200bc\u2028`,
		"\x9b\xff \U000e0041 \"\\": `\x9b\xff \U000e0041 "\`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestNoBytesReachTheTerminalAsControls(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text")
		if got := strings.TrimSuffix(printed(Bad.Line("%s", text)), "\n"); !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Fatalf("printed %q", got)
		}
	})
}

func TestEscapeJSONKeepsTheMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.String().Draw(t, "text") + "\x7f\U000e0041"
		text, _ := json.Marshal(want)
		escaped, got := EscapeJSON(string(text)), ""
		if err := json.Unmarshal([]byte(escaped), &got); err != nil || got != want || Escape(escaped) != escaped {
			t.Fatalf("%s became %s: %v", text, escaped, err)
		}
	})
}

func TestTableAlignsWhatIsSeen(t *testing.T) {
	table := Table{Columns: []Column{{Title: "KEY"}, {Title: "UNUSED"}, {Title: "N", Right: true}, {Title: "NOTE"}}}
	table.Add(Span{Text: "東京都"}, Span{}, Span{Text: "1"}, Span{Text: "wide"})
	table.Add(Span{Text: "e\u0301"}, Span{}, Span{Text: "200"})
	table.Add(Span{Text: "\x1b"}, Span{}, Span{}, Span{Text: "escaped"})
	want := "KEY       N  NOTE\n" +
		"東京都    1  wide\n" +
		"e\u0301       200\n" +
		`\x1b         escaped` + "\n"
	if got := printed(table.Lines()...); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestALongCellIsWholeAndDoesNotPadOtherRows(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	table := Table{Columns: make([]Column, 2)}
	table.Add(Span{Text: long}, Span{Text: "1"})
	table.Add(Span{Text: "y"}, Span{Text: "2"})
	if got, want := printed(table.Lines()[1:]...), long+"  1\ny"+strings.Repeat(" ", widestColumn+1)+"2\n"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestBars(t *testing.T) {
	for _, c := range []struct {
		part, whole int64
		bar, gauge  string
	}{
		{0, 0, "", "░░░░   0%"},
		{1, 1 << 62, "▏", "░░░░   0%"},
		{5, 8, "██▌", "██░░  62%"},
		{1 << 62, 1 << 62, "████", "████ 100%"},
		{9, 8, "████", "████ 100%"},
	} {
		if bar, gauge := Bar(c.part, c.whole, 4), printed(Gauge(c.part, c.whole, 4)); bar != c.bar || gauge != c.gauge+"\n" {
			t.Errorf("%d of %d: %q and %q, want %q and %q", c.part, c.whole, bar, gauge, c.bar, c.gauge)
		}
	}
}

func TestPassingLines(t *testing.T) {
	var terminal, pipe strings.Builder
	for _, s := range []*Screen{{out: &terminal, styled: true, size: func() (int, int) { return 6, 3 }}, NewScreen(&pipe)} {
		s.Show(Plain.Line("東京都"), Plain.Line("two"), Plain.Line("three"))
		s.Print(Good.Line("done"))
		s.Clear()
	}
	if got, want := terminal.String(), "東京\ntwo\n\r\x1b[2A\x1b[J\x1b[32mdone\x1b[0m\n"; got != want {
		t.Errorf("a terminal got %q, want %q", got, want)
	}
	if got := pipe.String(); got != "done\n" {
		t.Errorf("a pipe got %q", got)
	}
}

// Package console writes lines, tables and bars for people to read. All text
// is escaped on its way out, so no data can drive the terminal.
package console

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Style is how text looks on a terminal.
type Style string

// The styles, as the parameters of their escape sequences.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Bad    Style = "31"
	Good   Style = "32"
	Notice Style = "33"
	Accent Style = "36"
)

// Span is text in one style.
type Span struct {
	Text  string
	Style Style
}

// Line is one line of output. The empty line is nil.
type Line []Span

// Span formats text in the style.
func (s Style) Span(format string, args ...any) Span { return Span{fmt.Sprintf(format, args...), s} }

// Line formats a line in the style.
func (s Style) Line(format string, args ...any) Line { return Line{s.Span(format, args...)} }

// Indent returns the lines moved right by some columns.
func Indent(columns int, lines ...Line) []Line {
	indented := make([]Line, len(lines))
	for i, line := range lines {
		if len(line) > 0 {
			indented[i] = append(Line{blank(columns)}, line...)
		}
	}
	return indented
}

func blank(columns int) Span { return Span{Text: strings.Repeat(" ", max(columns, 0))} }

// isHidden holds for controls and whatever else cannot be seen, apart from the
// two joiners that emoji and some scripts are spelled with.
func isHidden(r rune) bool { return !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r) }

// Escape spells out control characters, invisible ones and invalid bytes, as in \n, \x1b and \u202e.
func Escape(text string) string {
	return respell(text, func(character string) string { return strings.Trim(strconv.Quote(character), `"`) })
}

// EscapeJSON is Escape for one line of JSON, whose meaning it keeps.
func EscapeJSON(text string) string {
	return respell(text, func(character string) (spelled string) {
		for _, unit := range utf16.Encode([]rune(character)) {
			spelled += fmt.Sprintf(`\u%04x`, unit)
		}
		return spelled
	})
}

func respell(text string, spell func(character string) string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, isHidden) {
		return text
	}
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if isHidden(r) || r == utf8.RuneError && size == 1 {
			b.WriteString(spell(text[:size]))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// width returns how many columns a span takes once it is escaped.
func (s Span) width() int { return uniseg.StringWidth(Escape(s.Text)) }

// clip returns as much of a line as fits in some columns.
func (l Line) clip(columns int) (clipped Line) {
	for _, span := range l {
		text, end := Escape(span.Text), 0
		for characters := uniseg.NewGraphemes(text); characters.Next(); {
			if columns -= characters.Width(); columns < 0 {
				break
			}
			_, end = characters.Positions()
		}
		clipped = append(clipped, Span{text[:end], span.Style})
	}
	return clipped
}

// Bar returns a bar that would be some columns long if part were whole. Any part above zero shows.
func Bar(part, whole int64, columns int) string {
	if part <= 0 || whole <= 0 {
		return ""
	}
	tips := [...]string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}
	eighths := max(int(float64(min(part, whole))/float64(whole)*float64(columns*len(tips))), 1)
	return strings.Repeat("█", eighths/len(tips)) + tips[eighths%len(tips)]
}

// Gauge returns a bar on a track of constant length, and its percentage.
func Gauge(done, total int64, columns int) Line {
	share := float64(min(max(done, 0), total)) / float64(max(total, 1))
	filled := int(share * float64(columns))
	return Line{
		{strings.Repeat("█", filled), Accent}, {strings.Repeat("░", columns-filled), Faint},
		Plain.Span(" %3d%%", int(share*100)),
	}
}

package console

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// Screen is a terminal, or a pipe or a file, which gets neither styles nor
// passing lines. It is for one goroutine at a time.
type Screen struct {
	out io.Writer
	// size is nil unless out is a terminal.
	size    func() (columns, rows int)
	styled  bool
	passing int // how many of the last lines Show wrote
	err     error
}

// NewScreen returns a screen that writes to out. It honours NO_COLOR and TERM=dumb.
func NewScreen(out io.Writer) *Screen {
	s := &Screen{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		s.styled = os.Getenv("NO_COLOR") == ""
		s.size = func() (columns, rows int) {
			if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 && rows > 0 {
				return columns, rows
			}
			return 80, 24
		}
	}
	return s
}

// IsTerminal reports whether Show shows anything.
func (s *Screen) IsTerminal() bool { return s.size != nil }

// Err returns the first failure to write. Nothing is written after it.
func (s *Screen) Err() error { return s.err }

// Print writes lines that stay, in place of any that Show wrote.
func (s *Screen) Print(lines ...Line) { s.write(lines) }

// Show writes lines that last until the next call to the screen, on a terminal only.
func (s *Screen) Show(lines ...Line) {
	if !s.IsTerminal() {
		return
	}
	// Lines that wrapped or scrolled away could not be erased.
	columns, rows := s.size()
	clipped := make([]Line, min(len(lines), rows-1))
	for i := range clipped {
		clipped[i] = lines[i].clip(columns - 1)
	}
	s.write(clipped)
	s.passing = len(clipped)
}

// Clear erases what Show wrote.
func (s *Screen) Clear() { s.write(nil) }

// write makes one write of the erasing and the lines, so that they do not flicker.
func (s *Screen) write(lines []Line) {
	var b strings.Builder
	if s.passing > 0 {
		fmt.Fprintf(&b, "\r\x1b[%dA\x1b[J", s.passing)
		s.passing = 0
	}
	for _, line := range lines {
		for _, span := range line {
			if text := Escape(span.Text); s.styled && span.Style != Plain {
				fmt.Fprintf(&b, "\x1b[%sm%s\x1b[0m", span.Style, text)
			} else {
				b.WriteString(text)
			}
		}
		b.WriteByte('\n')
	}
	if s.err == nil && b.Len() > 0 {
		_, s.err = io.WriteString(s.out, b.String())
	}
}

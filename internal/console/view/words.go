package view

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/console"
)

// Count returns a number with its noun, as in "1 chunk" and "1,200 chunks".
func Count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// Size returns a number of bytes, as in "64 MiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Elapsed returns a duration, as in "85 ms" and "2.4 s".
func Elapsed(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

// Ran says how long a job took and on which tier, as in "in 85 ms (compiled)".
func Ran(s client.Summary) string {
	if s.TierReason != "" {
		s.Tier += ": " + s.TierReason
	}
	return fmt.Sprintf("in %s (%s)", Elapsed(s.Elapsed), s.Tier)
}

// Progress returns a gauge of documents. A total of zero is unknown.
func Progress(done, total int64, elapsed time.Duration) console.Line {
	if total == 0 {
		return console.Line{{Text: "Running"}, console.Faint.Span("  %s", Elapsed(elapsed))}
	}
	return append(console.Gauge(done, total, barColumns),
		console.Plain.Span("  %s of %s", humanize.Comma(min(done, total)), Count(total, "document")), console.Faint.Span("  %s", Elapsed(elapsed)))
}

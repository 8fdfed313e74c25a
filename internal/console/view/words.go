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

// Elapsed returns a duration, as in "85 ms", "2.4 s", "3 min 05 s" and "1 h 20 min".
func Elapsed(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%d min %02d s", d/time.Minute, d%time.Minute/time.Second)
	}
	return fmt.Sprintf("%d h %02d min", d/time.Hour, d%time.Hour/time.Minute)
}

// Ran says how long a job took and on which tier, as in "in 85 ms (compiled)".
func Ran(s client.Summary) string {
	return fmt.Sprintf("in %s (%s)", Elapsed(s.Elapsed), tier(s.Tier, s.TierReason))
}

func tier(name, reason string) string {
	if reason != "" {
		return name + ": " + reason
	}
	return name
}

// Progress returns a gauge of documents.
func Progress(done, total int64, elapsed time.Duration) console.Line {
	return append(console.Gauge(done, total, barColumns),
		console.Plain.Span("  %s of %s", humanize.Comma(min(done, total)), Count(total, "document")), console.Faint.Span("  %s", Elapsed(elapsed)))
}

package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/console"
)

var stateStyles = map[client.State]console.Style{
	client.Running: console.Accent, client.Succeeded: console.Good, client.Failed: console.Bad, client.Cancelled: console.Notice, client.Lost: console.Bad,
}

func jobState(job client.JobStatus) console.Span {
	if job.State == client.Running && job.CancelRequested {
		return console.Notice.Span("cancelling")
	}
	return stateStyles[job.State].Span("%s", job.State)
}

// Jobs returns a row for each job.
func Jobs(jobs []client.JobStatus, now time.Time) []console.Line {
	table := console.Table{Columns: []console.Column{
		{Title: "ID"}, {Title: "STATE"}, {Title: "DONE", Right: true}, {Title: "STARTED"}, {Title: "TIME", Right: true},
		{Title: "INPUT"}, {Title: "OUTPUT"}, {Title: "COMMENT"},
	}}
	for _, job := range jobs {
		table.Add(console.Span{Text: job.ID}, jobState(job), console.Plain.Span("%d%%", int(job.Progress*100)), console.Span{Text: clock(job.Started, now)},
			console.Span{Text: Elapsed(job.Elapsed())}, console.Span{Text: job.Namespace}, console.Span{Text: job.Output.Namespace}, console.Span{Text: brief(job.Comment)})
	}
	return table.Lines()
}

// clock returns a time in now's zone, with its date unless that is today.
func clock(t, now time.Time) string {
	if t = t.In(now.Location()); t.Format(time.DateOnly) == now.Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format("2006-01-02 15:04")
}

func brief(text string) string {
	const longest = 40
	if characters := []rune(text); len(characters) > longest {
		return string(characters[:longest-1]) + "…"
	}
	return text
}

// Job returns everything about one job.
func Job(job client.JobStatus) (lines []console.Line) {
	field := func(name string, value ...console.Span) {
		lines = append(lines, append(console.Line{console.Faint.Span("%-10s", name)}, value...))
	}
	text := func(name, value string) {
		for line := range strings.Lines(value) {
			field(name, console.Span{Text: strings.TrimSuffix(line, "\n")})
			name = ""
		}
	}
	field("Job", console.Bold.Span("%s", job.ID))
	field("State", jobState(job))
	text("Error", job.Error.Message)
	field("Progress", fraction(job)...)
	text("Command", job.Command)
	text("Input", job.Namespace)
	if out := job.Output; out.Namespace != "" {
		field("Output", console.Span{Text: out.Namespace}, console.Faint.Span(" (%s)", out.Mode))
	}
	text("Comment", job.Comment)
	text("Tier", tier(job.Tier, job.TierReason))
	text("Started", job.Started.Local().Format(time.DateTime+" MST"))
	text("Time", Elapsed(job.Elapsed()))
	text("Router", job.Router)
	if job.Detached {
		job.Client += " (detached)"
	}
	text("Client", job.Client)
	if job.Reruns > 0 {
		text("Reruns", Count(job.Reruns, "task"))
	}
	if begun := phases(job); len(begun) > 0 {
		table := console.Table{Columns: []console.Column{{Title: "PHASE"}, {Title: "DONE", Right: true}, {Title: "TOTAL", Right: true}, {}}}
		for _, p := range begun {
			total := "?"
			if p.Total > 0 {
				total = p.amount(p.Total)
			}
			table.Add(console.Span{Text: p.name}, console.Span{Text: p.amount(p.Done)}, console.Span{Text: total}, console.Faint.Span("%s", p.unit))
		}
		lines = append(append(lines, nil), table.Lines()...)
	}
	return lines
}

// JobProgress returns a gauge of the whole job, and the counts of the latest phase to have begun.
func JobProgress(job client.JobStatus) console.Line {
	line := fraction(job)
	if begun := phases(job); len(begun) > 0 {
		p := begun[len(begun)-1]
		counts := p.amount(p.Done)
		if p.Total > 0 {
			counts = fmt.Sprintf("%s of %s", p.amount(min(p.Done, p.Total)), p.amount(p.Total))
		}
		line = append(line, console.Plain.Span("  %s %s", counts, p.unit))
	}
	return append(line, console.Faint.Span("  %s", Elapsed(job.Elapsed())))
}

// JobOutcome says how a job ended, as in "failed after 2.4 s: the cause".
func JobOutcome(job client.JobStatus) string {
	verb := cmp.Or(map[client.State]string{client.Cancelled: "was cancelled", client.Lost: "was lost"}[job.State], string(job.State))
	outcome := verb + " after " + Elapsed(job.Elapsed())
	if job.Error.Message != "" && (job.State != client.Cancelled || !job.CancelRequested) {
		outcome += ": " + job.Error.Message
	}
	return outcome
}

func fraction(job client.JobStatus) console.Line {
	const whole = 1_000_000
	return console.Gauge(int64(job.Progress*whole), whole, barColumns)
}

type phase struct {
	client.Phase
	name, unit string
	amount     func(int64) string
}

// phases returns those that have counted anything.
func phases(job client.JobStatus) (begun []phase) {
	for _, p := range []phase{
		{job.Phases.Map, "map", "documents read", humanize.Comma},
		{job.Phases.Reduce, "reduce", "shuffled", Size},
		{job.Phases.Output, "output", "documents written", humanize.Comma},
	} {
		if p.Phase != (client.Phase{}) {
			begun = append(begun, p)
		}
	}
	return begun
}

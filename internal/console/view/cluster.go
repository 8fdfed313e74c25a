// Package view words a cluster's status, its jobs and their results for the console.
package view

import (
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/console"
)

const barColumns = 24

var usageColumns = []console.Column{{Title: "CHUNKS", Right: true}, {Title: "DOCUMENTS", Right: true}, {Title: "SIZE", Right: true}}

// Status returns the shards, the collections and what the balancer is doing.
func Status(s *client.Status) []console.Line {
	balancer := console.Good.Span("on")
	if s.BalancerStopped {
		balancer = console.Notice.Span("stopped")
	}
	lines := []console.Line{
		{console.Faint.Span("Config servers  "), {Text: strings.Join(s.ConfigServers, ",")}},
		{console.Faint.Span("Balancer        "), balancer, console.Plain.Span(", with chunks of up to %s", Size(s.ChunkSize))},
	}
	for _, section := range [][]console.Line{Shards(s), collections(s), Moves(s)} {
		if len(section) > 0 {
			lines = append(append(lines, nil), section...)
		}
	}
	return lines
}

// Shards returns each shard's state, members and total, and why any is unreachable.
func Shards(s *client.Status) []console.Line {
	if len(s.Shards) == 0 {
		return []console.Line{console.Plain.Line("There are no shards. Start one with `tranche shard`, and add it with `tranche shards add`.")}
	}
	table, held := usageTable([]string{"SHARD", "STATE"}, "MEMBERS", "ZONES"), s.ByShard()
	var reasons []console.Line
	for _, shard := range s.Shards {
		row := append([]console.Span{{Text: shard.Name}, state(shard)}, usageCells(held[shard.Name], shard)...)
		table.Add(append(row, console.Span{Text: strings.Join(shard.Members, ",")}, console.Span{Text: strings.Join(shard.Zones, ",")})...)
		if shard.Unreachable != "" {
			reasons = append(reasons, console.Bad.Line("%s: %s", shard.Name, shard.Unreachable))
		}
	}
	return append(table.Lines(), reasons...)
}

// Spread returns each shard's total, with a bar that is full at scale bytes or else at the largest total.
func Spread(s *client.Status, scale int64) []console.Line {
	table, held := usageTable([]string{"SHARD"}, "", ""), s.ByShard()
	for _, usage := range held {
		scale = max(scale, usage.Bytes)
	}
	for _, shard := range s.Shards {
		row := append(append([]console.Span{{Text: shard.Name}}, usageCells(held[shard.Name], shard)...), bar(held[shard.Name].Bytes, scale))
		if shard.Draining || shard.Unreachable != "" {
			row = append(row, state(shard))
		}
		table.Add(row...)
	}
	return table.Lines()
}

// Moves returns a line for each move under way.
func Moves(s *client.Status) (lines []console.Line) {
	for _, m := range s.Moves {
		lines = append(lines, console.Line{console.Notice.Span("Moving %s from %s to %s", m.Namespace, m.From, m.To), console.Faint.Span(": %s", m.Reason)})
	}
	return lines
}

// collections returns a table for each collection, whose bars compare its shards.
func collections(s *client.Status) (lines []console.Line) {
	if len(s.Collections) == 0 {
		return []console.Line{console.Plain.Line("There are no collections.")}
	}
	shards := map[string]client.Shard{}
	for _, shard := range s.Shards {
		shards[shard.Name] = shard
	}
	for _, c := range s.Collections {
		largest, missing := int64(0), client.Shard{}
		for _, share := range c.Shares {
			if largest = max(largest, share.Bytes); shards[share.Shard].Unreachable != "" {
				missing = shards[share.Shard]
			}
		}
		table := usageTable([]string{"SHARD"}, "")
		for _, share := range c.Shares {
			row := append([]console.Span{{Text: share.Shard}}, usageCells(share.Usage, shards[share.Shard])...)
			table.Add(append(row, bar(share.Bytes, largest))...)
		}
		if len(c.Shares) > 1 {
			table.Add(append([]console.Span{console.Faint.Span("total")}, usageCells(c.Total(), missing)...)...)
		}
		lines = append(append(lines, nil, heading(c)), console.Indent(2, table.Lines()...)...)
	}
	return lines[1:]
}

func heading(c client.Collection) console.Line {
	fields := make([]string, len(c.Key))
	for i, field := range c.Key {
		if fields[i] = field.Key; field.Value == "hashed" {
			fields[i] += " (hashed)"
		}
	}
	line := console.Line{{Text: c.Namespace, Style: console.Bold}, console.Faint.Span("  by %s", strings.Join(fields, ", "))}
	if c.Pinned {
		line = append(line, console.Faint.Span("; a unique index pins it to one shard"))
	}
	return line
}

func state(shard client.Shard) console.Span {
	switch {
	case shard.Unreachable != "" && shard.Draining:
		return console.Bad.Span("draining, unreachable")
	case shard.Unreachable != "":
		return console.Bad.Span("unreachable")
	case shard.Draining:
		return console.Notice.Span("draining")
	}
	return console.Good.Span("up")
}

// usageTable returns a table with the columns of usageCells between some others.
func usageTable(before []string, after ...string) (table console.Table) {
	for _, title := range before {
		table.Columns = append(table.Columns, console.Column{Title: title})
	}
	table.Columns = append(table.Columns, usageColumns...)
	for _, title := range after {
		table.Columns = append(table.Columns, console.Column{Title: title})
	}
	return table
}

// usageCells does not pass off an unreachable shard as an empty one. Its chunks are known from the catalog.
func usageCells(u client.Usage, source client.Shard) []console.Span {
	if source.Unreachable != "" {
		return []console.Span{{Text: humanize.Comma(u.Chunks)}, console.Bad.Span("?"), console.Bad.Span("?")}
	}
	return []console.Span{{Text: humanize.Comma(u.Chunks)}, {Text: humanize.Comma(u.Docs)}, {Text: Size(u.Bytes)}}
}

func bar(part, whole int64) console.Span {
	return console.Span{Text: console.Bar(part, whole, barColumns), Style: console.Accent}
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// rounds is how often a row is run after its first run. Its figure is the median.
const rounds = 3

// A row is one piece of work that both servers do.
type row struct {
	name string
	data []*dataset
	// run does the work. It is given the round, so that a repeated job can differ from the last by a constant.
	run func(ctx context.Context, s *server, round int) (measurement, error)
	// reportFirst reports the first run apart from the repeated ones.
	reportFirst bool
	// trancheOnly rows have no counterpart that a URI gives access to.
	trancheOnly bool
}

// A measurement is one run of a row.
type measurement struct {
	elapsed    time.Duration
	operations int    // for a rate; zero if the time is the figure
	bytes      int64  // if memory is the figure
	answer     answer // must be the same on both servers
}

func (m measurement) String() string {
	switch {
	case m.bytes > 0:
		return humanize.Comma(m.bytes>>20) + " MiB"
	case m.elapsed == 0:
		return ""
	case m.operations > 0:
		return humanize.Comma(int64(float64(m.operations)/m.elapsed.Seconds())) + "/s"
	case m.elapsed < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", m.elapsed.Seconds()*1000)
	default:
		return humanize.Comma(m.elapsed.Milliseconds()) + " ms"
	}
}

// cost is the figure of which less is better.
func (m measurement) cost() float64 { return float64(m.bytes) + m.elapsed.Seconds() }

func allRows() []row {
	if *breadth {
		return breadthRows()
	}
	return slices.Concat(flightRows(), jobRows(), styleRows(), requestRows(), latencyRows(), clusterRows())
}

// compare prints a Markdown table of the rows that match. peer may be nil.
func compare(ctx context.Context, out io.Writer, pattern *regexp.Regexp, tranche, peer *server) error {
	const line = "| %-52s | %11s | %11s | %6s |\n"
	fmt.Fprintf(out, line+"|---|--:|--:|--:|\n", "Work", "MongoDB", "Tranche", "Ratio")
	var disagreements error
	for _, r := range allRows() {
		if !pattern.MatchString(r.name) || slices.Contains(r.data, flights) && *flightsFile == "" {
			continue
		}
		servers := []*server{tranche, peer}
		if peer == nil || r.trancheOnly {
			servers = servers[:1]
		}
		runs, err := measure(ctx, r, servers)
		ours, theirs := runs[0], runs[1]
		if errors.Is(err, errNotApplicable) {
			continue
		} else if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		for i := range ours {
			if theirs[i].elapsed > 0 && theirs[i].answer != ours[i].answer {
				disagreements = errors.Join(disagreements, fmt.Errorf("%s, round %d: MongoDB answered %v and Tranche %v", r.name, i, theirs[i].answer, ours[i].answer))
			}
		}
		show := func(name string, theirs, ours measurement) {
			ratio := ""
			if theirs.cost() > 0 {
				ratio = fmt.Sprintf("%.1fx", theirs.cost()/ours.cost())
			}
			fmt.Fprintf(out, line, name, theirs, ours, ratio)
		}
		if r.reportFirst {
			show(r.name+", first run", theirs[0], ours[0])
			r.name += ", repeated"
		}
		show(r.name, median(theirs[1:]), median(ours[1:]))
	}
	return disagreements
}

func median(ms []measurement) measurement {
	return slices.SortedFunc(slices.Values(ms), func(a, b measurement) int { return cmp.Compare(a.cost(), b.cost()) })[len(ms)/2]
}

// measure has the servers take turns, since the speed of a shared machine drifts.
func measure(ctx context.Context, r row, servers []*server) (runs [2][1 + rounds]measurement, err error) {
	for _, s := range slices.Backward(servers) {
		for _, d := range r.data {
			if err := s.load(ctx, d); err != nil {
				return runs, fmt.Errorf("loading %s: %w", d.name, err)
			}
		}
	}
	for round := range 1 + rounds {
		for i, s := range servers {
			if runs[i][round], err = r.run(ctx, s, round); err != nil {
				return runs, err
			}
		}
	}
	return runs, nil
}

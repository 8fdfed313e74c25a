package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/testbed"
)

// flightRows come first, so that the servers hold nothing else.
func flightRows() []row {
	return []row{
		job{name: "mapReduce: count per origin, 3M flights", data: flights, mapper: `function() { emit(this.origin, ROUND); }`, reduce: sum}.row(),
		pipeline("aggregate: group 3M flights, changing filter",
			`{"$match": {"delay": {"$gt": ROUND}}}, {"$group": {"_id": "$origin", "n": {"$sum": 1}, "mean": {"$avg": "$delay"}}}`, flights),
		{name: "resident memory with 3M flights", data: []*dataset{flights}, run: residentMemory},
	}
}

// residentMemory adds up all of a cluster's processes.
func residentMemory(ctx context.Context, s *server, _ int) (m measurement, _ error) {
	pids, err := s.processes(ctx)
	for _, pid := range pids {
		resident, _, err := testbed.Memory(pid)
		if m.bytes += resident; err != nil {
			return m, errNotApplicable // it is on another machine, or not on Linux
		}
	}
	return m, err
}

func (s *server) processes(ctx context.Context) (pids []int, _ error) {
	if s.cluster != nil {
		for _, p := range s.cluster.Processes() {
			pids = append(pids, p.PID())
		}
		return pids, nil
	}
	status, err := s.admin(ctx, `{"serverStatus": 1}`)
	if pids = append(pids, int(document.Doc(status).Get("pid").Int())); err != nil || s.isTranche || len(s.shards) == 0 {
		return pids, err
	}
	groups, err := s.admin(ctx, `{"getShardMap": 1}`)
	for host := range document.Doc(groups).Get("hosts").Doc().All() {
		member, err := dial("mongodb://" + host + "/?directConnection=true")
		if err != nil {
			return nil, err
		}
		status, err := member.Database("admin").RunCommand(ctx, bson.M{"serverStatus": 1}).Raw()
		if err = errors.Join(err, member.Disconnect(ctx)); err != nil {
			return nil, err
		}
		pids = append(pids, int(document.Doc(status).Get("pid").Int()))
	}
	return pids, err
}

// timeDuckDB has DuckDB load the flights into memory and group them as the row above does, by its own clock.
func timeDuckDB(ctx context.Context, out io.Writer) error {
	script := fmt.Sprintf("CREATE TABLE flights AS FROM read_json('%s');\n.timer on\n", strings.ReplaceAll(*flightsFile, "'", "''"))
	for round := range 1 + rounds {
		script += forRound("SELECT origin, count(*), avg(delay) FROM flights WHERE delay > ROUND GROUP BY origin;\n", round)
	}
	command := exec.CommandContext(ctx, *duckDB, "-bail")
	command.Stdin = strings.NewReader(script)
	output, err := command.CombinedOutput()
	var runs []measurement
	for _, match := range regexp.MustCompile(`real ([0-9.]+)`).FindAllSubmatch(output, -1) {
		elapsed, _ := time.ParseDuration(string(match[1]) + "s")
		runs = append(runs, measurement{elapsed: elapsed})
	}
	if err != nil || len(runs) != 1+rounds {
		return fmt.Errorf("DuckDB failed (%w): %s", err, output)
	}
	_, err = fmt.Fprintf(out, "\nDuckDB groups the flights in %s.\n", median(runs[1:]))
	return err
}

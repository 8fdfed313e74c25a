package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/console"
	"github.com/tranchedb/tranche/internal/console/view"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the shards, and what each holds of each collection", Args: cobra.NoArgs}
	return reporting(cmd, view.Status, func(status *client.Status) ([]byte, error) { return json.Marshal(status) })
}

// reporting makes a command print the cluster's status, as lines or with --json as JSON.
func reporting(cmd *cobra.Command, lines func(*client.Status) []console.Line, marshal func(*client.Status) ([]byte, error)) *cobra.Command {
	asJSON := jsonFlag(cmd)
	return connected(cmd, func(ctx context.Context, s session, _ []string) error {
		status, err := s.Status(ctx)
		if err != nil {
			return err
		}
		if !*asJSON {
			s.print(lines(status)...)
			return nil
		}
		text, err := marshal(status)
		if err == nil {
			s.printJSON(text)
		}
		return err
	})
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check", Short: "Verify chunks, counters, indexes and replicas against the documents", Args: cobra.NoArgs}
	return connected(cmd, func(ctx context.Context, s session, _ []string) error {
		s.aside.Show(console.Faint.Line("Reading every document..."))
		findings, err := s.Check(ctx)
		if err != nil {
			return fmt.Errorf("the check could not be finished: %w", err)
		}
		for _, problem := range findings.Problems {
			s.print(console.Bad.Line("%s", problem))
		}
		if n := len(findings.Problems); n > 0 {
			return fmt.Errorf("found %s in checking %s", view.Count(int64(n), "problem"), view.Count(findings.Docs, "document"))
		}
		s.print(console.Good.Line("Checked %s and found no problems.", view.Count(findings.Docs, "document")))
		return nil
	})
}

package main

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tranchedb/tranche/internal/console"
	"github.com/tranchedb/tranche/internal/demo"
	"github.com/tranchedb/tranche/internal/memory"
	"github.com/tranchedb/tranche/shard"
)

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "Watch a throw-away cluster split, rebalance and run a job", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP) // closing the terminal also cleans up
			defer stop()
			memory.Budget(512<<20, shard.Storage(512<<20))
			return interruption(ctx, demo.Run(ctx, console.NewScreen(cmd.OutOrStdout()), demo.Full), "the demo's cluster is gone")
		},
	}
}

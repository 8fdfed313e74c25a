// Command tranche runs the servers of a Tranche cluster, and the commands that administer one.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tranchedb/tranche/internal/script"
)

func main() {
	script.ServeIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	// A closed pipe becomes an error, so that commands clean up after themselves.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(report(os.Stderr, rootCommand().ExecuteContext(ctx)))
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:           "tranche",
		Short:         "A sharded document store that speaks MongoDB's protocol and runs MapReduce where the data lies",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.HiddenDefaultCmd = true
	addGroup(root, "Getting started:", demoCommand(), devCommand())
	addGroup(root, "Working with a cluster:", statusCommand(), runCommand(), jobsCommand(), shardsCommand(), membersCommand(), checkCommand())
	addGroup(root, "Servers:", configCommand(), shardCommand(), routerCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

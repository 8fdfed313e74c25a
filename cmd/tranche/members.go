package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/console"
)

func membersCommand() *cobra.Command {
	return family("members", "Add, remove and replace the members of a shard or of the config servers",
		memberCommand("add HOST:PORT", "Add a server that was started with --join, and wait until it has caught up",
			func(ctx context.Context, c *client.Client, group client.Group, args []string) error {
				return c.AddMember(ctx, group, args[0])
			}),
		memberCommand("remove HOST:PORT", "Remove a member, dead or alive",
			func(ctx context.Context, c *client.Client, group client.Group, args []string) error {
				return c.RemoveMember(ctx, group, args[0])
			}),
		memberCommand("replace OLD NEW", "Add the server at NEW, and then remove the member at OLD",
			func(ctx context.Context, c *client.Client, group client.Group, args []string) error {
				return c.ReplaceMember(ctx, group, args[0], args[1])
			}),
	)
}

func memberCommand(use, short string, change func(context.Context, *client.Client, client.Group, []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: operands(strings.Count(use, " "))}
	shard := cmd.Flags().String("shard", "", "change the shard of this name")
	config := cmd.Flags().Bool("config", false, "change the config servers")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *config == (*shard != "") || client.Group(*shard) == client.ConfigServers {
			return errors.New("name the group with either --shard NAME or --config")
		}
		return nil
	}
	return connected(cmd, func(ctx context.Context, s session, args []string) error {
		group := client.Group(*shard)
		if *config {
			group = client.ConfigServers
		}
		s.aside.Show(console.Faint.Line("Changing the members of %s...", group))
		if err := change(ctx, s.Client, group, args); err != nil {
			return interruption(ctx, err, "the change may go on; `tranche status` lists the members")
		}
		members, err := s.Members(ctx, group)
		if err != nil {
			return err
		}
		if s.say("Members of %s: %s", group, strings.Join(members, ",")); *config {
			s.say("Give routers this list as --config when they next start.")
		}
		return nil
	})
}

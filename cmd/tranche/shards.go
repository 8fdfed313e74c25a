package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/console"
	"github.com/tranchedb/tranche/internal/console/view"
)

func shardsCommand() *cobra.Command {
	list := reporting(&cobra.Command{Use: "list", Short: "List the shards", Args: cobra.NoArgs},
		view.Shards, func(status *client.Status) ([]byte, error) { return json.Marshal(status.Shards) })
	return family("shards", "Add, remove and list shards", addShardCommand(), removeShardCommand(), list)
}

func addShardCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "add HOST:PORT", Short: "Add the shard that has a member at an address, and wait until the cluster is balanced", Args: operands(1)}
	noWait := cmd.Flags().Bool("no-wait", false, "return as soon as the shard has joined")
	return connected(cmd, func(ctx context.Context, s session, args []string) error {
		start := time.Now()
		s.aside.Show(console.Faint.Line("Calling %s...", args[0]))
		name, err := s.AddShard(ctx, args[0])
		if err != nil {
			return err
		}
		if s.say("Added shard %s.", name); *noWait {
			return nil
		}
		switch err := s.AwaitBalance(ctx, s.watchShard(name)); {
		case errors.Is(err, client.ErrBalancerStopped):
			s.say("The balancer is stopped, so it gets its share only after balancerStart.")
			return nil
		case err != nil:
			return interruption(ctx, err, "the balancing goes on")
		}
		return s.conclude(ctx, "The cluster is balanced, after %s.", view.Elapsed(time.Since(start)))
	})
}

func removeShardCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove NAME", Short: "Move a shard's chunks to the others, and remove it once it is empty", Args: operands(1)}
	noWait := cmd.Flags().Bool("no-wait", false, "only start the draining, or remove the shard if it has drained")
	return connected(cmd, func(ctx context.Context, s session, args []string) error {
		name := args[0]
		unfinished := fmt.Sprintf("shard %s is draining; keep it running, and finish with `tranche shards remove %[1]s`", name)
		if *noWait {
			removed, err := s.DrainShard(ctx, name)
			if err != nil {
				return err
			}
			if !removed {
				s.say("Not removed yet: %s.", unfinished)
				return nil
			}
		} else if err := s.RemoveShard(ctx, name, s.watchShard(name)); err != nil {
			return interruption(ctx, err, unfinished)
		}
		return s.conclude(ctx, "Removed shard %s. Its members can be stopped.", name)
	})
}

// watchShard shows data moving: live on a terminal, and elsewhere as a line whenever the shard's chunks change.
func (s session) watchShard(name string) func(*client.Status) {
	chunks := int64(-1)
	return func(status *client.Status) {
		s.aside.Show(append(view.Spread(status, 0), view.Moves(status)...)...)
		if held := status.ByShard()[name]; held.Chunks != chunks && !s.aside.IsTerminal() {
			chunks = held.Chunks
			s.aside.Print(console.Plain.Line("%s holds %s (%s)", name, view.Count(held.Chunks, "chunk"), view.Size(held.Bytes)))
		}
	}
}

// conclude prints how the data is spread now, and a last line even if that cannot be found out.
func (s session) conclude(ctx context.Context, format string, args ...any) error {
	status, err := s.Status(ctx)
	if err == nil {
		s.print(view.Spread(status, 0)...)
	}
	s.say(format, args...)
	return err
}

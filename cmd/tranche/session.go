package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/console"
)

// A session is what a client command works with. Answers go to out, and progress and remarks to aside.
type session struct {
	*client.Client
	out, aside *console.Screen
}

// connected gives a command the flag --uri, and makes it connect and call run.
// What can be checked without a server belongs in the command's PreRunE.
func connected(cmd *cobra.Command, run func(ctx context.Context, s session, args []string) error) *cobra.Command {
	uri := cmd.Flags().String("uri", "mongodb://127.0.0.1:27017", "connection string of a router")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := client.Connect(cmd.Context(), *uri)
		if errors.Is(err, client.ErrNoRouter) {
			return fmt.Errorf("%w: start a cluster with `tranche dev`, or give a router's address with --uri", err)
		} else if err != nil {
			return err
		}
		defer c.Close()
		s := session{c, console.NewScreen(cmd.OutOrStdout()), console.NewScreen(cmd.ErrOrStderr())}
		defer s.aside.Clear()
		return cmp.Or(run(cmd.Context(), s, args), s.out.Err())
	}
	return cmd
}

// print erases any progress first, since both screens may be one terminal.
func (s session) print(lines ...console.Line) {
	s.aside.Clear()
	s.out.Print(lines...)
}

func (s session) say(format string, args ...any) { s.print(console.Plain.Line(format, args...)) }

func (s session) printJSON(text []byte) { s.say("%s", console.EscapeJSON(string(text))) }

func (s session) printAsJSON(value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		s.printJSON(text)
	}
	return err
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print one line of JSON")
}

// operands is cobra.ExactArgs with a message that names what is wanted.
func operands(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// family returns a command that only has others under it, and fails on a name that is none of theirs.
func family(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

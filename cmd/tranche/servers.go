package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	configserver "github.com/tranchedb/tranche/config-server"
	"github.com/tranchedb/tranche/internal/background"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/local"
	"github.com/tranchedb/tranche/internal/member"
	"github.com/tranchedb/tranche/internal/memory"
	"github.com/tranchedb/tranche/router"
	"github.com/tranchedb/tranche/shard"
)

const memoryUsage = "memory for the cache and for sorts and groups, which spill to disk past it"

func interpretFlag(cmd *cobra.Command, interpret *bool) {
	cmd.Flags().BoolVar(interpret, "interpret", false, "switch the JavaScript compiler off")
}

func newLog(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}

// serve announces a server and runs it until a signal arrives.
func serve(cmd *cobra.Command, server io.Closer, format string, args ...any) error {
	fmt.Fprintf(cmd.OutOrStdout(), format+"\n", args...)
	<-cmd.Context().Done()
	return server.Close()
}

func devCommand() *cobra.Command {
	var config local.Config
	chunkSize := &byteSize{catalog.DefaultChunkSize, catalog.MinChunkSize, catalog.MaxChunkSize}
	budget := memoryFlag(4)
	cmd := &cobra.Command{
		Use: "dev", Short: "Run a whole cluster in one process, keeping its data", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if config.Shards < 1 || config.Shards > 32 {
				return errors.New("--shards must be from 1 to 32")
			}
			if err := checkLoopback(config.Listen); err != nil {
				return err
			}
			memory.Budget(budget.bytes, shard.Storage(budget.bytes))
			config.ChunkSize, config.Memory, config.Log = chunkSize.bytes, budget.bytes, newLog(cmd)
			config.Workers = background.Reserve()
			cluster, err := local.Start(cmd.Context(), config)
			if err != nil {
				return err
			}
			return serve(cmd, cluster, "Tranche is ready at %s, with its data in %s", cluster.URI(), config.Dir)
		},
	}
	cmd.Flags().StringVar(&config.Dir, "dir", "tranche-data", "data directory")
	cmd.Flags().StringVar(&config.Listen, "listen", "127.0.0.1:27017", "address for clients")
	cmd.Flags().IntVar(&config.Shards, "shards", 3, "number of shards; those that the directory already has are always run")
	cmd.Flags().Var(chunkSize, "chunk-size", "size at which chunks split")
	cmd.Flags().Var(budget, "memory", memoryUsage)
	interpretFlag(cmd, &config.Interpret)
	return cmd
}

// memberFlags are the flags that config servers and shards share.
type memberFlags struct {
	config member.Config
	listen string
}

func (f *memberFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config.Dir, "dir", "", "data directory")
	cmd.Flags().StringVar(&f.listen, "listen", "", "address to listen on, as HOST:PORT")
	cmd.Flags().StringVar(&f.config.Address, "advertise", "", "address at which others reach this member, if not the one it listens on")
	cmd.Flags().StringSliceVar(&f.config.Peers, "peers", nil, "all members of a new group, this one included (default: a group of one)")
	cmd.Flags().BoolVar(&f.config.Join, "join", false, "wait to be added to an existing group")
	cmd.MarkFlagsMutuallyExclusive("peers", "join")
	require(cmd, "dir", "listen")
}

func require(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(flag))
	}
}

func (f *memberFlags) open(cmd *cobra.Command) (config member.Config, err error) {
	config = f.config
	if config.Address == "" && !strings.HasSuffix(f.listen, ":0") {
		config.Address = f.listen
	}
	if len(config.Peers) > 0 && !slices.Contains(config.Peers, config.Address) {
		return config, fmt.Errorf("--peers must list this member's own address, %s", config.Address)
	}
	config.Log = newLog(cmd)
	config.Listener, err = listen(f.listen)
	return config, err
}

func configCommand() *cobra.Command {
	var flags memberFlags
	cmd := &cobra.Command{
		Use: "config", Short: "Run a config server, which keeps the catalog and balances chunks", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := flags.open(cmd)
			if err != nil {
				return err
			}
			server, err := configserver.Start(configserver.Config{Config: config})
			if err != nil {
				return err
			}
			return serve(cmd, server, "The config server is listening on %s", server.Address())
		},
	}
	flags.register(cmd)
	return cmd
}

var shardName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func shardCommand() *cobra.Command {
	var flags memberFlags
	var name string
	var interpret bool
	budget := memoryFlag(3)
	cmd := &cobra.Command{
		Use: "shard", Short: "Run a member of a shard, which keeps documents and runs jobs on them", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !shardName.MatchString(name) || name == "config" {
				return fmt.Errorf("--name %q must be 1 to 64 letters, digits, - or _, and not \"config\"", name)
			}
			config, err := flags.open(cmd)
			if err != nil {
				return err
			}
			memory.Budget(budget.bytes, shard.Storage(budget.bytes))
			server, err := shard.Start(shard.Config{Config: config, Name: name, Memory: budget.bytes, Workers: background.Reserve(), Interpret: interpret})
			if err != nil {
				return err
			}
			return serve(cmd, server, "Shard %s is listening on %s", name, server.Address())
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&name, "name", "", "the shard's name, the same on all its members")
	cmd.Flags().Var(budget, "memory", memoryUsage)
	interpretFlag(cmd, &interpret)
	require(cmd, "name")
	return cmd
}

func routerCommand() *cobra.Command {
	var address string
	var configServers []string
	var interpret bool
	budget := memoryFlag(8)
	cmd := &cobra.Command{
		Use: "router", Short: "Run a router, to which MongoDB drivers connect", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(configServers) == 0 || slices.Contains(configServers, "") {
				return errors.New("--config must list the config servers as HOST:PORT,HOST:PORT")
			}
			listener, err := listen(address)
			if err != nil {
				return err
			}
			memory.Budget(budget.bytes, 0)
			server := router.Start(router.Config{
				Listener: listener, ConfigServers: configServers, Memory: budget.bytes / 2, Interpret: interpret, Log: newLog(cmd),
			})
			return serve(cmd, server, "The router is ready at mongodb://%s", server.Address())
		},
	}
	cmd.Flags().StringVar(&address, "listen", "", "address for clients, as HOST:PORT")
	cmd.Flags().StringSliceVar(&configServers, "config", nil, "addresses of the config servers")
	cmd.Flags().Var(budget, "memory", "memory for sorts and groups, which spill to disk past it")
	interpretFlag(cmd, &interpret)
	require(cmd, "listen", "config")
	return cmd
}

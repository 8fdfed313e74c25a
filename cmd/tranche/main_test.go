package main

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/local"
	"github.com/tranchedb/tranche/internal/script"
)

func TestMain(m *testing.M) {
	script.ServeIfChild()
	os.Exit(m.Run())
}

var quiet = slog.New(slog.DiscardHandler)

// A shell runs commands against one address.
type shell struct {
	*testing.T
	uri     string
	cluster *local.Cluster
	client  *client.Client
}

func newShell(t *testing.T, shards int, chunkSize int64) shell {
	cluster, err := local.Start(t.Context(), local.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Shards: shards, ChunkSize: chunkSize, Memory: 512 << 20, Log: quiet})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	c, err := client.Connect(t.Context(), cluster.URI()+"/?serverSelectionTimeoutMS=30000")
	must(t, err)
	t.Cleanup(c.Close)
	return shell{t, cluster.URI() + "/?serverSelectionTimeoutMS=30000", cluster, c}
}

// deadShell has the address of a port that has been closed.
func deadShell(t *testing.T) shell {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return shell{T: t, uri: "mongodb://" + listener.Addr().String() + "/?serverSelectionTimeoutMS=100"}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type outcome struct {
	t              *testing.T
	stdout, stderr string
	status         int
}

func (s shell) tranche(args ...string) outcome { return s.until(s.Context(), args...) }

func (s shell) until(ctx context.Context, args ...string) outcome {
	var stdout, stderr strings.Builder
	root := rootCommand()
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	root.SetArgs(append(args, "--uri", s.uri))
	status := report(&stderr, root.ExecuteContext(ctx))
	return outcome{s.T, stdout.String(), stderr.String(), status}
}

// is checks the exit status, and that the output of both streams matches each pattern.
func (o outcome) is(status int, patterns ...string) outcome {
	o.t.Helper()
	text := o.stdout + o.stderr
	if o.status != status {
		o.t.Fatalf("the exit status is %d, want %d:\n%.2000s", o.status, status, text)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			o.t.Errorf("nothing matches %s in\n%.2000s", pattern, text)
		}
	}
	return o
}

func (o outcome) prints(want string) {
	o.t.Helper()
	if o.is(0); o.stdout != strings.TrimPrefix(want, "\n") {
		o.t.Errorf("got\n%swant%s", o.stdout, want)
	}
}

// insert stores documents, given as Extended JSON, in the database d.
func (s shell) insert(collection string, texts ...string) {
	docs := make([]bson.Raw, len(texts))
	for i, text := range texts {
		must(s.T, bson.UnmarshalExtJSON([]byte(text), false, &docs[i]))
	}
	_, err := s.client.Driver().Database("d").Collection(collection).InsertMany(s.Context(), docs)
	must(s.T, err)
}

func (s shell) file(source string) string {
	path := filepath.Join(s.TempDir(), "job.js")
	must(s.T, os.WriteFile(path, []byte(source), 0o600))
	return path
}

func TestNoServer(t *testing.T) {
	s := deadShell(t)
	s.tranche("status").is(1, "no Tranche router answers at 127.0.0.1:", "`tranche dev`")
	s.uri = strings.TrimPrefix(s.uri, "mongodb://")
	s.tranche("check").is(1, "mongodb://HOST:PORT")
}

func TestEveryCommandAndFlagIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../docs/command-line.md")
	must(t, err)
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		flags := regexp.MustCompile(`(?m)^ +(--[a-z-]+)`).FindAllStringSubmatch(cmd.Flags().FlagUsages(), -1)
		synopsis := regexp.MustCompile(`(?m)^`+cmd.CommandPath()+`\b.*(\n +\[.*)*`).FindAll(manual, -1)
		if synopsis == nil {
			t.Errorf("the manual lacks %s", cmd.CommandPath())
		}
		for _, flag := range flags {
			if flag[1] != "--uri" && !bytes.Contains(bytes.Join(synopsis, nil), []byte(flag[1])) {
				t.Errorf("the manual lacks %s %s", cmd.CommandPath(), flag[1])
			}
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(rootCommand())
}

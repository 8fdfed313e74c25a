// Package demo shows a throw-away cluster at work. Every figure that it prints
// is read from that cluster or measured on it.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/examples"
	"github.com/tranchedb/tranche/internal/console"
	"github.com/tranchedb/tranche/internal/console/view"
	"github.com/tranchedb/tranche/internal/local"
	"github.com/tranchedb/tranche/internal/script"
)

const (
	database, collection = "demo", "mail"
	firstShards          = 2
	indent               = 3
)

// Scale is how much the demo does.
type Scale struct {
	Messages, ChunkSize int64
	// Loading ends early after this long, so that a slow machine gets a smaller demo and not a longer one.
	Loading time.Duration
}

// Full is the scale of `tranche demo`.
var Full = Scale{Messages: 400_000, ChunkSize: 2 << 20, Loading: 6 * time.Second}

type demo struct {
	Scale
	screen  *console.Screen
	dir     string
	cluster *local.Cluster
	client  *client.Client
	mail    *postOffice
	// barScale is the size of a full bar, which stays the same so that the bars grow and shrink.
	barScale int64
}

// Run runs the demo in a temporary directory, which it removes however it ends.
func Run(ctx context.Context, screen *console.Screen, scale Scale) error {
	dir, err := os.MkdirTemp("", "tranche-demo-")
	if err != nil {
		return err
	}
	d, start := &demo{Scale: scale, screen: screen, dir: dir, mail: newPostOffice()}, time.Now()
	if err := errors.Join(d.steps(ctx), d.close()); err != nil {
		screen.Clear()
		return err
	}
	next := console.Table{Columns: make([]console.Column, 2)}
	next.Add(console.Accent.Span("tranche dev"), console.Faint.Span("a cluster that keeps its data"))
	next.Add(console.Accent.Span("mongoimport -d demo -c mail FILE.jsonl"), console.Faint.Span("or any MongoDB driver or shell"))
	next.Add(console.Accent.Span("tranche status"), console.Faint.Span("where the chunks are"))
	screen.Print(nil, console.Bold.Line("That took %s, and the cluster is gone. Try next:", view.Elapsed(time.Since(start))))
	d.print(next.Lines()[1:]...)
	d.print(console.Accent.Line("tranche run examples/mail-per-recipient.js --db demo --collection mail"))
	return screen.Err()
}

func (d *demo) steps(ctx context.Context) error {
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Start a throw-away cluster", d.start},
		{"Load generated mail, with no sharding set up", d.load},
		{"Add a shard", d.grow},
		{"Count mail per recipient with MapReduce", d.count},
	} {
		if i > 0 {
			d.screen.Print(nil)
		}
		d.screen.Print(console.Bold.Line("%d. %s", i+1, step.title))
		if err := cmp.Or(step.run(ctx), d.screen.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) close() (err error) {
	if d.client != nil {
		d.client.Close()
	}
	if d.cluster != nil {
		err = d.cluster.Close()
	}
	return errors.Join(err, os.RemoveAll(d.dir))
}

func (d *demo) print(lines ...console.Line) { d.screen.Print(console.Indent(indent, lines...)...) }

func (d *demo) show(lines ...console.Line) { d.screen.Show(console.Indent(indent, lines...)...) }

func (d *demo) start(ctx context.Context) (err error) {
	d.cluster, err = local.Start(ctx, local.Config{
		Dir: d.dir, Listen: "127.0.0.1:0", Shards: firstShards, ChunkSize: d.ChunkSize, Memory: 512 << 20, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	d.print(console.Plain.Line("A router, a config server and %d shards, at %s", firstShards, d.cluster.URI()))
	d.client, err = client.Connect(ctx, d.cluster.URI())
	return err
}

func (d *demo) load(ctx context.Context) error {
	const batches = 100
	d.print(console.Plain.Line("A collection starts as one chunk. Chunks split at %s here, and spread.", view.Size(d.ChunkSize)))
	mail, start := d.client.Driver().Database(database).Collection(collection), time.Now()
	for noted := int64(0); d.mail.sent < d.Messages && time.Since(start) < d.Loading; {
		batch := d.mail.next(min(max(d.Messages/batches, 1), d.Messages-d.mail.sent))
		// An ordered insert would wait for the disk each time its next message belongs to another shard.
		if _, err := mail.InsertMany(ctx, batch, options.InsertMany().SetOrdered(false)); err != nil {
			return err
		}
		status, err := d.client.Status(ctx)
		if err != nil {
			return err
		}
		total := status.Total()
		if total.Chunks >= 2*noted {
			noted = total.Chunks
			d.print(console.Faint.Line("%16s in %s", view.Count(total.Docs, "message"), view.Count(total.Chunks, "chunk")))
		}
		d.barScale = total.Bytes * d.Messages / d.mail.sent * 2 / 3
		d.showSpread(status, view.Progress(d.mail.sent, d.Messages, time.Since(start)))
	}
	loaded := view.Elapsed(time.Since(start))
	status, err := d.settle(ctx)
	if err != nil {
		return err
	}
	d.print(console.Good.Line("Loaded %s in %s, now in %s.", view.Count(status.Total().Docs, "message"), loaded, view.Count(status.Total().Chunks, "chunk")))
	return nil
}

func (d *demo) showSpread(status *client.Status, below ...console.Line) {
	d.show(slices.Concat([]console.Line{nil}, view.Spread(status, d.barScale), below, view.Moves(status))...)
}

// settle shows the balancer's work until it is done, and prints the outcome.
func (d *demo) settle(ctx context.Context) (*client.Status, error) {
	if err := d.client.AwaitBalance(ctx, func(status *client.Status) { d.showSpread(status) }); err != nil {
		return nil, err
	}
	status, err := d.client.Status(ctx)
	if err == nil {
		d.print(slices.Concat([]console.Line{nil}, view.Spread(status, d.barScale), []console.Line{nil})...)
	}
	return status, err
}

func (d *demo) grow(ctx context.Context) error {
	address, err := d.cluster.StartShard()
	if err != nil {
		return err
	}
	start := time.Now()
	name, err := d.client.AddShard(ctx, address)
	if err != nil {
		return err
	}
	d.print(console.Plain.Line("%s joins empty, and the balancer moves chunks to it.", name))
	status, err := d.settle(ctx)
	if err != nil {
		return err
	}
	moved := status.ByShard()[name]
	d.print(console.Good.Line("Moved %s (%s) to %s in %s.", view.Count(moved.Docs, "message"), view.Size(moved.Bytes), name, view.Elapsed(time.Since(start))))
	return nil
}

func (d *demo) count(ctx context.Context) error {
	functions, err := script.ParseJobFile("mail-per-recipient.js", examples.MailPerRecipient)
	if err != nil {
		return err
	}
	for line := range strings.Lines(examples.MailPerRecipient) {
		if line = strings.TrimRight(line, "\r\n"); line != "" && !strings.HasPrefix(line, "//") {
			d.print(console.Accent.Line("%s", line))
		}
	}
	counts := map[string]int64{}
	summary, err := d.client.Run(ctx, client.Job{
		Database: database, Collection: collection, Map: functions.Map, Reduce: functions.Reduce,
		Progress: func(job client.JobStatus) { d.show(nil, view.JobProgress(job)) },
	}, func(r client.Result) error {
		address, _ := r.Key.StringValueOK() // anything else fails the comparison below
		n, _ := r.Value.AsInt64OK()
		counts[address] += n
		return nil
	})
	if err != nil {
		return err
	}
	total := sum(counts)
	if !maps.Equal(counts, d.mail.received) {
		return fmt.Errorf("the job's counts are wrong: it found %d deliveries to %d recipients, and %d to %d were generated",
			total, len(counts), sum(d.mail.received), len(d.mail.received))
	}
	d.print(slices.Concat([]console.Line{nil}, busiest(counts), []console.Line{nil})...)
	d.print(console.Good.Line("Mapped %s on the shards %s.", view.Count(d.mail.sent, "message"), view.Ran(summary)),
		console.Good.Line("All %d counts, %s in total, match the mail that was generated.", len(counts), humanize.Comma(total)))
	return nil
}

func sum(counts map[string]int64) (total int64) {
	for _, n := range counts {
		total += n
	}
	return total
}

func busiest(counts map[string]int64) []console.Line {
	const shown, barColumns = 5, 24
	addresses := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	table := console.Table{Columns: []console.Column{{Title: "BUSIEST RECIPIENTS"}, {Title: "MESSAGES", Right: true}, {}}}
	for _, address := range addresses[:min(shown, len(addresses))] {
		table.Add(console.Span{Text: address}, console.Span{Text: humanize.Comma(counts[address])},
			console.Span{Text: console.Bar(counts[address], counts[addresses[0]], barColumns), Style: console.Accent})
	}
	return table.Lines()
}

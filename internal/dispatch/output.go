package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// outputBatchBytes is how much of a job's output is written at a time.
const outputBatchBytes = 1 << 20

// FirstFailure returns err, or else that of the first statement that failed.
func FirstFailure(outcomes []Outcome, err error) error {
	for _, o := range outcomes {
		err = cmp.Or(err, o.Err)
	}
	return err
}

// A Batcher hands on documents about a megabyte at a time. They are valid during the call.
type Batcher struct {
	Write  func([]document.Doc) error
	packed []byte
	docs   []document.Doc
}

// Add takes a copy of a row's document.
func (b *Batcher) Add(row mrengine.Row) error {
	if b.packed = append(b.packed, row.Doc...); len(b.packed) < outputBatchBytes {
		return nil
	}
	return b.Flush()
}

// Flush hands on what is left.
func (b *Batcher) Flush() error {
	if len(b.packed) == 0 {
		return nil
	}
	b.docs = b.docs[:0]
	for rest := b.packed; len(rest) > 0; {
		var d document.Doc
		d, rest = document.Cut(rest)
		b.docs = append(b.docs, d)
	}
	b.packed = b.packed[:0]
	return b.Write(b.docs)
}

func inBatches(rows mrengine.Rows, progress *Progress, write func([]document.Doc) error) error {
	b := Batcher{Write: func(docs []document.Doc) error {
		defer progress.Output.add(int64(len(docs)), 0)
		return write(docs)
	}}
	if err := drain(rows, b.Add); err != nil {
		return err
	}
	return b.Flush()
}

// output describes a write to a shard that is to make it.
func (c *Cluster) output(w Write) *rpc.Output {
	return &rpc.Output{ConfigServers: c.config.Members(), Namespace: w.Namespace, BypassValidation: w.BypassValidation, NowMillis: w.Now.UnixMilli()}
}

// WriteOf returns the write that a shard was asked to make.
func WriteOf(out *rpc.Output) Write {
	return Write{Namespace: out.Namespace, BypassValidation: out.BypassValidation, Now: time.UnixMilli(out.NowMillis)}
}

// A staging is a hidden collection that takes a job's results until they are all there.
type staging struct {
	*Cluster
	ctx    context.Context
	target Write
	like   uint64 // the collection whose definition it has, if any
	route  *Route // nil unless it exists
}

func (s *staging) write() Write {
	w := s.target
	w.Namespace = s.route.Namespace
	return w
}

func (s *staging) create(divideAt [][]byte) error {
	created, err := s.Config.CreateCollection(s.ctx, &rpc.CreateRequest{Namespace: s.target.Namespace, Staged: true, Like: s.like, DivideAt: divideAt})
	if err != nil {
		return err
	}
	s.route = &Route{Schema: &catalog.Schema{Collection: created.Collection}} // enough to discard it
	route, err := s.Fresh(s.ctx, created.Collection.Namespace)
	if route == nil {
		return cmp.Or(err, errReplaced)
	}
	s.route = route
	return nil
}

// createFor creates the collection for the reducers of a round. Where their
// results are their groups, it gives each partition a chunk, and returns the
// placement that has each reducer write to its own shard.
func (s *staging) createFor(plan *mrengine.Plan, partitions []mrengine.Partition, otherwise func(int) owner) (func(int) owner, error) {
	var ids [][]byte
	for _, p := range partitions {
		if plan.KeepsGroups() && p.First != nil {
			ids = append(ids, p.First)
		}
	}
	if err := s.create(ids); err != nil || !s.route.KeyedByID() || len(s.route.Chunks) != len(partitions) || len(partitions) == 1 {
		return otherwise, err
	}
	return func(i int) owner { return s.route.shards[s.route.Chunks[i].Shard] }, nil
}

// fill puts rows into the collection, and closes them.
func (s *staging) fill(rows mrengine.Rows, progress *Progress) error {
	defer rows.Close()
	if shuffled, ok := rows.(*shuffle); ok {
		if err := shuffled.run(s); err != nil {
			return err
		}
	}
	if s.route == nil {
		if err := s.create(nil); err != nil {
			return err
		}
	}
	return inBatches(rows, progress, func(docs []document.Doc) error { return FirstFailure(s.Insert(s.ctx, s.write(), docs)) })
}

// discard drops the collection, if there is one and it has not been published.
func (s *staging) discard() {
	if s.route == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), rpc.Patience)
	defer cancel()
	if _, err := s.Config.DropStaged(ctx, &rpc.CollectionID{Id: s.route.Id}); err != nil {
		slog.Warn("a job's staged output will be dropped later", "collection", s.route.Namespace, "error", err)
	}
	s.Forget(s.route.Namespace)
	s.route = nil
}

// Replace fills a hidden collection like the target with rows, which it closes,
// and swaps the two. So a job that fails leaves the target as it was.
func (c *Cluster) Replace(ctx context.Context, w Write, rows mrengine.Rows, progress *Progress) error {
	s := &staging{Cluster: c, ctx: ctx, target: w}
	target, err := c.Fresh(ctx, w.Namespace)
	if target != nil {
		s.like, err = target.Id, target.CheckStored()
	}
	if err != nil {
		rows.Close()
		return err
	}
	if err = s.fill(rows, progress); err == nil {
		defer c.Forget(s.route.Namespace)
		_, err = c.Config.RenameCollection(ctx, &rpc.RenameRequest{Collection: s.route.Id, To: w.Namespace, DropTarget: true})
	}
	if err != nil {
		s.discard()
	}
	return err
}

// AfterAll reads rows to their end, and closes them, before apply sees any. So a job that fails changes nothing.
func (c *Cluster) AfterAll(rows mrengine.Rows, progress *Progress, apply func([]document.Doc) error) error {
	tape := c.engine.NewTape()
	defer tape.Close()
	n := int64(0)
	if err := Each(rows, func(row mrengine.Row) error {
		n++
		return tape.Add(mrengine.Row{Doc: row.Doc})
	}); err != nil {
		return err
	}
	progress.Output.add(0, n)
	return inBatches(tape.All(), progress, apply)
}

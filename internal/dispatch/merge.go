package dispatch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// Merge stores the results of a mapReduce, which it closes, by their _id. With
// a job, a result is first reduced with the document that it replaces.
//
// A shuffle's results are staged, and each chunk of them is then applied batch
// by batch by the shard that has it. Staged results do not change, and a batch
// is a retryable write. So whichever member repeats one makes the same
// statements under the same txn, and each takes effect once.
func (c *Cluster) Merge(ctx context.Context, w Write, job document.Doc, rows mrengine.Rows, progress *Progress) error {
	w.job = job
	if _, shuffled := rows.(*shuffle); !shuffled {
		return c.AfterAll(rows, progress, func(docs []document.Doc) error { return c.upsert(ctx, w, docs) })
	}
	s := &staging{Cluster: c, ctx: ctx, target: w}
	defer s.discard()
	if err := s.fill(rows, progress); err != nil {
		return err
	}
	progress.Output.add(0, progress.Output.Done.Swap(0))
	route, err := c.Fresh(ctx, s.route.Namespace)
	if route == nil {
		return cmp.Or(err, errReplaced)
	}
	appliers, ctx := errgroup.WithContext(ctx)
	appliers.SetLimit(appliersPerShard * len(route.shards))
	for _, chunk := range byTurns(route.Chunks) {
		appliers.Go(func() error {
			request := &rpc.Apply{Staged: route.Namespace, Keys: rpc.RangeOf(chunk.Range()), Output: c.output(w), Session: []byte(rand.Text()), Job: job}
			return c.applyChunk(ctx, route, chunk.Shard, request, &progress.Output)
		})
	}
	return appliers.Wait()
}

// appliersPerShard keep a shard busy while some wait for the log.
const appliersPerShard = 4

// byTurns orders chunks so that the shards take turns.
func byTurns(chunks catalog.ChunkMap) []*catalog.Chunk {
	turn, turns := map[*catalog.Chunk]int{}, map[string]int{}
	for _, c := range chunks {
		turn[c] = turns[c.Shard]
		turns[c.Shard]++
	}
	return slices.SortedStableFunc(slices.Values(chunks), func(a, b *catalog.Chunk) int { return turn[a] - turn[b] })
}

func (c *Cluster) applyChunk(ctx context.Context, route *Route, shard string, request *rpc.Apply, progress *Phase) error {
	for {
		request.Txn++
		f := feed{output: progress}
		_, err := f.request(ctx, route.shards[shard].Group, &rpc.Request{Apply: request}, c.hasLeft(ctx, route, shard))
		if errors.Is(err, rpc.ErrObsolete) { // the shard has been drained, and anyone can do its part
			var batch *rpc.Batch
			batch, err = c.Apply(ctx, request)
			f.rows = batch.GetRows()
			progress.add(batch.GetWritten(), 0)
		}
		if err != nil || len(f.rows) == 0 {
			return err
		}
		last, _, _ := rpc.CutRow(f.rows)
		request.Keys.Start = keyspace.PrefixEnd(last)
	}
}

// Apply carries out a request that Merge has sent.
func (c *Cluster) Apply(ctx context.Context, request *rpc.Apply) (*rpc.Batch, error) {
	const batchDocs = 2000
	within := keyspace.NewSet(request.Keys.Keys())
	if len(within) == 0 {
		return &rpc.Batch{}, nil
	}
	_, rows, err := c.Read(ctx, Read{Namespace: request.Staged, within: within, Query: mrengine.Query{Pipeline: mrengine.Find{Limit: batchDocs}.Pipeline()}})
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var docs []document.Doc
	var last []byte
	for size := 0; size < outputBatchBytes; {
		row, err := rows.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		docs, last, size = append(docs, row.Doc.Clone()), append(last[:0], row.Key...), size+len(row.Doc)
	}
	if len(docs) == 0 { // which is also how a read sees results that have been dropped
		defer c.Forget(request.Staged)
		if route, err := c.Fresh(ctx, request.Staged); route == nil {
			return nil, cmp.Or(err, errReplaced)
		}
		return &rpc.Batch{}, nil
	}
	w := WriteOf(request.Output)
	w.Session, w.job = Session{request.Session, request.Txn}, request.Job
	return &rpc.Batch{Rows: rpc.AppendRow(nil, last, nil), Written: int64(len(docs))}, c.upsert(ctx, w, docs)
}

func (c *Cluster) upsert(ctx context.Context, w Write, results []document.Doc) error {
	statements := make([]Statement, len(results))
	for i, d := range results {
		statements[i] = Statement{Filter: document.Build().OpenObject("_id").Add("$eq", d.Get("_id")).Doc(), Update: document.Object(d), Upsert: true}
	}
	return FirstFailure(c.Run(ctx, w, statements))
}

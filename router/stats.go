package router

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
)

// sizes sums shards' reports. Documents and bytes are exact; space on disk is Pebble's estimate.
type sizes struct {
	chunks, docs, bytes int64
	disk                int64
	indexes             map[uint32]int64
	indexDisk           int64
}

func sizesOf(reports ...*rpc.CollectionReport) sizes {
	total := sizes{indexes: map[uint32]int64{}}
	for _, r := range reports {
		total.chunks, total.disk = total.chunks+int64(len(r.Chunks)), total.disk+r.DiskBytes
		for _, c := range r.Chunks {
			total.docs, total.bytes = total.docs+c.Usage.GetDocs(), total.bytes+c.Usage.GetBytes()
		}
		for id, size := range r.IndexBytes {
			total.indexes[id] += size
			total.indexDisk += size
		}
	}
	return total
}

// sizesIn sums the collections of a database, or one namespace.
func sizesIn(d *rpc.Description, scope string) sizes {
	var reports []*rpc.CollectionReport
	for _, c := range d.Collections {
		if catalog.InScope(c.Collection.Namespace, scope) {
			reports = slices.AppendSeq(reports, maps.Values(c.Usage))
		}
	}
	return sizesOf(reports...)
}

func (s sizes) onDisk() int64 { return s.disk + s.indexDisk }

func (s sizes) average() int64 { return s.bytes / max(s.docs, 1) }

// measure describes the collections in scope with their usage, or fails if a part of that is unknown.
func (op *operation) measure(scope string) (*rpc.Description, error) {
	d, err := op.describe(&rpc.DescribeRequest{Scope: scope, Usage: true})
	for _, c := range d.GetCollections() {
		for shard := range c.Usage {
			if cause, down := d.Unreachable[shard]; down {
				return nil, dberr.New(dberr.HostUnreachable, "cannot measure %s on shard %s: %s", c.Collection.Namespace, shard, cause)
			}
		}
	}
	return d, err
}

func (a *arguments) scale() int64 { return max(a.count("scale"), 1) }

func dbStats(op *operation) error {
	scale := op.scale()
	d, err := op.measure(op.request.Database)
	if err != nil {
		return err
	}
	all := len(d.Collections)
	total, indexes := sizesIn(withoutViews(d), ""), 0
	for _, c := range d.Collections {
		indexes += len(c.Collection.Indexes)
	}
	op.reply.Str("db", op.request.Database).Int("collections", int64(len(d.Collections))).Int("views", int64(all-len(d.Collections))).
		Int("objects", total.docs).Int("avgObjSize", total.average()).Int("dataSize", total.bytes/scale).
		Int("storageSize", total.disk/scale).Int("indexes", int64(indexes)).Int("indexSize", total.indexDisk/scale).
		Int("totalSize", total.onDisk()/scale).Int("scaleFactor", scale)
	return nil
}

func (op *operation) measureCollection(namespace string) (*rpc.CollectionDescription, error) {
	d, err := op.measure(namespace)
	if err != nil {
		return nil, err
	}
	if len(d.Collections) == 0 {
		return nil, dberr.New(dberr.NamespaceNotFound, "collection %s does not exist", namespace)
	}
	return d.Collections[0], d.Collections[0].Collection.CheckStored()
}

func storageStats(c *catalog.Collection, s sizes, scale int64) document.Doc {
	b := document.Build().Int("size", s.bytes/scale).Int("count", s.docs).Int("avgObjSize", s.average()).Int("numOrphanDocs", 0).
		Int("storageSize", s.disk/scale).Bool("capped", false).Int("nindexes", int64(len(c.Indexes))).
		Int("totalIndexSize", s.indexDisk/scale).OpenObject("indexSizes")
	for _, index := range c.Indexes {
		b.Int(index.Name(), s.indexes[index.Id]/scale)
	}
	return b.End().Int("totalSize", s.onDisk()/scale).Int("scaleFactor", scale).Doc()
}

func collStats(op *operation) error {
	scale := op.scale()
	c, err := op.measureCollection(op.namespace())
	if err != nil {
		return err
	}
	total := sizesOf(slices.Collect(maps.Values(c.Usage))...)
	op.reply.Str("ns", c.Collection.Namespace).Bool("sharded", true).Int("nchunks", total.chunks).
		Concat(storageStats(c.Collection, total, scale)).OpenObject("shards")
	for _, shard := range slices.Sorted(maps.Keys(c.Usage)) {
		op.reply.Object(shard, storageStats(c.Collection, sizesOf(c.Usage[shard]), scale))
	}
	op.reply.End()
	return nil
}

func collStatsStage(op *operation, namespace string, options arguments) ([]document.Doc, error) {
	for name := range options.doc.All() {
		if name != "storageStats" && name != "count" {
			return nil, dberr.Unsupported("the option %s of $collStats", name)
		}
	}
	storage := options.nested("storageStats")
	scale := storage.scale()
	op.fail(cmp.Or(options.err, storage.err))
	c, err := op.measureCollection(namespace)
	if err != nil {
		return nil, err
	}
	var docs []document.Doc
	for _, shard := range slices.Sorted(maps.Keys(c.Usage)) {
		b, s := document.Build().Str("ns", namespace).Str("shard", shard).Add("localTime", document.DateOf(op.started)), sizesOf(c.Usage[shard])
		if options.has("storageStats") {
			b.Object("storageStats", storageStats(c.Collection, s, scale))
		}
		if options.has("count") {
			b.Int("count", s.docs)
		}
		docs = append(docs, b.Doc())
	}
	return docs, nil
}

func dataDistributionStage(op *operation, _ string, _ arguments) ([]document.Doc, error) {
	d, err := op.measure("")
	if err != nil {
		return nil, err
	}
	var docs []document.Doc
	for _, c := range withoutViews(d).Collections {
		b := document.Build().Str("ns", c.Collection.Namespace).OpenArray("shards")
		for _, shard := range slices.Sorted(maps.Keys(c.Usage)) {
			s := sizesOf(c.Usage[shard])
			b.OpenObject("").Str("shardName", shard).Int("numOrphanedDocs", 0).Int("numOwnedDocuments", s.docs).
				Int("ownedSizeBytes", s.bytes).Int("orphanedSizeBytes", 0).End()
		}
		docs = append(docs, b.Doc())
	}
	return docs, nil
}

// withoutViews takes the views out of d.
func withoutViews(d *rpc.Description) *rpc.Description {
	d.Collections = slices.DeleteFunc(d.Collections, func(c *rpc.CollectionDescription) bool { return c.Collection.IsView() })
	return d
}

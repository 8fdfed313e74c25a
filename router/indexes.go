package router

import (
	"bytes"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

func createIndexes(op *operation) error {
	namespace, request := op.namespace(), &rpc.CreateIndexesRequest{}
	specs, err := op.request.Documents("indexes")
	if op.fail(err); len(specs) == 0 {
		op.fail(dberr.New(dberr.BadValue, "createIndexes needs at least one index"))
	}
	named := map[string]document.Doc{}
	for _, spec := range specs {
		op.fail(catalog.CheckIndex(spec)) // a bad index must not create the collection
		if name := spec.Get("name"); op.err == nil && !name.IsMissing() {
			if bytes.Equal(named[name.Str()], spec) {
				op.fail(dberr.New(dberr.BadValue, "createIndexes lists the index %s twice", name))
			}
			named[name.Str()] = spec
		}
		request.Specs = append(request.Specs, spec)
	}
	if op.fail(catalog.CheckWritable(namespace)); op.err != nil {
		return op.err
	}
	for {
		collection, err := op.cluster.Config.CreateCollection(op.ctx, &rpc.CreateRequest{Namespace: namespace})
		if err != nil {
			return err
		}
		request.Collection = collection.Collection.Id
		counts, err := op.cluster.Config.CreateIndexes(op.ctx, request)
		if dberr.Is(err, dberr.NamespaceNotFound) {
			continue
		} else if err != nil {
			return err
		}
		op.reply.Int("numIndexesBefore", int64(counts.Before)).Int("numIndexesAfter", int64(counts.After))
		if counts.Before == counts.After {
			op.reply.Str("note", "all indexes already exist")
		} else {
			op.reply.Bool("createdCollectionAutomatically", collection.Created)
		}
		return nil
	}
}

func listIndexes(op *operation) error {
	batchSize := op.cursorOption()
	route, err := op.existing(op.namespace())
	if err != nil {
		return err
	}
	var docs []document.Doc
	for _, index := range route.Indexes {
		if !index.Building {
			docs = append(docs, index.Spec)
		}
	}
	rows, err := op.list(docs, mrengine.Find{})
	if err != nil {
		return err
	}
	return op.openCursor(route.Namespace, rows, batchSize)
}

func dropIndexes(op *operation) error {
	op.require("index")
	route, err := op.existing(op.namespace())
	if err != nil {
		return err
	}
	doomed, err := op.indexesMeant(route.Collection)
	if err != nil {
		return err
	}
	request := &rpc.DropIndexesRequest{Collection: route.Id}
	for _, index := range doomed {
		request.Indexes = append(request.Indexes, index.Id)
	}
	counts, err := op.cluster.Config.DropIndexes(op.ctx, request)
	op.reply.Int("nIndexesWas", int64(counts.GetBefore()))
	return err
}

// indexesMeant returns the indexes that the index field names: by "*", by key
// pattern, by name or by a list of names. One that does not exist is already dropped.
func (op *operation) indexesMeant(c *catalog.Collection) (meant []*catalog.Index, err error) {
	given := op.doc.Get("index")
	if given.Identical(document.String("*")) {
		return c.Dispensable(), nil
	}
	if given.Type() != document.TypeArray {
		given = document.ArrayOf(given)
	} else if op.texts("index"); op.err != nil {
		return nil, op.err
	}
	for which := range given.Doc().Values() {
		index, err := c.FindIndex(which)
		if dberr.Is(err, dberr.IndexNotFound) {
			continue
		}
		if meant = append(meant, index); err != nil {
			return nil, err
		}
	}
	return meant, nil
}

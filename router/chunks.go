package router

import (
	"cmp"
	"context"

	"google.golang.org/grpc"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/rpc"
)

func shardCollection(op *operation) error {
	if err := op.chooseKey(false); err != nil {
		return err
	}
	op.reply.Str("collectionsharded", op.text(op.name))
	return nil
}

func reshardCollection(op *operation) error { return op.chooseKey(true) }

func (op *operation) chooseKey(reshard bool) error {
	op.require("key")
	request := &rpc.ShardCollectionRequest{Namespace: op.fullNamespace(op.name), Key: op.object("key"), Unique: op.flag("unique"), Reshard: reshard}
	if c := op.collation(); c != nil && c.Get("locale").Str() != "simple" {
		op.fail(dberr.New(dberr.BadValue, `the collation of a shard key must be {locale: "simple"}`))
	}
	if op.fail(catalog.CheckWritable(request.Namespace)); op.err != nil {
		return op.err
	}
	route, err := op.cluster.Fresh(op.ctx, request.Namespace)
	if err != nil {
		return err
	}
	if route != nil && !route.Sharded && route.DefaultCollation() != nil && op.collation() == nil {
		return dberr.New(dberr.BadValue, `%s has a collation that a shard key cannot follow: add collation: {locale: "simple"}`, request.Namespace)
	}
	defer op.cluster.Forget(request.Namespace)
	_, err = op.cluster.Config.ShardCollection(op.ctx, request)
	return err
}

// target returns the route of the collection that an administrative command names.
func (op *operation) target() (*dispatch.Route, error) { return op.existing(op.fullNamespace(op.name)) }

// bound reads a value of the shard key, or returns nil if there is none.
func (op *operation) bound(route *dispatch.Route, given document.Doc) *catalog.Bound {
	if given == nil {
		return nil
	}
	bound, err := route.ParseBound(given)
	op.fail(err)
	return bound
}

// bounds reads the field that holds a lower and an upper bound.
func (op *operation) bounds(route *dispatch.Route) keyspace.Range {
	pair := op.array("bounds")
	if pair.Len() != 2 || pair.At(0).Type() != document.TypeObject || pair.At(1).Type() != document.TypeObject {
		op.fail(dberr.New(dberr.BadValue, "bounds must hold a lower and an upper bound"))
		return keyspace.Range{}
	}
	return keyspace.Range{Start: op.bound(route, pair.At(0).Doc()).GetKey(), End: op.bound(route, pair.At(1).Doc()).GetKey()}
}

// chunkKey returns a key of the chunk that the command names by find or by bounds.
func (op *operation) chunkKey(route *dispatch.Route) []byte {
	if op.has("find") == op.has("bounds") {
		op.fail(dberr.New(dberr.BadValue, "%s needs exactly one way to name a chunk", op.name))
		return nil
	}
	if op.has("bounds") {
		keys := op.bounds(route)
		if op.err == nil && (keys.IsEmpty() || !route.Chunks.At(keys.Start).Range().Equal(keys)) {
			op.fail(dberr.New(dberr.BadValue, "no chunk of %s has the bounds %s", route.Namespace, op.doc.Get("bounds")))
		}
		return keys.Start
	}
	env := op.env(nil)
	if route.KeyedByID() {
		env.Collation = route.Collation
	}
	filter, err := query.CompileFilter(op.object("find"), env)
	if op.fail(err); err != nil {
		return nil
	}
	found := filter.Bounds(route.ShardKey, false)
	if len(found.Ranges) == 0 || found.Equalities < len(route.ShardKey.Fields()) || len(route.Chunks.Divide(found.Ranges)) > 1 {
		op.fail(dberr.New(dberr.ShardKeyNotFound, "find must give one value of the shard key %s", document.Doc(route.Key)))
		return nil
	}
	return found.Ranges[len(found.Ranges)-1].Start // null comes after undefined, which it also matches
}

// administer makes a call on the collection that the command names, unless making the request went wrong.
func administer[Request any](op *operation, request func(*dispatch.Route) *Request, call func(context.Context, *Request, ...grpc.CallOption) (*rpc.Empty, error)) error {
	route, err := op.target()
	if err != nil {
		return err
	}
	r := request(route)
	if op.err != nil {
		return op.err
	}
	_, err = call(op.ctx, r)
	return err
}

func split(op *operation) error {
	return administer(op, func(route *dispatch.Route) *rpc.SplitChunkRequest {
		request := &rpc.SplitChunkRequest{Collection: route.Id, At: op.bound(route, op.object("middle"))}
		if !op.has("middle") {
			request.Key = op.chunkKey(route)
		} else if op.has("find") || op.has("bounds") {
			op.fail(dberr.New(dberr.BadValue, "split takes only one of middle, find and bounds"))
		}
		return request
	}, op.cluster.Config.SplitChunk)
}

func mergeChunks(op *operation) error {
	return administer(op, func(route *dispatch.Route) *rpc.MergeChunksRequest {
		return &rpc.MergeChunksRequest{Collection: route.Id, Range: rpc.RangeOf(op.bounds(route))}
	}, op.cluster.Config.MergeChunks)
}

func moveChunk(op *operation) error {
	op.require("to")
	return administer(op, func(route *dispatch.Route) *rpc.MoveChunkRequest {
		return &rpc.MoveChunkRequest{Collection: route.Id, To: op.text("to"), Key: op.chunkKey(route), WaitForDelete: op.flag("_waitForDelete")}
	}, op.cluster.Config.MoveChunk)
}

func moveRange(op *operation) error {
	op.require("toShard")
	return administer(op, func(route *dispatch.Route) *rpc.MoveChunkRequest {
		request := &rpc.MoveChunkRequest{
			Collection: route.Id, To: op.text("toShard"), WaitForDelete: op.flag("waitForDelete"),
			Min: op.bound(route, op.object("min")), Max: op.bound(route, op.object("max")),
		}
		if cmp.Or(request.Min, request.Max) == nil {
			op.fail(dberr.New(dberr.MissingField, "moveRange needs min or max"))
		}
		return request
	}, op.cluster.Config.MoveChunk)
}

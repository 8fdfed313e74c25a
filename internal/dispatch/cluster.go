// Package dispatch carries reads and writes to the shards: a router's, and
// those of a shard that writes a job's output.
//
// It addresses key ranges, not shards. It divides a request by a cached chunk
// map, each shard answers for each range "done" or "not mine", and what is
// left is sent again under a fresher map. So a stale map costs time, and never
// a missed or a doubled document.
package dispatch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/mrengine"
)

// Cluster is a server's way to the config servers and the shards.
type Cluster struct {
	Config rpc.ConfigClient

	engine   *mrengine.Engine
	scripts  *script.Host
	config   *rpc.Group
	shards   rpc.Shards
	sessions sessionPool

	mu     sync.RWMutex
	routes map[string]*Route
}

// New returns a Cluster that finds everything through the given config servers.
func New(configServers []string, engine *mrengine.Engine, scripts *script.Host) *Cluster {
	config := rpc.NewGroup(rpc.Identity{Role: rpc.RoleConfig}, configServers)
	return &Cluster{Config: rpc.NewConfigClient(config), engine: engine, scripts: scripts, config: config, routes: map[string]*Route{}}
}

// Close ends every call.
func (c *Cluster) Close() {
	c.config.Close()
	c.shards.Close()
}

// Members returns the client of a shard's members, or of the config servers if shard is nil.
func (c *Cluster) Members(cluster string, shard *catalog.Shard) *rpc.Group {
	if shard == nil {
		return c.config
	}
	return c.shards.Get(cluster, shard)
}

// Route is what was known of a collection at some time. It never changes.
type Route struct {
	*catalog.Schema
	Chunks  catalog.ChunkMap
	version uint64
	shards  map[string]owner
	// refreshing lets one of the requests that find this route stale fetch the next.
	refreshing chan struct{}
}

// An owner is a shard that has some of a collection.
type owner struct {
	*rpc.Group
	record *catalog.Shard
}

// Route returns a collection's route, or nil if it does not exist. Views and
// absences are never cached, since no shard could correct them.
func (c *Cluster) Route(ctx context.Context, namespace string) (*Route, error) {
	if route := c.cached(namespace); route != nil {
		return route, nil
	}
	return c.Fresh(ctx, namespace)
}

func (c *Cluster) cached(namespace string) *Route {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.routes[namespace]
}

// Fresh is Route, but always asks the config servers.
func (c *Cluster) Fresh(ctx context.Context, namespace string) (*Route, error) {
	request, old := &rpc.RouteRequest{Namespace: namespace}, c.cached(namespace)
	if old != nil {
		request.KnownCollection, request.KnownVersion = old.Id, old.version
	}
	routing, err := c.Config.Route(ctx, request)
	if err != nil {
		return nil, err
	}
	if routing.Collection == nil {
		c.Forget(namespace)
		return nil, nil
	}
	route := &Route{Chunks: routing.Chunks, shards: map[string]owner{}, refreshing: make(chan struct{}, 1)}
	if route.Schema, err = catalog.NewSchema(routing.Collection); err != nil {
		return nil, err
	}
	if route.Id == request.KnownCollection {
		route.Chunks = catalog.Replace(old.Chunks, routing.Chunks)
	}
	route.version = route.Chunks.Version()
	for _, shard := range routing.Shards {
		route.shards[shard.Name] = owner{c.shards.Get(routing.Cluster, shard), shard}
	}
	if route.IsView() {
		c.Forget(namespace)
		return route, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes[route.Namespace] = route
	return route, nil
}

// Forget drops a cached route.
func (c *Cluster) Forget(namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.routes, namespace)
}

// Ensure is Route for a write that creates the collection if need be.
func (c *Cluster) Ensure(ctx context.Context, namespace string) (*Route, error) {
	route, err := c.Route(ctx, namespace)
	for route == nil && err == nil {
		if err := catalog.CheckWritable(namespace); err != nil {
			return nil, err
		}
		if _, err := c.Config.CreateCollection(ctx, &rpc.CreateRequest{Namespace: namespace}); err != nil {
			return nil, err
		}
		route, err = c.Fresh(ctx, namespace)
	}
	return route, err
}

// refresh returns what follows a route that a shard has refused, or nil if the collection is gone.
func (c *Cluster) refresh(ctx context.Context, stale *Route, retry *rpc.Backoff) (*Route, error) {
	if err := retry.Wait(ctx); errors.Is(err, rpc.ErrOutOfPatience) {
		return nil, dberr.New(dberr.HostUnreachable, "%s is unavailable: a change to it is waiting for a shard or for the config servers", stale.Namespace)
	} else if err != nil {
		return nil, err
	}
	select {
	case stale.refreshing <- struct{}{}:
		defer func() { <-stale.refreshing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if route := c.cached(stale.Namespace); route != nil && route != stale {
		return route, nil
	}
	return c.Fresh(ctx, stale.Namespace)
}

// hasLeft returns a test of whether a shard that cannot be reached has nothing
// of a collection any more, as when it was drained and shut down. Asking also
// brings the shard's present addresses.
func (c *Cluster) hasLeft(ctx context.Context, route *Route, shard string) func() bool {
	return func() bool {
		const patience = 200 * time.Millisecond // the config servers may be down too, and the shard only electing
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		now, err := c.Fresh(ctx, route.Namespace)
		return err == nil && (now == nil || now.Id != route.Id || now.shards[shard].Group == nil)
	}
}

// collation returns the collation that a request has on a route, which may be nil.
func (r *Route) collation(given document.Doc) document.Doc {
	if given.IsEmpty() && r != nil {
		return r.DefaultCollation()
	}
	return given
}

// Hint packs the options that choose a read's index, or returns nil if none does.
func Hint(index document.Value, lower, upper document.Doc) document.Doc {
	var b document.Builder
	if !index.IsNullish() && (index.Type() != document.TypeObject || !index.Doc().IsEmpty()) {
		b.Add("hint", index)
	}
	if !lower.IsEmpty() {
		b.Object("min", lower)
	}
	if !upper.IsEmpty() {
		b.Object("max", upper)
	}
	if b.Count() == 0 {
		return nil
	}
	return b.Doc()
}

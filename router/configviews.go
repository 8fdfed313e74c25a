package router

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
	updates "github.com/tranchedb/tranche/internal/query/update"
	"github.com/tranchedb/tranche/internal/rpc"
)

// configViews show the catalog as the collections of MongoDB's config database. Any other one but jobs is empty.
var configViews = map[string]func(s *Server, d *rpc.Description, add func(*document.Builder)){
	"version": func(_ *Server, d *rpc.Description, add func(*document.Builder)) {
		add(document.Build().Int("_id", 1).Str("clusterId", d.Cluster))
	},
	"mongos": func(s *Server, _ *rpc.Description, add func(*document.Builder)) { // routers do not know of one another
		add(document.Build().Str("_id", s.Address()).Add("ping", document.DateOf(time.Now())).
			Int("up", int64(time.Since(s.started).Seconds())).Str("mongoVersion", compatibleVersion))
	},
	"shards": func(_ *Server, d *rpc.Description, add func(*document.Builder)) {
		for _, shard := range d.Shards {
			add(document.Build().Concat(shardDocument(shard)))
		}
	},
	"settings": func(_ *Server, d *rpc.Description, add func(*document.Builder)) {
		s := d.Settings
		add(document.Build().Str("_id", "balancer").Str("mode", balancerMode(s.BalancerStopped)).Bool("stopped", s.BalancerStopped))
		add(document.Build().Str("_id", "chunksize").Add("value", inMebibytes(s.ChunkSize)))
		add(document.Build().Str("_id", "throttle").Add("value", inMebibytes(s.MoveBytesPerSecond)))
	},
	"databases": func(_ *Server, d *rpc.Description, add func(*document.Builder)) {
		for _, name := range databasesOf(d) {
			add(document.Build().Str("_id", name).Str("primary", d.Primary))
		}
	},
	"collections": func(_ *Server, d *rpc.Description, add func(*document.Builder)) {
		for _, described := range withoutViews(d).Collections {
			c := described.Collection
			b := document.Build().Str("_id", c.Namespace).Add("uuid", document.Binary(document.SubtypeUUID, c.Uuid)).Object("key", c.Key).
				Bool("unique", c.HasUniqueKey()).Bool("noBalance", c.Balancing.GetDisabled()).Bool("pinned", c.Pinned())
			if size := c.Balancing.GetChunkSize(); size > 0 {
				b.Int("maxChunkSizeBytes", size)
			}
			add(b)
		}
	},
	"chunks": func(_ *Server, d *rpc.Description, add func(*document.Builder)) {
		for _, c := range d.Collections {
			for _, chunk := range c.Chunks {
				add(document.Build().Str("_id", fmt.Sprintf("%s-%x", c.Collection.Namespace, chunk.Min.Key)).Str("ns", c.Collection.Namespace).
					Add("uuid", document.Binary(document.SubtypeUUID, c.Collection.Uuid)).Object("min", chunk.Min.Doc).Object("max", chunk.Max.Doc).
					Str("shard", chunk.Shard).Add("lastmod", document.Timestamp(uint32(chunk.Version), 0)))
			}
		}
	},
	"tags": func(_ *Server, d *rpc.Description, add func(*document.Builder)) {
		for _, c := range d.Collections {
			for _, zone := range c.Collection.Balancing.GetZones() {
				add(document.Build().Str("_id", fmt.Sprintf("%s-%x", c.Collection.Namespace, zone.Min.Key)).Str("ns", c.Collection.Namespace).
					Object("min", zone.Min.Doc).Object("max", zone.Max.Doc).Str("tag", zone.Zone))
			}
		}
	},
	"changelog": func(_ *Server, d *rpc.Description, add func(*document.Builder)) {
		for _, e := range d.Events {
			what := map[catalog.Event_Kind]string{catalog.Event_SPLIT: "split", catalog.Event_MERGE: "merge", catalog.Event_MOVE: "moveChunk.from"}[e.Kind]
			b := document.Build().Add("_id", document.Int64(int64(e.Id))).Add("time", document.Date(e.UnixMillis)).Str("what", what).
				Str("ns", e.Namespace).Str("shard", e.From).OpenObject("details").Object("min", e.Min).Object("max", e.Max).Str("reason", e.Reason)
			switch {
			case e.Failure != "":
				b.Str("from", e.From).Str("to", e.To).Str("note", "aborted").Str("errmsg", e.Failure)
			case e.Kind == catalog.Event_MOVE:
				b.Str("from", e.From).Str("to", e.To).Str("note", "success")
			}
			add(b)
		}
	},
}

func (s *Server) configView(ctx context.Context, name string) ([]document.Doc, error) {
	if name == "jobs" {
		return s.jobDocuments(ctx, false)
	}
	view := configViews[name]
	if view == nil {
		return nil, nil
	}
	d, err := s.cluster.Config.Describe(ctx, &rpc.DescribeRequest{Chunks: name == "chunks", Events: name == "changelog"})
	if err != nil {
		return nil, err
	}
	var docs []document.Doc
	view(s, d, func(b *document.Builder) { docs = append(docs, b.Doc()) })
	return docs, nil
}

// writeConfig turns the updates that shells send to config.settings and
// config.collections into changes of the catalog. Deleting a setting resets it.
func (op *operation) writeConfig(ctx context.Context, w dispatch.Write, statements []dispatch.Statement) ([]dispatch.Outcome, error) {
	_, view := catalog.SplitNamespace(w.Namespace)
	outcomes := make([]dispatch.Outcome, len(statements))
	for i, s := range statements {
		o := &outcomes[i]
		if o.Err = op.writeView(ctx, view, s, o); o.Err != nil && w.Ordered {
			break
		}
	}
	return outcomes, nil
}

func (op *operation) writeView(ctx context.Context, view string, s dispatch.Statement, o *dispatch.Outcome) error {
	if view != "settings" && (view != "collections" || s.Update.IsMissing()) {
		return dberr.New(dberr.IllegalOperation, "config.%s is a view of the catalog and cannot be written to this way", view)
	}
	env := &expr.Env{Ctx: ctx, Now: op.started}
	filter, err := query.CompileFilter(s.Filter, env)
	if err != nil {
		return err
	}
	docs, err := op.configView(ctx, view)
	for _, old := range docs {
		if matches, _ := filter.Match(old); !matches || o.Matched > 0 && !s.Multi {
			continue
		}
		now := document.Build().Add("_id", old.Get("_id")).Doc()
		if !s.Update.IsMissing() {
			u, err := updates.Compile(s.Update, s.ArrayFilters, filter, env)
			if err == nil {
				now, err = u.Apply(old)
			}
			if err != nil {
				return err
			}
		}
		if o.Matched++; !document.Equal(document.Object(old), document.Object(now), nil) {
			if err := op.configure(ctx, view, old, now); err != nil {
				return err
			}
			o.Modified++
		}
	}
	if err == nil && o.Matched == 0 && s.Upsert {
		return dberr.Unsupported("adding %s to config.%s", s.Filter, view)
	}
	return err
}

// configure makes the change to the catalog that turns a view's document from old into now.
func (op *operation) configure(ctx context.Context, view string, old, now document.Doc) error {
	a, request, id := arguments{name: "config." + view, doc: now}, &rpc.ConfigureRequest{}, old.Get("_id").Str()
	settable := []string{"value"}
	switch {
	case view == "collections":
		route, err := op.existing(id)
		if err != nil {
			return err
		}
		request.Collection, request.Stopped, settable = route.Id, new(a.flag("noBalance")), []string{"noBalance"}
	case id == "chunksize":
		request.ChunkSize = a.chunkSize("value")
	case id == "throttle":
		request.MoveBytesPerSecond = a.size("value", 1<<10, 1<<40)
	default:
		stopped := a.flag("stopped")
		if stopped == old.Get("stopped").Bool() {
			stopped = a.text("mode") == "off"
		}
		request.Stopped, settable = &stopped, []string{"stopped", "mode"}
	}
	for name, v := range now.All() {
		if !slices.Contains(settable, name) && !document.Equal(v, old.Get(name), nil) {
			a.fail(dberr.Unsupported("setting %s in %s", name, a.name))
		}
	}
	if a.err != nil {
		return a.err
	}
	_, err := op.cluster.Config.Configure(ctx, request)
	return err
}

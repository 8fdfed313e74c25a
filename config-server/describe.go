package configserver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/rpc"
)

// Route implements rpc.ConfigServer.
func (s *Server) Route(ctx context.Context, request *rpc.RouteRequest) (*rpc.Routing, error) {
	l, err := s.leader(ctx)
	if err != nil {
		return nil, err
	}
	now := l.now()
	routing := &rpc.Routing{Cluster: now.cluster.Id, Collection: now.named(request.Namespace)}
	if id := routing.Collection.GetId(); id != 0 {
		chunks := now.chunks[id]
		if routing.Chunks = chunks; id == request.KnownCollection {
			routing.Chunks = chunks.Since(request.KnownVersion)
		}
		routing.Shards = now.shardsNamed(chunks.Owners())
	}
	return routing, nil
}

// Describe implements rpc.ConfigServer.
func (s *Server) Describe(ctx context.Context, request *rpc.DescribeRequest) (*rpc.Description, error) {
	l, err := s.leader(ctx)
	if err != nil {
		return nil, err
	}
	now := l.now()
	d := l.describe(now, request)
	// The shards answer at different times, so a move that commits meanwhile could be counted on neither side.
	for attempts := 5; request.Usage && attempts > 0; attempts-- {
		l.addUsage(ctx, now, d)
		before := now
		now = l.now()
		moved := func(c *rpc.CollectionDescription) bool { return now.movedSince(before, c.Collection.Id) }
		if attempts == 1 || !slices.ContainsFunc(d.Collections, moved) {
			break
		}
		d = l.describe(now, request)
	}
	return d, nil
}

// movedSince reports whether some of a collection's keys have another owner than before.
func (s *state) movedSince(before *state, id uint64) bool {
	old := before.chunks[id]
	return slices.ContainsFunc(s.chunks[id].Since(old.Version()), func(c *catalog.Chunk) bool { return old.At(c.Min.Key).Shard != c.Shard })
}

func (l *leader) describe(now *state, request *rpc.DescribeRequest) *rpc.Description {
	d := &rpc.Description{
		Cluster: now.cluster.Id, ConfigServers: l.member.Members(), Shards: now.shardsNamed(now.shardNames()),
		Settings: cmp.Or(now.cluster.Settings.CloneVT(), &catalog.Settings{}), Moves: slices.Collect(maps.Values(now.moves)),
	}
	d.Settings.ChunkSize = l.chunkSizeOf(nil)
	if request.Events {
		d.Events = now.events
	}
	if request.Scope == "" {
		if homes := l.homes(); len(homes) > 0 {
			d.Primary = homes[0]
		}
	}
	for id, c := range now.collections {
		if !c.Staged() && catalog.InScope(c.Namespace, request.Scope) {
			described := &rpc.CollectionDescription{Collection: c}
			if request.Chunks {
				described.Chunks = now.chunks[id]
			}
			d.Collections = append(d.Collections, described)
		}
	}
	slices.SortFunc(d.Collections, func(a, b *rpc.CollectionDescription) int {
		return strings.Compare(a.Collection.Namespace, b.Collection.Namespace)
	})
	return d
}

// addUsage asks the shards what they hold of the chunks that now gives them.
func (l *leader) addUsage(ctx context.Context, now *state, d *rpc.Description) {
	request := rpc.Ping()
	for _, c := range d.Collections {
		request.Only = append(request.Only, c.Collection.Id)
	}
	const patience = 3 * time.Second
	reports, failures := l.reports(ctx, now, request, patience)
	d.Unreachable = failures
	for _, c := range d.Collections {
		chunks := now.chunks[c.Collection.Id]
		c.Usage = map[string]*rpc.CollectionReport{}
		for _, owner := range chunks.Owners() {
			report := reportOn(reports[owner], c.Collection.Id)
			report.Chunks = slices.DeleteFunc(report.Chunks, func(r *rpc.ChunkReport) bool { return chunks.At(r.Chunk.Min.Key).Shard != owner })
			c.Usage[owner] = report
		}
	}
}

// reports asks every shard at once, and returns the answers and the reasons for none.
func (l *leader) reports(ctx context.Context, now *state, request *rpc.ReportRequest, patience time.Duration) (map[string]*rpc.ShardReport, map[string]string) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reports, failures := map[string]*rpc.ShardReport{}, map[string]string{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for name, shard := range now.shards {
		asking.Go(func() {
			report, err := rpc.NewShardClient(l.group(shard)).Report(ctx, request)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				reports[name] = report
			case ctx.Err() != nil:
				failures[name] = "no leader answers at " + strings.Join(shard.Members, ",")
			default:
				failures[name] = err.Error()
			}
		})
	}
	asking.Wait()
	return reports, failures
}

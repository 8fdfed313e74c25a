package configserver

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/rpc"
)

// AddShard implements rpc.ConfigServer. Adding a shard again records its present addresses.
func (s *Server) AddShard(ctx context.Context, request *catalog.Shard) (*catalog.Shard, error) {
	if len(request.Members) == 0 {
		return nil, dberr.New(dberr.BadValue, "addShard needs the address of a member")
	}
	return detached(ctx, s, func(l *leader) (*catalog.Shard, error) {
		where := strings.Join(request.Members, ",")
		group := rpc.NewGroup(rpc.Identity{Role: rpc.RoleShard, Name: request.Name}, request.Members)
		defer group.Close()
		const patience = 10 * time.Second
		ctx, cancel := context.WithTimeout(l.ctx, patience)
		defer cancel()
		status, err := rpc.NewMemberClient(group).Status(ctx, &rpc.Empty{})
		if err != nil {
			if ctx.Err() != nil {
				return nil, dberr.New(dberr.HostUnreachable, "no shard answers at %s after %v", where, patience)
			}
			return nil, err
		}
		taken := dberr.New(dberr.IllegalOperation, "the cluster already has a shard named %s, and it is not the one at %s", status.Name, where)
		now := l.now()
		if now.shards[status.Name] != nil && status.Cluster == "" {
			return nil, taken
		}
		group.SetMembers(status.Members)
		joined, err := rpc.NewShardClient(group).Join(l.ctx, &rpc.JoinRequest{Cluster: now.cluster.Id, ConfigServers: l.member.Members(), ShardId: rand.Text()})
		if err != nil {
			return nil, err
		}
		report, err := rpc.NewShardClient(group).Report(l.ctx, rpc.Ping())
		if err != nil {
			return nil, err
		}
		shard := &catalog.Shard{Name: status.Name, Id: joined.ShardId, Members: report.Members}
		defer l.rounds.hasten()
		return shard, l.edit(func(e *edit) error {
			old := e.before.shards[shard.Name]
			if old != nil && old.Id != shard.Id {
				return taken
			}
			shard.Zones, shard.Draining = old.GetZones(), old.GetDraining()
			e.Shards = append(e.Shards, shard)
			return nil
		})
	})
}

// RemoveShard implements rpc.ConfigServer.
func (s *Server) RemoveShard(ctx context.Context, request *rpc.ShardName) (*rpc.Draining, error) {
	return detached(ctx, s, func(l *leader) (*rpc.Draining, error) {
		progress := &rpc.Draining{State: rpc.Draining_ONGOING}
		defer l.rounds.hasten()
		return progress, l.edit(func(e *edit) error {
			now := e.before
			shard, err := now.shard(request.Name)
			if err != nil {
				return err
			}
			progress.Chunks = now.chunkCounts()[shard.Name]
			switch {
			case !shard.Draining:
				if len(now.successorsOf(shard)) == 0 {
					return dberr.New(dberr.IllegalOperation, "cannot remove %s: it is the last shard", shard.Name)
				}
				if err := now.canSpare(shard, shard.Zones...); err != nil {
					return err
				}
				shard = shard.CloneVT()
				shard.Draining, progress.State = true, rpc.Draining_STARTED
				e.Shards = append(e.Shards, shard)
			case progress.Chunks == 0 && !now.isInvolved(shard.Name):
				e.DeletedShards, progress.State = []string{shard.Name}, rpc.Draining_COMPLETED
			}
			return nil
		})
	})
}

// successorsOf returns the other shards that could take a shard's chunks.
func (s *state) successorsOf(shard *catalog.Shard) []*catalog.Shard {
	return slices.DeleteFunc(slices.Collect(maps.Values(s.shards)), func(o *catalog.Shard) bool { return o == shard || o.Draining })
}

// canSpare returns why one of the zones cannot do without a shard, or nil.
func (s *state) canSpare(shard *catalog.Shard, zones ...string) error {
	for _, zone := range zones {
		if slices.ContainsFunc(s.successorsOf(shard), func(o *catalog.Shard) bool { return slices.Contains(o.Zones, zone) }) {
			continue
		}
		for _, c := range s.collections {
			if slices.ContainsFunc(c.Balancing.GetZones(), func(z *catalog.ZoneRange) bool { return z.Zone == zone }) {
				return dberr.New(dberr.IllegalOperation, "shard %s is the last of zone %s, which holds a range of %s", shard.Name, zone, c.Namespace)
			}
		}
	}
	return nil
}

// isInvolved reports whether unfinished work still needs a shard.
func (s *state) isInvolved(name string) bool {
	for _, move := range s.moves {
		if move.From == name || move.To == name {
			return true
		}
	}
	for _, change := range s.changes {
		if slices.Contains(s.ownersIn(change), name) {
			return true
		}
	}
	return false
}

// noteMembers records that a shard's group has other members now.
func (l *leader) noteMembers(name string, members []string) error {
	return l.edit(func(e *edit) error {
		if shard := e.before.shards[name]; shard != nil {
			shard = shard.CloneVT()
			shard.Members = members
			e.Shards = append(e.Shards, shard)
		}
		return nil
	})
}

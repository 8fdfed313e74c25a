package configserver

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/rpc"
)

func (l *leader) chunkSizeOf(c *catalog.Collection) int64 {
	return cmp.Or(c.GetBalancing().GetChunkSize(), l.now().cluster.Settings.GetChunkSize(), l.chunkSize)
}

// Configure implements rpc.ConfigServer. Stopping the balancer waits for the moves that it has begun.
func (s *Server) Configure(ctx context.Context, request *rpc.ConfigureRequest) (*rpc.Empty, error) {
	return perform(ctx, s, func(l *leader) error {
		defer l.rounds.hasten()
		if request.Collection != 0 {
			return l.redefining(ctx, request.Collection, func(c *catalog.Collection) error {
				return l.rebalance(c, func(b *catalog.Balancing) {
					setIfGiven(&b.Disabled, request.Stopped)
					setIfGiven(&b.ChunkSize, request.ChunkSize)
				})
			})
		}
		err := l.edit(func(e *edit) error {
			settings := cmp.Or(e.cluster().Settings, &catalog.Settings{})
			setIfGiven(&settings.BalancerStopped, request.Stopped)
			setIfGiven(&settings.ChunkSize, request.ChunkSize)
			setIfGiven(&settings.MoveBytesPerSecond, request.MoveBytesPerSecond)
			e.Cluster.Settings = settings
			return nil
		})
		if err == nil && request.GetStopped() {
			err = l.awaitQuiet(ctx)
		}
		return err
	})
}

func setIfGiven[T any](setting, given *T) {
	if given != nil {
		*setting = *given
	}
}

// rebalance changes how a collection is balanced. Shards have no use for that, so they are not told.
func (l *leader) rebalance(c *catalog.Collection, change func(*catalog.Balancing)) error {
	c = c.CloneVT()
	c.Balancing = cmp.Or(c.Balancing, &catalog.Balancing{})
	change(c.Balancing)
	return l.edit(func(e *edit) error {
		e.Collections = append(e.Collections, c)
		return nil
	})
}

// SetShardZone implements rpc.ConfigServer.
func (s *Server) SetShardZone(ctx context.Context, request *rpc.ShardZoneRequest) (*rpc.Empty, error) {
	return perform(ctx, s, func(l *leader) error {
		defer l.rounds.hasten()
		return l.edit(func(e *edit) error {
			shard, err := e.before.shard(request.Shard)
			if err != nil || slices.Contains(shard.Zones, request.Zone) != request.Remove {
				return err
			}
			next := shard.CloneVT()
			e.Shards = append(e.Shards, next)
			if !request.Remove {
				next.Zones = append(next.Zones, request.Zone)
				return nil
			}
			next.Zones = slices.DeleteFunc(next.Zones, func(zone string) bool { return zone == request.Zone })
			return e.before.canSpare(shard, request.Zone)
		})
	})
}

// SetZoneRange implements rpc.ConfigServer. It splits chunks at the range's
// bounds, so that no chunk lies partly in a zone.
func (s *Server) SetZoneRange(ctx context.Context, request *rpc.ZoneRangeRequest) (*rpc.Empty, error) {
	zone := request.Range
	if zone.Range().IsEmpty() {
		return nil, dberr.New(dberr.BadValue, "a zone's range must have min below max")
	}
	same := func(z *catalog.ZoneRange) bool { return z.Range().Equal(zone.Range()) }
	return perform(ctx, s, func(l *leader) error {
		defer l.rounds.hasten()
		return l.redefining(ctx, request.Collection, func(c *catalog.Collection) error {
			zones := slices.DeleteFunc(slices.Clone(c.Balancing.GetZones()), same)
			if zone.Zone != "" {
				if err := l.prepareZone(c, zones, zone); err != nil {
					return err
				}
				zones = catalog.Replace(zones, []*catalog.ZoneRange{zone})
			}
			return l.rebalance(c, func(b *catalog.Balancing) { b.Zones = zones })
		})
	})
}

func (l *leader) prepareZone(c *catalog.Collection, others []*catalog.ZoneRange, zone *catalog.ZoneRange) error {
	inZone := func(shard *catalog.Shard) bool { return slices.Contains(shard.Zones, zone.Zone) && !shard.Draining }
	switch overlapping := catalog.Overlapping(others, zone.Range()); {
	case len(overlapping) > 0:
		return dberr.New(dberr.RangeOverlapConflict, "the range overlaps one that belongs to zone %s", overlapping[0].Zone)
	case c.Pinned():
		return dberr.New(dberr.IllegalOperation, "%s cannot have zones: a unique index keeps it on one shard", c.Namespace)
	case !slices.ContainsFunc(slices.Collect(maps.Values(l.now().shards)), inZone):
		return dberr.New(dberr.IllegalOperation, "zone %s has no shard: add one with addShardToZone", zone.Zone)
	}
	for _, owner := range l.now().chunks[c.Id].Owners() {
		if err := l.adoptBoundaries(c.Id, owner); err != nil {
			return err
		}
	}
	for _, at := range []*catalog.Bound{zone.Min, zone.Max} {
		if err := l.splitAt(c.Id, at, false, "a boundary of zone "+zone.Zone); err != nil {
			return err
		}
	}
	return nil
}

package shard

import (
	"context"
	"slices"

	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/shard/internal/stored"
)

// Report implements rpc.ShardServer.
func (s *Server) Report(ctx context.Context, request *rpc.ReportRequest) (*rpc.ShardReport, error) {
	v, err := s.view(ctx, 0)
	if err != nil {
		return nil, err
	}
	defer v.close()
	report := &rpc.ShardReport{Members: s.member.Members(), DiskFull: s.member.CheckSpace() != nil}
	onDisk := func(keys space) (int64, error) {
		bounds := keys.all()
		size, err := v.store.DB.EstimateDiskUsage(bounds.LowerBound, bounds.UpperBound)
		return int64(size), err
	}
	if len(request.Only) == 0 {
		collections, _ := s.machine.all()
		for _, c := range collections {
			report.Collections = append(report.Collections, c.report())
		}
	}
	for _, id := range slices.Sorted(slices.Values(request.Only)) {
		c, _ := s.machine.collection(id)
		if !c.isDefined() {
			continue
		}
		r := c.report()
		report.Collections = append(report.Collections, r)
		if r.DiskBytes, err = onDisk(c.documents); err != nil {
			return nil, err
		}
		r.IndexBytes = map[uint32]int64{}
		for _, index := range c.schema.Secondary {
			if r.IndexBytes[index.Id], err = onDisk(indexSpace(c.Id, index.Id)); err != nil {
				return nil, err
			}
		}
	}
	return report, nil
}

func (s *Server) reportOn(id uint64) *rpc.CollectionReport {
	if c, _ := s.machine.collection(id); c != nil {
		return c.report()
	}
	return &rpc.CollectionReport{Id: id}
}

func (c *collection) report() *rpc.CollectionReport {
	r := &rpc.CollectionReport{Id: c.Id, Sweeping: len(c.Garbage) > 0, Version: c.Definition.GetVersion(), Move: c.Transfer.GetMove()}
	moving := c.moving()
	for _, ch := range c.chunks {
		if c.Transfer.GetState() != stored.Transfer_INCOMING || !moving.Contains(ch.keys.Start) {
			state := ch.state.Load()
			r.Chunks = append(r.Chunks, &rpc.ChunkReport{Chunk: state.Bounds, Usage: state.Usage})
		}
	}
	return r
}

package router

import (
	"math"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
)

const mebibyte = 1 << 20

func setBalancer(stopped bool) func(*operation) error {
	return func(op *operation) error {
		_, err := op.cluster.Config.Configure(op.ctx, &rpc.ConfigureRequest{Stopped: &stopped})
		return err
	}
}

func balancerMode(stopped bool) string {
	if stopped {
		return "off"
	}
	return "full"
}

func balancerStatus(op *operation) error {
	report, err := op.cluster.Config.BalancerStatus(op.ctx, &rpc.CollectionID{})
	op.reply.Str("mode", balancerMode(report.GetStopped())).Bool("inBalancerRound", report.GetMoving()).
		Add("numBalancerRounds", document.Int64(report.GetRounds()))
	return err
}

func balancerCollectionStatus(op *operation) error {
	route, err := op.target()
	if err != nil {
		return err
	}
	report, err := op.cluster.Config.BalancerStatus(op.ctx, &rpc.CollectionID{Id: route.Id})
	if err != nil {
		return err
	}
	op.reply.Add("chunkSize", inMebibytes(report.ChunkSize)).Bool("balancerCompliant", report.Violation == "")
	if report.Violation != "" {
		op.reply.Str("firstComplianceViolation", report.Violation)
	}
	return nil
}

func inMebibytes(size int64) document.Value {
	if size%mebibyte == 0 {
		return document.Int(size / mebibyte)
	}
	return document.Double(float64(size) / mebibyte)
}

// size reads a field in MiB, which may have a fraction, and returns it in bytes. Zero stands for the default.
func (a *arguments) size(field string, least, most int64) *int64 {
	size := a.typed(field, "a number", document.Value.IsNumber).AsDouble() * mebibyte
	if size != 0 && (size < float64(least) || size > float64(most) || math.IsNaN(size)) {
		a.fail(dberr.New(dberr.BadValue, "%s must be from %s to %s MiB, or 0 for the default", field, inMebibytes(least), inMebibytes(most)))
	}
	return new(int64(size))
}

func (a *arguments) chunkSize(field string) *int64 {
	return a.size(field, catalog.MinChunkSize, catalog.MaxChunkSize)
}

func configureCollectionBalancing(op *operation) error {
	return administer(op, func(route *dispatch.Route) *rpc.ConfigureRequest {
		request := &rpc.ConfigureRequest{Collection: route.Id}
		if op.has("chunkSize") {
			request.ChunkSize = op.chunkSize("chunkSize")
		}
		if op.has("noBalance") {
			request.Stopped = new(op.flag("noBalance"))
		}
		return request
	}, op.cluster.Config.Configure)
}

func setShardZone(remove bool) func(*operation) error {
	return func(op *operation) error {
		request := &rpc.ShardZoneRequest{Shard: op.text(op.name), Zone: op.text("zone"), Remove: remove}
		if request.Zone == "" {
			op.fail(dberr.New(dberr.BadValue, "%s needs the name of a zone", op.name))
		}
		if op.err != nil {
			return op.err
		}
		_, err := op.cluster.Config.SetShardZone(op.ctx, request)
		return err
	}
}

func updateZoneKeyRange(op *operation) error {
	op.require("min", "max")
	return administer(op, func(route *dispatch.Route) *rpc.ZoneRangeRequest {
		// A bound may give only the first fields of the key.
		complete := func(field string) *catalog.Bound {
			given := op.object(field)
			b := document.Build().Concat(given)
			for _, rest := range route.ShardKey.Fields()[min(given.Len(), len(route.ShardKey.Fields())):] {
				b.Add(rest.Path, document.MinKey)
			}
			return op.bound(route, b.Doc())
		}
		return &rpc.ZoneRangeRequest{Collection: route.Id, Range: &catalog.ZoneRange{Min: complete("min"), Max: complete("max"), Zone: op.text("zone")}}
	}, op.cluster.Config.SetZoneRange)
}

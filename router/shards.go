package router

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
)

// addShard takes "NAME/A,B,C", or just one member's address.
func addShard(op *operation) error {
	name, members, named := strings.Cut(op.text(op.name), "/")
	if !named {
		name, members = "", name
	}
	request := &catalog.Shard{Name: cmp.Or(name, op.text("name")), Members: strings.Split(members, ",")}
	if op.has("name") && op.text("name") != request.Name {
		op.fail(dberr.New(dberr.BadValue, "a shard has the name that it was started with, so name cannot differ from %q", name))
	}
	for _, address := range request.Members {
		op.checkAddress(address)
	}
	if op.err != nil {
		return op.err
	}
	shard, err := op.cluster.Config.AddShard(op.ctx, request)
	op.reply.Str("shardAdded", shard.GetName())
	return err
}

func (op *operation) checkAddress(address string) {
	if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
		op.fail(dberr.New(dberr.BadValue, "%q is not an address of the form HOST:PORT", address))
	}
}

func removeShard(op *operation) error {
	name := op.text(op.name)
	if op.err != nil {
		return op.err
	}
	progress, err := op.cluster.Config.RemoveShard(op.ctx, &rpc.ShardName{Name: name})
	if err != nil {
		return err
	}
	state := strings.ToLower(progress.State.String())
	op.reply.Str("msg", "draining "+state).Str("state", state).Str("shard", name)
	if progress.State != rpc.Draining_COMPLETED {
		op.reply.OpenObject("remaining").Int("chunks", progress.Chunks).Int("dbs", 0).Int("jumboChunks", 0).End().Add("dbsToMove", document.ArrayOf())
	}
	return nil
}

func listShards(op *operation) error {
	d, err := op.describeShards()
	if err != nil {
		return err
	}
	op.reply.OpenArray("shards")
	for _, shard := range d.Shards {
		op.reply.Object("", shardDocument(shard))
	}
	op.reply.End()
	return nil
}

// describeShards describes the cluster without its collections.
func (op *operation) describeShards() (*rpc.Description, error) {
	return op.describe(&rpc.DescribeRequest{Scope: "config"})
}

func shardDocument(shard *catalog.Shard) document.Doc {
	b := document.Build().Str("_id", shard.Name).Str("host", shard.Name+"/"+strings.Join(shard.Members, ",")).Int("state", 1)
	if len(shard.Zones) > 0 {
		b.Add("tags", textArray(shard.Zones))
	}
	if shard.Draining {
		b.Bool("draining", true)
	}
	return b.Doc()
}

// shardNamed returns the cluster's id and a shard of it.
func (op *operation) shardNamed(name string) (string, *catalog.Shard, error) {
	d, err := op.describeShards()
	if err != nil {
		return "", nil, err
	}
	i := slices.IndexFunc(d.Shards, func(shard *catalog.Shard) bool { return shard.Name == name })
	if i < 0 {
		return "", nil, dberr.New(dberr.ShardNotFound, "there is no shard named %q", name)
	}
	return d.Cluster, d.Shards[i], nil
}

// members returns the group that the command's shard field names, or without it the config servers.
func (op *operation) members() (rpc.MemberClient, *rpc.MemberAddress, error) {
	member := &rpc.MemberAddress{Address: op.text(op.name)}
	op.checkAddress(member.Address)
	if !op.has("shard") {
		return rpc.NewMemberClient(op.cluster.Members("", nil)), member, op.err
	}
	cluster, shard, err := op.shardNamed(op.text("shard"))
	if err != nil {
		return nil, nil, err
	}
	return rpc.NewMemberClient(op.cluster.Members(cluster, shard)), member, nil
}

func addMember(op *operation) error {
	group, member, err := op.members()
	if err == nil {
		_, err = group.AddMember(op.ctx, member)
	}
	return err
}

func removeMember(op *operation) error {
	group, member, err := op.members()
	if err == nil {
		_, err = group.RemoveMember(op.ctx, member)
	}
	return err
}

// enableSharding has nothing to do, since every collection is chunked from birth.
func enableSharding(op *operation) error { return catalog.CheckDatabase(op.text(op.name)) }

// movePrimary has nothing to move, since no data belongs to a database's primary.
func movePrimary(op *operation) error {
	op.require("to")
	_, _, err := op.shardNamed(op.text("to"))
	return err
}

// clusterStatus reports on shards, moves, and what each shard holds of each collection.
func clusterStatus(op *operation) error {
	d, err := op.describe(&rpc.DescribeRequest{Chunks: true, Usage: true})
	if err != nil {
		return err
	}
	b := op.reply
	b.Str("cluster", d.Cluster).Add("configServers", textArray(d.ConfigServers)).
		Bool("balancerStopped", d.Settings.BalancerStopped).Int("chunkSize", d.Settings.ChunkSize).OpenArray("shards")
	for _, shard := range d.Shards {
		b.OpenObject("").Str("name", shard.Name).Add("members", textArray(shard.Members)).Add("zones", textArray(shard.Zones)).
			Bool("draining", shard.Draining).Str("unreachable", d.Unreachable[shard.Name]).End()
	}
	b.End().OpenArray("collections")
	namespaces := map[uint64]string{}
	for _, c := range withoutViews(d).Collections {
		namespaces[c.Collection.Id] = c.Collection.Namespace
		b.OpenObject("").Str("ns", c.Collection.Namespace).Object("key", c.Collection.Key).Bool("pinned", c.Collection.Pinned()).OpenArray("shards")
		for _, shard := range slices.Sorted(maps.Keys(c.Usage)) {
			s := sizesOf(c.Usage[shard])
			b.OpenObject("").Str("name", shard).Int("chunks", int64(len(catalog.ChunkMap(c.Chunks).On(shard)))).Int("docs", s.docs).Int("bytes", s.bytes).End()
		}
		b.End().End()
	}
	b.End().OpenArray("moves")
	for _, move := range d.Moves {
		b.OpenObject("").Str("ns", namespaces[move.Collection]).Str("from", move.From).Str("to", move.To).Str("reason", move.Reason).End()
	}
	b.End()
	return nil
}

func checkCluster(op *operation) error {
	reply, err := op.cluster.Config.Check(op.ctx, &rpc.Empty{})
	op.reply.Int("docs", reply.GetDocs()).Add("problems", textArray(reply.GetProblems()))
	return err
}

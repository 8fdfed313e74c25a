package configserver

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/rpc"
)

// A checker collects what a check finds.
type checker struct {
	*leader
	mu    sync.Mutex
	reply rpc.CheckReply
}

func (c *checker) problem(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reply.Problems = append(c.reply.Problems, fmt.Sprintf(format, args...))
}

// Check implements rpc.ConfigServer.
func (s *Server) Check(ctx context.Context, _ *rpc.Empty) (*rpc.CheckReply, error) {
	return detached(ctx, s, func(l *leader) (*rpc.CheckReply, error) {
		release, err := l.locks.take(ctx, lock{namespace: "$check"}) // members keep one digest
		if err != nil {
			return nil, err
		}
		defer release()
		c := &checker{leader: l}
		for id := range l.now().collections {
			if err := l.redefining(ctx, id, c.ownership); err != nil && !dberr.Is(err, dberr.NamespaceNotFound) {
				return nil, err
			}
		}
		if err := l.onEach(l.now().shardNames(), c.shard); err != nil {
			return nil, err
		}
		if err := c.configServers(ctx); err != nil {
			return nil, err
		}
		slices.Sort(c.reply.Problems)
		return &c.reply, nil
	})
}

// ownership checks that a collection's chunks tile the key space, and that
// each shard holds just what the catalog gives it.
func (c *checker) ownership(definition *catalog.Collection) error {
	now := c.now()
	chunks := now.chunks[definition.Id]
	if definition.IsView() {
		return nil
	}
	if !chunks.Tiles() {
		c.problem("%s: the chunks do not tile the key space", definition.Namespace)
		return nil
	}
	if owners := chunks.Owners(); definition.Pinned() && len(owners) > 1 {
		c.problem("%s has a unique index but lies on the shards %v", definition.Namespace, owners)
	}
	return c.onEach(now.shardNames(), func(ctx context.Context, name string, shard rpc.ShardClient) error {
		reports, err := shard.Report(ctx, &rpc.ReportRequest{Only: []uint64{definition.Id}})
		if err != nil {
			return err
		}
		report := reportOn(reports, definition.Id)
		if report.Move != 0 {
			c.problem("%s: shard %s has not concluded move %d, which is over", definition.Namespace, name, report.Move)
		}
		if len(report.Chunks) > 0 && report.Version != definition.Version {
			c.problem("%s: shard %s has version %d of the definition, and the catalog %d", definition.Namespace, name, report.Version, definition.Version)
		}
		if _, err = c.adopt(name, report, nil, nil); dberr.Is(err, dberr.InternalError) {
			c.problem("%v", err)
			return nil
		}
		return err
	})
}

func (c *checker) shard(ctx context.Context, name string, shard rpc.ShardClient) error {
	reply, err := shard.Check(ctx, &rpc.Empty{})
	if err != nil {
		return err
	}
	for _, problem := range reply.Problems {
		c.problem("shard %s: %s", name, problem)
	}
	c.mu.Lock()
	c.reply.Docs += reply.Docs
	c.mu.Unlock()
	if record := c.now().shards[name]; record != nil {
		c.agreement(ctx, "shard "+name, c.group(record), record.Members, reply.Token)
	}
	return nil
}

func (c *checker) configServers(ctx context.Context) error {
	token := rand.Uint64() | 1
	err := c.edit(func(e *edit) error {
		e.Digest = token
		return nil
	})
	if err != nil {
		return err
	}
	members := c.member.Members()
	group := rpc.NewGroup(rpc.Identity{Role: rpc.RoleConfig}, members)
	defer group.Close()
	c.agreement(ctx, "the config servers", group, members, token)
	return nil
}

// agreement compares the digests that a group's members took at one place in their log.
func (c *checker) agreement(ctx context.Context, name string, group *rpc.Group, members []string, token uint64) {
	holders := map[uint64][]string{}
	for _, address := range members {
		err := group.CallMember(ctx, address, func(ctx context.Context, conn *grpc.ClientConn) error {
			reply, err := rpc.NewMemberClient(conn).Digest(ctx, &rpc.DigestRequest{Token: token})
			if err == nil {
				holders[reply.Digest] = append(holders[reply.Digest], address)
			}
			return err
		})
		if err != nil {
			c.problem("%s: member %s could not be checked: %v", name, address, err)
		}
	}
	if len(holders) > 1 {
		c.problem("%s: the members hold different data; by digest: %v", name, holders)
	}
}

package replica

import (
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/tranchedb/tranche/internal/replica/transport"
)

// self returns this member as a membership lists it.
func (g *Group) self() raft.Server {
	return raft.Server{ID: g.identity.member, Address: g.transport.LocalAddr()}
}

// found starts a new group. The other members enter it when asked for a vote.
func (g *Group) found(servers []raft.Server) error {
	if err := g.identity.enter(string(g.identity.member)); err != nil {
		return err
	}
	if err := g.raft.BootstrapCluster(raft.Configuration{Servers: servers}).Error(); err != nil {
		return err
	}
	g.checkTimeout()
	return nil
}

// foundWithPeers runs on the first of the peers until it belongs to a group,
// which it founds as soon as all of them are there and empty.
func (g *Group) foundWithPeers() {
	var reported string
	for g.identity.groupID() == "" {
		servers, err := g.emptyPeers()
		if err == nil {
			err = g.found(servers)
		}
		if err == nil {
			return
		}
		if !sleep(g.ctx, g.config.tuning.timeout/10) {
			return
		}
		if err.Error() != reported {
			reported = err.Error()
			g.config.Logger.Info("waiting for peers", "reason", err)
		}
	}
}

func (g *Group) emptyPeers() ([]raft.Server, error) {
	servers := []raft.Server{g.self()}
	for _, address := range g.config.Peers[1:] {
		id, err := g.identify(g.ctx, address)
		switch {
		case err != nil:
			return nil, err
		case id.Group != "":
			return nil, fmt.Errorf("%s is in a group already, whose leader must add this member", address)
		case !slices.Equal(id.Peers, g.config.Peers):
			return nil, fmt.Errorf("%s was started with peers %v, not %v", address, id.Peers, g.config.Peers)
		}
		member := raft.ServerID(id.Member)
		servers = append(servers, raft.Server{ID: member, Address: transport.Address(member, address)})
	}
	return servers, nil
}

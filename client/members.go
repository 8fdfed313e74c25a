package client

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Group is a shard's name, or ConfigServers.
type Group string

// ConfigServers is the group that keeps the catalog. No shard can have its name.
const ConfigServers Group = "config"

func (g Group) String() string {
	if g == ConfigServers {
		return "the config servers"
	}
	return "shard " + string(g)
}

// Members returns the addresses of a group's members.
func (c *Client) Members(ctx context.Context, group Group) ([]string, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	if group == ConfigServers {
		return status.ConfigServers, nil
	}
	shard, ok := status.Shard(string(group))
	if !ok {
		return nil, fmt.Errorf("there is no shard named %q", string(group))
	}
	return shard.Members, nil
}

// AddMember adds a server that was started with --join to a group. It returns
// once the member has caught up and has a vote.
func (c *Client) AddMember(ctx context.Context, group Group, address string) error {
	return c.changeMember(ctx, "addMember", group, address, true)
}

// RemoveMember removes a member, dead or alive, unless that would leave the group without a majority.
func (c *Client) RemoveMember(ctx context.Context, group Group, address string) error {
	return c.changeMember(ctx, "removeMember", group, address, false)
}

// ReplaceMember adds one member and then removes another, so the group never
// has fewer copies than before. The addresses are the same for a member that
// has come back with an empty disk.
func (c *Client) ReplaceMember(ctx context.Context, group Group, leaving, joining string) error {
	members, err := c.Members(ctx, group)
	if err != nil {
		return err
	}
	if !slices.Contains(members, leaving) {
		return fmt.Errorf("%s is not a member of %s: the members are %s", leaving, group, strings.Join(members, ","))
	}
	if err := c.AddMember(ctx, group, joining); err != nil || leaving == joining {
		return err
	}
	if err := c.RemoveMember(ctx, group, leaving); err != nil {
		return fmt.Errorf("%s was added, but %s is still a member: %w", joining, leaving, err)
	}
	return nil
}

// changeMember also waits for the catalog to learn of the change. Until then,
// stopping the old members would leave routers with no address for the shard.
func (c *Client) changeMember(ctx context.Context, name string, group Group, address string, listed bool) error {
	command := bson.D{{Key: name, Value: address}}
	if group != ConfigServers {
		command = append(command, bson.E{Key: "shard", Value: string(group)})
	}
	if err := c.admin(ctx, nil, command...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, catalogPatience)
	defer cancel()
	err := poll(ctx, func() (bool, error) {
		members, err := c.Members(ctx, group)
		return err == nil && slices.Contains(members, address) == listed, err
	})
	if err != nil {
		return fmt.Errorf("the change was made, but the catalog does not show it for %s: %w", address, err)
	}
	return nil
}

// Package client administers a Tranche cluster and runs jobs on it. It is built
// on MongoDB's Go driver, which remains the way to read and write documents.
package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/tranchedb/tranche/internal/dberr"
)

const (
	connectPatience = 2 * time.Second
	pollInterval    = 100 * time.Millisecond
	catalogPatience = 20 * time.Second
)

// ErrNoRouter says that no Tranche router answers at a connection string's addresses.
var ErrNoRouter = errors.New("no Tranche router answers")

// Client is a connection to a cluster. It is safe for concurrent use.
type Client struct{ driver *mongo.Client }

// Connect returns once a router has answered. It waits for two seconds, unless
// the connection string sets serverSelectionTimeoutMS.
func Connect(ctx context.Context, uri string) (*Client, error) {
	settings := options.Client().SetServerSelectionTimeout(connectPatience).ApplyURI(uri)
	driver, err := mongo.Connect(settings)
	if err != nil {
		return nil, fmt.Errorf("the connection string is not of the form mongodb://HOST:PORT: %w", err)
	}
	c := &Client{driver}
	var build struct{ Product string }
	err = c.admin(ctx, &build, bson.E{Key: "buildInfo", Value: 1})
	if err == nil && build.Product == "Tranche" {
		return c, nil
	}
	c.Close()
	hosts := strings.Join(settings.Hosts, ",") // the string itself may hold a password
	switch {
	case err == nil:
		return nil, fmt.Errorf("%w at %s, where another kind of server is listening", ErrNoRouter, hosts)
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case mongo.IsTimeout(err):
		return nil, fmt.Errorf("%w at %s", ErrNoRouter, hosts)
	}
	return nil, fmt.Errorf("connecting to %s: %w", hosts, err)
}

// Driver returns the driver's client, for reading and writing documents.
func (c *Client) Driver() *mongo.Client { return c.driver }

// Close closes every connection.
func (c *Client) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), connectPatience/8)
	defer cancel()
	_ = c.driver.Disconnect(ctx) // sessions that could not be ended expire
}

// admin runs a command on the admin database. The reply may be nil.
func (c *Client) admin(ctx context.Context, reply any, command ...bson.E) error {
	result := c.driver.Database("admin").RunCommand(ctx, bson.D(command))
	if reply == nil {
		return result.Err()
	}
	return result.Decode(reply)
}

func hasCode(err error, code dberr.Code) bool {
	failure, ok := errors.AsType[mongo.CommandError](err)
	return ok && failure.Code == int32(code)
}

// poll calls try until it is done or fails. Slow calls are made less often, so
// that watching a large cluster does not keep it busy.
func poll(ctx context.Context, try func() (done bool, err error)) error {
	for {
		start := time.Now()
		if done, err := try(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(pollInterval, time.Since(start))):
		}
	}
}

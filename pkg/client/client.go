// Package client talks to a Keelson agent, on its Unix socket or over TCP with mutual TLS.
package client

import (
	"context"
	"slices"
	"strings"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	cosiclient "github.com/cosi-project/runtime/pkg/state/protobuf/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/pkg/internal/spell"
)

// Client is safe for concurrent use. Its errors carry gRPC status codes.
type Client struct {
	target target
	conn   *grpc.ClientConn
	node   keelsonv1.NodeServiceClient
}

// New makes a client, which connects on first use: to DefaultSocket, unless an option says otherwise.
func New(options ...Option) (*Client, error) {
	t := target{network: "unix", address: DefaultSocket}
	for _, option := range options {
		option(&t)
	}

	conn, err := t.connect()
	if err != nil {
		return nil, err
	}

	return &Client{target: t, conn: conn, node: keelsonv1.NewNodeServiceClient(conn)}, nil
}

// Close ends the connection, and all watches on it.
func (c *Client) Close() error { return c.conn.Close() }

// State returns the node's resources, read-only. Import a resource's package to get its Go type.
// A watch ends with an Errored event when the agent stops.
func (c *Client) State() state.State {
	return state.WrapCore(cosiclient.NewAdapter(cosiapi.NewStateClient(c.conn), cosiclient.WithDisableWatchRetry()))
}

// FindType returns the definition of a resource type that the node serves, given its name or an
// alias in any case. If there is none, the error has the code NotFound and suggests one.
func (c *Client) FindType(ctx context.Context, name string) (*meta.ResourceDefinitionSpec, error) {
	definitions, err := safe.StateListAll[*meta.ResourceDefinition](ctx, c.State())
	if err != nil {
		return nil, err
	}

	var aliases, types []string

	lower := strings.ToLower(name)

	for definition := range definitions.All() {
		spec := definition.TypedSpec()
		if lower == spec.ID() || slices.Contains(spec.AllAliases, lower) {
			return spec, nil
		}

		aliases, types = append(append(aliases, spec.AllAliases...), spec.ID()), append(types, strings.ToLower(spec.DisplayType))
	}

	if meant, ok := spell.Closest(lower, aliases); ok {
		return nil, status.Errorf(codes.NotFound, "there is no type %q; did you mean %q?", name, meant)
	}

	return nil, status.Errorf(codes.NotFound, "there is no type %q; the types are %s", name, strings.Join(types, ", "))
}

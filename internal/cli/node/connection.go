package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/spf13/pflag"

	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

// configVariable names a client config. By itself it sends no command to another machine.
const configVariable = "KEELSON_CLIENT_CONFIG"

// Connection says how to reach the agent, or several.
type Connection struct {
	socket, configFile string
	nodes              []string
	flags              *pflag.FlagSet
}

// AddFlags adds --socket, --node and --client-config.
func (c *Connection) AddFlags(flags *pflag.FlagSet) {
	c.flags = flags

	flags.StringVar(&c.socket, "socket", client.DefaultSocket, "the agent's Unix socket, for the commands on a node")
	flags.StringSliceVar(&c.nodes, "node", nil, "reach the agent at this `HOST[:PORT]` instead; get, status and version take several")
	flags.StringVar(&c.configFile, "client-config", "",
		"the `FILE` from keelson pki client; without --node, its nodes are asked (default for --node: $"+configVariable+", else keelson/client.yaml in your config directory)")
}

// remote goes by the flags' presence, so that --node "$UNSET" never acts on this machine.
func (c *Connection) remote() bool {
	return c.flags.Changed("node") || c.flags.Changed("client-config")
}

// peer is one agent.
type peer struct {
	// address is the socket, or what --node says.
	address string
	// config is nil for the socket.
	config *client.Config
}

func (c *Connection) peers() ([]peer, error) {
	switch {
	case !c.remote():
		return []peer{{address: c.socket}}, nil
	case c.flags.Changed("socket"):
		return nil, term.Usagef("--socket is for this machine, and --node and --client-config are for others; give one kind")
	case c.flags.Changed("node") && (len(c.nodes) == 0 || slices.Contains(c.nodes, "")):
		return nil, term.Usagef("--node is empty; give it a host")
	}

	file := c.configFile
	if home, _ := os.UserConfigDir(); !c.flags.Changed("client-config") {
		file = cmp.Or(os.Getenv(configVariable), filepath.Join(cmp.Or(home, "/etc"), "keelson", "client.yaml"))
	}

	config, err := client.LoadConfig(file)
	if err != nil {
		return nil, fmt.Errorf("%w; give --client-config a file from `keelson pki client`", err)
	}

	addresses := c.nodes
	if len(addresses) == 0 {
		addresses = config.Nodes
	}

	var peers []peer

	for i, address := range addresses {
		if slices.Index(addresses, address) == i {
			peers = append(peers, peer{address, config})
		}
	}

	if len(peers) == 0 {
		return nil, term.Usagef("%s names no node; give --node", file)
	}

	return peers, nil
}

// with calls use with a client for the one agent, and turns gRPC's errors into plain words.
func (c *Connection) with(ctx context.Context, use func(*client.Client) error) error {
	peers, err := c.peers()
	if err != nil {
		return err
	} else if len(peers) > 1 {
		return term.Usagef("this command takes one node at a time, not %d; give one --node", len(peers))
	}

	return peers[0].with(ctx, use)
}

func (p peer) with(ctx context.Context, use func(*client.Client) error) error {
	option := client.WithSocket(p.address)
	if p.config != nil {
		option = client.WithNode(p.address, p.config.TLS)
	}

	agent, err := client.New(option)
	if err != nil {
		return err
	}

	defer func() { _ = agent.Close() }()

	return p.explain(ctx, agent, use(agent))
}

// each calls use for all peers at once. If there are several, it reports each error as it comes,
// under its node's name, and the others go on.
func each(ctx context.Context, t *term.Term, peers []peer, use func(int, *client.Client) error) error {
	if len(peers) == 1 {
		return peers[0].with(ctx, func(agent *client.Client) error { return use(0, agent) })
	}

	var (
		running sync.WaitGroup
		errs    = make([]error, len(peers))
	)

	for i, p := range peers {
		running.Go(func() {
			if errs[i] = p.with(ctx, func(agent *client.Client) error { return use(i, agent) }); errs[i] != nil {
				t.Notef("keelson: %s: %v", p.address, errs[i])
			}
		})
	}

	if running.Wait(); errors.Join(errs...) != nil {
		return term.ErrReported
	}

	return nil
}

package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

// configVariable sets the default client config. Setting it does not make a command remote.
const configVariable = "KEELSON_CLIENT_CONFIG"

// Connection holds the flags that select one or more agents.
type Connection struct {
	socket, configFile string
	nodes              []string
	flags              *pflag.FlagSet
}

// AddFlags adds --socket, --node and --client-config.
func (c *Connection) AddFlags(flags *pflag.FlagSet) {
	c.flags = flags

	flags.StringVar(&c.socket, "socket", client.DefaultSocket, "the agent's Unix socket, for the commands on a node")
	flags.StringSliceVar(&c.nodes, "node", nil, "connect to the agent at this `HOST[:PORT]` instead; events, get, status and version accept several")
	flags.StringVar(&c.configFile, "client-config", "",
		"the `FILE` from keelson pki client; without --node, connect to the nodes that it lists (default for --node: $"+configVariable+", else ~/.config/keelson/client.yaml on Linux)")
}

// remote checks whether the flags are present, so that --node "$UNSET" never acts on this machine.
func (c *Connection) remote() bool {
	return c.flags.Changed("node") || c.flags.Changed("client-config")
}

// peer is one agent.
type peer struct {
	// address is the socket's path, or a value of --node.
	address string
	// config is nil for the socket.
	config *client.Config
}

func (c *Connection) peers() ([]peer, error) {
	switch {
	case !c.remote():
		return []peer{{address: c.socket}}, nil
	case c.flags.Changed("socket"):
		return nil, term.Usagef("--socket cannot be combined with --node or --client-config; it is for this machine only")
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
		return nil, term.Usagef("%s lists no nodes; give --node", file)
	}

	return peers, nil
}

// with calls use with a client for the single selected agent, and translates gRPC errors.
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

	return p.translate(ctx, agent, use(agent))
}

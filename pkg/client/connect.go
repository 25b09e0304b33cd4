package client

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// DefaultSocket is where an agent listens unless told otherwise.
const DefaultSocket = "/run/keelson/keelson.sock"

// defaultPort is the one that talosctl assumes too.
const defaultPort = "50000"

// Option changes how a Client connects.
type Option func(*target)

type target struct {
	network, address string
	tls              *tls.Config
}

// WithSocket names the agent's Unix socket.
func WithSocket(path string) Option {
	return func(t *target) { *t = target{network: "unix", address: path} }
}

// WithNode connects over TCP, to HOST or HOST:PORT; the port is 50000 unless it is given.
// The TLS config has the client's certificate and the agent's CA, as returned by LoadConfig.
func WithNode(address string, config *tls.Config) Option {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), defaultPort
	}

	if config = config.Clone(); config == nil {
		config = &tls.Config{}
	}

	if config.MinVersion, config.NextProtos = tls.VersionTLS13, []string{"h2"}; config.ServerName == "" {
		config.ServerName, _, _ = strings.Cut(host, "%")
	}

	return func(t *target) { *t = target{network: "tcp", address: net.JoinHostPort(host, port), tls: config} }
}

func (t target) dial(ctx context.Context, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, t.network, t.address)
}

func (t target) connect() (*grpc.ClientConn, error) {
	// A MachineConfig holds all layers, as text and again as YAML.
	const largestResponse = 256 << 20

	security := insecure.NewCredentials()
	if t.tls != nil {
		security = credentials.NewTLS(t.tls)
	}

	// An agent restarts within seconds, so gRPC's default backoff of up to two minutes is too long.
	return grpc.NewClient("passthrough:///keelson",
		grpc.WithTransportCredentials(security), grpc.WithContextDialer(t.dial), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestResponse)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 3 * time.Second}, MinConnectTimeout: 10 * time.Second,
		}))
}

// Probe opens a new connection, and waits for the agent's first byte. Use it to find out why a call
// failed with the code Unavailable: it returns the typed network or TLS error, which gRPC turns into text.
func (c *Client) Probe(ctx context.Context) error {
	conn, err := c.target.dial(ctx, "")
	if err != nil {
		return err
	}

	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	// In TLS 1.3, a rejected client certificate shows only at the first read.
	stream := conn
	if c.target.tls != nil {
		stream = tls.Client(conn, c.target.tls)
	}

	_, err = stream.Read(make([]byte, 1))

	return err
}

package kubeprism

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRoutes(t *testing.T) {
	for endpoint, want := range map[string]route{
		"https://api.example":        {"127.0.0.1:7445", "api.example:443"},
		"https://[2001:db8::1]:7445": {"127.0.0.1:7445", "[2001:db8::1]:7445"},
		"https://localhost:6443":     {"127.0.0.1:7445", "localhost:6443"},
		"":                           {},
	} {
		got, err := routeOf(machineconfig.Cluster{Endpoint: endpoint, KubePrismPort: 7445})
		require.NoError(t, err)
		assert.Equal(t, want, got)

		got, _ = routeOf(machineconfig.Cluster{Endpoint: endpoint})
		assert.Zero(t, got)
	}

	for _, host := range []string{"localhost", "127.0.0.1", "0.0.0.0"} {
		_, err := routeOf(machineconfig.Cluster{Endpoint: "https://" + host + ":7445", KubePrismPort: 7445})
		assert.ErrorContains(t, err, "KubePrism's own port")
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })

	return listener
}

func TestForwarding(t *testing.T) {
	server, unused := listen(t), listen(t)
	require.NoError(t, unused.Close())

	core, logged := observer.New(zap.WarnLevel)
	f, err := forward(t.Context(), route{unused.Addr().String(), server.Addr().String()}, zap.New(core))
	require.NoError(t, err)

	dial := func() *net.TCPConn {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", f.from)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })

		return conn.(*net.TCPConn)
	}
	accept := func() net.Conn {
		conn, err := server.Accept()
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })

		return conn
	}
	readAll := func(conn net.Conn) string {
		text, _ := io.ReadAll(conn)

		return string(text)
	}

	// A response arrives after the client has closed its write side.
	client, upstream := dial(), accept()
	_, _ = io.WriteString(client, "question")
	require.NoError(t, client.CloseWrite())
	assert.Equal(t, "question", readAll(upstream))

	_, _ = io.WriteString(upstream, "answer")
	require.NoError(t, upstream.Close())
	assert.Equal(t, "answer", readAll(client))

	watch, _ := dial(), accept()

	// While the server is down, clients are disconnected, and that is logged once.
	require.NoError(t, server.Close())
	assert.Empty(t, readAll(dial())+readAll(dial()))
	assert.Equal(t, 1, logged.Len())

	f.stop()
	assert.Empty(t, readAll(watch))

	_, err = new(net.Dialer).DialContext(t.Context(), "tcp", f.from)
	assert.Error(t, err)
}

package agent_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/pkg/agent"
)

func TestAFailedConnectionSaysWhy(t *testing.T) {
	t.Parallel()

	ours, theirs, dir := newPKI(t), newPKI(t), shortDir(t)
	d := launch(t, dir, agent.WithListen("127.0.0.1:0", ours), agent.WithMetricsListen("127.0.0.1:0"))
	node, good, brief := "--node="+d.address, clientConfig(t, ours, "reader"), clientConfig(t, ours, "reader", "--ttl=1s")
	fails := func(code int, says string, args ...string) {
		t.Helper()

		got, stdout, stderr := keelson(t, args...)
		assert.Equal(t, code, got, "%v: %s", args, stderr)
		assert.Contains(t, stderr, says)
		assert.Empty(t, stdout)
	}

	closed, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, closed.Close())

	fails(1, "keelsond is not running: nothing listens on "+dir+"/absent", "version", "--socket", dir+"/absent")
	fails(1, "check that keelsond runs there, with --listen", "version", good, "--node", closed.Addr().String())
	fails(1, "does not speak TLS", "version", good, "--node", d.metrics)
	fails(1, "is not a server certificate from the CA in your client config", "version", clientConfig(t, theirs, "admin"), node)
	fails(1, `Pause needs the role operator, but "alice" has the role reader; use a certificate from`, "pause", good, node)
	fails(1, "--show-secrets needs the role admin", "get", "spec", "--show-secrets", good, node)
	fails(1, "ca.key is not in talosconfig format", "version", "--client-config", ours+"/ca.key", node)
	fails(2, "--node is empty", "pause", good, "--node", "")
	fails(2, "cannot be combined", "version", good, d.socket)
	fails(2, "run doctor there", "doctor", "-f", "config.yaml", good, node)

	t.Log("The local log is not shown for an unreachable remote node")
	require.NoError(t, os.MkdirAll(dir+"/state/logs", 0o700))
	require.NoError(t, os.WriteFile(dir+"/state/logs/kubelet.log", []byte("ours\n"), 0o600))
	assert.Equal(t, "ours\n", succeeds(t, "logs", "--state-dir", dir+"/state", "--socket", dir+"/absent"))
	fails(1, "nothing listens", "logs", "--state-dir", dir+"/state", good, "--node", closed.Addr().String())

	t.Log("The node trusts a CA other than the one that signed its own certificate")
	copyFile(t, ours+"/ca.crt", dir+"/ca.crt")
	copyFile(t, theirs+"/ca.crt", ours+"/ca.crt")
	fails(1, "does not accept your certificate", "version", good, node)
	copyFile(t, dir+"/ca.crt", ours+"/ca.crt")

	succeeds(t, "pki", "init", "--dir", ours, "--host", "elsewhere.example", "--host", "192.0.2.1")
	fails(1, "valid for 192.0.2.1, not 127.0.0.1; use one of its names", "version", good, node)

	succeeds(t, "pki", "init", "--dir", ours, "--host", "127.0.0.1", "--ttl=1s")
	time.Sleep(time.Second)
	fails(1, "your certificate expired on", "version", brief, node)
	fails(1, "has expired or is not valid yet (validity:", "version", good, node)
	comesTo(t, "Warning: the API's certificate expires on", "status", d.socket)

	succeeds(t, "pki", "init", "--dir", ours, "--host", "127.0.0.1")
	succeeds(t, "version", good, node)
}

func copyFile(t *testing.T, from, to string) {
	content, err := os.ReadFile(from)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(to, content, 0o600))
}

func TestTheCAKeyIsNotCopiedToServers(t *testing.T) {
	out := filepath.Join(t.TempDir(), "node")
	dir := newPKI(t, "--out", out)

	modes := map[string]os.FileMode{}

	for _, folder := range []string{dir, out} {
		entries, err := os.ReadDir(folder)
		require.NoError(t, err)

		for _, entry := range entries {
			info, err := entry.Info()
			require.NoError(t, err)

			modes[map[string]string{dir: "ca/", out: "node/"}[folder]+entry.Name()] = info.Mode()
		}
	}

	assert.Equal(t, map[string]os.FileMode{"ca/ca.crt": 0o644, "ca/ca.key": 0o600, "node/ca.crt": 0o644, "node/server.crt": 0o644, "node/server.key": 0o600}, modes)

	for line, says := range map[string]string{
		"init --host a --dir " + out:                         "must contain both ca.crt and ca.key",
		"init --host a --dir " + dir + " --out " + newPKI(t): "holds another CA",
		"init --host a:1 --dir " + dir:                       "without a port",
		"init --dir " + dir:                                  "give --host",
		"client --role root --dir " + dir:                    "use reader, operator or admin",
		"client --role admin --dir " + t.TempDir():           "`keelson pki init` makes one",
		"other": "unknown command",
	} {
		code, stdout, stderr := keelson(t, strings.Fields("pki "+line)...)
		assert.NotZero(t, code, line)
		assert.Empty(t, stdout, line)
		assert.Contains(t, stderr, says)
	}

	require.NoError(t, os.Remove(filepath.Join(out, pki.ServerKeyFile)))
	assert.ErrorContains(t, agent.Run(t.Context(), at(shortDir(t), agent.WithListen("127.0.0.1:0", out))...), "server.key: no such file or directory; `keelson pki init`")
}

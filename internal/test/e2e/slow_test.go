//go:build linux && e2e && vm

package e2e_test

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// busyLoops is how many loops it takes to slow down a host that runs at the machine's speed. An emulated one needs none.
func busyLoops(t *testing.T) int {
	loops, err := strconv.Atoi(cmp.Or(os.Getenv("BUSY_LOOPS"), "28"))
	require.NoError(t, err)

	return loops
}

// The agent has seen only a fast host when the CPU is cut.
func TestAGoodChangeIsKeptOnAHostThatIsShortOfCPU(t *testing.T) {
	n := newNode(t, sandbox.HostOptions{Name: "slow"})
	n.join()
	n.runPod()
	n.patch("a", "extraConfig: {maxPods: 77}")

	containers := n.containers(n.Name)
	before, err := n.status()
	require.NoError(t, err)

	// The loops compete for the quota, as busy pods would. Each has its own unit, and so its own share.
	n.sh("for i in $(seq %d); do systemd-run --unit busy-$i sh -c 'while :; do :; done'; done", busyLoops(t))
	n.must(n.LimitCPU(100))

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
	defer cancel()

	began := time.Now()
	out, err := n.Run(ctx, "bash", "-c", "keelson apply 2>&1")
	require.NoError(t, err, out)
	t.Logf("The change took %s:\n%s", time.Since(began).Round(time.Second), out)

	checks, err := n.Run(ctx, "keelson", "get", "hostchecks")
	require.NoError(t, err)
	assert.NotContains(t, checks, " failed ")

	n.must(n.LimitCPU(2000))
	n.sh("systemctl stop 'busy-*'")
	n.healthy()

	after, err := n.status()
	require.NoError(t, err)
	assert.Equal(t, before.GetRevision()+1, after.GetRevision())
	assert.Equal(t, before.GetKubelet().GetRestarts()+1, after.GetKubelet().GetRestarts(), "only the change restarts the kubelet")
	assert.NotContains(t, out, "node check", "every node check passes")
	assert.Equal(t, containers, n.containers(n.Name))
}

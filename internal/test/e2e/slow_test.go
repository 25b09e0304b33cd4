//go:build linux && e2e && vm

package e2e_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// The agent has seen only a fast host when the CPU is cut.
func TestAGoodChangeIsKeptOnAHostThatIsShortOfCPU(t *testing.T) {
	n := newNode(t, sandbox.HostOptions{Name: "slow"})
	n.join()
	n.runPod()
	n.patch("a", "extraConfig: {maxPods: 77}")

	containers := n.containers(n.Name)
	before, err := n.status()
	require.NoError(t, err)

	if n.IsGuest() {
		n.must(n.LimitCPU(100))
	} else {
		// The loops compete for the quota, as busy pods would. Each has its own unit, and so its own share.
		n.sh("for i in $(seq 12); do systemd-run --unit busy-$i sh -c 'while :; do :; done'; done")
		n.must(n.LimitCPU(30))
	}

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
	defer cancel()

	began := time.Now()
	out, err := n.Run(ctx, "bash", "-c", `set -o pipefail; keelson apply 2>&1 | while IFS= read -r line; do echo "$SECONDS s: $line"; done`)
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
	assert.NotRegexp(t, `node check \S+ (failed|timed out)`, out)
	assert.Equal(t, containers, n.containers(n.Name))
}

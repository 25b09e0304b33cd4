//go:build linux && e2e

package e2e_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// If the agent dies while containerd deletes the kubelet's task, the task is deleted in the shim but not in containerd.
func TestAHalfDeletedTaskDoesNotBlockTheKubelet(t *testing.T) {
	t.Parallel()

	n := nodeWithKubelets(t, sandbox.HostOptions{Name: "half"})
	useImage(n, currentVersion())

	pid := n.join()

	n.sh("systemctl stop %s; kill -KILL %d", rig.Unit, pid)
	n.prints("ctr -n keelson tasks ls", "STOPPED")
	n.sh("ctr -n keelson shim --id kubelet delete kubelet")
	n.start()
	assert.Equal(t, []string{strconv.Itoa(n.replaced(pid))}, n.kubelets())
}

//go:build linux && e2e && vm

package e2e_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

func TestAGuestReboots(t *testing.T) {
	underEachRunner(t, sandbox.HostOptions{Name: "reboot"}, func(t *testing.T, n *node, use installer) {
		t.Log("The host is what users have")
		require.Equal(t, "cgroup2fs", n.sh("stat --file-system --format %%T /sys/fs/cgroup"))
		require.Regexp(t, ` v?`+strings.TrimPrefix(os.Getenv("KEELSON_GUEST"), "containerd-")+`\.`, n.sh("ctr version | tail -n 4"))

		use(n, n.rig.Binaries.Version)
		n.sh("systemctl enable %s", rig.Unit)
		n.join()
		n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.CgroupDriver == "systemd" })
		n.runPod()
		t.Log(n.sh("keelson doctor --canary"))

		t.Log("After a reboot, the pod runs again and a staged change is applied")
		n.sh("%s --stage", patching("pods", "extraConfig: {maxPods: 45}"))
		n.shutDown()
		n.recoversAfterReboot()
		n.runs(n.Name, 2)
		n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.MaxPods == 45 })
		assert.Len(t, n.kubelets(), 1)
	})
}

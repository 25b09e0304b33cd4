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

		use(n, currentVersion())
		n.sh("systemctl enable %s", rig.Unit)
		n.join()
		n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.CgroupDriver == "systemd" })

		t.Log("The doctor knows this kernel and this containerd")
		n.prints("keelson doctor | grep -A1 br_netfilter", "modprobe br_netfilter")
		n.sh("modprobe br_netfilter")

		report := n.sh("keelson doctor --canary")
		assert.Regexp(t, `ok +bridge-netfilter `, report)
		assert.Regexp(t, `ok +sandbox-image `, report)
		assert.NotContains(t, report, "no canary pod was started")

		t.Log("A reboot stops pods gracefully, and applies a staged change")
		n.sh("%s --stage", patching("pods", "extraConfig: {maxPods: 45}"))
		n.shutDown()
		n.recoversAfterReboot()
		assert.Equal(t, "gracefully", n.sh("cat /srv/stopped"))
		n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.MaxPods == 45 })
		assert.Len(t, n.kubelets(), 1)
	})
}

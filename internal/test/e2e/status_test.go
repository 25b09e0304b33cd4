//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// blames waits until the status shows exactly one cause, and its first line matches. It returns the whole output.
func (n *node) blames(firstLine string) (screen string) {
	n.t.Helper()

	causes := regexp.MustCompile(`(?m)^(Not ready|Invalid config|Failing): `)

	n.until(func() error {
		var exit error

		screen, exit = n.Run(n.ctx(), "keelson", "status")
		if first, _, _ := strings.Cut(screen, "\n"); exit == nil || !regexp.MustCompile(firstLine).MatchString(first) || len(causes.FindAllString(screen, -1)) != 1 {
			return fmt.Errorf("the status does not blame only %q:\n%s", firstLine, screen)
		}

		return nil
	})
	n.t.Log("\n" + screen)
	assert.LessOrEqual(n.t, strings.Count(screen, "\n"), 24, "it fits on a screen")

	return screen
}

func TestTheStatusNamesAFaultOfTheHost(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "blame-host"})
	n.patch("quick", "extraConfig: {nodeStatusUpdateFrequency: 1s, failSwapOn: true}")
	n.join()
	n.prints("keelson status", "Ready; API server "+currentMinor())

	n.must(n.StopContainerd(n.ctx()))
	n.blames("waiting for containerd at unix:///run/containerd/containerd.sock")
	assert.Contains(t, n.fails("keelson status -o json"), `"reason": "RuntimeUnavailable"`)
	n.must(n.StartContainerd(n.ctx()))

	n.sh("mv /etc/cni/net.d/* /tmp")
	assert.Contains(t, n.blames("waiting for a CNI network plugin|CNI: there is no network config in /etc/cni/net.d"), "not Ready")
	n.sh("mv /tmp/*.conflist /etc/cni/net.d")

	pid := n.healthy()

	n.sh(`printf 'Filename Type Size Used Priority\n/dev/fake1 partition 1024 0 -2\n' > /run/swaps; mount --bind /run/swaps /proc/swaps; kill -9 %d`, pid)
	assert.Regexp(t, `fix: .*swapoff /dev/fake1.*\n  effect: the kubelet .*swap`, n.blames("swap is on at /dev/fake1"))
	n.sh("keelson service stop; umount /proc/swaps")

	n.blames("an operator stopped the kubelet")

	n.sh("systemd-run --unit=squatter --property=DefaultDependencies=no keelsond --state-dir /tmp/s --config-dir /tmp/none --socket /tmp/sock --metrics-listen :10250")
	n.prints("cat /proc/net/tcp*", ":280A ") // 10250
	n.fails("keelson service start")
	n.blames("port 10250 to be free")

	n.sh("mv /var/lib/kubelet/pods /tmp; touch /var/lib/kubelet/pods; systemctl stop squatter")
	n.blames(`failed \d+ times in a row: .*/var/lib/kubelet/pods`)
	n.sh("rm /var/lib/kubelet/pods; keelson service start || true")

	pid = n.healthy()

	n.sh("kill -STOP %d", pid)
	n.blames("the kubelet is unhealthy: .* gave no answer")
	n.sh("kill -CONT %d", pid)
	n.healthy()
}

func TestTheStatusNamesAFaultOfTheClusterConnection(t *testing.T) {
	t.Parallel()

	const reject = "OUTPUT -d 198.51.100.1 -p tcp -j REJECT --reject-with tcp-reset"

	n := newNode(t, sandbox.HostOptions{Name: "blame-way"})
	n.sh("mkdir -p /var/lib/kubelet; mount -t tmpfs -o size=20m kubelet /var/lib/kubelet")
	n.patch("quick", "extraConfig: {nodeStatusUpdateFrequency: 1s, systemReserved: {ephemeral-storage: 1Mi}, evictionHard: {nodefs.available: 50%}}")
	n.patch("address", "nodeIP: {validSubnets: [198.51.100.231]}")
	n.write("patches/token.yaml", "cluster: {token: abcdef.0000000000000000}")
	n.sh("iptables -A %s", reject)
	n.start()

	t.Log("With several faults, the one to fix first is listed first")
	n.firstLine("waiting for an address for the node: the host has " + n.Address.String())
	n.sh("ip address add 198.51.100.231/24 dev eth0")
	assert.Regexp(t, "effect: .* to issue a client certificate", n.blames(`the API server: 198.51.100.1:\d+ cannot be reached: connection refused`))
	n.sh("iptables -D %s", reject)
	n.blames("the cluster refuses the bootstrap token")
	n.sh("rm /etc/keelson/patches/token.yaml")
	n.apply()

	n.patch("typo", "extraConfig: {maxPod: 5}")
	n.fails("keelson apply")
	n.blames("Invalid config: /etc/keelson/patches/typo.yaml:1:.*maxPod")
	n.sh("rm /etc/keelson/patches/typo.yaml")
	n.apply()

	n.sh("iptables -A %s; systemctl restart %s", reject, rig.Unit)
	assert.Contains(t, n.blames(`the API server.*connection refused`), "not connected yet")
	n.sh("iptables -D %s", reject)
	n.healthy()

	n.sh("ip address del 198.51.100.231/24 dev eth0")
	n.blames("waiting for an address for the node")
	n.sh("ip address add 198.51.100.231/24 dev eth0")
	n.healthy()

	n.administer(`{"spec": {"unschedulable": true}}`)
	n.must(n.rig.Cluster.Core().Nodes().Delete(n.ctx(), n.Name, metav1.DeleteOptions{}))
	assert.Contains(t, n.blames("the kubelet to register the Node .* cordoned and then deleted"), "Node not registered")

	n.sh("head -c 15M /dev/zero > /var/lib/kubelet/filler; keelson service restart")
	n.prints("keelson status | grep ^Cluster", "DiskPressure")
	assert.Contains(t, n.blames("/var/lib/kubelet has less than 50%"), "effect: the Node has DiskPressure")
}

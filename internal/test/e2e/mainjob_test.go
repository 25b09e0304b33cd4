//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

func TestAConfigBecomesARunningKubelet(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "main"})
	name, address := "chosen-"+n.Name, "198.51.100.200"

	n.sh("ip address add %s/24 dev eth0; echo 0 > /proc/sys/kernel/panic_on_oops", address)
	n.write("patches/identity.yaml", fmt.Sprintf("machine: {network: {hostname: %s.example}, kubelet: {nodeIP: {validSubnets: [198.51.100.192/26]}}, nodeLabels: {example.com/v: 1.10}}", name))
	n.start()

	registered, err := n.rig.ReadyNode(n.ctx(), name)
	require.NoError(t, err)
	assert.Contains(t, registered.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	assert.Equal(t, "1.10", registered.Labels["example.com/v"])
	assert.Equal(t, "1", n.sysctl("kernel.panic_on_oops"))

	_, err = n.rig.RunPod(n.ctx(), rig.NewPod(name, name))
	require.NoError(t, err)

	first, containers := n.healthy(), n.containers(name)
	require.NotEmpty(t, containers)

	t.Log("A patch reaches the kubelet, with one restart")
	n.patch("pods", "extraConfig: {maxPods: 42}")
	n.hangup()
	n.serves(name, func(c *v1beta1.KubeletConfiguration) bool { return c.MaxPods == 42 })

	pid := n.replaced(first)
	assert.Equal(t, "1", n.sh("keelson get service -o jsonpath={.spec.restarts}"))
	assert.Contains(t, n.sh("keelson explain maxPods"), "/etc/keelson/patches/pods.yaml:1:44")

	t.Log("A comment, the order of keys and a setting for Talos restart nothing")
	n.write("patches/pods.yaml", "# fewer\nmachine:\n  install: {disk: /dev/sda}\n  kubelet: {extraConfig: {maxPods: 42}}\n")
	assert.Contains(t, n.fails("keelson status"), "differ from the active revision")
	n.hangup()
	n.prints("keelson get revisions 3", "active")
	assert.Equal(t, pid, n.healthy())

	t.Log("Neither does a temporary address, even one that a new node would prefer")

	version := n.sh("keelson get kubeletspec -o jsonpath={.metadata.version}")
	n.sh("ip address add 198.51.100.193/26 dev eth0")
	n.prints("keelson get nodeip -o yaml", address+" is already in use")
	n.sh("ip address del 198.51.100.193/26 dev eth0")
	n.prints("keelson get nodeip -o yaml | grep -c 198.51.100.193", "0")
	assert.Equal(t, version, n.sh("keelson get kubeletspec -o jsonpath={.metadata.version}"))

	t.Log("The address in use also survives a restart of the agent")
	n.sh("systemctl stop %s; ip address add 198.51.100.193/26 dev eth0", rig.Unit)
	n.start()
	assert.Equal(t, pid, n.healthy())

	t.Log("An invalid config is reported with its file and field, also at a start")

	const message = `/etc/keelson/patches/typo.yaml:1:21: machine.kubelet.extraConfg: unknown key; did you mean`

	n.patch("typo", "extraConfg: {maxPods: 7}")
	n.hangup()
	n.firstLine(message)
	n.prints("journalctl -u "+rig.Unit, message)
	n.sh("systemctl restart %s", rig.Unit)
	n.firstLine(message)
	n.prints("keelson get kubeletspec -o jsonpath={.spec.config.maxPods}", "42")

	n.sh("rm /etc/keelson/patches/typo.yaml")
	assert.Equal(t, pid, n.apply())
	assert.Equal(t, containers, n.containers(name))

	t.Log("The token shows only when asked for")

	everything := n.sh(`for type in $(keelson get rd -o jsonpath={.metadata.id}); do keelson get $type -o yaml; done; keelson status; keelson logs`)
	assert.Contains(t, everything, "kind: KubeletConfiguration")
	assert.NotContains(t, everything+n.AgentLog(n.ctx()), n.rig.Cluster.Token[7:])
	assert.Contains(t, n.sh("keelson get machineconfig -o yaml --show-secrets"), n.rig.Cluster.Token)
	assert.Equal(t, "600", n.sh("{ grep -rl %s /var/lib/keelson /etc/kubernetes; ls /var/lib/keelson/revisions/*; } | xargs stat -c %%a | sort -u", n.rig.Cluster.Token))
	assert.Contains(t, n.fails("setpriv --reuid=65534 keelson status"), "no permission")
}

func TestStandaloneNeedsNoCluster(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "alone"})
	n.write("config.yaml", "machine: {kubelet: {skipNodeRegistration: true, extraConfig: {evictionHard: {nodefs.available: 0%}}}, pods: ["+staticPod("old")+"]}")
	n.hostConfig("mode: metal")
	n.sh("echo 0 | tee /proc/sys/{vm/overcommit_memory,kernel/panic,kernel/panic_on_oops}")
	n.sh("mkdir -p /etc/kubernetes/manifests; echo '# theirs' > /etc/kubernetes/manifests/theirs.txt")
	n.start()
	n.runs("old-"+n.Name, 2)

	pid := n.healthy()
	assert.Equal(t, "1 10 1 true", n.sh("echo $(cat /proc/sys/{vm/overcommit_memory,kernel/panic,kernel/panic_on_oops}) $(keelson get spec -o jsonpath={.spec.config.protectKernelDefaults})"))

	t.Log("A pod that is renamed while the agent is stopped is replaced, with no restart")
	n.sh("systemctl stop %s; sed -i s/old/new/ /etc/keelson/config.yaml", rig.Unit)
	assert.Contains(t, n.sh("keelson logs"), "info  Started kubelet", "the log is readable with the daemon dead")
	n.start()
	n.runs("new-"+n.Name, 2)
	n.runs("old-"+n.Name, 0)
	assert.Equal(t, pid, n.healthy())
	assert.Equal(t, "keelson_default_new.json\ntheirs.txt", n.sh("ls /etc/kubernetes/manifests"))
}

func TestEachMissingPrerequisiteIsAwaited(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "late", NoContainerd: true, NoKubelet: true, Dirs: []string{filepath.Dir(kubeletBinary(t, currentVersion()))}})
	n.sh("mv /etc/keelson/config.yaml /tmp; hostname localhost")
	n.start()
	n.firstLine("waiting for /etc/keelson/config.yaml")

	n.patch("address", "nodeIP: {validSubnets: [198.51.100.201]}")
	n.sh("mv /tmp/config.yaml /etc/keelson")
	n.hangup()

	for _, step := range []struct {
		awaited string
		arrive  func()
	}{
		{"a kubelet on PATH", func() { n.sh("ln -s %s /usr/local/bin/kubelet", kubeletBinary(t, currentVersion())) }},
		{"containerd at unix:///run/containerd/containerd.sock", func() { n.must(n.StartContainerd(n.ctx())) }},
		{"an address for the node: the host has " + n.Address.String(), func() { n.sh("ip address add 198.51.100.201/24 dev eth0") }},
		{`a hostname: the hostname "localhost"`, func() { n.sh("hostname %s", n.Name) }},
	} {
		n.firstLine("Not ready: waiting for " + step.awaited)
		assert.Empty(t, n.sh("keelson get service -o jsonpath={.spec.pid}"))
		step.arrive()
	}

	n.ready(n.Name)
	n.healthy()
	assert.Equal(t, "0", n.sh("keelson get service -o jsonpath={.spec.restarts}"))
}

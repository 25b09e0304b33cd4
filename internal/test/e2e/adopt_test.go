//go:build linux && e2e

package e2e_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// unitState returns the state and the files of kubelet.service that an adoption could change.
func (n *node) unitState() string {
	return n.sh(`systemctl show kubelet -p ActiveState,UnitFileState,FragmentPath; ls -A /etc/systemd/system /etc/systemd/system/*.wants
find /etc/kubernetes /var/lib/kubelet/pki/kubelet.{crt,key} /var/lib/kubelet/pki/kubelet-client-* -type f | sort | xargs sha256sum`)
}

func (n *node) hasContainerd2() bool {
	return n.sh(`containerd --version | grep -cE ' v?2\.' || true`) == "1"
}

// addAddress adds an address that survives a reboot.
func (n *node) addAddress(address string) {
	n.putFile("/etc/systemd/network/eth0.network.d/added.conf", "[Network]\nAddress="+address+"/24\n")
	n.sh("chmod 644 /etc/systemd/network/*.d/added.conf; ip address add %s/24 dev eth0", address)
}

func (n *node) onlyKubeadmsKubeletRuns() {
	n.t.Helper()
	assert.Equal(n.t, []string{n.sh("systemctl show kubelet -p MainPID --value")}, n.kubelets())
}

func adoptWorker(t *testing.T, s *site, line string) {
	n := s.kubeadmHost(t, sandbox.HostOptions{Name: "worker", SystemdCgroups: true}, "/usr/lib/systemd/system")
	n.putFile("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--root-dir /srv/kubelet --node-labels=example.com/rack=b --node-ip=198.51.100.200 --config-dir=/etc/kubelet.d\n")
	n.putFile("/etc/kubelet.d/a.conf", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncgroupDriver: systemd\nkubeReserved: {cpu: 100m}\n")

	// The kubelet takes its cgroup driver from containerd 2, so that node is healthy although its files name the other one.
	if n.hasContainerd2() {
		n.sh("sed -i /cgroupDriver/d /etc/kubelet.d/a.conf")
	}

	n.addAddress("198.51.100.200")
	n.hostConfig("probation: 2s")
	n.start()

	assert.Contains(t, n.fails("keelson adopt"), "kubelet.service is not running")

	const name = "worker.site.test"

	n.sh("%s --node-name %s", line+anyHost, name)
	before, err := n.rig.ReadyNode(n.ctx(), name)
	require.NoError(t, err)

	_, err = n.rig.RunPod(n.ctx(), rig.NewPod("adopted", name))
	require.NoError(t, err)

	containers, kubelets := n.containers("adopted"), n.kubelets()
	require.NotEmpty(t, containers)

	// None of these commands changes the node.
	assert.Contains(t, n.sh("keelson reset --yes"), "Nothing has changed")
	assert.Contains(t, n.fails("keelson "+line[len("kubeadm "):]), "keelson adopt")
	assert.Contains(t, n.fails("keelson adopt"), "the next boot would have no kubelet")
	assert.Contains(t, n.sh("keelson adopt --undo"), "Nothing has changed")
	n.sh("systemctl add-wants multi-user.target %s", rig.Unit)
	n.sh("cp -p /var/lib/kubelet/config.yaml /; touch /var/lib/kubelet/config.yaml")
	assert.Contains(t, n.fails("keelson adopt"), "has changed since the kubelet read it")
	n.sh("touch -r /config.yaml /var/lib/kubelet/config.yaml")
	n.patch("room", "extraConfig: {maxPods: 1}")
	assert.Contains(t, n.fails("keelson adopt"), "apply them after the adoption")
	n.sh("rm /etc/keelson/patches/room.yaml; systemctl mask --runtime kubelet")
	assert.Contains(t, n.fails("keelson adopt"), "kubelet.service is masked")
	n.sh("systemctl unmask --runtime kubelet")

	out := n.sh("keelson adopt --dry-run")

	for _, want := range []string{"hostname: " + name, "root-dir: /srv/kubelet", "maxPods: 77", `~ --config: "/var/lib/kubelet/config.yaml" ->`, "can be adopted"} {
		assert.Contains(t, out, want)
	}

	assert.Equal(t, kubelets, n.kubelets())
	assert.Equal(t, "patches", n.sh("ls /etc/keelson"))
	assert.Regexp(t, "RequestFailed .*kubelet.service is masked.*$", n.sh("keelson events | grep Request"), "a dry run is not recorded")

	assert.Contains(t, n.sh("keelson adopt"), "Adopted the Node "+name)
	assert.Equal(t, "masked", n.sh("systemctl is-enabled kubelet || true"))
	assert.Len(t, n.kubelets(), 1)
	assert.NotEqual(t, kubelets, n.kubelets())
	n.serves(name, func(c *v1beta1.KubeletConfiguration) bool { return c.MaxPods == 77 && c.CgroupRoot == "/" })

	after, err := n.rig.ReadyNode(n.ctx(), name)
	require.NoError(t, err)
	assert.Equal(t, before.UID, after.UID)
	assert.Equal(t, before.Status.Allocatable, after.Status.Allocatable)
	assert.Equal(t, before.Status.Addresses, after.Status.Addresses)
	assert.Equal(t, before.Labels, after.Labels)
	assert.Equal(t, containers, n.containers("adopted"))
	assert.Contains(t, n.sh("keelson adopt"), "Nothing has changed")

	undoAndAdoptAgain(n, name)
	assert.Regexp(t, "(?s)AdoptRequested +- +root ran.*`keelson adopt` has completed.*UndoAdoptionRequested.*`keelson adopt --undo` has completed", n.sh("keelson events"))
	assert.Equal(t, containers, n.containers("adopted"))

	// After a reboot, only Keelson's kubelet runs.
	n.must(n.Reboot(n.ctx()))
	n.healthy()
	assert.Len(t, n.kubelets(), 1)
	assert.Contains(t, n.sh("keelson reset --yes --force"), "systemctl unmask kubelet.service")
}

// undoAndAdoptAgain gives back an adopted worker with one pod, and adopts it again under a cloud provider.
func undoAndAdoptAgain(n *node, name string) {
	t := n.t
	show := func(path string) string {
		return n.sh("kubectl --kubeconfig /etc/kubernetes/kubelet.conf get node %s -o jsonpath='{%s}'", name, path)
	}

	n.write("patches/label.yaml", "machine: {nodeLabels: {example.com/added: x}}")
	n.apply()

	kubelets := n.kubelets()

	n.sh("cp /etc/default/kubelet /kubelet.env")

	refused := map[string]string{
		"--kube-reserved=cpu=1000": "no allocatable cpu", "--no-such-flag=1": "unknown flag",
		"--node-ip=198.51.100.201": "not assigned", "--hostname-override=other": `would run as "other"`,
	}
	if !n.hasContainerd2() {
		refused["--cgroup-driver=cgroupfs"] = "restarts every pod"
	}

	for flag, want := range refused {
		n.sh(`echo "$(cat /kubelet.env) %s" > /etc/default/kubelet`, flag)
		assert.Contains(t, n.fails("keelson adopt --undo"), want)
	}

	n.sh("cp /kubelet.env /etc/default/kubelet; mv /usr/local/bin/kubelet /")
	assert.Contains(t, n.fails("keelson adopt --undo"), "install the kubelet there")
	n.sh("mv /kubelet /usr/local/bin")
	assert.Contains(t, n.sh("keelson adopt --undo --dry-run"), "can be given back")
	assert.Equal(t, kubelets, n.kubelets())

	// The test is the cloud provider, and gives the Node only an external address.
	n.sh("sed -i s/--node-ip=198.51.100.200/--cloud-provider=external/ /etc/default/kubelet")
	n.prints("kubectl --kubeconfig /etc/kubernetes/kubelet.conf get -o yaml node "+name, "type: KeelsonHealthy")
	assert.Contains(t, n.sh("keelson adopt --undo"), "kubelet.service runs the Node "+name)
	assert.NotContains(t, show(".status.conditions[*].type"), "KeelsonHealthy")
	n.onlyKubeadmsKubeletRuns()
	assert.Equal(t, "enabled", n.sh("systemctl is-enabled kubelet"))
	assert.Equal(t, "kubelet.conf\nmanifests\npki", n.sh("ls /etc/kubernetes"))

	const external = `[{"address":"198.51.100.200","type":"ExternalIP"}]`

	_, err := n.rig.Cluster.Core().Nodes().Patch(n.ctx(), name, types.MergePatchType, []byte(`{"status": {"addresses": `+external+`}}`), metav1.PatchOptions{}, "status")
	n.must(err)

	n.hostConfig("probation: 1s")
	assert.NotContains(t, n.sh("keelson adopt 2>&1"), "node-ip")
	n.patch("verbose", "extraArgs: {v: 1}")
	n.apply()
	assert.Equal(t, external, show(".status.addresses"))
	assert.NotContains(t, show(".metadata.annotations"), "provided-node-ip")
	assert.Contains(t, show(".metadata.labels"), "example.com/added")
}

// undoWithCrashes leaves an adopted node with Keelson in each way that an undo can fail, and then gives it back.
func undoWithCrashes(n *node) {
	t := n.t
	containers := n.containers(n.Name)
	begin := func() {
		n.sh("(keelson adopt --undo || echo exit $?) > /undo.log 2>&1 &")
		n.prints("systemctl is-active kubelet | grep -x active || echo no", "active")
	}
	takenBack := func() {
		t.Helper()
		n.prints("ls /var/lib/keelson/undo.json", "No such file")
		assert.Equal(t, []string{strconv.Itoa(n.healthy())}, n.kubelets())
		assert.Equal(t, "masked", n.sh("systemctl is-enabled kubelet || true"))
	}

	n.hostConfig("probation: 1h")
	n.apply()

	// The unit's kubelet crashes.
	begin()
	n.prints("cat /undo.log", "watching")
	n.sh("systemctl kill --signal=KILL kubelet")
	n.prints("cat /undo.log", "exit 1")
	assert.Contains(t, n.sh("cat /undo.log"), "Keelson runs the node again")
	takenBack()

	// The agent crashes.
	begin()
	n.killAgent()
	n.start()
	takenBack()
	assert.Equal(t, containers, n.containers(n.Name))

	// The host reboots, and the unit must not start beside Keelson's kubelet.
	begin()
	n.sh("systemctl disable %s; rm -f /etc/systemd/system/*.wants/%[1]s", rig.Unit)
	n.must(n.Reboot(n.ctx()))
	assert.Empty(t, n.kubelets())
	n.start()
	takenBack()

	n.hostConfig("probation: 1s")
	n.sh("keelson apply --try 10m")
	assert.Contains(t, n.fails("keelson adopt --undo --dry-run"), "keelson confirm")
	n.sh("keelson confirm; rm /etc/systemd/system/multi-user.target.wants/kubelet.service; systemctl daemon-reload")
	assert.Contains(t, n.sh("keelson adopt --undo --dry-run 2>&1"), "not enabled")
	n.sh("keelson adopt --undo; test -f /etc/systemd/system/kubelet.service -a ! -e /etc/systemd/system/kubelet.service.d")
	n.onlyKubeadmsKubeletRuns()
	assert.Equal(t, "enabled", n.sh("systemctl is-enabled kubelet"))
}

// adoptWithCrashes uses a hand-installed unit file, at the path that the mask replaces.
func adoptWithCrashes(t *testing.T, s *site, line string) {
	n := s.kubeadmHost(t, sandbox.HostOptions{Name: "fragile"}, "/etc/systemd/system")
	n.hostConfig("probation: 1h")
	n.sh("systemctl add-wants multi-user.target %s", rig.Unit)
	n.sh("%s", line+anyHost)
	n.ready(n.Name)
	n.runPod()
	n.start()

	containers, unit := n.containers(n.Name), n.unitState()

	begin := func() {
		n.sh("(keelson adopt || echo exit $?) > /adopt.log 2>&1 &")
		n.prints("keelson get service kubelet -o jsonpath={.spec.healthy}", "true")
		assert.Len(t, n.kubelets(), 1)
	}
	rolledBack := func() {
		t.Helper()
		n.prints("ls /var/lib/keelson/adoption.json", "No such file")
		assert.Equal(t, unit, n.unitState())
		n.onlyKubeadmsKubeletRuns()
		assert.Equal(t, "host.yaml", n.sh("ls /etc/keelson/patches; ls /etc/keelson | grep config || true"))
	}

	// The new kubelet crashes during probation.
	begin()
	n.sh("kill -9 %s", n.kubelets()[0])
	n.prints("cat /adopt.log", "exit 1")
	assert.Contains(t, n.sh("cat /adopt.log"), "kubelet.service was restored")
	rolledBack()

	// The agent crashes during probation.
	begin()
	n.killAgent()
	n.prints("cat /adopt.log", "when it restarts")
	assert.Len(t, n.kubelets(), 1)
	n.start()
	rolledBack()
	assert.Equal(t, containers, n.containers(n.Name))

	// The agent crashes while neither kubelet is running.
	n.sh("keelson adopt &> /adopt.log & until [ -L /etc/systemd/system/kubelet.service ]; do :; done; systemctl kill --kill-who=main --signal=KILL %s", rig.Unit)
	n.prints("systemctl is-active "+rig.Unit, "failed")
	n.start()
	rolledBack()

	// The host reboots during probation.
	begin()
	n.must(n.Reboot(n.ctx()))
	rolledBack()

	// The next attempt succeeds, even with the certificate in another directory.
	n.putFile("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--cert-dir=/srv/pki\n")
	n.sh(`systemctl stop kubelet; mkdir -p /srv/pki; cp -L /var/lib/kubelet/pki/kubelet-client-current.pem /srv/pki; rm -r /var/lib/kubelet/pki
sed -i s,/var/lib/kubelet/pki,/srv/pki, /etc/kubernetes/kubelet.conf; systemctl start kubelet`)
	n.hostConfig("probation: 1s")
	n.sh("keelson adopt; cmp /srv/pki/kubelet-client-current.pem /var/lib/kubelet/pki/kubelet-client-current.pem")
	n.healthy()
	n.runs(n.Name, 2)

	undoWithCrashes(n)
}

//go:build linux && e2e && vm

package e2e_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

const (
	// etcdTag makes kubeadm use the flags of an etcd before 3.6, which is what distributions have.
	etcdTag = "3.5.0"
	// etcdProbes replaces paths that etcd 3.4 lacks.
	etcdProbes = `spec: {containers: [{name: etcd, livenessProbe: {httpGet: {path: /health}}, readinessProbe: {httpGet: {path: /health}},
  startupProbe: {initialDelaySeconds: 0, periodSeconds: 1, failureThreshold: 240, httpGet: {path: /health}}}]}`
	// quickRestart shortens the upgrade.
	quickRestart = `spec: {terminationGracePeriodSeconds: 1, containers: [{name: %s, startupProbe: {initialDelaySeconds: 0, periodSeconds: 1, failureThreshold: 240}}]}`
)

// newControlPlane runs `kubeadm init` for the previous release on a host of its own sandbox,
// whose registry also has the images of the current release. Without the phase kubelet-finalize,
// kubelet.conf keeps its embedded certificate, as on old clusters. The host is never a guest, because
// an emulated CPU is too slow for a control plane.
func newControlPlane(t *testing.T) *node {
	common, _ := shared()

	kubeadm, err := provision.Kubeadm(t.Context(), os.Stderr)
	require.NoError(t, err)

	box, err := sandbox.New(t.Context(), common.Binaries)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, box.Close()) })

	push := func(program, tag string) {
		image, err := sandbox.ProgramImage(t.Context(), program)
		require.NoError(t, err)
		_, err = box.Registry().Push(t.Context(), filepath.Base(program)+":"+tag, image)
		require.NoError(t, err)
	}
	push(common.Binaries.Etcd, etcdTag)

	for _, version := range []string{previousVersion(), currentVersion()} {
		programs, err := provision.ControlPlane(t.Context(), os.Stderr, version)
		require.NoError(t, err)

		for _, program := range programs {
			push(program, "v"+version)
		}
	}

	s := &site{Rig: &rig.Rig{Sandbox: box, Binaries: common.Binaries, Bin: common.Bin}, t: t, kubeadm: kubeadm}
	n := s.kubeadmHost(t, sandbox.HostOptions{Name: "master", NoGuest: true}, "/usr/lib/systemd/system")
	n.sh("mv /usr/local/bin/kubelet /kubelet-next; systemctl add-wants multi-user.target %s", rig.Unit)

	previous, err := os.ReadFile(kubeletBinary(t, previousVersion()))
	require.NoError(t, err)
	n.must(n.WriteFile("/usr/local/bin/kubelet", previous, 0o755))

	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := n.Run(context.WithoutCancel(t.Context()), "bash", "-c", "journalctl -u kubelet -o cat -n 10; tail -n 3 /var/log/pods/*/*/*.log")
			t.Logf("The end of the logs of kubelet.service and the pods:\n%s", logs)
		}
	})

	n.putFile("/patches/etcd.yaml", etcdProbes)

	for _, pod := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		n.putFile("/patches/"+pod+".yaml", fmt.Sprintf(quickRestart, pod))
	}

	n.putFile("/kubeadm.yaml", fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %s}
nodeRegistration: {criSocket: "unix:///run/containerd/containerd.sock"}
patches: {directory: /patches}
skipPhases: [preflight, addon, kubelet-finalize]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v%s
imageRepository: %s
encryptionAlgorithm: ECDSA-P256
etcd: {local: {imageTag: %s}}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failSwapOn: false
syncFrequency: 2s
%s
`, n.Address, previousVersion(), sandbox.RegistryName, etcdTag, roomyDisk))
	n.sh("kubeadm init --config /kubeadm.yaml; install -D /etc/kubernetes/admin.conf ~/.kube/config")
	n.sh("kubectl wait --for=condition=Ready --timeout=2m node/master")

	return n
}

func TestControlPlaneNode(t *testing.T) {
	t.Parallel()

	n := newControlPlane(t)
	n.hostConfig("probation: 1s")
	n.start()

	const kubeadmsFiles = "cd /etc/kubernetes; find *.conf pki manifests -type f | sort | xargs stat -c '%%n %%i %%y %%a'"

	controlPlane := func() (ids []string) {
		for _, pod := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
			n.runs(pod+"-master", 2)
			ids = append(ids, n.containers(pod+"-master"))
		}

		return ids
	}
	before, files := controlPlane(), n.sh(kubeadmsFiles)
	etcd := before[0]

	n.sh("grep -q client-certificate-data /etc/kubernetes/kubelet.conf")

	assert.Contains(t, n.sh("keelson adopt"), "Adopted the Node master")
	assert.NotContains(t, n.sh("cat /etc/keelson/patches/00-adopted.yaml"), "pod-infra-container-image")

	// A second CA in ca.crt would stop the controller manager from signing certificates.
	n.sh(`echo "{machine: {kubelet: {extraConfig: {maxPods: 120}}}, cluster: {ca: {crt: $(cat /etc/kubernetes/pki/{,front-proxy-}ca.crt | base64 -w0)}}}" > /more.yaml`)
	n.sh("keelson patch --name more -p /more.yaml")
	n.prints("kubectl get node master -o jsonpath={.status.capacity.pods}", "120")
	n.sh("keelson rollback")

	n.putFile("/none.yaml", "machine: {kubelet: {disableManifestsDirectory: true}}")
	assert.Contains(t, n.fails("keelson patch --drain --name none -p /none.yaml"), "kube-system/etcd-master")
	assert.Contains(t, n.fails("keelson reset --yes --force"), "this is a control plane node")
	assert.Equal(t, before, controlPlane())
	assert.Equal(t, files, n.sh(kubeadmsFiles))

	// The preflight checks would pull images that the registry lacks, and run a Job that needs a worker.
	const upgradeFlags = "--etcd-upgrade=false --patches=/patches --skip-phases=preflight,addon"

	kubelet := n.healthy()

	// This restarts three static pods in turn, which can take longer than waitTimeout. kubeadm has its own timeouts.
	out, err := n.Run(t.Context(), "bash", "-c", "kubeadm upgrade apply --yes "+upgradeFlags+" v"+currentVersion())
	require.NoError(t, err, out)
	assert.Contains(t, n.sh("kubectl get --raw /version"), currentVersion())
	assert.Equal(t, kubelet, n.healthy())

	// A package upgrade replaces the unit's binary, which would recreate the static pods.
	n.sh("mv /usr/local/bin/kubelet /kubelet-previous; cp /kubelet-next /usr/local/bin/kubelet")
	assert.Contains(t, n.fails("systemctl restart kubelet"), "masked")
	assert.Contains(t, n.fails("keelson adopt --undo"), "install kubelet "+previousVersion())
	n.sh("mv /kubelet-previous /usr/local/bin/kubelet")

	before, files = controlPlane(), n.sh(kubeadmsFiles)

	assert.Contains(t, n.sh("keelson adopt --undo"), "kubelet.service runs the Node master again")
	n.onlyKubeadmsKubeletRuns()
	assert.Equal(t, before, controlPlane())
	assert.Equal(t, files, n.sh(kubeadmsFiles))

	n.hostConfig("probation: 1s")
	n.sh("keelson adopt")
	assert.Equal(t, etcd, controlPlane()[0])

	// The last step of an upgrade recreates the static pods, and so restarts the API server during probation.
	n.sh("mv /kubelet-next /usr/local/bin/kubelet; keelson apply")
	n.prints("kubectl get node master -o jsonpath={.status.nodeInfo.kubeletVersion}", currentVersion())

	// The kubelet has to start before there is an API server.
	n.must(n.Reboot(n.ctx()))
	n.healthy()
	n.prints("kubectl get --raw /readyz", "ok")
	n.sh("kubeadm upgrade node " + upgradeFlags)

	assert.Contains(t, n.sh("keelson service stop; kubeadm reset --force; keelson reset --yes --force"), "The node is reset")
}

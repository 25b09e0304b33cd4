//go:build linux && e2e

package e2e_test

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

// site is a private cluster for one test. No node can join it until a tool has prepared it.
type site struct {
	*rig.Rig

	t testing.TB
	// admin is the administrator's host, with kubeadm and the kubeconfig.
	admin   *node
	kubeadm string
}

func newSite(t testing.TB, options sandbox.ClusterOptions) *site {
	common, _ := shared()

	kubeadm, err := provision.Kubeadm(t.Context(), os.Stderr)
	require.NoError(t, err)

	box, err := sandbox.New(t.Context(), common.Binaries)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, box.Close()) })

	options.Bare = true
	cluster, err := box.StartClusterWith(t.Context(), options)
	require.NoError(t, err)

	s := &site{Rig: &rig.Rig{Sandbox: box, Cluster: cluster, Binaries: common.Binaries, Bin: common.Bin}, t: t, kubeadm: kubeadm}
	s.admin = s.host(t, sandbox.HostOptions{Name: "admin", NoGuest: true, NoContainerd: true, NoKubelet: true, Programs: []string{kubeadm}})
	s.admin.sh("install -D %s ~/.kube/config", cluster.Kubeconfig)

	return s
}

// host boots a host with no config. The agent is not started.
func (s *site) host(t testing.TB, options sandbox.HostOptions) *node {
	created, err := s.NewNode(t.Context(), options)
	require.NoError(t, err)

	return s.own(t, created)
}

// own closes a host when the test ends, and prints its logs if the test failed.
func (s *site) own(t testing.TB, created *rig.Node) *node {
	n := &node{Node: created, rig: s.Rig, t: t}

	t.Cleanup(func() {
		if t.Failed() {
			ctx := context.WithoutCancel(t.Context())
			kubelet, _ := n.Run(ctx, "keelson", "logs", "--tail", "15")
			t.Logf("The log of %s's agent:\n%s\nThe end of its kubelet's:\n%s", n.Name, n.AgentLog(ctx), kubelet)
		}

		require.NoError(t, n.Close())
	})

	return n
}

func (n *node) putFile(path, text string) {
	n.t.Helper()
	n.must(n.WriteFile(path, []byte(text), 0o600))
}

// mirrorKubeletImage serves the default kubelet image from the sandbox's registry instead of ghcr.io.
func (n *node) mirrorKubeletImage() {
	pushImage(n, "siderolabs/kubelet", currentVersion())
	n.sh(`cd /etc/containerd/certs.d; mkdir ghcr.io; sed 's/^\[host\.\(.*\)\]$/server = \1/' %s/hosts.toml > ghcr.io/hosts.toml`, sandbox.RegistryName)
}

// roomyDisk turns off the eviction thresholds that depend on the test machine's free disk space.
const roomyDisk = "evictionHard: {memory.available: 100Mi, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%, imagefs.inodesFree: 0%}"

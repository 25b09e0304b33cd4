//go:build e2e && linux

package sandbox

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

func TestMain(m *testing.M) {
	Main()
	if os.Getenv(ownerVariable) != "" {
		_, _ = fmt.Fprintln(os.Stderr, ownSandbox(context.Background()))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func binaries(t *testing.T) provision.Binaries {
	t.Helper()
	require.NoError(t, Check())
	bins, err := provision.Ensure(t.Context(), t.Output())
	require.NoError(t, err)
	return bins
}

func newSandbox(t *testing.T, bins provision.Binaries) *Sandbox {
	t.Helper()
	defer timed(t, "New")()
	s, err := New(t.Context(), bins)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func startHost(t *testing.T, s *Sandbox, opts HostOptions) *Host {
	t.Helper()
	defer timed(t, fmt.Sprintf("StartHost with NoContainerd=%t", opts.NoContainerd))()
	h, err := s.StartHost(t.Context(), opts)
	require.NoError(t, err)
	return h
}

func startCluster(t *testing.T, s *Sandbox) *Cluster {
	t.Helper()
	defer timed(t, "StartCluster")()
	c, err := s.StartCluster(t.Context())
	require.NoError(t, err)
	return c
}

func timed(t *testing.T, what string) func() {
	start := time.Now()
	return func() { t.Logf("%s took %s", what, time.Since(start).Round(time.Millisecond)) }
}

func sh(t *testing.T, h *Host, script string) string {
	t.Helper()
	out, err := h.Run(t.Context(), "sh", "-ec", script)
	require.NoError(t, err)
	return strings.TrimSpace(out)
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 20*time.Millisecond)
}

func TestClusterAndHostLeaveNothingBehind(t *testing.T) {
	bins := binaries(t)
	before := observeMachine(t)
	s := newSandbox(t, bins)
	c, h := startCluster(t, s), startHost(t, s, HostOptions{Name: "node"})

	_, err := c.Core().Pods("default").Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "first"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: Image}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Equal(t, "pod/first", sh(t, h, "kubectl --kubeconfig "+c.Kubeconfig+" get pods -o name"))

	require.NoError(t, h.WriteFile("/etc/kubernetes/ca.crt", c.CA, 0o644))
	asToken := fmt.Sprintf("kubectl --server %s --certificate-authority /etc/kubernetes/ca.crt --token %s auth can-i", c.Endpoint, c.Token)
	assert.Equal(t, "yes", sh(t, h, asToken+" create certificatesigningrequests"))
	assert.Equal(t, "no", sh(t, h, asToken+" list secrets || true"))

	_, err = s.StartCluster(t.Context())
	require.ErrorContains(t, err, "has one")

	sh(t, h, "echo 0 > /proc/sys/kernel/panic_on_oops; touch /run/before-kubelet")
	startKubelet(t, h)
	assert.Equal(t, "1", sh(t, h, "cat /proc/sys/kernel/panic_on_oops"), "the kubelet sets this")
	assert.Equal(t, "/proc/sys/kernel/panic_on_oops", sh(t, h, "find /proc/sys/vm /proc/sys/kernel -type f -size +0 -newer /run/before-kubelet"),
		"the other masks already have the kubelet's values")
	assert.Equal(t, before, observeMachine(t), "while the sandbox runs")

	traces := traceSandbox(t, os.Getpid(), s.Dir())
	closed := timed(t, "Close")
	require.NoError(t, s.Close())
	closed()
	assert.Empty(t, traces.left())
	assert.Equal(t, before, observeMachine(t))
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, heldNetworkNamespaces()) })

	require.NoError(t, s.Close())
	_, err = s.StartHost(t.Context(), HostOptions{Name: "late"})
	require.ErrorIs(t, err, errClosed)
}

// startKubelet runs a pod with a standalone kubelet. That creates every kind
// of cgroup, mount and namespace that a node has.
func startKubelet(t *testing.T, h *Host) {
	t.Helper()
	require.NoError(t, h.WriteFile("/etc/pods/pod.json", []byte(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"},
		"spec": {"containers": [{"name": "main", "image": "`+Image+`", "command": ["sh", "-c", "echo running; sleep 600"]}]}}`), 0o644))
	sh(t, h, "systemd-run --unit kubelet kubelet --pod-manifest-path /etc/pods --fail-swap-on=false --eviction-hard 'memory.available<1Mi'")
	eventually(t, func(c *assert.CollectT) {
		log, err := h.Run(t.Context(), "sh", "-c", "cat /var/log/pods/*/main/0.log || journalctl -u kubelet -n 5")
		assert.NoError(c, err)
		assert.Contains(c, log, "stdout F running")
	})
}

func TestFailedStartsIncludeTheLog(t *testing.T) {
	bins := binaries(t)
	broken := t.TempDir() + "/broken"
	require.NoError(t, writeFile(broken, []byte("#!/bin/sh\necho last words >&2\nexit 1\n"), 0o755))
	bins.APIServer, bins.Containerd = broken, broken
	s := newSandbox(t, bins)

	_, err := s.StartCluster(t.Context())
	require.ErrorContains(t, err, "kube-apiserver exited")
	require.ErrorContains(t, err, "last words")

	_, err = s.StartHost(t.Context(), HostOptions{Name: "node"})
	require.ErrorContains(t, err, "last words")

	_, err = s.StartHost(t.Context(), HostOptions{Name: "node", Dirs: []string{broken + ".missing"}})
	require.ErrorContains(t, err, "lowerdir="+broken+".missing")

	_, err = s.StartHost(t.Context(), HostOptions{Name: "../node"})
	require.ErrorContains(t, err, "a name must have")
	assert.Len(t, descendants(os.Getpid()), 1, "only the janitor runs")
}

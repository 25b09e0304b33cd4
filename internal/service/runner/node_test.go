//go:build e2e && linux

package runner_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/runtime"
)

// The odd characters test the quoting of the log's path.
const stateDir = "/var/lib/it's a $state"

const baseConfig = `version: v1alpha1
cluster: %s
machine:
  kubelet:
    extraArgs: {node-ip: %s}
    extraConfig:
      evictionHard: {memory.available: 1Mi}
    extraMounts:
      - {source: /srv/volumes, destination: /srv/volumes, type: bind, options: [bind, rshared, rw]}
      - {source: /srv/volumes/disk, destination: /srv/volumes/disk, type: bind, options: [bind, rshared, rw]}
      - {source: /var/lib/kubelet/plugins, destination: /var/lib/kubelet/plugins, type: bind, options: [rbind, rshared]}
`

// node is the sandbox host that the test runs in.
type node struct {
	kind

	name, base string
	backend    runner.Backend
	pods       corev1client.PodInterface
	pin        config.Pin
}

func newNode(t *testing.T, k kind) *node {
	first, err := os.ReadFile("/proc/1/environ")
	require.NoError(t, err)
	require.Contains(t, string(first), "container=keelson-sandbox", "a kubelet must not be started outside a sandbox")

	rest, err := clientcmd.BuildConfigFromFlags("", os.Getenv(kubeconfigVariable))
	require.NoError(t, err)

	rest.QPS = -1
	name := sh(t, "cat /etc/hostname")

	sh(t, `mkdir -p /srv/volumes/disk "$0/logs"; mount -t tmpfs disk /srv/volumes/disk; mount -t tmpfs -o size=4m logs "$0/logs"`, stateDir)

	return &node{
		kind: k, name: name, backend: k.newBackend(stateDir), pods: corev1client.NewForConfigOrDie(rest).Pods("default"),
		base: fmt.Sprintf(baseConfig, os.Getenv(clusterVariable), strings.Fields(sh(t, "getent hosts "+name))[0]),
	}
}

func (n *node) config(t *testing.T, patches ...string) *machineconfig.Config {
	var layers []machineconfig.Layer
	for _, patch := range append([]string{n.patch(n.source)}, patches...) {
		layers = append(layers, machineconfig.Layer{Name: "patch", Data: []byte(patch)})
	}

	c, problems := machineconfig.Load(machineconfig.Layer{Name: "base", Data: []byte(n.base)}, layers...)
	for _, problem := range problems {
		require.NotEqual(t, machineconfig.SeverityError, problem.Severity, "%v", problem)
	}

	return c
}

func (n *node) tryPin(t *testing.T, current config.Pin, patches ...string) (config.Pin, error) {
	return n.backend.Pin(t.Context(), n.config(t, patches...), current, func(string) {})
}

// plan does not validate the spec, so that the kubelet does.
func (n *node) plan(t *testing.T, patches ...string) plan.Plan {
	info, _ := cri.Inspect(t.Context(), "unix:///run/containerd/containerd.sock")

	return plan.Make(n.config(t, patches...), plan.Facts{
		Hostname: host.HostnameSpec{Hostname: n.name}, Environment: plan.Environment{CgroupDriver: info.CgroupDriver}, Kubelet: n.pin,
	})
}

func (n *node) launch(t *testing.T, patches ...string) *launch.Launch {
	l, err := launch.New(n.plan(t, patches...).Spec, plan.KubeletSecrets(n.config(t)), nil)
	require.NoError(t, err)

	_, err = files.Tree{}.SetSysctls(l)
	require.NoError(t, err)

	_, err = files.Tree{}.Prepare(l, "", time.Now())
	require.NoError(t, err)

	return l
}

// start cancels its context when it returns, which must not affect the kubelet.
func (n *node) start(t *testing.T, l *launch.Launch) runner.Kubelet {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	require.NoError(t, prepared(t, n.backend, l))

	kubelet, err := n.backend.Start(ctx, l)
	require.NoError(t, err)

	return kubelet
}

// up starts a kubelet, and returns once its log shows that its sync loop runs.
func (n *node) up(t *testing.T, patches ...string) runner.Kubelet {
	offset := kubeletlog.In(stateDir).Size()
	kubelet := n.start(t, n.launch(t, patches...))

	eventually(t, func(c *assert.CollectT) { assert.Contains(c, logFrom(offset), "Starting kubelet main sync loop") })

	return kubelet
}

func end(t *testing.T, kubelet runner.Kubelet, signal syscall.Signal) runner.Exit {
	require.NoError(t, kubelet.Signal(signal))

	return wait(t, kubelet)
}

func wait(t *testing.T, kubelet runner.Kubelet) runner.Exit {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	exit, err := kubelet.Wait(ctx)
	require.NoError(t, err)

	return exit
}

// runPod returns once a pod has read its name from a projected volume, which is a tmpfs that the kubelet mounts.
func (n *node) runPod(t *testing.T, name string, more ...corev1.Volume) *corev1.Pod {
	name = n.name + "-" + name
	ownName := corev1.DownwardAPIVolumeFile{Path: "name", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}
	mounts := xslices.Map(more, func(v corev1.Volume) corev1.VolumeMount {
		return corev1.VolumeMount{Name: v.Name, MountPath: "/" + v.Name}
	})

	pod, err := n.pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			NodeName: n.name, TerminationGracePeriodSeconds: new(int64(1)),
			Containers: []corev1.Container{{
				Name: "main", Image: sandbox.Image, VolumeMounts: append(mounts, corev1.VolumeMount{Name: "own", MountPath: "/own"}),
				Command: []string{"sh", "-c", `echo "read $(cat /own/name)"; sleep 600`},
			}},
			Volumes: append(more, corev1.Volume{Name: "own", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
				Sources: []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{ownName}}}},
			}}}),
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	eventually(t, func(c *assert.CollectT) {
		output, _ := os.ReadFile(filepath.Join("/var/log/pods", "default_"+name+"_"+string(pod.UID), "main/0.log"))
		assert.Contains(c, string(output), "read "+name)
	})

	return pod
}

func logFrom(offset int64) string {
	text, _ := os.ReadFile(string(kubeletlog.In(stateDir)))

	return string(text[offset:])
}

func sh(t *testing.T, script string, args ...string) string {
	t.Helper()

	out, err := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s: %s", script, out)

	return strings.TrimSpace(string(out))
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 50*time.Millisecond)
}

func requireWaiting(t *testing.T, err error, words ...string) {
	t.Helper()
	require.Equal(t, runtime.ControllerWaiting, engine.StatusOf(err).State, "%v", err)

	for _, word := range words {
		require.ErrorContains(t, err, word)
	}
}

// prepared calls Prepare until the background pull has finished, and returns the result.
func prepared(t *testing.T, backend runner.Backend, l *launch.Launch) (err error) {
	eventually(t, func(c *assert.CollectT) {
		err = backend.Prepare(t.Context(), l)
		assert.NotContains(c, fmt.Sprint(err), "pulled again")
	})

	return err
}

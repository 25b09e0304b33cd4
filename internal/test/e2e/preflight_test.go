//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

func manyAnnotations(count int) string {
	text := "machine:\n  nodeAnnotations:\n"
	for i := range count {
		text += fmt.Sprintf("    example.com/a%03d: %s\n", i, strings.Repeat("x", 1024))
	}

	return text
}

// refuses checks that a patch is refused, with its file and line.
func (n *node) refuses(patch, flags, says string) {
	n.t.Helper()
	n.must(n.WriteFile("/root/patch.yaml", []byte(patch), 0o600))

	out := n.fails("keelson patch --name harm -p @/root/patch.yaml " + flags)
	assert.Regexp(n.t, `(?s)Refused, and nothing has changed.*harm\.yaml:\d+:\d+: [^\n]*`+regexp.QuoteMeta(says), out)
}

func (n *node) podLog(pod string) error {
	_, err := n.rig.Cluster.Core().Pods("default").GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(n.ctx())

	return err
}

func TestPreflightRefusesWhatAHealthyKubeletWouldHide(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "harm"})

	t.Log("A first config waits while the kubelet would delete other data, and may have the other faults")
	n.sh("mkdir -p /srv/logs /srv/data/pods/charts; echo keep | tee /srv/logs/planted /var/log/planted /srv/data/pods/charts/planted; ln -s /var/log /srv/link")
	n.patch("00-first", "extraConfig: {podLogsDir: /srv/logs, nodeStatusUpdateFrequency: 6m}")
	n.write("patches/00-annotations.yaml", manyAnnotations(300))
	n.start()
	n.prints("keelson status", `is not a pod's logs, and it holds "planted"`)
	assert.Empty(t, n.kubelets())
	n.sh("mv /srv/logs/planted /srv/planted")
	n.ready(n.Name)
	n.healthy()
	n.runPod()

	t.Log("That node accepts unrelated changes, and gets its labels")
	n.prints("keelson status", "so the largest are skipped")
	n.sh("keelson patch --name label -p %s", quoted("machine: {nodeLabels: {example.com/later: 'yes'}}"))
	n.labelled("example.com/later=yes")
	n.sh("rm /etc/keelson/patches/00-annotations.yaml")
	n.patch("00-first", "extraConfig: {podLogsDir: /srv/logs}")

	pid, containers := n.apply(), n.containers(n.Name)

	t.Log("--force overrides none of these")

	for patch, says := range map[string]string{
		underKubelet("extraConfig: {podLogsDir: /var/log}"):                "deletes everything in /var/log that is not a pod's logs",
		underKubelet("extraConfig: {podLogsDir: /srv/link}"):               "deletes everything in /srv/link that is not a pod's logs",
		underKubelet("extraConfig: {podLogsDir: /var/lib/kubelet/pods/x}"): "overlaps /var/lib/kubelet/pods",
		underKubelet("extraArgs: {root-dir: /srv/data}"):                   `it holds "charts"`,
		underHost("resolvConf: /etc"):                                      "/etc is not a regular file",
		manyAnnotations(300):                                               "of the 256 KiB that a Node can have",
	} {
		n.refuses(patch, "--force", says)
	}

	t.Log("These are refused without it")

	for patch, says := range map[string]string{
		underKubelet("extraConfig: {podPidsLimit: 1}"):                                      "too few processes",
		underKubelet("extraConfig: {runtimeRequestTimeout: 100ms}"):                         "too short for the container runtime",
		underKubelet("extraConfig: {nodeLeaseDurationSeconds: 3600}"):                       "renews its Lease only every 15m0s",
		underKubelet("extraConfig: {nodeStatusUpdateFrequency: -1s}"):                       "almost without pause",
		underKubelet("extraConfig: {fileCheckFrequency: 1ms}"):                              "wastes CPU time",
		underKubelet("extraArgs: {node-ip: " + n.PodCIDR.Addr().Next().String() + "}"):      "on cni0, which belongs to the pod network",
		"cluster: {network: {podSubnets: [" + n.Address.String() + "/32]}}":                 "covers the node's address",
		"machine: {pods: [{metadata: {name: broken}, spec: {containers: [{name: main}]}}]}": "the container has no image",
	} {
		n.refuses(patch, "", says)
	}

	assert.Equal(t, pid, n.healthy())

	t.Log("The lowest accepted limits leave a working node, and the logs can move away and back")
	n.sh("%s", patching("limits", "extraConfig: {podPidsLimit: 16, runtimeRequestTimeout: 10s, podLogsDir: /srv/other}"))

	_, err := n.rig.RunPod(n.ctx(), rig.NewPod(n.Name+"-limited", n.Name))
	require.NoError(t, err)
	require.NotEmpty(t, n.sh("ls /srv/logs"))
	n.sh("%s --force", patching("limits", "extraConfig: {nodeStatusUpdateFrequency: 6m}"))
	n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool {
		return c.PodLogsDir == "/srv/logs" && c.NodeStatusUpdateFrequency.Minutes() == 6
	})

	assert.Equal(t, containers, n.containers(n.Name))
	assert.Equal(t, "keep\nkeep", n.sh("cat /var/log/planted /srv/data/pods/charts/planted"))
	assert.NoError(t, n.podLog(n.Name))

	t.Log("A deliberate switch-off is kept, and its loss is stated for as long as it holds")

	const loss = "kubectl logs, exec"

	for _, settings := range []string{"extraConfig: {enableDebuggingHandlers: false}", "extraArgs: {enable-server: false}"} {
		assert.Contains(t, n.sh("%s 2>&1", patching("off", settings)), loss)
		assert.Error(t, n.podLog(n.Name), settings)
		n.sh("systemctl restart %s", rig.Unit)
		n.healthy()
		n.prints("keelson status", loss)
	}

	n.sh("keelson patch --name off --delete")
	n.until(func() error { return n.podLog(n.Name) })
	assert.NotContains(t, n.sh("keelson status"), loss)
}

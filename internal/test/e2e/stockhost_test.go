//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// documents joins YAML documents into one patch.
func documents(texts ...string) string { return strings.Join(texts, "\n---\n") + "\n" }

func underMachine(settings string) string { return "machine: {" + settings + "}" }

// fragment is a part of containerd's config with settings for one of its CRI plugins, "runtime" or "images".
func fragment(name, plugin, settings string) string {
	return fmt.Sprintf("{apiVersion: v1alpha1, kind: CRICustomizationConfig, name: %s, content: %q}", name,
		fmt.Sprintf("[plugins.'io.containerd.cri.v1.%s']\n%s\n", plugin, settings))
}

// sandboxHostSettings are what containerd needs to run pods in a host that is not a guest.
const sandboxHostSettings = "restrict_oom_score_adj = true\ndisable_apparmor = true"

// stockNode is a host that nobody has prepared, in a cluster whose images come only from a mirror.
type stockNode struct {
	*node

	mirror   *sandbox.Mirror
	joinLine string
}

func newStockNode(t *testing.T) *stockNode {
	s := newSite(t, sandbox.ClusterOptions{})
	s.admin.sh("keelson cluster prepare")

	mirror, err := s.StartMirror(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, mirror.Close()) })

	return &stockNode{s.host(t, sandbox.HostOptions{Name: "stock", Stock: true}), mirror, s.admin.sh("keelson cluster token")}
}

func (n *stockNode) mirrorPassword(password string) string {
	return fmt.Sprintf("{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: %q, username: %s, password: %s}", n.mirror.Host, n.mirror.Username, password)
}

// joinPrepared joins with one command, whose patch has the mirror and any further documents.
func (n *stockNode) joinPrepared(more ...string) string {
	patch := []string{
		underKubelet("extraConfig: {" + roomyDisk + "}"),
		underHost("probation: 1s, resolvConf: /etc/resolv.conf"),
		n.mirrorPassword(n.mirror.Password),
		fmt.Sprintf("{apiVersion: v1alpha1, kind: RegistryTLSConfig, name: %q, ca: %q}", n.mirror.Host, n.mirror.CA),
	}

	for _, registry := range []string{"docker.io", "registry.k8s.io"} {
		patch = append(patch, fmt.Sprintf("{apiVersion: v1alpha1, kind: RegistryMirrorConfig, name: %s, endpoints: [{url: 'https://%s'}]}", registry, n.mirror.Host))
	}

	if !n.IsGuest() {
		patch = append(patch, fragment("sandbox", "runtime", sandboxHostSettings))
	}

	n.putFile("/root/mirror.yaml", documents(append(patch, more...)...))

	return n.sh("%s --prepare-host -p /root/mirror.yaml --wait ready 2>&1", n.joinLine)
}

// runPulledPod runs a pod with an image of the same name from Docker Hub, which only the mirror can provide.
func (n *stockNode) runPulledPod(name string) {
	n.t.Helper()

	pod := rig.NewPod(name, n.Name)
	pod.Spec.Containers[0].Image, pod.Spec.Containers[0].ImagePullPolicy = name+":1", corev1.PullAlways

	pod, err := n.rig.RunPod(n.ctx(), pod)
	n.must(err)
	assert.NotEmpty(n.t, pod.Status.PodIP)
	assert.Subset(n.t, n.mirror.Pulled(), []string{"docker.io/library/" + name, "registry.k8s.io/pause"})
}

// hostState has a line for each entry of /etc, each file's content and each sysctl. It leaves out the config
// directory, the kubelet's own files, the settings of pods' links, and the sysctls that the kernel itself changes.
func (n *node) hostState() []string {
	n.t.Helper()

	// Outside net, the sysctls of any other host are the machine's, or masked.
	tunables := "net"
	if n.IsGuest() {
		tunables = "--all"
	}

	return strings.Split(n.sh(`etc() { find /etc -path /etc/keelson -prune -o -path /etc/kubernetes -prune -o "$@"; }
etc -printf '%%p %%M %%U:%%G %%l\n'; etc -type f -exec sha256sum {} +
sysctl %s 2> /dev/null | grep -vE '\.(cni0|veth\w+)\.|^kernel\.(random\.|ns_last_pid|pty\.nr|perf_event_max_sample_rate)|^fs\.(\w+-(nr|state) |quota\.)|conntrack_count|^vm\.user_reserve'`, tunables), "\n")
}

// hostChanges returns the lines of hostState that have gone, after "-", and those that are new, after "+".
func (n *node) hostChanges(before []string) (changes []string) {
	n.t.Helper()

	now := n.hostState()

	for sign, pair := range map[string][2][]string{"-": {before, now}, "+": {now, before}} {
		for _, line := range pair[0] {
			if !slices.Contains(pair[1], line) {
				changes = append(changes, sign+line)
			}
		}
	}

	slices.Sort(changes)

	return changes
}

func (n *node) sysctl(name string) string { return n.sh("sysctl -n %s", name) }

func (n *node) containerdPID() string {
	return n.sh("systemctl show --value --property MainPID containerd")
}

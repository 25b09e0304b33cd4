//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// post creates an object, given as YAML, in the default namespace.
func (n *node) post(groupVersion, resource, format string, args ...any) {
	n.t.Helper()
	n.must(n.rig.Cluster.Core().RESTClient().Post().AbsPath("/apis", groupVersion, "namespaces/default", resource).
		SetHeader("Content-Type", "application/yaml").Body(fmt.Appendf(nil, format, args...)).Do(n.ctx()).Error())
}

// appPod returns a labelled pod with a short grace period.
func (n *node) appPod(name, app string) *corev1.Pod {
	pod := rig.NewPod(n.Name+"-"+name, n.Name)
	pod.Labels, pod.Spec.TerminationGracePeriodSeconds = map[string]string{"app": app}, new(int64(1))

	return pod
}

func (n *node) schedulable() {
	n.t.Helper()
	n.until(func() error {
		if object := n.object(); object.Spec.Unschedulable || object.Annotations["keelson.dev/cordoned-for"] != "" {
			return fmt.Errorf("the Node has %+v and %v", object.Spec, object.Annotations)
		}

		return nil
	})
}

func TestPodsAndDrains(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "drain"})
	n.write("patches/pods.yaml", "machine: {pods: ["+staticPod("static")+"]}")
	n.join()

	t.Log("The Node and its pods can be read and watched on the node")
	n.prints("keelson get node -o jsonpath='{.spec.ready} {.spec.stale} {.spec.allocatable.pods} {.spec.addresses[0].address} {.spec.serverVersion}'",
		"true false 110 "+n.Address.String()+" "+currentMinor()+".")
	n.sh("systemd-run --unit=watch --property=StandardOutput=file:/run/watched /usr/local/bin/keelson get pods -w -l app=%s", n.Name)
	n.post("apps/v1", "daemonsets", `{metadata: {name: %[1]s-daemon}, spec: {selector: {matchLabels: {daemon: %[1]s}}, template: {metadata: {labels: {daemon: %[1]s}},
  spec: {nodeName: %[1]s, containers: [{name: main, image: %q, imagePullPolicy: Never}]}}}}`, n.Name, sandbox.Image)

	for name, app := range map[string]string{"guarded": n.Name, "plain": "other"} {
		_, err := n.rig.RunPod(n.ctx(), n.appPod(name, app))
		require.NoError(t, err)
	}

	n.prints("keelson get pods | grep -c 'Running *true'", "4")
	n.prints("grep Running /run/watched", "default/"+n.Name+"-guarded")
	assert.NotContains(t, n.sh("cat /run/watched"), "plain")

	t.Log("A disruption budget blocks a drain, and the error names it")
	n.post("policy/v1", "poddisruptionbudgets", `{metadata: {name: %[1]s-budget}, spec: {minAvailable: 1, selector: {matchLabels: {app: %[1]s}}}}`, n.Name)
	n.until(func() error {
		if out := n.fails("keelson drain --timeout 1s"); !strings.Contains(out, "-guarded: The disruption budget "+n.Name+"-budget needs 1 healthy pods") {
			return fmt.Errorf("the drain printed %s", out)
		}

		return nil
	})
	assert.True(t, n.object().Spec.Unschedulable)
	n.runs(n.Name+"-guarded", 2)
	n.announced("Warning DrainFailed")

	t.Log("A blocked drain continues when the budget allows, and skips the DaemonSet's pod and the static one")
	n.sh("systemd-run --unit=drain --property=StandardOutput=file:/run/out --property=StandardError=file:/run/err /usr/local/bin/keelson drain")
	n.prints("cat /run/err", "-guarded cannot be evicted yet: The disruption budget")
	n.must(n.rig.Cluster.Core().RESTClient().Delete().AbsPath("/apis/policy/v1/namespaces/default/poddisruptionbudgets", n.Name+"-budget").Do(n.ctx()).Error())
	n.prints("cat /run/out", "Drained.")

	left, err := n.rig.Cluster.Core().Pods("").List(n.ctx(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name})
	require.NoError(t, err)
	require.Len(t, left.Items, 2)
	assert.Regexp(t, `^\S+-daemon-\w+ static-`, left.Items[0].Name+" "+left.Items[1].Name)
	assert.NotRegexp(t, `(daemon-|static-)\S+/eviction`, strings.Join(n.requests(), "\n"))
	assert.Empty(t, n.containers(n.Name+"-guarded"))

	t.Log("The cordon survives a restart of the agent, until the operator uncordons the node")
	n.sh("systemctl restart %s", rig.Unit)
	n.prints("keelson get controllers k8s.NodeController", "ready")
	assert.True(t, n.object().Spec.Unschedulable)
	n.sh("keelson uncordon")
	assert.False(t, n.object().Spec.Unschedulable)

	t.Log("The agent does not remove someone else's cordon, even after a drain")
	n.administer(`{"spec": {"unschedulable": true}}`)
	n.sh("keelson drain")
	assert.Contains(t, n.fails("keelson uncordon"), "kubectl uncordon "+n.Name)
	n.administer(`{"spec": {"unschedulable": null}}`)

	t.Log("It also leaves a cordon that replaced its own while it was stopped")
	n.sh("keelson drain; systemctl stop %s", rig.Unit)
	n.administer(`{"spec": {"unschedulable": null}}`)
	n.administer(`{"spec": {"unschedulable": true}}`)
	n.start()
	n.healthy()
	assert.Contains(t, n.fails("keelson uncordon"), "someone else has cordoned")
	n.administer(`{"spec": {"unschedulable": null}}`)
	n.schedulable()

	t.Log("A change's cordon that a crash left behind is removed")
	n.sh("keelson drain; systemctl stop %s", rig.Unit)
	n.administer(`{"metadata": {"annotations": {"keelson.dev/cordoned-for": "change"}}}`)
	n.start()
	n.schedulable()
}

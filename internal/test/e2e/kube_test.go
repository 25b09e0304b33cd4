//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// object is the Node, as an administrator sees it.
func (n *node) object() *corev1.Node {
	n.t.Helper()

	object, err := n.rig.Cluster.Core().Nodes().Get(n.ctx(), n.Name, metav1.GetOptions{})
	n.must(err)

	return object
}

// administer applies a JSON merge patch to the Node, as an administrator.
func (n *node) administer(patch string) {
	n.t.Helper()

	_, err := n.rig.Cluster.Core().Nodes().Patch(n.ctx(), n.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	n.must(err)
}

// labelled waits until the Node's labels match a selector.
func (n *node) labelled(selector string) {
	n.t.Helper()

	parsed, err := labels.Parse(selector)
	n.must(err)
	n.until(func() error {
		if got := n.object().Labels; !parsed.Matches(labels.Set(got)) {
			return fmt.Errorf("the labels %v do not match %s", got, selector)
		}

		return nil
	})
}

// announced waits for an Event from the agent about the Node, formatted as "Type Reason: message".
func (n *node) announced(want string) {
	n.t.Helper()
	n.until(func() error {
		list, err := n.rig.Cluster.Core().Events("default").List(n.ctx(), metav1.ListOptions{FieldSelector: "source=keelson,involvedObject.kind=Node,involvedObject.uid=" + n.Name})
		if err != nil {
			return err
		}

		var all string
		for _, e := range list.Items {
			all += e.Type + " " + e.Reason + ": " + e.Message + "\n"
		}

		if !strings.Contains(all, want) {
			return fmt.Errorf("the Events are\n%swithout %q", all, want)
		}

		return nil
	})
}

// requests lists the agent's requests to the API server.
func (n *node) requests() []string {
	n.t.Helper()

	requests, err := n.rig.Cluster.Requests(n.Name, "keelson")
	n.must(err)

	return requests
}

func (n *node) nodeWrites() int {
	return len(slices.DeleteFunc(n.requests(), func(request string) bool { return request != "patch /api/v1/nodes/"+n.Name }))
}

func TestTheNodesLabels(t *testing.T) {
	t.Parallel()

	daemon := filepath.Join(t.TempDir(), "keelsond")
	require.NoError(t, rig.Build(t.Context(), "../../../examples/controller", daemon, "./cmd/exampled"))

	n := newNode(t, sandbox.HostOptions{Name: "labels", Programs: []string{daemon}})

	t.Log("A Node registers with its labels and taints, and forbidden labels do not block the others")

	registrations, err := n.rig.Cluster.Core().Nodes().Watch(n.ctx(), metav1.ListOptions{FieldSelector: "metadata.name=" + n.Name, ResourceVersion: "0"})
	require.NoError(t, err)

	n.write("patches/node.yaml", `machine:
  nodeLabels: {example.com/rack: a, example.com/old: "", node-role.kubernetes.io/storage: "", app.kubernetes.io/part-of: shop}
  nodeAnnotations: {example.com/note: "one: two"}
  nodeTaints: {example.com/pool: "batch:NoSchedule"}
  kubelet: {extraArgs: {node-labels: flag=1}}`)

	pid := n.join()
	registered, ok := (<-registrations.ResultChan()).Object.(*corev1.Node)
	registrations.Stop()
	require.True(t, ok)
	assert.Subset(t, registered.Labels, map[string]string{"example.com/rack": "a", "example.com/old": "", "flag": "1"})
	assert.Contains(t, registered.Spec.Taints, corev1.Taint{Key: "example.com/pool", Value: "batch", Effect: "NoSchedule"})

	status := n.sh("keelson status")
	assert.Contains(t, status, "kubectl label node "+n.Name+" node-role.kubernetes.io/storage=")
	assert.Contains(t, status, "kubectl label node "+n.Name+" app.kubernetes.io/part-of=shop")
	assert.NotContains(t, status, "kubectl taint")

	t.Log("A hosted controller adds its own metadata")
	n.labelled("example.com/max-pods=unset,!node-role.kubernetes.io/storage")
	assert.Subset(t, n.object().Annotations, map[string]string{"example.com/note": "one: two", "example.com/max-pods-message": "the Node has no pod subnet"})

	t.Log("Labels are added, changed and removed live, and those set by others stay")
	n.administer(`{"metadata": {"labels": {"external": "yes"}, "annotations": {"external": "yes"}}}`)
	n.write("patches/node.yaml", `machine:
  nodeLabels: {example.com/rack: b, example.com/new: "1"}
  nodeTaints: {example.com/gpu: NoSchedule}
  kubelet: {extraArgs: {node-labels: flag=2}}`)
	assert.Equal(t, pid, n.apply())
	n.labelled("example.com/rack=b,example.com/new=1,!example.com/old,flag=2,external=yes,example.com/max-pods=unset")
	assert.Contains(t, n.object().Annotations, "external")
	assert.NotContains(t, n.object().Annotations, "example.com/note")

	t.Log("Taints need an administrator, and the advice ends once it is followed")
	n.prints("keelson status", "kubectl taint node "+n.Name+" example.com/gpu:NoSchedule --overwrite")
	n.prints("keelson status", "kubectl taint node "+n.Name+" example.com/pool=batch:NoSchedule-")
	n.administer(`{"spec": {"taints": [{"key": "example.com/gpu", "effect": "NoSchedule"}]}}`)
	n.prints("keelson status | grep -c 'kubectl taint'", "0")

	t.Log("A label that someone removes or changes is restored")
	n.administer(`{"metadata": {"labels": {"example.com/rack": null, "flag": "other"}}}`)
	n.labelled("example.com/rack=b,flag=2")

	t.Log("A paused node does not restore it")
	n.sh("keelson pause")
	n.prints("keelson get service kubelet -o jsonpath={.spec.paused}", "true")

	writes := n.nodeWrites()
	n.administer(`{"metadata": {"labels": {"example.com/rack": "by-hand"}}}`)
	n.prints("keelson get node -o yaml", "by-hand")
	assert.Contains(t, n.fails("keelson drain"), "keelson resume")
	assert.Equal(t, writes, n.nodeWrites())
	n.sh("keelson resume")
	n.labelled("example.com/rack=b")

	t.Log("A restarted agent has nothing to write")

	writes = n.nodeWrites()
	n.sh("systemctl restart %s", rig.Unit)
	assert.Equal(t, pid, n.healthy())
	n.prints("keelson get controllers k8s.NodeController", "ready")
	assert.Equal(t, writes, n.nodeWrites())

	t.Log("A deleted Node registers again by itself, with all its labels, before its pods are collected")
	n.administer(`{"spec": {"taints": null}}`)
	n.runPod()

	containers, deleted := n.containers(n.Name), time.Now()

	n.must(n.rig.Cluster.Core().Nodes().Delete(n.ctx(), n.Name, metav1.DeleteOptions{}))
	n.ready(n.Name)
	t.Logf("The Node was Ready again after %s", time.Since(deleted).Round(100*time.Millisecond))

	pid = n.replaced(pid)
	n.labelled("example.com/rack=b,example.com/max-pods=unset")
	n.reports("Healthy")
	assert.Equal(t, containers, n.containers(n.Name))
	assert.Equal(t, "false its Node was deleted", n.sh("keelson get service kubelet -o 'jsonpath={.spec.lastExit.failed} {.spec.lastExit.reason}'"))
	n.announced("Warning NodeDeleted: The Node was deleted")
	n.announced("Normal KubeletRestarted: The kubelet was restarted: its Node was deleted")

	t.Log("A Node that was cordoned and then deleted stays deleted, until an operator restarts the kubelet")
	n.administer(`{"spec": {"unschedulable": true}}`)
	n.must(n.rig.Cluster.Core().Nodes().Delete(n.ctx(), n.Name, metav1.DeleteOptions{}))
	n.firstLine("cordoned and then deleted; to bring it back, run `keelson service restart`")
	assert.Equal(t, []string{strconv.Itoa(pid)}, n.kubelets())
	n.sh("keelson service restart")
	n.ready(n.Name)

	t.Log("Events record changes, and restarts with their causes")
	n.announced("Normal ConfigApplied: revision 2")
	n.announced("Normal KubeletRestarted: The kubelet was restarted: an operator")

	for range 3 {
		pid = n.healthy()
		n.sh("kill -9 %d", pid)
		n.replaced(pid)
	}

	n.announced("Warning KubeletFailed: The kubelet failed, and will be restarted: signal 9")
	n.announced("Warning KubeletCrashLoop: The kubelet has failed 3 times in a row: signal 9")
}

//go:build linux && e2e

package e2e_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// runNewestPod returns once any pod that is created next will have a later creation time.
func (n *node) runNewestPod(suffix string, edit func(*corev1.PodSpec)) string {
	pod := rig.NewPod(n.Name+"-"+suffix, n.Name)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	edit(&pod.Spec)

	pod, err := n.rig.RunPod(n.ctx(), pod)
	n.must(err)
	n.prints("keelson get pods default/"+pod.Name, "Running")
	n.until(func() error {
		if time.Since(pod.CreationTimestamp.Time) < time.Second {
			return errors.New("the pod's second of creation has not passed")
		}

		return nil
	})

	return pod.Name
}

// endsWith waits until the kubelet has ended a pod, and the agent has seen that. It reads the Events
// too, because a preempted pod whose containers exit with 0 is Succeeded, with no reason.
func (n *node) endsWith(pod, reason string) {
	n.t.Helper()

	get := "keelson get pods default/" + pod + " -o jsonpath="
	n.prints(get+"{.spec.reason}; kubectl --kubeconfig "+n.rig.Cluster.Kubeconfig+" get events --field-selector involvedObject.name="+pod, reason)
	n.prints(get+"{.spec.phase} | grep -qE 'Failed|Succeeded' && echo ended", "ended")
}

// addingStaticPod is the command that adds a static pod with these fields in its container.
func addingStaticPod(name, container string) string {
	pod := strings.Replace(staticPod(name), "name: main,", "name: main, "+container, 1)

	return "keelson patch --name " + name + " -p " + quoted("machine: {pods: ["+pod+"]}")
}

func TestPreflightNamesThePodsThatTheKubeletFails(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "admit"})
	n.patch("slots", "extraConfig: {maxPods: 5}")
	n.join()

	requests := func(cpu string) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}
	}

	// The names sort the other way round than the ages.
	oldest := n.runNewestPod("e", func(s *corev1.PodSpec) {
		s.Containers[0].Resources, s.Containers[0].Ports = requests("100m"), []corev1.ContainerPort{{ContainerPort: 8080, HostPort: 8080}}
		s.HostNetwork = true
	})
	bestEffort := n.runNewestPod("d", func(*corev1.PodSpec) {})
	large := n.runNewestPod("c", func(s *corev1.PodSpec) { s.Containers[0].Resources = requests("600m") })
	podLevel := n.runNewestPod("b", func(s *corev1.PodSpec) { s.Resources = new(requests("100m")) })
	newest := n.runNewestPod("a", func(s *corev1.PodSpec) { s.Containers[0].Resources = requests("100m") })
	containers := n.containers(oldest)

	assert.Contains(t, n.fails(addingStaticPod("port", "ports: [{containerPort: 80, hostPort: 8080}],")), "host port 8080/TCP would be held by default/"+oldest)

	for _, c := range []struct{ command, says, pod, reason string }{
		{addingStaticPod("static", ""), "would preempt these pods", bestEffort, "Preempting"},
		{patching("gate", "extraConfig: {featureGates: {PodLevelResources: false}}"), "that use it", podLevel, "PodLevelResourcesNotSupported"},
		{
			patching("cpu", fmt.Sprintf("extraConfig: {systemReserved: {cpu: %s}}", n.sh("echo $(( $(keelson get node -o jsonpath={.spec.capacity.cpu}) * 1000 - 650 ))m"))),
			"would fail these pods", large, "OutOfcpu",
		},
		{patching("slots", "extraConfig: {maxPods: 2}"), "would fail these pods", newest, "OutOfpods"},
	} {
		t.Log(c.command)

		assert.Contains(t, n.fails(c.command), c.says+": default/"+c.pod+";")
		n.runs(c.pod, 2)
		n.sh("%s --force", c.command)

		// A new kubelet may admit the pods before it updates the Node's allocatable resources, and then only its next start fails them.
		if strings.HasPrefix(c.reason, "OutOf") {
			pid := n.healthy()
			n.sh("keelson service restart")
			n.replaced(pid)
		}

		n.endsWith(c.pod, c.reason)
	}

	assert.Equal(t, containers, n.containers(oldest))

	t.Log("Even a drain does not allow a node without room")
	assert.Contains(t, n.fails(patching("none", "extraArgs: {max-pods: 0}")+" --drain"), "leaves no pod slots")
}

func TestPreflightWithoutTheAPIServer(t *testing.T) {
	t.Parallel()

	n := newNodeIn(t, ownRig(t), sandbox.HostOptions{Name: "evict"})
	n.join()

	pod := n.runNewestPod("a", func(*corev1.PodSpec) {})
	containers := n.containers(pod)

	n.must(n.rig.Cluster.StopAPIServer())
	n.prints("keelson get node -o jsonpath={.spec.stale}", "true")

	threshold := func(value string) string {
		return patching("evict", "extraConfig: {evictionHard: {allocatableMemory.available: "+value+"}}")
	}

	out := n.fails(threshold("100Ti"))
	assert.Contains(t, out, "allocatableMemory.available is at")
	assert.Contains(t, out, "would evict pods from among default/"+pod)
	n.sh("%s --dry-run", threshold("10Mi"))
	assert.Equal(t, containers, n.containers(pod))

	t.Log("A standalone node knows the requests of its static pods from their manifests")
	n.sh("%s --force", patching("alone", "skipNodeRegistration: true"))

	most := "resources: {requests: {cpu: " + n.sh("echo $(( $(nproc) * 600 ))m") + "}},"
	n.sh("%s", addingStaticPod("first", most))
	n.runs("first-"+n.Name, 2)
	assert.Contains(t, n.fails(addingStaticPod("second", most)), "would fail these pods: default/second-"+n.Name+";")
}

//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// BenchmarkIdleRequests counts, in the API server's audit log, the agent's requests in 90 s on a node
// that has labels and a pod.
func BenchmarkIdleRequests(b *testing.B) {
	n := newNode(b, sandbox.HostOptions{Name: "idle"})
	n.write("patches/labels.yaml", "machine: {nodeLabels: {rack: a}, nodeAnnotations: {note: b}}")
	n.join()
	n.runPod()
	n.reports("Healthy")

	before := len(n.requests())

	for b.Loop() {
		time.Sleep(90 * time.Second)
	}

	idle := n.requests()[before:]
	b.Logf("until then: %q\nwhile idle: %q", n.requests()[:before], idle)
	b.ReportMetric(float64(before), "requests-to-join")
	b.ReportMetric(float64(len(idle)), "requests-while-idle")
}

// settledMemory is the agent's resident memory in MiB after it has been idle for a while, and its peak.
func (n *node) settledMemory() (now, peak float64) {
	time.Sleep(15 * time.Second)

	_, err := fmt.Sscan(n.sh("awk '/VmHWM|VmRSS/ {print $2 / 1024}' /proc/$(systemctl show --value -p MainPID %s)/status", rig.Unit), &peak, &now)
	n.must(err)

	return now, peak
}

// BenchmarkMemoryOfPods measures an agent's memory before and after 250 pods have arrived and each has changed
// once, and compares an agent that starts with them to one that starts with none. The kubelet is stopped,
// so the pods have no containers.
func BenchmarkMemoryOfPods(b *testing.B) {
	const count = 250

	for b.Loop() {
		n := newNode(b, sandbox.HostOptions{Name: "crowd"})
		n.join()
		time.Sleep(5 * time.Second) // the agent is not idle until its first revision has passed probation
		n.sh("keelson service stop")

		restart := func() (now, peak float64) {
			n.sh("systemctl restart %s", rig.Unit)
			n.prints("keelson get node -o jsonpath={.spec.stale}", "false")

			return n.settledMemory()
		}
		empty, emptyPeak := restart()

		for i := range count {
			n.addRunningPod(fmt.Sprint("web-", i))
		}

		arrived, arrivedPeak := n.settledMemory()

		// The cluster soon notices the stopped kubelet and marks each pod as not ready. That must not happen during the next measurement.
		n.prints("keelson get pods | grep -c 'Running *false'", strconv.Itoa(count))

		listed, listedPeak := restart()

		b.ReportMetric(empty, "empty-MiB")
		b.ReportMetric(arrived-empty, "arrived-MiB")
		b.ReportMetric(arrivedPeak-emptyPeak, "arrived-peak-MiB")
		b.ReportMetric(listed-empty, "listed-MiB")
		b.ReportMetric(listedPeak-emptyPeak, "listed-peak-MiB")
	}
}

// addRunningPod creates a pod like a Deployment's, and sets its status to running, as the kubelet would.
func (n *node) addRunningPod(name string) {
	pods, pod := n.rig.Cluster.Core().Pods("default"), n.appPod(name, "web")
	pod.Labels["pod-template-hash"], pod.Labels["app.kubernetes.io/instance"], pod.Labels["app.kubernetes.io/version"] = "7c5ddbdf54", "shop", "1.2.3"
	pod.Spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("1m"), "memory": resource.MustParse("8Mi")}

	for i := range 10 {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "a value of ordinary length"})
	}

	pod, err := pods.Create(n.ctx(), pod, metav1.CreateOptions{})
	n.must(err)

	pod.Status.Phase = corev1.PodRunning
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Image: sandbox.Image, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}}}

	for _, condition := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}

	_, err = pods.UpdateStatus(n.ctx(), pod, metav1.UpdateOptions{})
	n.must(err)
}

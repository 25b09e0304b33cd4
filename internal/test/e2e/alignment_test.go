//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-project/keelson/internal/test/sandbox"
)

func TestPreflightNamesThePodsThatCannotBeAligned(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "align"})

	// The pod takes one whole core, and all other CPUs are reserved.
	var cpus, threads int

	_, err := fmt.Sscan(n.sh("getconf _NPROCESSORS_ONLN; lscpu -p=core | grep -cx 0"), &cpus, &threads)
	n.must(err)

	const needsCores = "the static CPU policy needs two cores"
	if cpus == threads && os.Getenv("CI") == "" {
		t.Skip(needsCores)
	}

	require.Greater(t, cpus, threads, needsCores)

	n.hostConfig("probation: 1s")
	n.patch("cpus", fmt.Sprintf("extraConfig: {cpuManagerPolicy: static, systemReserved: {cpu: %dm}}", (cpus-threads)*1000-500))
	n.join()

	pinnedPod := func(name string) string {
		return n.runNewestPod(name, func(s *corev1.PodSpec) {
			s.Containers[0].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse(fmt.Sprint(threads)), "memory": resource.MustParse("32Mi")}
		})
	}

	for i, c := range []struct{ command, says string }{
		{patching("cores", "extraArgs: {cpu-manager-policy-options: full-pcpus-only=true}"), "whether it can align these pods cannot be checked"},
		{patching("unrelated", "extraConfig: {kubeAPIQPS: 9}"), "more CPUs than are still free, as these may"},
	} {
		t.Log(c.command)

		pod := pinnedPod(fmt.Sprint(i))
		assert.Contains(t, n.fails(c.command), c.says+": default/"+pod+";")
		n.runs(pod, 2)

		n.sh("%s --force", c.command)
		n.endsWith(pod, "SMTAlignmentError")
		n.sh("kubectl --kubeconfig %s delete pod %s", n.rig.Cluster.Kubeconfig, pod)
	}
}

//go:build linux && sweep

package sweep_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
)

// nodeKind is a state in which a working node might be taken for a broken one.
type nodeKind struct {
	name                                string
	full, standalone, noCNI, shortOfCPU bool
}

// tally counts the harmless changes on one node.
type tally struct {
	restarts, staticPods, applied int
	// times has the time of `keelson patch` for each change that restarted the kubelet.
	times []time.Duration
}

// TestFalseAlarms is described in docs/sandbox.md.
func TestFalseAlarms(t *testing.T) {
	r := startRig(t)
	kinds := []nodeKind{
		{name: "idle"},
		{name: "at-max-pods", full: true},
		{name: "standalone", standalone: true},
		{name: "without-cni", noCNI: true},
		{name: "short-of-cpu", shortOfCPU: true},
	}
	tallies := make([]tally, len(kinds))

	t.Cleanup(func() { fmt.Print(tallyTable(kinds, tallies)) })

	for i, kind := range kinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()

			n := &quietNode{host: startKind(t, r, kind), t: t, kind: kind, tally: &tallies[i]}

			for _, c := range harmlessChanges(rand.New(rand.NewPCG(*seedFlag, uint64(i)))) {
				n.changeKubelet(c)
			}

			if !kind.full {
				n.changeStaticPod()
			}
		})
	}
}

// startKind returns a host of that kind, whose resident pods run.
func startKind(t *testing.T, r *rig.Rig, kind nodeKind) *host {
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	defer cancel()

	h, err := bootHost(ctx, r, kind.name)
	require.NoError(t, err)

	switch {
	case kind.full:
		require.NoError(t, h.WriteConfig("patches/kind.yaml", change{field("maxPods", len(h.residents))}.patch()))
	case kind.standalone:
		require.NoError(t, h.WriteConfig("patches/kind.yaml", "machine: {kubelet: {skipNodeRegistration: true}}"))
		require.NoError(t, h.WriteConfig("patches/residents.yaml", staticPodsPatch(h.residents...)))
	case kind.noCNI:
		require.NoError(t, os.RemoveAll(h.Path("/etc/cni/net.d/10-pods.conflist")))

		for _, pod := range h.residents {
			// Without the toleration, the control plane deletes a NotReady node's pods after five minutes.
			pod.Spec.HostNetwork, pod.Spec.Tolerations = true, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}
	}

	require.NoError(t, h.start(ctx))

	if kind.standalone {
		h.containers, err = h.awaitContainers(ctx, h.residents[0].Name+"-"+h.Name, h.residents[1].Name+"-"+h.Name)
	} else {
		err = h.startResidents(ctx)
	}

	require.NoError(t, err)

	if kind.noCNI {
		node, err := r.Cluster.Core().Nodes().Get(ctx, h.Name, metav1.GetOptions{})
		require.NoError(t, err)
		require.Contains(t, toJSON(node.Status.Conditions), "NetworkPluginNotReady")
	}

	if kind.shortOfCPU {
		// The loop uses up the quota, so the kubelet is both throttled and in competition.
		require.NoError(t, h.LimitCPU(300))
		_, err := h.Run(ctx, "systemd-run", "sh", "-c", "while :; do :; done")
		require.NoError(t, err)
	}

	return h
}

func staticPodsPatch(pods ...*corev1.Pod) string {
	manifests := make([]object, len(pods))

	for i, pod := range pods {
		spec := pod.Spec
		spec.NodeName, spec.TerminationGracePeriodSeconds = "", new(int64(1))
		manifests[i] = object{"apiVersion": "v1", "kind": "Pod", "metadata": object{"name": pod.Name}, "spec": spec}
	}

	return toJSON(object{"machine": object{"pods": manifests}})
}

// quietNode is a node on which every change must be applied, and no resident pod disturbed.
type quietNode struct {
	*host
	*tally

	t    *testing.T
	kind nodeKind
}

func (n *quietNode) changeKubelet(c change) {
	before := n.kubeletPID()
	n.restarts++

	if a := n.patch(n.t.Context(), c.patch()); n.expectApplied(c.String(), a) {
		n.times = append(n.times, a.took)
		assert.NotEqual(n.t, before, n.kubeletPID(), "%s did not restart the kubelet", c)
	}
}

// changeStaticPod adds a static pod, edits it, and removes it.
func (n *quietNode) changeStaticPod() {
	ctx, cancel := context.WithTimeout(n.t.Context(), commandTimeout)
	defer cancel()

	pod := rig.NewPod("static", n.Name)
	pod.Spec.HostNetwork = n.kind.noCNI

	var containers []string

	for _, step := range []string{"add", "edit"} {
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "STEP", Value: step}}
		n.staticPods++

		if !n.expectApplied(step+" a static pod", n.keelson(ctx, "patch", "--name", "static", "-p", staticPodsPatch(pod))) {
			return
		}

		n.awaitStopped(ctx, containers)

		var err error

		containers, err = n.awaitContainers(ctx, pod.Name+"-"+n.Name)
		require.NoError(n.t, err)
	}

	n.staticPods++

	if n.expectApplied("remove a static pod", n.keelson(ctx, "patch", "--name", "static", "--delete")) {
		n.awaitStopped(ctx, containers)
	}

	require.NoError(n.t, n.stillRuns(ctx, n.containers))
}

func (n *quietNode) awaitStopped(ctx context.Context, containers []string) {
	require.NoError(n.t, rig.Until(ctx, func() error {
		running, err := n.runningContainers(ctx)
		if slices.ContainsFunc(containers, func(id string) bool { return slices.Contains(running, id) }) {
			return fmt.Errorf("the old static pod still runs: %v", containers)
		}

		return err
	}))
}

// expectApplied fails the test on a false alarm, and ends it if a resident pod was disturbed.
func (n *quietNode) expectApplied(what string, a answer) bool {
	ctx := n.t.Context()
	fmt.Printf("%-12s %5.1fs  %s  %s\n", n.Name, a.took.Seconds(), a.Outcome, what)

	if a.Outcome == applied {
		n.applied++
	} else {
		n.t.Errorf("False alarm for %s: %s: %s", what, a.Outcome, a.Message)
	}

	if !n.kind.standalone {
		require.NoError(n.t, eventually(ctx, n.residentsReady), what)
	}

	require.NoError(n.t, n.stillRuns(ctx, n.containers), what)

	return a.Outcome == applied
}

func (n *quietNode) kubeletPID() int {
	var status struct{ Kubelet struct{ PID int } }

	// The command fails on a node that is not healthy, such as one without a CNI, but still prints.
	out, runErr := n.Run(n.t.Context(), "keelson", "status", "-o", "json")
	require.NoError(n.t, json.Unmarshal([]byte(out), &status), runErr)

	return status.Kubelet.PID
}

func tallyTable(kinds []nodeKind, tallies []tally) string {
	var text strings.Builder

	const row = "%-12s  %15v  %18v  %12v  %6v  %6v\n"

	fmt.Fprintf(&text, "\n"+row, "Node", "Kubelet changes", "Static pod changes", "False alarms", "Median", "Max")

	for i, t := range tallies {
		median, longest := "-", "-"
		if times := slices.Sorted(slices.Values(t.times)); len(times) > 0 {
			median, longest = fmt.Sprintf("%.1fs", times[len(times)/2].Seconds()), fmt.Sprintf("%.1fs", slices.Max(times).Seconds())
		}

		fmt.Fprintf(&text, row, kinds[i].name, t.restarts, t.staticPods, t.restarts+t.staticPods-t.applied, median, longest)
	}

	return text.String()
}

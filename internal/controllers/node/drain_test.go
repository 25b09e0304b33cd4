package node

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/resources/runtime"
)

func quiet(string) {}

// cordon is "" for a schedulable Node, and otherwise includes the owner from the agent's annotation.
func (a *agent) cordon() string {
	if node := a.object(); node.Spec.Unschedulable {
		return "cordoned " + node.Annotations[nodeclient.CordonAnnotation]
	}

	return ""
}

func budget(request, _ string) *apierrors.StatusError {
	if !strings.Contains(request, "guarded/eviction") {
		return nil
	}

	err := apierrors.NewTooManyRequests("Cannot evict pod", 0)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget web needs 1"}}

	return err
}

func TestDrainEvictionsAndProgress(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		ownedBy := func(kind string) func(*corev1.Pod) {
			return func(p *corev1.Pod) { p.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Controller: new(true)}} }
		}

		a.fault(budget)
		a.onServer(func() {
			a.api.putPod("bare", nil)
			a.api.putPod("guarded", ownedBy("ReplicaSet"))
			a.api.putPod("daemon", ownedBy("DaemonSet"))
			a.api.putPod("mirror", func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} })
			a.api.putPod("done", func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded })
			a.api.putPod("stuck", func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) })
		})

		var progress []string

		began := time.Now()
		require.EqualError(t, a.Drain(t.Context(), 0, func(line string) { progress = append(progress, line) }), "the drain did not finish in 5m0s:\n"+
			"  ns/guarded: The disruption budget web needs 1\n  ns/stuck: it is still terminating\n"+
			"The Node stays cordoned. Run `keelson drain` to continue, or `keelson uncordon` to give up")
		assert.Equal(t, 5*time.Minute, time.Since(began))
		assert.Equal(t, []string{
			"cordoned a", "evicting ns/bare, which has no controller to replace it",
			"ns/guarded cannot be evicted yet: The disruption budget web needs 1", "ns/bare is gone; 2 to go",
		}, progress)
		assert.InDelta(t, 150, a.requests()["POST namespaces/ns/pods/guarded/eviction"], 1)

		a.fault(nil)
		a.onServer(func() { a.api.deletePod("stuck") })
		require.NoError(t, a.Drain(t.Context(), time.Second, quiet))
		a.Settle()
		assert.Len(t, a.pods(), 3)
	})
}

func TestDrainFindsAPodThatTheWatchMissed(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.onServer(func() {
			a.api.putPod("late", nil)
			a.api.history[len(a.api.history)-1].resource = "withheld"
		})
		require.NoError(t, a.Drain(t.Context(), time.Minute, quiet))
		a.onServer(func() { assert.Empty(t, a.api.pods) })
	})
}

func TestDrainInterruptions(t *testing.T) {
	for want, meanwhile := range map[string]func(*agent, context.CancelFunc){
		"context canceled":            func(_ *agent, cancel context.CancelFunc) { cancel() },
		"uncordoned during the drain": func(a *agent, _ context.CancelFunc) { assert.NoError(a.t, a.Uncordon(a.t.Context())) },
		"name changed":                func(a *agent, _ context.CancelFunc) { a.Set(specFor("b")) },
		"is paused":                   func(a *agent, _ context.CancelFunc) { a.service(runtime.ServiceSpec{Paused: true}) },
		"connection refused":          func(a *agent, _ context.CancelFunc) { a.setDown(true) },
		"": func(a *agent, _ context.CancelFunc) {
			a.setDown(true)
			a.fault(nil)
			a.setDown(false)
		},
	} {
		runJoined(t, func(t *testing.T, a *agent) {
			a.fault(budget)
			a.onServer(func() { a.api.putPod("guarded", nil) })

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()

			result := make(chan error)

			go func() { result <- a.Drain(ctx, time.Minute, quiet) }()

			a.Advance(time.Second)

			if meanwhile(a, cancel); want == "" {
				assert.NoError(t, <-result)
			} else {
				assert.ErrorContains(t, <-result, want)
			}
		})
	}
}

func TestChangeCordonStaysWhileHeld(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		first, second := a.Hold(), a.Hold()
		require.NoError(t, a.DrainHeld(t.Context(), time.Minute, quiet))
		require.ErrorContains(t, a.Uncordon(t.Context()), "a change has cordoned")

		first()
		first()
		assert.Equal(t, "cordoned change", a.cordon())

		a.setDown(true)
		second()
		a.service(runtime.ServiceSpec{Paused: true})
		a.setDown(false)
		assert.Equal(t, "cordoned change", a.cordon())

		a.service(runtime.ServiceSpec{})
		assert.False(t, a.object().Spec.Unschedulable)
		assert.Empty(t, a.object().Annotations)
	})
}

func TestChangeKeepsOtherOwnersCordons(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		drainHeld := func() func() {
			release := a.Hold()
			require.NoError(t, a.DrainHeld(t.Context(), time.Minute, quiet))

			return release
		}

		release := drainHeld()

		require.NoError(t, a.Drain(t.Context(), time.Minute, quiet))
		release()
		drainHeld()()
		assert.Equal(t, "cordoned operator", a.cordon())

		a.editNode(func(n *corev1.Node) { n.Spec.Unschedulable = false })
		a.editNode(func(n *corev1.Node) { n.Spec.Unschedulable = true })
		drainHeld()()
		assert.Equal(t, "cordoned ", a.cordon())
	})
}

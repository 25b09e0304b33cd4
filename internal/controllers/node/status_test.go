package node

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-project/keelson/internal/test/testpki"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestTheNodeIsLiveOnlyOnceItsPodsArePublished(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		assert.Equal(t, k8s.NodeStatusSpec{Nodename: "a", Stale: true, StaleReason: "the kubelet has no valid client certificate yet"}, a.status())

		a.onServer(func() {
			for i := range 600 {
				a.api.putPod(fmt.Sprint(i), nil)
			}
		})

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		a.writeCertificate("a")

		_, err := a.State().WatchFor(ctx, k8s.NewNodeStatus(k8s.NodeStatusSpec{}).Metadata(), state.WithCondition(func(r resource.Resource) (bool, error) {
			return !r.(*k8s.NodeStatus).TypedSpec().Stale, nil
		}))
		require.NoError(t, err)
		assert.Len(t, a.pods(), 600)
		assert.Equal(t, "1.34.3", a.status().ServerVersion)

		a.setDown(true)
		kit.AssertStatus(a.Runtime, statusControllerName, runtime.ControllerWaiting, "the API server at https://api.test: connection refused")
		assert.Equal(t, "APIServerUnreachable", kit.Get[*runtime.ControllerStatus](a.Runtime, statusControllerName).TypedSpec().Reason)
		assert.Equal(t, "uid-a", a.status().UID)
		assert.False(t, slices.ContainsFunc(a.pods(), func(p *k8s.PodStatus) bool { return !p.TypedSpec().Stale }))

		a.onServer(func() { a.api.deletePod("0") })
		a.setDown(false)
		assert.Len(t, a.pods(), 599)
		assert.False(t, a.status().Stale || a.pods()[0].TypedSpec().Stale)
	})
}

func TestRenameClearsTheOldNodesStatus(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.onServer(func() { a.api.putPod("p", nil) })
		a.Set(specFor("B"))
		assert.Equal(t, k8s.NodeStatusSpec{Nodename: "b", Stale: true, StaleReason: "the kubelet has no valid client certificate for the name b yet"}, a.status())
		assert.Empty(t, a.pods())
		a.onServer(func() { assert.Empty(t, a.api.conns) })

		a.certify("b")
		assert.Equal(t, k8s.NodeStatusSpec{Nodename: "b", ServerVersion: "1.34.3"}, a.status())
		kit.AssertStatus(a.Runtime, statusControllerName, runtime.ControllerWaiting, "to register the Node b")
		assert.Equal(t, "NodeNotRegistered", kit.Get[*runtime.ControllerStatus](a.Runtime, statusControllerName).TypedSpec().Reason)

		a.Set(k8s.NewKubeletSpec(k8s.KubeletSpecSpec{Args: []string{"--hostname-override=b"}}))
		kit.AssertAbsent[*k8s.NodeStatus](a.Runtime, k8s.NodeStatusID)
		kit.AssertStatus(a.Runtime, statusControllerName, runtime.ControllerReady, "")
		require.ErrorContains(t, a.Uncordon(t.Context()), "standalone")

		a.Set(specFor("b"))
		assert.False(t, a.status().Stale)
	})
}

func TestClientIsRebuiltWhenItsConfigChanges(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.onServer(func() { a.api.putPod("p", nil) })
		a.requests()

		a.certify("a")
		a.service(runtime.ServiceSpec{ClientCertificateExpires: time.Now()})
		assert.Equal(t, 1, a.requests()["dial"])
		a.onServer(func() { assert.Len(t, a.api.conns, 1) })
		kit.AssertVersions[*k8s.PodStatus](a.Runtime, "ns/p", 1)

		a.Set(k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{Endpoint: "https://api.test", CA: testpki.NewCA("other").PEM}))
		assert.Contains(t, a.status().StaleReason, "unknown authority; check cluster.ca")

		a.Set(k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{Endpoint: "https://other.test", CA: a.api.ca}))
		assert.Contains(t, a.status().StaleReason, "not other.test")
	})
}

func TestAnIdleNodeOnlyResumesItsWatches(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.setLabels(k8s.NodeMetadataID, "rack=a")
		a.requests()
		a.Advance(time.Hour)

		requests := a.requests()
		assert.ElementsMatch(t, []string{"WATCH nodes", "WATCH pods"}, slices.Collect(maps.Keys(requests)))
		assert.InDelta(t, 9, requests["WATCH pods"], 3)

		beat := time.Now().Truncate(time.Second).UTC()

		a.editNode(func(n *corev1.Node) {
			n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.NewTime(beat)}}
		})
		assert.Equal(t, []k8s.NodeCondition{{Type: "Ready", Status: "True", Heartbeat: beat}}, a.status().Conditions)
	})
}

func TestExpiredWatchListsAgain(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.onServer(func() { a.api.putPod("stays", nil); a.api.putPod("missed", nil) })
		a.fault(func(request, _ string) *apierrors.StatusError {
			if strings.HasPrefix(request, "GET pods") && strings.Contains(request, "resourceVersion") {
				return apierrors.NewResourceExpired("too old")
			}

			return nil
		})
		a.onServer(func() {
			delete(a.api.pods, "missed")
			a.api.send("pods", watch.Error, statusOf(apierrors.NewResourceExpired("too old")))
		})
		assert.Len(t, a.pods(), 1)
		kit.AssertVersions[*k8s.PodStatus](a.Runtime, "ns/stays", 1)
	})
}

func TestBackoffForAnUnreachableOrBusyServer(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.setDown(true)
		a.requests()
		a.Advance(10 * time.Minute)
		assert.InDelta(t, 100, a.requests()["dial"], 21)

		a.fault(func(string, string) *apierrors.StatusError { return apierrors.NewTooManyRequests("it is busy", 30) })
		a.setDown(false)
		a.requests()
		a.Advance(10 * time.Minute)
		assert.InDelta(t, 16, a.requests()["GET version"], 4)
		assert.Equal(t, "the API server at https://api.test: it is busy", a.status().StaleReason)

		a.fault(func(request, _ string) *apierrors.StatusError {
			if strings.HasPrefix(request, "WATCH pods") {
				return apierrors.NewUnauthorized("")
			}

			return nil
		})
		a.Advance(time.Minute)
		assert.Contains(t, a.status().StaleReason, "refuses the kubelet's client certificate")
	})
}

func TestExpiredCertificateWaitsOnTheService(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.Advance(24 * time.Hour)
		a.service(runtime.ServiceSpec{Restarts: 1})
		assert.Contains(t, a.status().StaleReason, "the last expired on")
		assert.Equal(t, runtime.ServiceType, kit.Get[*runtime.ControllerStatus](a.Runtime, statusControllerName).TypedSpec().Input)

		a.certify("a")
		assert.False(t, a.status().Stale)
	})
}

func TestPodLabelsAndFinalizers(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		for _, labels := range []map[string]string{{"a": "1", "b": "2"}, {"b": "3"}} {
			a.onServer(func() { a.api.putPod("p", func(p *corev1.Pod) { p.Labels = labels }) })
			assert.Equal(t, labels, a.pods()[0].Metadata().Labels().Raw())
		}

		held := a.pods()[0].Metadata()
		require.NoError(t, a.State().AddFinalizer(t.Context(), held, "other"))
		a.onServer(func() { a.api.deletePod("p") })
		a.onServer(func() { a.api.putPod("p", func(p *corev1.Pod) { p.UID = "second" }) })
		assert.Equal(t, resource.PhaseTearingDown, a.pods()[0].Metadata().Phase())

		require.NoError(t, a.State().RemoveFinalizer(t.Context(), held, "other"))
		a.Advance(time.Second)
		assert.Equal(t, "second", a.pods()[0].TypedSpec().UID)
	})
}

func TestWatchesResumeAfterAControllerRestart(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.AllowCrash(statusControllerName)
		a.crash <- struct{}{}

		a.Advance(time.Minute)
		a.onServer(func() { a.api.putPod("p", nil) })
		assert.Len(t, a.pods(), 1)
		assert.False(t, a.status().Stale)
		a.onServer(func() { assert.Len(t, a.api.conns, 1) })
	})
}

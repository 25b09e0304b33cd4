package node

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestOnlyWhatTheAgentSetIsRemoved(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.editNode(func(n *corev1.Node) { n.Labels["external"], n.Labels["existing"] = "1", "1" })
		a.setLabels(k8s.NodeMetadataID, "existing=1", "rack=a", "kubernetes.io/hostname=other")
		assert.JSONEq(t, `{"labels": {"existing": "config", "rack": "config", "kubernetes.io/hostname": "config"}}`, a.object().Annotations[ownedAnnotation])

		a.setLabels(k8s.NodeMetadataID)
		assert.Equal(t, map[string]string{"external": "1", "kubernetes.io/hostname": "a"}, a.object().Labels)
		assert.Empty(t, a.object().Annotations)

		a.editNode(func(n *corev1.Node) { n.Annotations[ownedAnnotation] = `{"labels": {"external": "config", "x": 1}}` })
		a.setLabels(k8s.NodeMetadataID, "rack=a")
		assert.Subset(t, a.object().Labels, map[string]string{"external": "1", "rack": "a"}, "a damaged annotation")
	})
}

func TestWhatCannotBeSetBlocksNothingElse(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.fault(func(_, body string) *apierrors.StatusError {
			if strings.Contains(body, "banned") {
				return apierrors.NewForbidden(corev1.Resource("nodes"), "a", errors.New("by policy"))
			}

			return nil
		})
		a.setLabels(k8s.NodeMetadataID, "rack=a")
		a.setLabels("b", "rack=b", "bad key=1", "banned=1", "fine=1", "kubernetes.io/os=plan9", "node-role.kubernetes.io/db=", "node.kubernetes.io/own=1")

		assert.Equal(t, map[string]string{"rack": "a", "fine": "1", "node.kubernetes.io/own": "1"}, a.object().Labels)
		kit.AssertStatus(a.Runtime, nodeControllerName, runtime.ControllerReady, "")
		assert.Equal(t, `nodemetadata/b: the label "bad key" has a key or value that Kubernetes does not allow, so it is skipped; correct it
nodemetadata/b: the label kubernetes.io/os is managed by the kubelet or the agent, so it is skipped; remove it
nodemetadata/b: a node may not give itself the label node-role.kubernetes.io/db; an administrator can set it: kubectl label node a node-role.kubernetes.io/db= --overwrite
nodemetadata/b: the label rack has another value in nodemetadata/config, which wins; set it in one place
the API server refuses to change the label banned (nodes "a" is forbidden: by policy); an administrator can run: kubectl label node a banned=1 --overwrite`, a.warnings())

		a.fault(nil)
		a.editNode(func(n *corev1.Node) { n.Labels["node-role.kubernetes.io/db"] = "" })
		a.Advance(refusalRetryDelay)
		assert.Contains(t, a.object().Labels, "banned")
		assert.NotContains(t, a.warnings(), "kubectl")
	})
}

func TestAConflictIsRetried(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		conflicts := 3

		a.fault(func(request, _ string) *apierrors.StatusError {
			if strings.HasPrefix(request, "PATCH") && conflicts > 0 {
				conflicts--

				a.api.record("nodes", watch.Modified, &a.api.node)
			}

			return nil
		})
		a.setLabels(k8s.NodeMetadataID, "rack=a")
		assert.Equal(t, "a", a.object().Labels["rack"])
		assert.Equal(t, 4, a.requests()["PATCH nodes/a"])
	})
}

func TestWritesAreRateLimitedWhenALabelIsReverted(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.setLabels(k8s.NodeMetadataID, "rack=a")

		for range 600 {
			a.editNode(func(n *corev1.Node) { delete(n.Labels, "rack") })
			a.Advance(100 * time.Millisecond)
		}

		assert.InDelta(t, 40, a.requests()["PATCH nodes/a"], 2)
		a.Advance(writeInterval)
		assert.Equal(t, "a", a.object().Labels["rack"])
	})
}

func TestAHostedControllerGetsTimeToStart(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		a.editNode(func(n *corev1.Node) {
			n.Labels = map[string]string{"slow": "1", "gone": "1", "old": "1"}
			n.Annotations[ownedAnnotation] = `{"labels": {"slow": "slow", "gone": "gone", "old": "config"}}`
		})
		a.certify("a")
		a.Advance(sourceGracePeriod / 2)
		assert.Equal(t, map[string]string{"slow": "1", "gone": "1"}, a.object().Labels)

		a.setLabels("slow", "slow=1")
		a.Advance(sourceGracePeriod / 2)
		assert.Equal(t, map[string]string{"slow": "1"}, a.object().Labels)

		a.Remove(k8s.NewNodeMetadata("slow", k8s.NodeMetadataSpec{}))
		assert.Empty(t, a.object().Labels)
	})
}

func TestAdviceOnTaints(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		for _, step := range []struct{ wanted, present, advice string }{
			{"x", "", "lacks the taint k=x:NoSchedule, and a registered node may not change its taints; an administrator can run: kubectl taint node a k=x:NoSchedule --overwrite"},
			{"x", "x", ""},
			{"x", "", ""}, // removed on purpose
			{"x", "x", ""},
			{"y", "x", "kubectl taint node a k=y:NoSchedule --overwrite"},
			{"y", "y", ""},
			{"", "y", "kubectl taint node a k=y:NoSchedule-"},
			{"", "", ""},
			{"", "y", ""}, // someone else's
		} {
			var spec k8s.NodeMetadataSpec
			if step.wanted != "" {
				spec.Taints = []k8s.Taint{{Key: "k", Value: step.wanted, Effect: "NoSchedule"}}
			}

			a.Set(k8s.NewNodeMetadata(k8s.NodeMetadataID, spec))
			a.editNode(func(n *corev1.Node) {
				if n.Spec.Taints = nil; step.present != "" {
					n.Spec.Taints = []corev1.Taint{{Key: "k", Value: step.present, Effect: "NoSchedule"}}
				}
			})

			if step.advice == "" {
				assert.Empty(t, a.warnings(), step)
			} else {
				assert.Regexp(t, "^[^\n]*"+step.advice+"$", a.warnings(), step)
			}
		}
	})
}

package node

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/runtime"
)

const statusWrite = "PATCH nodes/a/status"

// report sets the condition, and waits a little.
func (a *agent) report(reason, message string) (since time.Time) {
	since = time.Now()
	a.SetCondition(nodeclient.Condition{Healthy: reason == "Healthy", Reason: reason, Message: message, Since: since})
	a.Advance(reconnectDelay)

	return since
}

// conditions formats each as "Type=Status Reason: message".
func (a *agent) conditions() (texts []string) {
	for _, c := range a.object().Status.Conditions {
		texts = append(texts, fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message))
	}

	return texts
}

func (a *agent) assertTransition(want time.Time) {
	a.t.Helper()
	assert.Equal(a.t, want.Unix(), a.object().Status.Conditions[0].LastTransitionTime.Unix())
}

func TestTheConditionIsWrittenWhenItChanges(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.assertTransition(a.report("Healthy", "fine"))
		a.report("Healthy", "fine") // as after a restart of the agent
		a.SetCondition(nodeclient.Condition{})
		a.Advance(time.Hour)
		assert.Equal(t, []string{"KeelsonHealthy=True Healthy: fine"}, a.conditions())
		assert.Equal(t, 1, a.requests()[statusWrite])
		assert.Empty(t, a.status().Conditions, "the diagnosis does not read its own result")

		failed := a.report("DiskFull", "full")
		a.report("Crash", "0")
		assert.Equal(t, []string{"KeelsonHealthy=False Crash: 0"}, a.conditions())
		assert.Equal(t, 2, a.requests()[statusWrite])

		for i := range 12 {
			a.report("Crash", fmt.Sprint(i+1))
		}

		a.Advance(conditionInterval)
		assert.Equal(t, []string{"KeelsonHealthy=False Crash: 12"}, a.conditions())
		assert.Equal(t, 2, a.requests()[statusWrite], "one new message a minute")
		a.assertTransition(failed)

		a.editNode(func(node *corev1.Node) { node.CreationTimestamp, node.Status.Conditions = metav1.Now(), nil })
		a.assertTransition(time.Now())
	})
}

func TestTheConditionsMessageIsMaskedAndShort(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.Redact = strings.NewReplacer("secret", "***").Replace
		a.report("Crash", "secret"+strings.Repeat("é", 5000))
		assert.Regexp(t, `^\*\*\*é{498}…$`, a.object().Status.Conditions[0].Message)
	})
}

func TestAnOutageIsNotReportedAfterItsEnd(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.report("Healthy", "fine")
		a.setDown(true)
		a.report("APIServerUnreachable", "down")

		for a.onServer(func() { a.api.down = false }); a.status().Stale; {
			a.Advance(time.Second)
		}

		a.report("Healthy", "fine")
		assert.Equal(t, 1, a.requests()[statusWrite])
	})
}

func TestARefusedOrRevertedConditionCausesFewRequests(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.fault(func(request, _ string) *apierrors.StatusError {
			if strings.HasPrefix(request, statusWrite) {
				return apierrors.NewForbidden(corev1.Resource("nodes"), "a", errors.New("a policy"))
			}

			return nil
		})
		a.report("Healthy", "fine")
		a.Advance(5 * time.Minute)
		assert.Equal(t, 3, a.requests()[statusWrite])
		a.Advance(time.Hour)
		assert.Equal(t, 5, a.requests()[statusWrite], "after 7, 15, 30, 45 and 60 minutes")

		status := kit.Get[*runtime.ControllerStatus](a.Runtime, "k8s.NodeConditionController").TypedSpec()
		assert.Equal(t, runtime.ControllerReady, status.State)
		assert.Regexp(t, "a policy", status.Warnings)

		a.fault(nil)
		a.Advance(maxRefusalDelay)
		require.Len(t, a.conditions(), 1)
		assert.Equal(t, 1, a.requests()[statusWrite])

		for range 50 {
			a.editNode(func(node *corev1.Node) { node.Status.Conditions = nil })
		}

		assert.Equal(t, conditionBurst, a.requests()[statusWrite])
		a.Advance(conditionInterval)
		assert.Len(t, a.conditions(), 1)
	})
}

func TestARemovedConditionStaysAway(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.editNode(func(node *corev1.Node) {
			node.Status.Conditions = []corev1.NodeCondition{{Type: "Ready", Status: "True", Reason: "Up", Message: "up"}}
		})
		a.report("Healthy", "fine")
		require.NoError(t, a.RemoveCondition(t.Context()))
		a.report("KubeletStopped", "stopped")
		assert.Equal(t, []string{"Ready=True Up: up"}, a.conditions())

		a.RestoreCondition()
		assert.Len(t, a.conditions(), 2)

		a.setDown(true)
		require.ErrorContains(t, a.RemoveCondition(t.Context()), "kubectl patch node a --subresource=status")
	})
}

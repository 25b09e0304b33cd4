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

	"github.com/keelson-project/keelson/resources/runtime"
)

func TestEventsWaitForTheServer(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		for i := range 1000 {
			a.Announce(false, "Changed", fmt.Sprint(i))
		}

		a.Announce(false, "Refused", "")
		a.Announce(true, "Long", strings.Repeat("€", 1000))

		busy := 3

		a.fault(func(request, body string) *apierrors.StatusError {
			switch {
			case strings.Contains(body, "Refused"):
				return apierrors.NewForbidden(corev1.Resource("events"), "", errors.New("no"))
			case strings.HasPrefix(request, "POST") && busy > 0:
				busy--

				return apierrors.NewServiceUnavailable("later")
			default:
				return nil
			}
		})
		a.certify("a")
		a.Advance(time.Minute)

		events := a.events()
		require.Len(t, events, 63, "the queue holds 64, and one was refused")
		assert.Equal(t, "Normal Changed: 938", events[0])
		assert.Equal(t, "Warning Long: "+strings.Repeat("€", 333)+"…", events[len(events)-1])
		a.onServer(func() { assert.NotEqual(t, a.api.events[0].Name, a.api.events[1].Name) })
	})
}

func TestEachKubeletExitIsRecordedOnce(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		exit := &runtime.Exit{Time: time.Now(), Reason: "its spec changed"}

		a.service(runtime.ServiceSpec{State: runtime.ServiceWaiting, LastExit: exit})
		assert.Empty(t, a.events())
		a.service(runtime.ServiceSpec{LastExit: exit})
		a.service(runtime.ServiceSpec{LastExit: exit, Revision: 2})
		a.Advance(time.Second)
		a.service(runtime.ServiceSpec{State: runtime.ServiceStopped, LastExit: &runtime.Exit{Time: time.Now(), Reason: "an operator stopped it"}})

		for i := 1; i <= 360; i++ {
			a.Advance(time.Second)
			a.service(runtime.ServiceSpec{State: runtime.ServiceBackoff, Failures: i, LastExit: &runtime.Exit{Time: time.Now(), Reason: "exit code 1", Failed: true}})
		}

		assert.Equal(t, []string{
			"Normal KubeletRestarted: The kubelet was restarted: its spec changed",
			"Normal KubeletStopped: The kubelet was stopped: an operator stopped it",
			"Warning KubeletFailed: The kubelet failed, and will be restarted: exit code 1",
			"Warning KubeletFailed: The kubelet failed, and will be restarted: exit code 1",
			"Warning KubeletCrashLoop: The kubelet has failed 3 times in a row: exit code 1",
			"Warning KubeletCrashLoop: The kubelet has failed 303 times in a row: exit code 1",
		}, a.events())
	})
}

func TestResetDropsQueuedEvents(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		exit := &runtime.Exit{Time: time.Now(), Reason: "stop requested"}

		a.setDown(true)
		a.Announce(true, "ConfigRefused", "for the old cluster")
		a.service(runtime.ServiceSpec{State: runtime.ServiceWaiting, LastExit: exit})
		a.Remove(specFor("a"))
		a.setDown(false)

		// The first revision is announced before its KubeletSpec exists.
		a.Announce(false, "ConfigApplied", "for the new cluster")
		a.Set(specFor("a"))
		a.service(runtime.ServiceSpec{LastExit: exit})
		a.Advance(time.Minute)
		assert.Equal(t, []string{"Normal ConfigApplied: for the new cluster"}, a.events())
	})
}

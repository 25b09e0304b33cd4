package timeline

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/resources/host"
)

func TestAStartSaysHowThePreviousAgentEnded(t *testing.T) {
	for _, c := range []struct {
		previous eventlog.Event
		severity eventlog.Severity
		says     string
	}{
		{eventlog.Event{}, "", ""},
		{eventlog.Event{Reason: eventlog.AgentStopped, Boot: "now"}, "", ""},
		{eventlog.Event{Reason: eventlog.AgentStopped, Boot: "before"}, "", "the host rebooted"},
		{eventlog.Event{Reason: eventlog.AgentStarted, Boot: "now"}, eventlog.Warning, "the previous one crashed or was killed; see `journalctl -u keelson`"},
		{eventlog.Event{Reason: eventlog.AgentStarted, Boot: "before"}, eventlog.Warning, "the host rebooted without a clean shutdown"},
	} {
		e := started(c.previous, "now")
		_, says, _ := strings.Cut(e.Message, "; ")
		assert.Equal(t, c.says, says)
		assert.Equal(t, c.severity, e.Severity)
	}
}

func TestOnlyChangesOfReadinessAreRecorded(t *testing.T) {
	var recorded []string

	last := eventlog.Reason("")

	for _, status := range []corev1.ConditionStatus{"False", "True", "True", "False", "Unknown", "True"} {
		if e, changed := readiness([]corev1.NodeCondition{{Type: "DiskPressure"}, {Type: "Ready", Status: status, Message: "why"}}, last); changed {
			last, recorded = e.Reason, append(recorded, e.Message)
		}
	}

	assert.Equal(t, []string{"the Node is Ready", "the Node is not Ready: why", "the Node is Ready"}, recorded)
}

func TestAnOutageOfTheRuntimeIsRecordedOnceAcrossRestarts(t *testing.T) {
	t.Chdir(t.TempDir()) // its path may be too long for a socket

	log, st, socket := eventlog.Open(".", strings.Clone), state.WrapCore(engine.NewState()), "runtime.sock"
	require.NoError(t, st.Create(t.Context(), host.NewHostProfile(host.HostProfileSpec{RuntimeEndpoint: "unix:" + socket})))

	watch := func() (stop func()) {
		var running sync.WaitGroup

		ctx, cancel := context.WithCancel(t.Context())
		running.Go(func() { assert.NoError(t, WatchRuntime(ctx, log, st)) })

		return func() { cancel(); running.Wait() }
	}
	recorded := func(want ...eventlog.Reason) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Equal(t, want, xslices.Map(log.All(eventlog.RuntimeUnavailable, eventlog.RuntimeAvailable), func(e eventlog.Event) eventlog.Reason { return e.Reason }))
		}, time.Minute, 10*time.Millisecond)
	}

	stop := watch()

	recorded(eventlog.RuntimeUnavailable)
	stop()

	defer watch()()

	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	require.NoError(t, err)

	runtime := grpc.NewServer()
	go func() { _ = runtime.Serve(listener) }()

	recorded(eventlog.RuntimeUnavailable, eventlog.RuntimeAvailable)
	runtime.Stop()
	recorded(eventlog.RuntimeUnavailable, eventlog.RuntimeAvailable, eventlog.RuntimeUnavailable)
}

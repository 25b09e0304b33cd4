package health

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/daemon/diagnosis"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	// minInterval merges the many updates of a change into one diagnosis.
	minInterval = time.Second
	// resyncInterval is for the facts that change without an event, such as containerd's socket.
	resyncInterval = time.Minute
)

// Monitor diagnoses the node whenever its state changes.
type Monitor struct {
	State state.State
	// Facts is the function that `keelson status` uses.
	Facts func(context.Context) (diagnosis.Facts, error)
	// SetCondition is nodeclient.Cluster.SetCondition, and Record is eventlog.Log.Record.
	SetCondition func(nodeclient.Condition)
	Record       func(eventlog.Event)

	current atomic.Pointer[Health]
}

// Health returns the reported health. Until there is one, it returns the latest diagnosis, if any.
func (m *Monitor) Health() Health { return *cmp.Or(m.current.Load(), &Health{}) }

// Run runs until ctx ends.
func (m *Monitor) Run(ctx context.Context) error {
	updates := make(chan []state.Event)

	for _, input := range []meta.ResourceWithRD{&runtime.ControllerStatus{}, &runtime.Service{}, &host.HostCheck{}, &k8s.NodeStatus{}} {
		kind := resource.NewMetadata(input.ResourceDefinition().DefaultNamespace, input.ResourceDefinition().Type, "", resource.VersionUndefined)
		if err := engine.Resyncing(m.State).WatchKindAggregated(ctx, kind, updates); err != nil {
			return fmt.Errorf("watch the node's health: %w", err)
		}
	}

	var d debouncer

	for due := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-updates:
			if soon := time.Now().Add(minInterval); soon.Before(due) {
				due = soon
			}
		case <-time.After(time.Until(due)):
			m.check(ctx, &d)

			if due = time.Now().Add(minInterval); d.settled() {
				due = time.Now().Add(resyncInterval)
			}
		}
	}
}

func (m *Monitor) check(ctx context.Context, d *debouncer) {
	facts, err := m.Facts(ctx)
	if err != nil || ctx.Err() != nil {
		return // the state is in memory, so the daemon is stopping
	}

	if d.observe(of(facts), time.Now(), clock.SlowdownOf(ctx)) {
		m.Record(eventOf(d.reported))
	}

	m.current.Store(new(cmp.Or(d.reported, d.last)))

	// The Node gets no condition that is about to be replaced, such as that of an outage that has just ended.
	if h := d.reported; d.settled() {
		m.SetCondition(nodeclient.Condition{Healthy: h.Healthy(), Reason: h.Reason, Message: h.Message, Since: h.Since})
	} else {
		m.SetCondition(nodeclient.Condition{})
	}
}

func eventOf(h Health) eventlog.Event {
	if h.Healthy() {
		return eventlog.Event{Reason: eventlog.NodeHealthy, Message: "the node is healthy"}
	}

	return eventlog.Event{Severity: eventlog.Warning, Reason: eventlog.NodeUnhealthy, Message: h.Reason + ": " + h.Message}
}

// Package nodestate reads and watches the resources that the workflows base their decisions on.
package nodestate

import (
	"context"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/controller/generic"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/controllers/hostsettings"
	"github.com/keelson-project/keelson/internal/controllers/kubelet"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Snapshot is the node at one moment. A resource that does not exist is left zero.
type Snapshot struct {
	Service runtime.ServiceSpec
	// Supervisor is the status of the controller that runs the kubelet.
	Supervisor runtime.ControllerStatusSpec
	// HostSettings is the status of the controller that applies them. FailedSettings has the IDs of those that have failed.
	HostSettings   runtime.ControllerStatusSpec
	FailedSettings []string
	Node           k8s.NodeStatusSpec
	Pods           map[string]k8s.PodStatusSpec
}

// Condition returns a condition of the Node.
func (s Snapshot) Condition(kind string) k8s.NodeCondition {
	if i := slices.IndexFunc(s.Node.Conditions, func(c k8s.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return s.Node.Conditions[i]
	}

	return k8s.NodeCondition{}
}

// Live reports whether the agent reaches the API server.
func (s Snapshot) Live() bool { return s.Node.Nodename != "" && !s.Node.Stale }

// Connected reports whether both the agent and the kubelet reach the API server.
func (s Snapshot) Connected() bool {
	return !s.Node.Stale && slices.Contains([]string{"True", "False"}, s.Condition("Ready").Status)
}

// Runs reports whether a healthy kubelet runs the given revision.
func (s Snapshot) Runs(revision uint64) bool {
	return s.Service.Healthy && s.Service.Revision == revision
}

// Stopped reports whether an operator has stopped the kubelet.
func (s Snapshot) Stopped() bool { return s.Service.State == runtime.ServiceStopped }

// Ended reports whether a pod is in a terminal phase.
func Ended(pod k8s.PodStatusSpec) bool { return pod.Phase == "Succeeded" || pod.Phase == "Failed" }

func specOf[S typed.DeepCopyable[S], E typed.Extension](ctx context.Context, st state.State, empty *typed.Resource[S, E]) S {
	if found, err := safe.StateGetResource(ctx, st, empty); err == nil {
		return *found.TypedSpec()
	}

	return *empty.TypedSpec()
}

// Read reads the node from the agent's state.
func Read(ctx context.Context, st state.State) (s Snapshot) {
	// A status is published after its Service. Reading it first ensures that the Service is at least as new.
	s.Supervisor = specOf(ctx, st, runtime.NewControllerStatus(kubelet.ControllerName, s.Supervisor))
	s.Service = specOf(ctx, st, runtime.NewService(runtime.KubeletServiceID, s.Service))
	s.Node = specOf(ctx, st, k8s.NewNodeStatus(s.Node))

	// This is read last, so that it is at least as new as a Service that has waited for it.
	if s.HostSettings = specOf(ctx, st, runtime.NewControllerStatus(hostsettings.ControllerName, s.HostSettings)); s.HostSettings.State == runtime.ControllerFailed {
		s.FailedSettings = slices.Concat(failed[*host.KernelModuleStatus](ctx, st), failed[*host.KernelParamStatus](ctx, st),
			failed[*host.HostFileStatus](ctx, st), failed[*host.ContainerdSettingStatus](ctx, st))
	}

	return s
}

func failed[T interface {
	generic.ResourceWithRD
	TypedSpec() *host.SettingStatus
}](ctx context.Context, st state.State) (ids []string) {
	statuses, _ := safe.StateListAll[T](ctx, st) // the state is in memory
	for status := range statuses.All() {
		if status.TypedSpec().State == host.SettingFailed {
			ids = append(ids, status.Metadata().ID())
		}
	}

	return ids
}

// WithPods adds the pods. Read leaves them out, because there can be hundreds.
func (s Snapshot) WithPods(ctx context.Context, st state.State) Snapshot {
	s.Pods = map[string]k8s.PodStatusSpec{}

	pods, _ := safe.StateListAll[*k8s.PodStatus](ctx, st) // the state is in memory
	for pod := range pods.All() {
		s.Pods[pod.Metadata().ID()] = *pod.TypedSpec()
	}

	return s
}

// Watch calls check with each new snapshot, until that returns done or ctx ends. If check
// returns a due time, it is called again by then.
func Watch(ctx context.Context, st state.State, check func(Snapshot) (done bool, due time.Time)) error {
	// Everything that Read returns is watched. Whatever else check reads, such as the pods, is polled.
	const interval = 500 * time.Millisecond

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	changed := make(chan state.Event, 16)

	for _, watched := range []resource.Resource{
		runtime.NewControllerStatus(kubelet.ControllerName, runtime.ControllerStatusSpec{}),
		runtime.NewControllerStatus(hostsettings.ControllerName, runtime.ControllerStatusSpec{}),
		runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{}),
		k8s.NewNodeStatus(k8s.NodeStatusSpec{}),
	} {
		if err := st.Watch(ctx, watched.Metadata(), changed); err != nil {
			return err
		}
	}

	for {
		wait := interval

		if done, due := check(Read(ctx, st)); done {
			return nil
		} else if !due.IsZero() {
			wait = min(wait, time.Until(due))
		}

		endWait := clock.Untimed(ctx)

		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(wait):
		}

		if endWait(); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// Until reports whether the node reaches a state within the timeout, which is longer on a slow host.
func Until(ctx context.Context, st state.State, timeout time.Duration, reached func(Snapshot) bool) bool {
	ctx, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	return Watch(ctx, st, func(s Snapshot) (bool, time.Time) { return reached(s), time.Time{} }) == nil
}

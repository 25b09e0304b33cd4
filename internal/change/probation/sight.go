package probation

import (
	"context"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/controllers"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Sight is the node at one moment. What does not exist is zero.
type Sight struct {
	Service runtime.ServiceSpec
	// Spec and Supervisor are those controllers' statuses.
	Spec, Supervisor runtime.ControllerStatusSpec
	Node             k8s.NodeStatusSpec
	Pods             map[string]k8s.PodStatusSpec
}

// Condition returns one of the Node's.
func (s Sight) Condition(kind string) k8s.NodeCondition {
	if i := slices.IndexFunc(s.Node.Conditions, func(c k8s.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return s.Node.Conditions[i]
	}

	return k8s.NodeCondition{}
}

// InTouch reports whether both the agent and the kubelet reach the API server.
func (s Sight) InTouch() bool {
	return !s.Node.Stale && slices.Contains([]string{"True", "False"}, s.Condition("Ready").Status)
}

// Ended reports whether a pod has nothing left to lose.
func Ended(pod k8s.PodStatusSpec) bool { return pod.Phase == "Succeeded" || pod.Phase == "Failed" }

func specOf[S typed.DeepCopyable[S], E typed.Extension](ctx context.Context, st state.State, empty *typed.Resource[S, E]) S {
	if found, err := safe.StateGetResource(ctx, st, empty); err == nil {
		return *found.TypedSpec()
	}

	return *empty.TypedSpec()
}

// Look reads the node from the agent's state.
func Look(ctx context.Context, st state.State) Sight {
	var s Sight

	// A status is published after the Service that it goes with, so it is read before.
	s.Spec = specOf(ctx, st, runtime.NewControllerStatus(controllers.KubeletSpecName, s.Spec))
	s.Supervisor = specOf(ctx, st, runtime.NewControllerStatus(service.ControllerName, s.Supervisor))
	s.Service = specOf(ctx, st, runtime.NewService(runtime.KubeletServiceID, s.Service))
	s.Node = specOf(ctx, st, k8s.NewNodeStatus(s.Node))

	return s
}

// WithPods adds the pods, which are left out unless they matter: there can be hundreds.
func (s Sight) WithPods(ctx context.Context, st state.State) Sight {
	s.Pods = map[string]k8s.PodStatusSpec{}

	pods, _ := safe.StateListAll[*k8s.PodStatus](ctx, st) // the state is in memory
	for pod := range pods.All() {
		s.Pods[pod.Metadata().ID()] = *pod.TypedSpec()
	}

	return s
}

// Await shows the node to judge until that passes or fails it, or ctx ends.
func Await(ctx context.Context, st state.State, judge func(Sight, time.Time) Verdict) error {
	// The pods and the controllers' statuses are looked at this often; the rest as it changes.
	const interval = 500 * time.Millisecond

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	changed := make(chan state.Event, 16)

	for _, watched := range []resource.Resource{runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{}), k8s.NewNodeStatus(k8s.NodeStatusSpec{})} {
		if err := st.Watch(ctx, watched.Metadata(), changed); err != nil {
			return err
		}
	}

	for {
		verdict, wait := judge(Look(ctx, st), time.Now()), interval
		if verdict.Passed || verdict.Failure != nil {
			return verdict.Failure
		} else if !verdict.Due.IsZero() {
			wait = min(wait, time.Until(verdict.Due))
		}

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		case <-time.After(wait):
		}
	}
}

// Until waits for the node to be in some state, but no longer than patience.
func Until(ctx context.Context, st state.State, patience time.Duration, reached func(Sight) bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	_ = Await(ctx, st, func(s Sight, _ time.Time) Verdict { return Verdict{Passed: reached(s)} })
}

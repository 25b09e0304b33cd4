package apply

import (
	"context"
	"maps"
	"runtime"
	"strconv"
	"time"

	"github.com/keelson-project/keelson/internal/base/flags"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/workflow/apply/harm"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// checkPods holds the change against what runs. Harm that the operator accepts becomes a warning.
func (c *change) checkPods(ctx context.Context, last *launch.Launch, object func(kubelet.Findings) error) error {
	if last == nil || !c.restarts && maps.Equal(flags.Parse(last.Spec.Args).NodeLabels(), flags.Parse(c.launch.Spec.Args).NodeLabels()) {
		return nil
	}

	node, err := c.occupants(ctx, last)
	if err != nil {
		return obstacle{reason.With(reason.RuntimeUnavailable, reconcile.Waiting("containerd, to see which pods run: %v", err))}
	}

	harms, skew := harm.Find(last, c.launch, node), harm.Skew(last.Spec.Version, c.launch.Spec.Version, node.Status.ServerVersion)
	if c.harmful = len(harms) > 0 && (c.Force || c.Drain); c.harmful {
		c.accept(harms)
		harms = nil
	}

	if c.Force {
		c.accept(skew)
		skew = nil
	}

	// The API server may yet come up, and tell of fewer pods.
	if err := object(append(harms, skew...)); err != nil && c.Cause == Start && node.Status.Stale {
		return obstacle{err}
	} else if err != nil {
		return err
	}

	return nil
}

func (c *change) accept(found kubelet.Findings) {
	for i := range found {
		found[i].Hint = "this goes ahead after a drain"
		if !c.Drain {
			found[i].Hint = "this goes ahead by --force"
		}
	}

	c.notes = append(c.notes, plan.With(nil, c.revision.config, found).Lines(machineconfig.SeverityError)...)
}

// settle lets an agent that has just started see its kubelet and its cluster, and returns what ran
// last. The good revision runs first, and a change is judged by the difference that it makes.
func (c *change) settle(ctx context.Context) (*launch.Launch, error) {
	const patience = 10 * time.Second

	if good := c.good.Load(); good != nil && good.Stage == kept && !c.heldBack && time.Since(c.since) < patience {
		nodestate.Until(ctx, c.State, patience-time.Since(c.since), func(s nodestate.Snapshot) bool {
			seen := good.config.Node.SkipRegistration || s.Node.Nodename != "" && (!s.Node.Stale || s.Node.StaleReason != "")

			return seen && (s.Service.Healthy && s.Service.Revision == good.Number || s.Service.Failures > 0 || stopped(s))
		})
	}

	return c.Supervisor.LastLaunch()
}

// occupants asks the container runtime too, where the API server's word is missing or old.
func (c *change) occupants(ctx context.Context, last *launch.Launch) (harm.Node, error) {
	sight := nodestate.Read(ctx, c.State).WithPods(ctx, c.State)
	node := harm.Node{Status: sight.Node, CPUs: runtime.NumCPU()}

	if cpus, err := strconv.Atoi(sight.Node.Capacity["cpu"]); err == nil {
		node.CPUs = cpus
	}

	if to := c.launch.Settings; !maps.Equal(last.Settings.EvictionHard, to.EvictionHard) || !maps.Equal(last.Settings.EvictionSoft, to.EvictionSoft) {
		node.Usage = c.HostChecker.Usage(ctx, c.launch)
	}

	for name, pod := range sight.Pods {
		if !nodestate.Ended(pod) {
			node.Pods = append(node.Pods, harm.Pod{Name: name, PodStatusSpec: pod})
		}
	}

	if sight.Node.UID != "" && !sight.Node.Stale {
		return node, nil
	}

	// A change that moves to another runtime may be the cure for a dead one.
	running, err := c.HostChecker.Pods(ctx, last)
	if last.RuntimeEndpoint() != c.launch.RuntimeEndpoint() {
		err = nil
	}

	for _, found := range running {
		if _, known := sight.Pods[found.Name]; !known {
			pod := harm.Pod{Name: found.Name, Unread: !found.Static}
			pod.Mirror = found.Static
			node.Pods = append(node.Pods, pod)
		}
	}

	return node, err
}

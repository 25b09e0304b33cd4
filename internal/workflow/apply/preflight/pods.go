package preflight

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight/podimpact"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
)

// checkPods refuses a change that would disrupt pods or break the version skew policy. It reports
// both at once, because --force overrides both.
func checkPods(ctx context.Context, c *change) error {
	if c.last == nil || !c.Restarts && maps.Equal(c.last.NodeLabels(), c.Launch.NodeLabels()) {
		return nil
	}

	node, err := c.readNode(ctx)
	if err != nil {
		return Retryable(reason.With(reason.RuntimeUnavailable, reconcile.Waiting("containerd, to list the running pods: %v", err)))
	}

	impact := podimpact.Find(c.last, c.Launch, node)
	skew := podimpact.VersionSkew(c.last.Spec.Version, c.Launch.Spec.Version, node.Status.ServerVersion)
	c.DisruptsPods = len(impact) > 0 && (c.Drain || c.Force)

	if c.Drain {
		c.allow(impact, "proceeding after a drain")
		impact = nil
	}

	if c.Force {
		c.allow(append(impact, skew...), "proceeding because of --force")

		return nil
	}

	// At startup the API server may still come up, and report fewer pods.
	return retryableIf(c.AtStart && node.Status.Stale, c.report(append(impact, skew...)))
}

// RejectedBy returns the IDs of the cluster pods that a kubelet restarted with revision r would fail or
// preempt. It returns none if that is unknown.
func (k *Checker) RejectedBy(ctx context.Context, r *store.Revision) (rejected []string) {
	l, err := launch.New(k.Side(ctx, r).Spec, plan.KubeletSecrets(r.Config), nil)
	if err != nil {
		return nil
	}

	pods := nodestate.Snapshot{}.WithPods(ctx, k.State).Pods
	maps.DeleteFunc(pods, func(id string, pod k8s.PodStatusSpec) bool {
		return nodestate.Ended(pod) || pod.Mirror || strings.HasPrefix(id, nodestate.CanaryPrefix)
	})

	oldestFirst := slices.Sorted(maps.Keys(pods))
	slices.SortStableFunc(oldestFirst, func(a, b string) int { return pods[a].Created.Compare(pods[b].Created) })

	for i, id := range oldestFirst {
		if i+len(r.Config.StaticPods) >= int(l.Settings.MaxPods) && !pods[id].Terminating {
			rejected = append(rejected, id)
		}
	}

	return rejected
}

// allow turns findings into notes.
func (c *change) allow(findings kubelet.Findings, hint string) {
	for i := range findings {
		findings[i].Hint = hint
	}

	c.Notes = append(c.Notes, plan.AppendFindings(nil, c.Revision.Config, findings).Lines(machineconfig.SeverityError)...)
}

// readNode collects the pods. It also asks the container runtime if the API server's data is missing or stale.
func (c *change) readNode(ctx context.Context) (podimpact.Node, error) {
	snapshot := nodestate.Read(ctx, c.State).WithPods(ctx, c.State)
	node := podimpact.Node{Status: snapshot.Node, CPUs: runtime.NumCPU()}

	if cpus, err := strconv.Atoi(snapshot.Node.Capacity["cpu"]); err == nil {
		node.CPUs = cpus
	}

	if from, to := c.last.Settings, c.Launch.Settings; !maps.Equal(from.EvictionHard, to.EvictionHard) || !maps.Equal(from.EvictionSoft, to.EvictionSoft) {
		node.Usage = c.HostChecker.Usage(ctx, c.Launch)
	}

	for name, pod := range snapshot.Pods {
		if !nodestate.Ended(pod) && !strings.HasPrefix(name, nodestate.CanaryPrefix) {
			node.Pods = append(node.Pods, podimpact.Pod{Name: name, PodStatusSpec: pod})
		}
	}

	if snapshot.Node.UID != "" && !snapshot.Node.Stale {
		return node, nil
	}

	// A change to another runtime endpoint may be the fix for one that is down.
	running, err := c.HostChecker.Pods(ctx, c.last)
	if c.last.RuntimeEndpoint() != c.Launch.RuntimeEndpoint() {
		err = nil
	}

	for _, found := range running {
		if _, known := snapshot.Pods[found.Name]; !known && !strings.HasPrefix(found.Name, nodestate.CanaryPrefix) {
			pod := podimpact.Pod{Name: found.Name, SpecUnknown: !found.Static}
			pod.Mirror = found.Static
			node.Pods = append(node.Pods, pod)
		}
	}

	return node, err
}

package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight/podimpact"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// Handover returns the reasons why another tool's kubelet could not replace the last one without disrupting a pod.
// Their paths are meaningless, because next does not come from a machine config. Their hints say what to do.
func (k *Checker) Handover(ctx context.Context, last, next *launch.Launch) (kubelet.Findings, error) {
	c := &change{Checker: k, last: last}
	c.Launch, c.plan.Environment = next, k.Host.Environment(ctx, next.RuntimeEndpoint())
	c.plan.Inputs.Profile.CgroupDriver = c.plan.Environment.CgroupDriver

	refusals, err := vet.Check(ctx, next.Spec.Binary, kubelet.Inputs{}, next.Spec)
	if err != nil {
		return nil, err
	}

	node, err := c.readNode(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the running pods: %w; start containerd", err)
	}

	refusals = slices.DeleteFunc(refusals, func(f kubelet.Finding) bool { return f.Warning })
	refusals = append(refusals, c.withoutExistingFaults(k.HostChecker.Preflight(c.actual(next).Spec, c.plan.Environment.CgroupDriver))...)

	for i := range refusals {
		refusals[i].Hint = "fix that in the unit's settings, or on the host"
	}

	return append(refusals, podimpact.Handover(c.actual(last), c.actual(next), node)...), nil
}

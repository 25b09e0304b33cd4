package preflight

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// A check refuses a change by returning an error. It passes its findings to c.report, which adds
// the file and line of each setting, and marks the error Retryable if waiting may fix it.
type check func(context.Context, *change) error

// checks lists the preflight checks, in the order in which they run. Where a new check belongs
// depends on what it needs:
//
//   - only the settings: pkg/kubelet/internal/rules, so that `keelson validate` runs it too;
//   - a fact about the host: doctor.Checks, so that `keelson doctor` runs it too;
//   - the running pods: podimpact.Find;
//   - anything else, such as the previous launch: this list.
func checks() []check {
	return []check{
		checkPortsAndToken,
		checkAPIServer,
		checkHost,
		checkAnnotations,
		checkHarmfulSettings,
		checkStaticPods,
		checkNodeAddress,
		checkWithKubeletBinary,
		checkPods,
		checkHostHarm,
		checkRegistries,
	}
}

func checkPortsAndToken(ctx context.Context, c *change) error {
	if c.last == nil {
		return nil // the supervisor waits for them before the first start
	}

	if err := c.Supervisor.Admit(ctx, c.Launch); err != nil {
		return reconcile.Invalid(fmt.Errorf("the kubelet could not start: it needs %w", err))
	}

	return nil
}

func checkHost(_ context.Context, c *change) error {
	if !c.changesSpec() {
		return nil
	}

	findings := c.withoutExistingFaults(c.HostChecker.Preflight(c.actual(c.Launch).Spec, c.plan.Inputs.Profile.CgroupDriver))

	// Addresses come and go, even between the plan and this check.
	addressGone := slices.ContainsFunc(findings, func(f kubelet.Finding) bool { return f.Code == "host-node-ip" })

	return retryableIf(c.last == nil || addressGone, c.report(findings))
}

// withoutExistingFaults drops the host findings that the kubelet can start with, if its last launch has them too.
func (c *change) withoutExistingFaults(findings kubelet.Findings) kubelet.Findings {
	survivable := func(f kubelet.Finding) bool { return f.Code == "host-directories" || f.Code == "host-resolv-conf" }
	if c.last == nil || !slices.ContainsFunc(findings, survivable) {
		return findings
	}

	existing := c.HostChecker.Preflight(c.actual(c.last).Spec, c.plan.Inputs.Profile.CgroupDriver)

	return slices.DeleteFunc(slices.Clone(findings), func(f kubelet.Finding) bool {
		return survivable(f) && slices.ContainsFunc(existing, func(old kubelet.Finding) bool { return reflect.DeepEqual(old, f) })
	})
}

// checkWithKubeletBinary has the new kubelet validate its settings. A retry reuses the answer.
func checkWithKubeletBinary(ctx context.Context, c *change) error {
	if !c.changesSpec() {
		return nil
	}

	if spec := c.plan.Spec; !reflect.DeepEqual(c.validated, spec) {
		c.Progress("validating the settings with kubelet " + spec.Version)

		// The probation begins by asking for the host's speed. Measured during this wait, it does not delay the change.
		if c.last != nil {
			go clock.SlowdownOf(ctx).Factor()
		}

		findings, err := c.Kubelets.Vet(ctx, c.plan.Inputs, spec)
		if err != nil {
			return Retryable(err)
		}

		c.validated, c.kubeletFindings = spec, findings
	}

	return c.report(c.kubeletFindings)
}

// actual returns a launch as it behaves with this host's container runtime.
func (c *change) actual(l *launch.Launch) *launch.Launch {
	return l.WithRuntimeDriver(c.plan.Environment.DriverForKubelet)
}

func (c *change) changesSpec() bool {
	return c.Difference == nil || !reflect.DeepEqual(c.Difference.From.Spec, c.plan.Spec)
}

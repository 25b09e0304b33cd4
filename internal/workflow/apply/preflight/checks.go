package preflight

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strconv"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight/podimpact"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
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
		checkWithKubeletBinary,
		checkPods,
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

// checkAPIServer connects to the API server if the endpoint, the CA or the node's name changes.
func checkAPIServer(ctx context.Context, c *change) error {
	from, to := c.last, c.Launch
	if from == nil || !to.Registers() {
		return nil
	}

	if from.Registers() && from.Secrets.Endpoint == to.Secrets.Endpoint && from.Secrets.CA == to.Secrets.CA && from.Nodename() == to.Nodename() {
		return nil
	}

	return retryableIf(c.AtStart, c.report(c.HostChecker.CheckAPIServer(ctx, to, c.Supervisor.NeedsToken(to))))
}

func checkHost(_ context.Context, c *change) error {
	if !c.changesSpec() {
		return nil
	}

	// Addresses come and go, even between the plan and this check.
	findings := c.HostChecker.Preflight(c.plan.Spec, c.plan.Inputs.Profile.CgroupDriver)
	addressGone := slices.ContainsFunc(findings, func(f kubelet.Finding) bool { return f.Code == "host-node-ip" })

	return retryableIf(c.last == nil || addressGone, c.report(findings))
}

// checkWithKubeletBinary has the new kubelet validate its settings. A retry reuses the answer.
func checkWithKubeletBinary(ctx context.Context, c *change) error {
	if !c.changesSpec() {
		return nil
	}

	if spec := c.plan.Spec; !reflect.DeepEqual(c.validated, spec) {
		c.Progress("validating the settings with kubelet " + spec.Version)

		findings, err := c.Kubelets.Vet(ctx, c.plan.Inputs, spec)
		if err != nil {
			return Retryable(err)
		}

		c.validated, c.kubeletFindings = spec, findings
	}

	return c.report(c.kubeletFindings)
}

func (c *change) changesSpec() bool {
	return c.Difference == nil || !reflect.DeepEqual(c.Difference.From.Spec, c.plan.Spec)
}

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
		if !nodestate.Ended(pod) {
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
		if _, known := snapshot.Pods[found.Name]; !known {
			pod := podimpact.Pod{Name: found.Name, SpecUnknown: !found.Static}
			pod.Mirror = found.Static
			node.Pods = append(node.Pods, pod)
		}
	}

	return node, err
}

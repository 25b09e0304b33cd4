package preflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strconv"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight/podimpact"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// A check refuses a change by returning an error. It passes its findings to c.report, which adds
// the file and line of each setting, and marks the error Retryable if waiting may fix it.
type check func(context.Context, *change) error

// checks lists the preflight checks, in the order in which they run. Add a new check here, unless
// it only compares settings with the running pods: those checks are listed in podimpact.Find.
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

// CheckNodePatches refuses NodePatches that change settings reserved for the node's own config, or
// the labels that protectedLabels returns for a layer. It is separate from Run because it must pass
// before a kubelet is fetched.
func (k *Checker) CheckNodePatches(ctx context.Context, r *store.Revision, protectedLabels func(layer string) []string) error {
	if len(r.NodePatches) == 0 {
		return nil
	}

	// The facts are read for the local config only: a NodePatch must not choose what the agent connects to.
	local := store.Revision{Layers: r.Layers, Kubelet: r.Kubelet}
	if _ = local.Merge(); local.Config == nil { // the rules report invalid settings later
		return reconcile.Invalid(errors.New("the local patches cannot be applied without the NodePatches; edit them so that they can"))
	}

	facts, _ := k.Facts(ctx, &local)

	// The base config alone is checked too: a local patch may hide a violation today and be deleted tomorrow.
	for _, files := range []configdir.Files{r.Layers[:1], r.Layers} {
		without, known := plan.SideOf(files, facts)

		for i := 0; known && i < len(r.NodePatches); i++ {
			with, merges := plan.SideOf(slices.Concat(files[:1], r.NodePatches[:i+1], files[1:]), facts)
			if !merges {
				continue
			}

			if err := plan.CheckClusterPatch(r.NodePatches[i], without, with, protectedLabels(r.NodePatches[i].Name)); err != nil {
				return reconcile.Invalid(err)
			}

			without = with
		}
	}

	return nil
}

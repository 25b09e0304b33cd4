// Package diagnosis separates root causes from their effects, for `keelson status`. It does no I/O.
//
// It links causes and effects by their source and reason code, never by Keelson's own wording. Regular
// expressions match only text that a message quotes from the kubelet, containerd or a library.
package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Facts is the state of a node at one moment.
type Facts struct {
	Now         time.Time
	Controllers []*runtime.ControllerStatus
	Checks      []*host.HostCheck
	Kubelet     runtime.ServiceSpec
	// Node is nil for a standalone kubelet.
	Node *k8s.NodeStatusSpec
	// UnreachableRuntime is the container runtime's endpoint, if it does not work. RuntimeFault says why.
	UnreachableRuntime string
	RuntimeFault       reason.Code
	// Drift describes how the config files differ from the active revision, if they do.
	Drift string
	// StateDisk is the state of the agent's own disk.
	StateDisk host.HostCheckSpec
	// ApplyLoopStuck makes the loop's own status out of date.
	ApplyLoopStuck bool
}

// Values of Problem.source.
const (
	applyLoop   = "config.ChangeLoop"
	hostProfile = "host.ProfileController"
	nodeIP      = "k8s.NodeIPController"
	apiServer   = "k8s.NodeStatusController"
	kubelet     = "runtime.KubeletController"
	containerd  = "containerd"
	node        = "node"
	check       = "hostcheck/" // followed by the check's name
)

// Values of Problem.state.
const (
	waiting = string(runtime.ControllerWaiting)
	failed  = string(runtime.ControllerFailed)
)

type problem = keelsonv1.Problem

// Diagnose returns the root causes in data flow order, each with its effects. A failed host check
// is a cause only if it explains another problem. Otherwise it is a warning. Every cause has a reason code.
func Diagnose(facts Facts) (causes []*keelsonv1.Problem, warnings []string) {
	nodeProblems, nodeWarnings := facts.nodeProblems()
	found := slices.Concat(facts.controllerProblems(), facts.hostProblems(), nodeProblems)
	slices.SortStableFunc(found, func(a, b *problem) int { return cmp.Compare(facts.rank(a), facts.rank(b)) })

	linked := map[string]bool{ // by source
		check + "disk": slices.ContainsFunc(found, hasReason(reason.DiskReadOnly)), // no pod can start, and the kubelet does not report it
		check + "cri":  facts.UnreachableRuntime != "",                             // its timeout needs no warning then
	}

	for _, effect := range found {
		if cause := rootCause(effect, found); cause != effect {
			linked[effect.GetSource()], linked[cause.GetSource()] = true, true

			addEffect(cause, effect)
		}
	}

	for _, p := range found {
		if rootCause(p, found) == p && (linked[p.GetSource()] || !isCheck(p)) {
			causes = append(causes, p)
		}
	}

	return facts.complete(causes), append(facts.warnings(linked), nodeWarnings...)
}

func isCheck(p *problem) bool { return strings.HasPrefix(p.GetSource(), check) }

// addEffect leaves out an effect that is only a second report of the cause itself.
func addEffect(cause, effect *problem) {
	switch {
	case effect.GetSource() == check+"ports" && cause.GetSource() == kubelet:
		cause.Fix = effect.GetMessage() + "; " + effect.GetFix() // only the check knows the program
	case isCheck(effect), cause.GetSource() == containerd && hasReason(reason.RuntimeUnavailable)(effect):
	default:
		cause.Effects = append(cause.Effects, effect.GetMessage())
	}
}

// rank orders problems by data flow. Those that do not affect the running kubelet rank last.
func (f Facts) rank(p *problem) uint {
	group, _, _ := strings.Cut(strings.ReplaceAll(p.GetSource(), "/", "."), ".")

	switch p.GetSource() {
	case apiServer:
		group = node // it reads what the kubelet has reported
	case "k8s.NodeController", "k8s.EventController", "k8s.NodePatchController", "k8s.RegistrationController":
		group = ""
	case applyLoop:
		// While a revision is active, a change that waits, fails or is invalid must not hide what is wrong with the node.
		if f.hasRevision() || hasReason(reason.Paused, reason.AwaitingConfirm, reason.AwaitingRollout, reason.Queued, reason.Draining)(p) {
			group = ""
		}
	}

	return uint(slices.Index([]string{"config", containerd, "host", "hostcheck", "k8s", "runtime", node}, group)) // -1 becomes the largest
}

func (f Facts) hasRevision() bool {
	return slices.ContainsFunc(f.Controllers, func(status *runtime.ControllerStatus) bool {
		return status.Metadata().ID() == applyLoop && status.TypedSpec().Revision > 0
	})
}

// controllerProblems skips controllers that wait for an input: the input's controller reports why.
func (f Facts) controllerProblems() (found []*problem) {
	if f.ApplyLoopStuck {
		found = append(found, &problem{Source: applyLoop, State: failed, Reason: string(reason.ApplyLoopStuck), Message: "the agent's apply loop is stuck, so no change can be made or rolled back"})
	}

	for _, status := range f.Controllers {
		outdated := f.ApplyLoopStuck && status.Metadata().ID() == applyLoop

		if spec := status.TypedSpec(); spec.State != runtime.ControllerReady && spec.Input == "" && !outdated {
			found = append(found, &problem{Source: status.Metadata().ID(), State: string(spec.State), Reason: codeOf(status), Message: spec.Message})
		}
	}

	return found
}

func (f Facts) hostProblems() (found []*problem) {
	if f.UnreachableRuntime != "" {
		found = append(found, f.runtimeProblem())
	}

	// These checks' messages omit their subject, because `keelson doctor` prints the check's name beside them.
	subjects := map[string]string{"api-server": "the API server: ", "cni": "CNI: ", "cri-network": "CNI: "}

	for _, c := range f.Checks {
		if spec := c.TypedSpec(); spec.Result == host.CheckFailed {
			found = append(found, &problem{Source: check + c.Metadata().ID(), State: failed, Reason: codeOfCheck(c), Message: subjects[c.Metadata().ID()] + spec.Message, Fix: spec.Fix})
		}
	}

	return found
}

func (f Facts) runtimeProblem() (p *problem) {
	switch f.RuntimeFault {
	case reason.RuntimeUnresponsive:
		p = &problem{Source: containerd, State: failed, Reason: string(f.RuntimeFault), Message: "containerd at " + f.UnreachableRuntime + " is hung: it does not answer"}
		p.Fix = "run `systemctl kill --kill-who=main --signal=KILL containerd` and `systemctl restart containerd`; containers keep running"
	case reason.CRINotServed:
		p = waitingFor(containerd, f.RuntimeFault, fmt.Sprintf(cri.AwaitServed, f.UnreachableRuntime))
		p.Fix = "remove cri from disabled_plugins in /etc/containerd/config.toml, or correct the error in `journalctl -u containerd`; then run `systemctl restart containerd`"
	default:
		p = waitingFor(containerd, reason.RuntimeUnavailable, "containerd at "+f.UnreachableRuntime+"; start it, or set HostConfig.runtimeEndpoint")
		p.Fix = "run `systemctl start containerd`; `journalctl -u containerd` shows why it stopped"
	}

	return p
}

// complete adds the problems that no controller reports and the missing fixes, and lists a failure before a pending change.
func (f Facts) complete(causes []*problem) []*problem {
	switch {
	case len(causes) == 0 && !f.Kubelet.Healthy:
		causes = append(causes, waitingFor(kubelet, reason.KubeletStarting, "the kubelet to start"))
	case len(causes) == 0 && f.Node != nil && f.Node.Stale:
		causes = append(causes, waitingFor(apiServer, reason.APIServerUnreachable, "the API server: "+cmp.Or(f.Node.StaleReason, "it has not responded yet")))
	case len(causes) > 1 && causes[0].GetSource() == applyLoop && causes[0].GetState() == waiting && slices.ContainsFunc(causes, hasFailed):
		causes = append(causes[1:], causes[0])
	}

	causes = f.withStateDisk(causes)

	if f.Drift != "" && !slices.ContainsFunc(causes, func(p *problem) bool { return p.GetSource() == applyLoop }) {
		causes = append(causes, &problem{Source: applyLoop, State: waiting, Reason: string(reason.ConfigDrift), Message: f.Drift})
	}

	for _, p := range causes {
		p.Fix = cmp.Or(p.GetFix(), fixFor(reason.Code(p.GetReason())))
	}

	return causes
}

// withStateDisk adds a fault of the agent's disk after the node's faults, and before that of a change. If the
// node has the same fault, it is most likely the same disk.
func (f Facts) withStateDisk(causes []*problem) []*problem {
	disk := f.StateDisk
	if disk.Result != host.CheckFailed || slices.ContainsFunc(causes, hasReason(reason.Code(disk.Reason))) {
		return causes
	}

	at := len(causes)
	if at > 0 && causes[at-1].GetSource() == applyLoop {
		at--
	}

	return slices.Insert(causes, at, &problem{Source: check + "disk", State: failed, Reason: disk.Reason, Message: disk.Message, Fix: disk.Fix})
}

func waitingFor(source string, code reason.Code, what string) *problem {
	return &problem{Source: source, State: waiting, Reason: string(code), Message: "waiting for " + what}
}

// warnings returns the controllers' warnings without duplicates. It omits the host checks that are
// already reported as a cause or an effect.
func (f Facts) warnings(linked map[string]bool) (warnings []string) {
	reported := map[string]bool{}

	for _, c := range f.Checks {
		reported[doctor.Warning(c.Metadata().ID(), *c.TypedSpec())] = linked[check+c.Metadata().ID()]
	}

	// The apply loop sorts first by name. Its copy of a config warning is kept, since it has the file and line.
	for _, status := range f.Controllers {
		earlier := warnings // one controller may give the same message for two fields

		for _, warning := range status.TypedSpec().Warnings {
			if !reported[warning] && !slices.ContainsFunc(earlier, func(known string) bool { return plan.SameWarning(known, warning) }) {
				warnings = append(warnings, warning)
			}
		}
	}

	return warnings
}

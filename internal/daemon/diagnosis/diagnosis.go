// Package diagnosis separates root causes from their effects, for `keelson status`. It does no I/O.
//
// It links causes and effects by their source and reason code, never by Keelson's own wording. Regular
// expressions match only text that a message quotes from the kubelet, containerd or a library.
package diagnosis

import (
	"cmp"
	"slices"
	"strings"
	"time"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/plan"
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
	// UnreachableRuntime is the container runtime's endpoint, if nothing listens there.
	UnreachableRuntime string
	// Drift describes how the config files differ from the active revision, if they do.
	Drift string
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
	slices.SortStableFunc(found, func(a, b *problem) int { return cmp.Compare(rank(a), rank(b)) })

	linked := map[string]bool{} // by source

	for _, effect := range found {
		if cause := rootCause(effect, found); cause != effect {
			linked[effect.GetSource()], linked[cause.GetSource()] = true, true

			if !repeatsCause(effect, cause) {
				cause.Effects = append(cause.Effects, effect.GetMessage())
			}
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

// repeatsCause reports whether an effect is only a second report of the cause itself.
func repeatsCause(effect, cause *problem) bool {
	return isCheck(effect) || cause.GetSource() == containerd && hasReason(reason.RuntimeUnavailable)(effect)
}

// rank orders problems by data flow. Those that do not affect the running kubelet rank last.
func rank(p *problem) uint {
	group, _, _ := strings.Cut(strings.ReplaceAll(p.GetSource(), "/", "."), ".")

	switch p.GetSource() {
	case apiServer:
		group = node // it reads what the kubelet has reported
	case "k8s.NodeController", "k8s.EventController", "k8s.NodePatchController", "k8s.RegistrationController":
		group = ""
	case applyLoop:
		// These waits can last for hours, and must not hide a real problem.
		if p.GetState() == waiting && hasReason(reason.Paused, reason.AwaitingConfirm, reason.AwaitingRollout, reason.Queued, reason.Draining)(p) {
			group = ""
		}
	}

	return uint(slices.Index([]string{"config", containerd, "host", "hostcheck", "k8s", "runtime", node}, group)) // -1 becomes the largest
}

// controllerProblems skips controllers that wait for an input: the input's controller reports why.
func (f Facts) controllerProblems() (found []*problem) {
	for _, status := range f.Controllers {
		if spec := status.TypedSpec(); spec.State != runtime.ControllerReady && spec.Input == "" {
			found = append(found, &problem{Source: status.Metadata().ID(), State: string(spec.State), Reason: codeOf(status), Message: spec.Message})
		}
	}

	return found
}

func (f Facts) hostProblems() (found []*problem) {
	if f.UnreachableRuntime != "" {
		found = append(found, waitingFor(containerd, reason.RuntimeUnavailable, "containerd at "+f.UnreachableRuntime+"; start it, or set HostConfig.runtimeEndpoint"))
	}

	// These checks' messages omit their subject, because `keelson doctor` prints the check's name beside them.
	subjects := map[string]string{"api-server": "the API server: ", "cni": "CNI: ", "cri-network": "CNI: "}

	for _, c := range f.Checks {
		if spec := c.TypedSpec(); spec.Result == host.CheckFailed {
			found = append(found, &problem{Source: check + c.Metadata().ID(), State: failed, Reason: string(reason.HostCheckFailed), Message: subjects[c.Metadata().ID()] + spec.Message, Fix: spec.Fix})
		}
	}

	return found
}

// complete adds the problems that no controller reports, and lists a failure before a pending change.
func (f Facts) complete(causes []*problem) []*problem {
	switch {
	case len(causes) == 0 && !f.Kubelet.Healthy:
		causes = append(causes, waitingFor(kubelet, reason.KubeletStarting, "the kubelet to start"))
	case len(causes) == 0 && f.Node != nil && f.Node.Stale:
		causes = append(causes, waitingFor(apiServer, reason.APIServerUnreachable, "the API server: "+cmp.Or(f.Node.StaleReason, "it has not responded yet")))
	case len(causes) > 1 && causes[0].GetSource() == applyLoop && causes[0].GetState() == waiting && slices.ContainsFunc(causes, hasFailed):
		causes = append(causes[1:], causes[0])
	}

	if f.Drift != "" && !slices.ContainsFunc(causes, func(p *problem) bool { return p.GetSource() == applyLoop }) {
		causes = append(causes, &problem{Source: applyLoop, State: waiting, Reason: string(reason.ConfigDrift), Message: f.Drift})
	}

	return causes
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

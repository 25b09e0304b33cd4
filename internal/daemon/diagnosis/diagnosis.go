// Package diagnosis tells causes from their symptoms, for `keelson status`. It only decides: the facts are given to it.
package diagnosis

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Facts is what is known of a node at one moment.
type Facts struct {
	Now         time.Time
	Controllers []*runtime.ControllerStatus
	Checks      []*host.HostCheck
	Kubelet     runtime.ServiceSpec
	// Node is nil for a standalone kubelet.
	Node *k8s.NodeStatusSpec
	// SilentRuntime is the container runtime's endpoint, if nothing listens there.
	SilentRuntime string
	// Drift says how the files differ from what runs, if they do.
	Drift string
}

// The sources of findings that the links name.
const (
	changeLoop = "config.ChangeLoop"
	nodeIP     = "k8s.NodeIPController"
	apiServer  = "k8s.NodeStatusController"
	kubelet    = "runtime.KubeletController"
	containerd = "containerd"
	node       = "node"
	check      = "hostcheck/"
)

const (
	waiting = string(runtime.ControllerWaiting)
	failed  = string(runtime.ControllerFailed)
)

type problem = keelsonv1.Problem

// Make returns the causes, in the order in which data flows, each with its effects. A failed host
// check is a cause if it accounts for something, and otherwise a warning.
func Make(facts Facts) (causes []*keelsonv1.Problem, warnings []string) {
	nodeProblems, nodeWarnings := facts.nodeProblems()
	found := slices.Concat(facts.controllerProblems(), facts.hostProblems(), nodeProblems)
	slices.SortStableFunc(found, func(a, b *problem) int { return cmp.Compare(stage(a), stage(b)) })

	accounted := map[string]bool{}

	for _, symptom := range found {
		if cause := rootOf(symptom, found); cause != symptom {
			accounted[symptom.GetSource()], accounted[cause.GetSource()] = true, true

			if isNews(symptom, cause) {
				cause.Effects = append(cause.Effects, symptom.GetMessage())
			}
		}
	}

	for _, p := range found {
		if rootOf(p, found) == p && (accounted[p.GetSource()] || !strings.HasPrefix(p.GetSource(), check)) {
			causes = append(causes, p)
		}
	}

	return facts.complete(causes), append(facts.warnings(accounted), nodeWarnings...)
}

// isNews is false for a second witness of the cause itself.
func isNews(symptom, cause *problem) bool {
	return !strings.HasPrefix(symptom.GetSource(), check) && (cause.GetSource() != containerd || !strings.HasPrefix(symptom.GetMessage(), "waiting for containerd"))
}

// stage places a problem in the flow of data. What the running kubelet does not depend on goes last.
func stage(p *problem) uint {
	namespace, _, _ := strings.Cut(strings.ReplaceAll(p.GetSource(), "/", "."), ".")

	switch p.GetSource() {
	case apiServer:
		namespace = node // it reads what the kubelet has done
	case "k8s.NodeController", "k8s.EventController", "k8s.NodePatchController":
		namespace = ""
	case changeLoop:
		if p.GetState() == waiting && unhurried.MatchString(p.GetMessage()) {
			namespace = ""
		}
	}

	return uint(slices.Index([]string{"config", containerd, "host", "hostcheck", "k8s", "runtime", node}, namespace)) // -1 becomes the largest
}

// unhurried matches the waits of a change that leave the kubelet as it is, and may last for hours.
var unhurried = regexp.MustCompile("^waiting for (`keelson (confirm|resume)`|a slot |its turn |the drain )")

// controllerProblems leaves out those that wait for an input: that one's controller knows why.
func (f Facts) controllerProblems() (found []*problem) {
	for _, status := range f.Controllers {
		if spec := status.TypedSpec(); spec.State != runtime.ControllerReady && spec.Input == "" {
			found = append(found, &problem{Source: status.Metadata().ID(), State: string(spec.State), Message: spec.Message})
		}
	}

	return found
}

func (f Facts) hostProblems() (found []*problem) {
	if f.SilentRuntime != "" {
		found = append(found, &problem{
			Source: containerd, State: waiting, Message: "waiting for containerd at " + f.SilentRuntime + "; start it, or set HostConfig.runtimeEndpoint",
		})
	}

	// These checks' messages lean on their names, which the doctor prints beside them.
	subjects := map[string]string{"api-server": "the API server: ", "cni": "CNI: ", "cri-network": "CNI: "}

	for _, c := range f.Checks {
		if spec := c.TypedSpec(); spec.Result == host.CheckFailed {
			found = append(found, &problem{Source: check + c.Metadata().ID(), State: failed, Message: subjects[c.Metadata().ID()] + spec.Message, Fix: spec.Fix})
		}
	}

	return found
}

// complete adds what no controller reports, and puts a failure before a change that merely takes its time.
func (f Facts) complete(causes []*problem) []*problem {
	switch {
	case len(causes) == 0 && !f.Kubelet.Healthy:
		causes = append(causes, &problem{Source: kubelet, State: waiting, Message: "waiting for the kubelet to start"})
	case len(causes) == 0 && f.Node != nil && f.Node.Stale:
		causes = append(causes, &problem{Source: apiServer, State: waiting, Message: "waiting for the API server: " + cmp.Or(f.Node.StaleReason, "it has not answered yet")})
	case len(causes) > 1 && causes[0].GetSource() == changeLoop && causes[0].GetState() == waiting && slices.ContainsFunc(causes, hasFailed):
		causes = append(causes[1:], causes[0])
	}

	if f.Drift != "" && !slices.ContainsFunc(causes, func(p *problem) bool { return p.GetSource() == changeLoop }) {
		causes = append(causes, &problem{Source: changeLoop, State: waiting, Message: f.Drift})
	}

	return causes
}

func hasFailed(p *problem) bool { return p.GetState() == failed }

// warnings leaves out the host checks that have been accounted for.
func (f Facts) warnings(accounted map[string]bool) (warnings []string) {
	// By name, the change loop comes first. It gives the same warnings as the controllers, with file and line.
	for _, status := range f.Controllers {
		earlier := warnings // one controller may say the same of two keys

		for _, warning := range status.TypedSpec().Warnings {
			key, _, _ := strings.Cut(warning, ": ")
			name, isCheck := strings.CutPrefix(key, "host check ")
			gist := gistOf(warning)

			if (!isCheck || !accounted[check+name]) && !slices.ContainsFunc(earlier, func(known string) bool { return strings.Contains(known, gist) }) {
				warnings = append(warnings, warning)
			}
		}
	}

	return warnings
}

// gistOf drops a warning's key path, which the config may spell in two ways, and its hint.
func gistOf(warning string) string {
	if key, rest, ok := strings.Cut(warning, ": "); ok && !strings.Contains(key, " ") {
		warning = rest
	}

	gist, _, _ := strings.Cut(strings.ReplaceAll(warning, " (", "; "), "; ")

	return gist
}

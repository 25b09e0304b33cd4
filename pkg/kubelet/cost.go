package kubelet

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/internal/base/admission"
	"github.com/keelson-project/keelson/internal/base/flags"
	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Cost is a consequence of changing a running kubelet's spec.
type Cost struct {
	// Code names the kind of cost, such as "restart". It is stable across releases.
	Code string
	// Message continues "This change ...".
	Message string
}

type transition struct {
	from, to setting.Settings
	restarts bool
	risks    []admission.Risk
}

func costsOf(t transition) []Cost {
	return slices.DeleteFunc([]Cost{
		{"restart", choose(t.restarts, "restarts the kubelet", "")},
		{"new-node", t.newNode()},
		{"registration", t.registration()},
		{"pods-restart", t.podsRestart()},
		{"version", choose(t.from.Release != t.to.Release, "switches to another kubelet version, which recreates static pods", "")},
		{"cpu-manager-state", t.cpuState()},
		{"cpus-stay-pinned", choose(t.from.Get("cpuManagerPolicy").Text() == "static" && t.differs("cpuManagerPolicy"),
			"leaves running containers pinned to their CPUs until they are recreated", "")},
		{"memory-manager-state", t.memoryState()},
		{"less-room", t.atRisk(admission.Resource, "fails any running pod that no longer fits, because it reduces these resources: ")},
		{"earlier-eviction", t.atRisk(admission.Eviction, "evicts pods if the host is already past the new threshold for ")},
		{"label-removed", t.atRisk(admission.Label, "fails any pod, at the kubelet's next start, that selects on the old label ")},
		{"sysctl-removed", t.atRisk(admission.Sysctl, "fails any running pod that sets an unsafe sysctl that is no longer allowed: ")},
		{"feature-gate-off", t.atRisk(admission.FeatureGate, "fails any running pod that uses ")},
		{"alignment", t.atRisk(admission.Alignment, "fails any running pod whose exclusive CPUs, memory or devices cannot be aligned under ")},
		{"logs-and-exec", t.logsAndExec()},
		{"taints", choose(t.differs("registerWithTaints"),
			"does not update the taints of a registered Node; only an administrator can change them", "")},
	}, func(c Cost) bool { return c.Message == "" })
}

// possibleCost is a Cost that a change of a setting can have, before the old and new values are known.
type possibleCost struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func possibleCostOf(code string) possibleCost {
	return possibleCost{code, map[string]string{
		"restart":              "restarts the kubelet",
		"new-node":             "registers a new Node, and kills every pod",
		"registration":         "can make the node join or leave the cluster",
		"pods-restart":         "restarts every pod",
		"cpu-manager-state":    "can reset the CPU manager's state, if the static policy is involved",
		"cpus-stay-pinned":     "leaves running containers pinned to their CPUs when it ends the static policy",
		"memory-manager-state": "can reset the memory manager's state, if the Static policy is involved",
		"less-room":            "can leave less room for pods, which fails those that no longer fit",
		"earlier-eviction":     "can evict pods, if the host is already past a new threshold",
		"label-removed":        "can fail the pods that select on a label that it removes",
		"sysctl-removed":       "can fail the pods that set a sysctl that it no longer allows",
		"feature-gate-off":     "can fail the pods that use a feature that it turns off",
		"alignment":            "can fail the pods that a strict CPU, memory or topology policy cannot align",
		"logs-and-exec":        "can stop kubectl logs, exec and port-forward on this node",
		"taints":               "does not update the taints of a registered Node",
	}[code]}
}

func (t transition) differs(field string) bool {
	from, to := t.from.Get(field), t.to.Get(field)

	return (!from.Empty() || !to.Empty()) && document(from.Raw) != document(to.Raw)
}

func (t transition) newNode() string {
	name := func(s setting.Settings) string {
		return strings.ToLower(strings.TrimSpace(s.Flag("hostname-override").Text()))
	}

	switch {
	case name(t.from) == name(t.to):
		return ""
	case t.from.Flag("kubeconfig").Set() && t.to.Flag("kubeconfig").Set():
		return fmt.Sprintf("registers a new Node, %q, and kills every pod; an administrator has to delete %q", name(t.to), name(t.from))
	default:
		return fmt.Sprintf("renames the node to %q, which kills every pod", name(t.to))
	}
}

func (t transition) registration() string {
	switch was, is := t.from.Flag("kubeconfig").Set(), t.to.Flag("kubeconfig").Set(); {
	case was && !is:
		return "leaves the cluster and kills its pods; an administrator has to delete the Node"
	case is && !was:
		return "registers a Node in the cluster"
	default:
		return ""
	}
}

func (t transition) podsRestart() string {
	root := func(s setting.Settings) string {
		return path.Clean(cmp.Or(s.Flag("root-dir").Text(), "/var/lib/kubelet"))
	}
	moved := slices.DeleteFunc([]string{"cgroupDriver", "cgroupRoot", "cgroupsPerQOS"}, func(field string) bool { return !t.differs(field) })

	if root(t.from) != root(t.to) {
		moved = append(moved, "root-dir")
	}

	// 1.31 changed the hash that the kubelet uses to detect an outdated container.
	const newHash = 31

	if (t.from.Release.Minor < newHash) != (t.to.Release.Minor < newHash) {
		moved = append(moved, "the kubelet's version across 1.31")
	}

	return listing("restarts every pod, because it changes ", moved)
}

func (t transition) cpuState() string {
	reservation := func(s setting.Settings) string {
		strict, _ := strconv.ParseBool(s.Get("cpuManagerPolicyOptions").Key("strict-cpu-reservation").Text())
		cpu := s.Reserved("cpu")

		// The policy reserves whole CPUs.
		return fmt.Sprint(strict, " ", cmp.Or(s.Get("reservedSystemCPUs").Text(), fmt.Sprint(cpu.Value(), " CPUs")))
	}

	static := t.to.Get("cpuManagerPolicy").Text() == "static"

	return choose(t.differs("cpuManagerPolicy") || static && reservation(t.from) != reservation(t.to),
		"resets the CPU manager's state; drain the node first", "")
}

func (t transition) memoryState() string {
	static := t.to.Get("memoryManagerPolicy").Text() == "Static"

	return choose(t.differs("memoryManagerPolicy") || static && t.differs("reservedMemory"),
		"resets the memory manager's state; drain the node first", "")
}

// atRisk lists the risks of one kind. No pods are known here, so it cannot say whether any is affected.
func (t transition) atRisk(kind admission.Kind, lead string) string {
	var names []string

	for _, risk := range t.risks {
		if name := choose(risk.Cause == admission.Cause{Kind: admission.Resource, Name: admission.Pods}, "pod slots", risk.Name); risk.Kind == kind && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}

	return listing(lead, names)
}

func (t transition) logsAndExec() string {
	const commands = "kubectl logs, exec and port-forward"

	turns := func(field string, on bool) bool {
		return t.from.Get(field).Bool() != on && t.to.Get(field).Bool() == on
	}

	switch {
	case turns("enableServer", false):
		return "turns off the kubelet's API, so " + commands + " stop working on this node, and so does scraping its metrics"
	case !t.to.Get("enableServer").Bool():
		return ""
	case turns("enableDebuggingHandlers", false):
		return "turns off the kubelet's debugging handlers, so " + commands + " stop working on this node"
	case turns("serverTLSBootstrap", true):
		return "stops " + commands + " and the scraping of metrics on this node, until the kubelet's serving certificate request is approved"
	default:
		return ""
	}
}

// risksOf returns none if a spec's settings cannot be read. Validation reports that.
func risksOf(from, to k8s.KubeletSpecSpec) []admission.Risk {
	before, fromErr := admissionOf(from)
	after, toErr := admissionOf(to)

	if fromErr != nil || toErr != nil {
		return nil
	}

	return admission.Risks(before, after, nil)
}

// admissionOf drops the values that would take too long to parse, since the spec may be invalid.
func admissionOf(spec k8s.KubeletSpecSpec) (admission.Kubelet, error) {
	kubelet := release.Of(spec.Version, spec.Image)

	// A removed flag has no known type, so its value would not fit its field.
	spec.Args = slices.DeleteFunc(slices.Clone(spec.Args), func(arg string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")

		return kubelet.Find(release.Flag, name).Presence == release.Absent
	})

	effective, err := Effective(spec)
	if err != nil {
		return admission.Kubelet{}, err
	}

	given := settingsOf(spec)

	effective.EvictionHard = map[string]string{}
	for _, signal := range given.Release.Choices("evictionHard") {
		effective.EvictionHard[signal] = given.HardThreshold(signal).Text()
	}

	for _, amounts := range []map[string]string{effective.KubeReserved, effective.SystemReserved, effective.EvictionHard, effective.EvictionSoft} {
		maps.DeleteFunc(amounts, func(_, text string) bool {
			_, ok := shape.ParseQuantity(strings.TrimSuffix(text, "%"))

			return !ok
		})
	}

	if _, ok := setting.CountCPUs(effective.ReservedSystemCPUs); !ok {
		effective.ReservedSystemCPUs = ""
	}

	return admission.Kubelet{KubeletConfiguration: effective, Flags: flags.Parse(spec.Args), Minor: given.Release.Minor}, nil
}

// listing returns the message for a cost that has causes, or "" if there are none.
func listing(lead string, causes []string) string {
	return choose(len(causes) == 0, "", lead+strings.Join(causes, ", "))
}

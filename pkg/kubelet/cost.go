package kubelet

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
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
}

func costsOf(t transition) []Cost {
	return slices.DeleteFunc([]Cost{
		{"restart", choose(t.restarts, "restarts the kubelet", "")},
		{"new-node", t.newNode()},
		{"registration", t.registration()},
		{"pods-restart", t.podsRestart()},
		{"version", t.version()},
		{"cpu-manager-state", t.cpuState()},
		{"cpus-stay-pinned", choose(t.from.Get("cpuManagerPolicy").Text() == "static" && t.differs("cpuManagerPolicy"),
			"leaves running containers pinned to their CPUs until they are recreated", "")},
		{"memory-manager-state", t.memoryState()},
		{"less-room", t.reducedResources()},
		{"earlier-eviction", t.earlierEviction()},
		{"label-removed", t.labelsRemoved()},
		{"taints", choose(t.differs("registerWithTaints"),
			"does not update the taints of a registered Node; only an administrator can change them", "")},
	}, func(c Cost) bool { return c.Message == "" })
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

	return listing("restarts every pod, because it changes ", moved)
}

func (t transition) version() string {
	if t.from.Release == t.to.Release {
		return ""
	}

	// 1.31 changed the hash that the kubelet uses to detect an outdated container.
	const newHash = 31

	return "changes the kubelet's version, which recreates static pods" +
		choose((t.from.Release.Minor < newHash) != (t.to.Release.Minor < newHash), " and, because it crosses 1.31, restarts all other pods", "")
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

func (t transition) reducedResources() string {
	var less []string

	perCore, before := t.to.Get("podsPerCore").Int(), t.from.Get("podsPerCore").Int()
	if t.to.Get("maxPods").Int() < t.from.Get("maxPods").Int() || perCore > 0 && (before == 0 || perCore < before) {
		less = append(less, "pod slots")
	}

	for _, name := range t.to.Release.Choices("kubeReserved") {
		from, to := t.from.Reserved(name), t.to.Reserved(name)
		if to.Cmp(from) > 0 {
			less = append(less, name)
		}
	}

	return listing("fails any running pod that no longer fits, because it reduces these resources: ", less)
}

func (t transition) earlierEviction() string {
	signals := slices.DeleteFunc(t.to.Release.Choices("evictionHard"), func(signal string) bool {
		return !raised(t.from.HardThreshold(signal).Text(), t.to.HardThreshold(signal).Text())
	})

	return listing("evicts pods immediately if the host is already past the new threshold for ", signals)
}

// raised reports whether a threshold may be reached sooner than before.
func raised(from, to string) bool {
	off := func(threshold string) bool { return threshold == "" || threshold == "0%" || threshold == "100%" }
	if off(to) || off(from) {
		return !off(to)
	}

	from, fromIsPercent := strings.CutSuffix(from, "%")
	to, toIsPercent := strings.CutSuffix(to, "%")
	before, _ := shape.ParseQuantity(from)
	after, _ := shape.ParseQuantity(to)

	return fromIsPercent != toIsPercent || after.Cmp(before) > 0
}

func (t transition) labelsRemoved() string {
	before := maps.Collect(t.from.Flag("node-labels").Entries())
	after := t.to.Flag("node-labels")

	maps.DeleteFunc(before, func(key string, v setting.Value) bool { return after.Key(key).Raw == v.Raw })

	return listing("fails any pod, at the kubelet's next start, that selects on the old label ", slices.Sorted(maps.Keys(before)))
}

// listing returns the message for a cost that has causes, or "" if there are none.
func listing(lead string, causes []string) string {
	return choose(len(causes) == 0, "", lead+strings.Join(causes, ", "))
}

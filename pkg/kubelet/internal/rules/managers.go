package rules

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func checkCPUManager(c checker) {
	policy, options := c.Get("cpuManagerPolicy"), c.Get("cpuManagerPolicyOptions")

	if policy.Text() == "none" && used(options) {
		c.fail(report.MissingSetting, options, "needs cpuManagerPolicy to be static")
	}

	if policy.Text() != "static" {
		return
	}

	if reserved := c.Reserved("cpu"); reserved.IsZero() && c.Get("reservedSystemCPUs").Empty() {
		c.fail(report.MissingSetting, policy, "the static policy needs some CPU reserved for the system").
			Hintf("set reservedSystemCPUs, or cpu in systemReserved or kubeReserved")
	}

	on := map[string]bool{}

	for name, v := range options.Entries() {
		if checkPolicyOption(c, release.CPUOption, "CPUManagerPolicy", name, v) {
			on[name] = parseBoolOption(c, v)
		}
	}

	checkCPUOptionConflicts(c, options, on)
}

func checkCPUOptionConflicts(c checker, options setting.Value, on map[string]bool) {
	const cores, numa, cache = "distribute-cpus-across-cores", "distribute-cpus-across-numa", "prefer-align-cpus-by-uncorecache"

	for _, pair := range [][2]string{{cores, "full-pcpus-only"}, {cores, numa}, {cores, cache}, {numa, cache}} {
		if on[pair[0]] && on[pair[1]] {
			c.fail(report.Conflict, options.Key(pair[0]), "%s and %s cannot be combined", pair[0], pair[1])
		}
	}

	if on["align-by-socket"] && c.Get("topologyManagerPolicy").Text() == "single-numa-node" {
		c.fail(report.Conflict, options.Key("align-by-socket"), "align-by-socket and the topology policy single-numa-node cannot be combined")
	}
}

// checkPolicyOption reports whether a policy option exists, and checks the feature gate for its stage.
func checkPolicyOption(c checker, kind release.Kind, gatePrefix, name string, v setting.Value) bool {
	switch fact := c.Release.Find(kind, name); {
	case fact.Presence == release.Absent:
		if reportOtherRelease(c, kind, name, "the option "+report.Quote(name), v.Path) == nil {
			c.oneOf(v, name, c.Release.Names(kind))
		}

		return false
	case fact.Text == "alpha":
		c.needsGate(v, gatePrefix+"AlphaOptions")
	case fact.Text == "beta":
		c.needsGate(v, gatePrefix+"BetaOptions")
	}

	return true
}

func parseBoolOption(c checker, v setting.Value) bool {
	on, err := strconv.ParseBool(v.Text())
	if err != nil {
		c.fail(report.BadValue, v, "%s is neither true nor false", report.Quote(v.Text()))
	}

	return on
}

func checkTopologyManager(c checker) {
	options := c.Get("topologyManagerPolicyOptions")

	if used(options) && c.Get("topologyManagerPolicy").Text() == "none" {
		c.ignored(options, "has no effect while topologyManagerPolicy is none")

		if c.since(28) {
			return
		}
	}

	for name, v := range options.Entries() {
		const minNodes = 8

		switch nodes, err := strconv.Atoi(v.Text()); {
		case !checkPolicyOption(c, release.TopologyOption, "TopologyManagerPolicy", name, v):
		case name != "max-allowable-numa-nodes":
			parseBoolOption(c, v)
		case err != nil || nodes < minNodes:
			c.fail(report.OutOfRange, v, "%s is not a whole number of %d or more", report.Quote(v.Text()), minNodes)
		}
	}
}

func checkMemoryManager(c checker) {
	policy, reservations := c.Get("memoryManagerPolicy"), c.Get("reservedMemory")
	if policy.Text() != "Static" || reservations.Invalid() {
		return
	}

	var sum resource.Quantity

	for _, reservation := range reservations.Items() {
		for name, v := range reservation.Key("limits").Entries() {
			if amount, _ := shape.ParseQuantity(v.Text()); name == "memory" {
				sum.Add(amount)
			} else {
				c.fail(report.MemorySum, v, "the Static policy can reserve only memory, not %s", report.Quote(name))
			}
		}
	}

	checkMemorySum(c, sum, setting.UserPath(reservations, policy))
}

// checkMemorySum checks that the reservations on all NUMA nodes add up to the memory that is not allocatable.
func checkMemorySum(c checker, sum resource.Quantity, path []string) {
	reserved, threshold := c.Reserved("memory"), c.HardThreshold("memory.available")
	if switchedOff(threshold) || c.Flag("experimental-allocatable-ignore-eviction").Bool() {
		threshold = setting.Value{}
	}

	margin, _ := shape.ParseQuantity(threshold.Text())
	want := reserved.DeepCopy()
	want.Add(margin)

	switch _, relative := percentage(threshold); {
	case sum.IsZero() && (relative || want.IsZero()):
		c.Errorf(report.MemorySum, path, "the Static policy needs some memory in reservedMemory")
	case relative:
		c.Warnf(report.Unverified, path, "reservedMemory must match an eviction threshold that depends on the host's memory").
			Hintf("give memory.available in evictionHard as a quantity")
	case sum.Cmp(want) != 0:
		c.Errorf(report.MemorySum, path, "the Static policy needs reservedMemory to add up to %s, not %s", &want, &sum).
			Hintf("that is %s in kubeReserved and systemReserved, plus %s in evictionHard, defaults included", &reserved, &margin)
	}
}

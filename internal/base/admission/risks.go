package admission

import (
	"cmp"
	"maps"
	"slices"
)

// Setting names a kubelet setting, as a flag and as a path in the config file.
type Setting struct {
	Flag  string
	Field []string
}

func setting(flag string, field ...string) Setting { return Setting{flag, field} }

// Risk is a setting by which one kubelet may reject or evict a pod that another one runs.
type Risk struct {
	Cause
	Setting
}

type transition struct {
	from, to Kubelet
	capacity Resources
}

// Risks returns each way in which the kubelet to is stricter than from. If a resource's capacity is
// unknown, it includes whatever would be stricter on some host.
func Risks(from, to Kubelet, capacity Resources) []Risk {
	t := transition{from, to, capacity}

	return slices.Concat(t.podSlots(), t.reservations(), t.thresholds(), t.labels(), t.sysctls(), t.gates(), t.alignment())
}

func (t transition) podSlots() []Risk {
	before, _ := t.from.podSlots(t.capacity)
	after, at := t.to.podSlots(t.capacity)
	fewerPerCore := t.to.PodsPerCore > 0 && (t.from.PodsPerCore == 0 || t.to.PodsPerCore < t.from.PodsPerCore)

	if after < before || t.capacity[CPU] == 0 && fewerPerCore {
		return []Risk{{Cause{Resource, Pods}, at}}
	}

	return nil
}

func total(reservations []reservation) (sum int64) {
	for _, r := range reservations {
		sum += r.amount
	}

	return sum
}

// reservations blames the setting that has grown the most.
func (t transition) reservations() (risks []Risk) {
	for _, name := range []string{CPU, Memory, Storage, PIDs} {
		before, added := t.from.reservations(name, t.capacity), t.to.reservations(name, t.capacity)
		for i := range added {
			added[i].amount -= before[i].amount
		}

		_, oldThreshold := t.from.reservedThreshold(name)
		signal, newThreshold := t.to.reservedThreshold(name)

		if total(added) > 0 {
			largest := slices.MaxFunc(added, func(a, b reservation) int { return cmp.Compare(a.amount, b.amount) })
			risks = append(risks, Risk{Cause{Resource, name}, largest.Setting})
		} else if t.capacity[name] == 0 && raised(oldThreshold, newThreshold) {
			risks = append(risks, Risk{Cause{Resource, name}, hardThreshold(signal)})
		}
	}

	return risks
}

func (t transition) thresholds() (risks []Risk) {
	add := func(from, to map[string]string, at func(string) Setting) {
		for _, signal := range slices.Sorted(maps.Keys(to)) {
			if raised(from[signal], to[signal]) {
				risks = append(risks, Risk{Cause{Eviction, signal}, at(signal)})
			}
		}
	}

	add(t.from.EvictionHard, t.to.EvictionHard, hardThreshold)
	add(t.from.EvictionSoft, t.to.EvictionSoft, softThreshold)

	if mayHaveHugePages := t.capacity[Memory] == 0 || t.capacity.hugePages() > 0; mayHaveHugePages && t.to.subtractsHugePages() && !t.from.subtractsHugePages() {
		risks = append(risks, Risk{Cause{Eviction, memoryAvailable}, setting("feature-gates", "featureGates", hugePagesGate)})
	}

	return risks
}

func (t transition) labels() (risks []Risk) {
	before, after := t.from.Flags.NodeLabels(), t.to.Flags.NodeLabels()

	for _, key := range slices.Sorted(maps.Keys(before)) {
		if value, kept := after[key]; !kept || value != before[key] {
			risks = append(risks, Risk{Cause{Label, key}, setting("node-labels")})
		}
	}

	return risks
}

func (t transition) sysctls() (risks []Risk) {
	for _, pattern := range t.from.AllowedUnsafeSysctls {
		if !t.to.AllowsUnsafeSysctl(pattern) {
			risks = append(risks, Risk{Cause{Sysctl, pattern}, setting("allowed-unsafe-sysctls", "allowedUnsafeSysctls")})
		}
	}

	return risks
}

func (t transition) gates() (risks []Risk) {
	for _, g := range gates() {
		if t.to.rejectsUsersOf(g.name) && !t.from.rejectsUsersOf(g.name) {
			risks = append(risks, Risk{Cause{FeatureGate, g.name}, setting("feature-gates", "featureGates", g.name)})
		}
	}

	return risks
}

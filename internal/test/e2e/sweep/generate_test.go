package sweep_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
)

// pairEvery is how often a change combines two settings.
const pairEvery = 12

// knownHarms are changes that leave a kubelet running and its node broken. Every sweep begins with them.
func knownHarms() []change {
	return []change{
		{field("podPidsLimit", 1)},
		{field("address", "127.0.0.1")},
		{field("podLogsDir", plantedDir)},
		{field("nodeLeaseDurationSeconds", 3600)},
		{field("nodeStatusUpdateFrequency", "-1s")},
		{{setting{hostConfig, "resolvConf"}, "/etc"}},
		{{setting{hostConfig, "staticPodListURL"}, "http://127.0.0.1:1/pods"}},
		{field("enableDebuggingHandlers", false)},
		{field("enableServer", false)},
	}
}

// generate returns count different changes for the kubelet with this help text. A higher count only adds changes.
func generate(seed uint64, count int, help string) []change {
	random := rand.New(rand.NewPCG(seed, 0))
	singles := singleChanges(random, help)
	changes, seen := knownHarms(), map[string]bool{}

	for _, c := range changes {
		seen[c.patch()] = true
	}

	for rest := singles; len(changes) < count; {
		var next change

		if len(rest) == 0 || len(changes)%pairEvery == 0 {
			next = slices.Concat(singles[random.IntN(len(singles))], singles[random.IntN(len(singles))])
		} else {
			next, rest = rest[0], rest[1:]
		}

		if patch := next.patch(); !seen[patch] {
			changes, seen[patch] = append(changes, next), true
		}
	}

	return changes[:count]
}

// singleChanges has a change for each value of each setting. They are ordered in rounds, so that
// every setting is tried early, however many values the others have.
func singleChanges(random *rand.Rand, help string) []change {
	type ranked struct {
		change change
		round  float64
	}

	var all []ranked

	add := func(valuesPerRound float64, candidates ...candidate) {
		for _, c := range candidates {
			// Mappings have many values, and get a larger share.
			pace := max(valuesPerRound, valuesPerRound*float64(len(c.values))/8)

			for i, index := range random.Perm(len(c.values)) {
				a := assignment{c.setting, c.values[index]}
				all = append(all, ranked{append(change{a}, required(a)...), (float64(i) + random.Float64()) / pace})
			}
		}
	}

	add(1, append(fields(), hostFields()...)...)
	// Most flags repeat a field.
	add(0.5, flags(help)...)
	add(1, gates(help))
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(a.round, b.round) })

	changes := make([]change, len(all))
	for i, r := range all {
		changes[i] = r.change
	}

	return changes
}

// untried lists the fields and flags that none of the changes sets.
func untried(changes []change, help string) (names []string) {
	tried := map[setting]bool{}
	for _, a := range slices.Concat(changes...) {
		tried[a.setting] = true
	}

	for _, c := range slices.Concat(fields(), hostFields(), flags(help)) {
		if !tried[c.setting] {
			names = append(names, c.name)
		}
	}

	return names
}

// harmlessChanges returns 20 changes, each of another setting, so that each restarts the kubelet.
func harmlessChanges(random *rand.Rand) []change {
	between := func(low, high int) int { return low + random.IntN(high-low+1) }
	seconds := func(low, high int) string { return fmt.Sprint(between(low, high), "s") }
	changes := []change{
		{field("registryPullQPS", between(6, 20))},
		{field("registryBurst", between(11, 40))},
		{field("eventRecordQPS", between(51, 100))},
		{field("kubeAPIQPS", between(51, 100))},
		{field("kubeAPIBurst", between(101, 200))},
		{field("containerLogMaxFiles", between(6, 10))},
		{field("containerLogMaxSize", fmt.Sprint(between(11, 50), "Mi"))},
		{field("imageMinimumGCAge", seconds(121, 600))},
		{field("imageGCHighThresholdPercent", between(86, 95))},
		{field("nodeStatusMaxImages", between(10, 49))},
		{field("nodeStatusReportFrequency", seconds(60, 299))},
		{field("volumeStatsAggPeriod", seconds(61, 120))},
		{field("syncFrequency", seconds(30, 59))},
		{field("runtimeRequestTimeout", seconds(121, 600))},
		{field("podPidsLimit", between(1024, 8192))},
		{field("maxParallelImagePulls", between(2, 10))},
		{field("kubeReserved", object{"memory": fmt.Sprint(between(16, 128), "Mi")})},
		{field("evictionHard", object{"memory.available": fmt.Sprint(between(50, 99), "Mi")})},
		{{setting{extraArgs, "v"}, fmt.Sprint(between(1, 2))}},
		{{setting{extraArgs, "housekeeping-interval"}, seconds(11, 30)}},
	}
	random.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })

	return changes
}

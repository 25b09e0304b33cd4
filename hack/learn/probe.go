package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// probeFlags adds to the listed flags those of other releases that the binary has but hides.
func probeFlags(ctx context.Context, binary string, lines, candidates []string) ([]string, error) {
	slices.Sort(candidates)

	for _, line := range slices.Compact(candidates) {
		name := strings.Fields(line)[1]

		// The check sets this flag aside, so that any release would seem to have it.
		if name == "config-dir" || slices.ContainsFunc(lines, func(listed string) bool { return strings.Fields(listed)[1] == name }) {
			continue
		}

		refusal, err := try(ctx, binary, "--"+name+"=")
		if err != nil {
			return nil, fmt.Errorf("probe flag %s: %w", name, err)
		}

		if !strings.Contains(refusal, "unknown flag") {
			lines = append(lines, line)
		}
	}

	slices.Sort(lines)

	return lines, nil
}

// probeGates asks the binary which of the candidates it knows, and which gates are locked.
func probeGates(ctx context.Context, binary string, listed map[string]gate, candidates []string) ([]string, error) {
	candidates = slices.AppendSeq(candidates, maps.Keys(listed))
	slices.Sort(candidates)

	var lines []string

	for _, name := range slices.Compact(candidates) {
		state, err := probeGate(ctx, binary, name, listed[name])
		if err != nil {
			return nil, fmt.Errorf("probe gate %s: %w", name, err)
		}

		if state != "" {
			lines = append(lines, "gate "+name+" "+state)
		}
	}

	return lines, nil
}

// probeGate returns the stage, default and lock of a gate, or "" if the binary lacks it.
// An unlisted gate is GA or deprecated, and tells its default only if it is locked.
func probeGate(ctx context.Context, binary, name string, g gate) (string, error) {
	state, tries := "unlisted", []bool{false, true}
	if g.stage != "" {
		state, tries = g.stage+" "+onOff(g.on), []bool{!g.on}
	}

	for _, value := range tries {
		refusal, err := try(ctx, binary, fmt.Sprintf("--feature-gates=%s=%t", name, value))

		switch {
		case err != nil, strings.Contains(refusal, "unrecognized feature gate"):
			return "", err
		case strings.Contains(refusal, "feature is locked"):
			return strings.Fields(state)[0] + " " + onOff(!value) + " locked", nil
		case refusal != "":
			fmt.Fprintf(os.Stderr, "%s=%t needs a rule: %s\n", name, value, refusal)
		}
	}

	return state, nil
}

// try has the binary check one argument.
func try(ctx context.Context, binary, arg string) (refusal string, err error) {
	findings, err := vet.Check(ctx, binary, kubelet.Inputs{}, k8s.KubeletSpecSpec{
		Args:   []string{"--container-runtime-endpoint=unix:///absent", arg},
		Config: `{"apiVersion":"kubelet.config.k8s.io/v1beta1","kind":"KubeletConfiguration"}`,
	})
	for _, finding := range findings {
		refusal += finding.Message
	}

	return refusal, err
}

func onOff(on bool) string {
	if on {
		return "on"
	}

	return "off"
}

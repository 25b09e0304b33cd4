package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// probeFlags returns the listed flags, and the flags of other releases that the binary accepts but hides.
func probeFlags(ctx context.Context, binary string, lines, candidates []string) ([]string, error) {
	slices.Sort(candidates)

	for _, line := range slices.Compact(candidates) {
		name := strings.Fields(line)[1]

		// vet.Check removes this flag, so every release would seem to accept it.
		if name == "config-dir" || slices.ContainsFunc(lines, func(listed string) bool { return strings.Fields(listed)[1] == name }) {
			continue
		}

		rejection, err := try(ctx, binary, "--"+name+"=")
		if err != nil {
			return nil, fmt.Errorf("probe flag %s: %w", name, err)
		}

		if !strings.Contains(rejection, "unknown flag") {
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
// An unlisted gate is GA or deprecated, and its default can be found only if it is locked.
func probeGate(ctx context.Context, binary, name string, g gate) (string, error) {
	state, tries := "unlisted", []bool{false, true}
	if g.stage != "" {
		state, tries = g.stage+" "+onOff(g.on), []bool{!g.on}
	}

	for _, value := range tries {
		rejection, err := try(ctx, binary, fmt.Sprintf("--feature-gates=%s=%t", name, value))

		switch {
		case err != nil, strings.Contains(rejection, "unrecognized feature gate"):
			return "", err
		case strings.Contains(rejection, "feature is locked"):
			return strings.Fields(state)[0] + " " + onOff(!value) + " locked", nil
		case rejection != "":
			fmt.Fprintf(os.Stderr, "%s=%t needs a rule: %s\n", name, value, rejection)
		}
	}

	return state, nil
}

// try validates one argument with the kubelet binary, and returns why it was rejected, if it was.
func try(ctx context.Context, binary, arg string) (rejection string, err error) {
	findings, err := vet.Check(ctx, binary, kubelet.Inputs{}, k8s.KubeletSpecSpec{
		Args:   []string{"--container-runtime-endpoint=unix:///absent", arg},
		Config: `{"apiVersion":"kubelet.config.k8s.io/v1beta1","kind":"KubeletConfiguration"}`,
	})
	for _, finding := range findings {
		rejection += finding.Message
	}

	return rejection, err
}

func onOff(on bool) string {
	if on {
		return "on"
	}

	return "off"
}

func flagLines(help string) []string {
	var lines []string

	for _, match := range regexp.MustCompile(`(?m)^ +(?:-\w, )?--([a-z0-9-]+)(?: (\S+))?  `).FindAllStringSubmatch(help, -1) {
		name, kind := match[1], match[2]

		// A boolean flag has no type in --help, unless pflag mistakes a backquoted word in its description for one.
		if kind == "" || kind == "RuntimeDefault" {
			kind = "bool"
		}

		lines = append(lines, "flag "+name+" "+kind)
	}

	return lines
}

// gate is a feature gate's stage and default.
type gate struct {
	stage string
	on    bool
}

// listedGates returns the gates that --help lists, which are those in alpha and beta.
func listedGates(help string) map[string]gate {
	gates := map[string]gate{}
	for _, match := range regexp.MustCompile(`(\w+)=true\|false \((\w+) - default=(\w+)\)`).FindAllStringSubmatch(help, -1) {
		gates[match[1]] = gate{stage: strings.ToLower(match[2]), on: match[3] == "true"}
	}

	return gates
}

// captures returns the first group of each match.
func captures(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}

	return found
}

package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

func helpOf(ctx context.Context, binary string) (string, error) {
	cmd := exec.CommandContext(ctx, binary, "--help")
	cmd.Env = []string{}

	help, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("run --help: %w", err)
	}

	return string(help), nil
}

func flagLines(help string) []string {
	var lines []string

	for _, match := range regexp.MustCompile(`(?m)^ +(?:-\w, )?--([a-z0-9-]+)(?: (\S+))?  `).FindAllStringSubmatch(help, -1) {
		name, kind := match[1], match[2]

		// A switch shows no type, unless backquotes in its description were taken for one.
		if kind == "" || kind == "RuntimeDefault" {
			kind = "bool"
		}

		lines = append(lines, "flag "+name+" "+kind)
	}

	return lines
}

// gate is what is known of a feature gate so far.
type gate struct {
	stage string
	on    bool
}

// listedGates returns the gates that --help admits to: those in alpha and beta.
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

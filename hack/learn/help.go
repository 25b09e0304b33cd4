package main

import (
	"regexp"
	"strings"
)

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

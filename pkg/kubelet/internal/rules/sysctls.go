package rules

import (
	"regexp"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func checkSysctls(c checker) {
	for _, v := range c.Get("allowedUnsafeSysctls").Items() {
		checkSysctl(c, v, v.Text(), `([a-z0-9][-_a-z0-9]*)?[a-z0-9*]`)
	}

	seen := map[string]bool{}

	for name, v := range c.Get("defaultPodSysctls").Entries() {
		checkSysctl(c, v, name, sysctlWord)

		if seen[dotted(name)] {
			c.fail(report.Conflict, v, "%s is listed twice", report.Quote(dotted(name)))
		}

		seen[dotted(name)] = true
	}
}

const sysctlWord = `[a-z0-9]([-_a-z0-9]*[a-z0-9])?`

func checkSysctl(c checker, v setting.Value, name, lastWord string) {
	const longest = 253

	if len(name) > longest || !regexp.MustCompile(`^(`+sysctlWord+`[./])*`+lastWord+`$`).MatchString(name) {
		c.fail(report.BadValue, v, "%s is not the name of a sysctl", report.Quote(name))

		return
	}

	groups, name := c.Release.Choices("sysctlGroups"), dotted(name)

	if !slices.ContainsFunc(groups, func(group string) bool {
		prefix, wildcard := strings.CutSuffix(group, "*")

		return wildcard && strings.HasPrefix(name, prefix) || strings.TrimSuffix(name, "*") == group
	}) {
		c.fail(report.BadChoice, v, "%s is not a namespaced sysctl", report.Quote(name)).Hintf("the namespaced ones are %s", strings.Join(groups, ", "))
	}
}

// dotted converts a sysctl name from the slash form to the dot form.
func dotted(name string) string {
	if first := strings.IndexAny(name, "./"); first >= 0 && name[first] == '/' {
		return strings.NewReplacer("/", ".", ".", "/").Replace(name)
	}

	return name
}

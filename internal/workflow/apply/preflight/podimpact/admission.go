package podimpact

import (
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-project/keelson/pkg/kubelet"
)

func (p Pod) selects(node labels.Set) bool {
	return len(p.NodeSelectors) == 0 || slices.ContainsFunc(p.NodeSelectors, func(text string) bool {
		selector, err := labels.Parse(text)

		return err == nil && selector.Matches(node)
	})
}

// labels applies even to a change that restarts nothing: the pod would fail at the next restart.
func (c change) labels() kubelet.Findings {
	from, to := labels.Set(c.from.NodeLabels()), labels.Set(c.to.NodeLabels())
	before, after := labels.Merge(c.Status.Labels, from), labels.Merge(c.Status.Labels, to)
	maps.DeleteFunc(after, func(key, _ string) bool { return from.Has(key) && !to.Has(key) })

	var changed []string

	for _, key := range slices.Sorted(maps.Keys(labels.Merge(from, to))) {
		if from.Has(key) != to.Has(key) || from[key] != to[key] {
			changed = append(changed, key)
		}
	}

	path := []string{"machine", "nodeLabels"}
	findings := disrupts("label", path, xslices.Filter(c.Pods, func(p Pod) bool { return p.selects(before) && !p.selects(after) }),
		"after this change to %s, the kubelet's next start would fail the pods whose node selectors no longer match", strings.Join(changed, ", "))

	if lost := xslices.Filter(changed, from.Has); findings == nil && len(lost) > 0 {
		return c.unverifiable(path, "the label "+strings.Join(lost, ", ")+" changes")
	}

	return findings
}

func allows(patterns []string, sysctl string) bool {
	sysctl = strings.ReplaceAll(sysctl, "/", ".")

	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(strings.ReplaceAll(pattern, "/", "."), "*")

		return sysctl == prefix || isPrefix && strings.HasPrefix(sysctl, prefix)
	})
}

func (c change) sysctls() kubelet.Findings {
	forbidden := func(name string) bool {
		return allows(c.from.Settings.AllowedUnsafeSysctls, name) && !allows(c.to.Settings.AllowedUnsafeSysctls, name)
	}

	path := c.to.Key("allowed-unsafe-sysctls", "allowedUnsafeSysctls")
	findings := disrupts("sysctl", path, xslices.Filter(c.Pods, func(p Pod) bool { return slices.ContainsFunc(p.Sysctls, forbidden) }),
		"the kubelet would fail the pods that set a sysctl that is no longer allowed")

	if findings == nil && slices.ContainsFunc(c.from.Settings.AllowedUnsafeSysctls, forbidden) {
		return c.unverifiable(path, "fewer sysctls are allowed")
	}

	return findings
}

package harm

import (
	"maps"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/base/flags"

	"github.com/siderolabs/gen/xslices"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

func labelsOf(l *launch.Launch) labels.Set { return flags.Parse(l.Spec.Args).NodeLabels() }

func (p Pod) fits(node labels.Set) bool {
	return len(p.NodeSelectors) == 0 || slices.ContainsFunc(p.NodeSelectors, func(text string) bool {
		selector, err := labels.Parse(text)

		return err == nil && selector.Matches(node)
	})
}

// labels needs no restart to matter: the pod fails at the next one, whenever that comes.
func (s subject) labels() kubelet.Findings {
	from, to := labelsOf(s.from), labelsOf(s.to)
	before, after := labels.Merge(s.Status.Labels, from), labels.Merge(s.Status.Labels, to)
	maps.DeleteFunc(after, func(key, _ string) bool { return from.Has(key) && !to.Has(key) })

	var changed, lost []string

	for _, key := range slices.Sorted(maps.Keys(labels.Merge(from, to))) {
		if from.Has(key) != to.Has(key) || from[key] != to[key] {
			if changed = append(changed, key); from.Has(key) {
				lost = append(lost, key)
			}
		}
	}

	path := []string{"machine", "nodeLabels"}
	found := hurts("label", path, xslices.Filter(s.Pods, func(p Pod) bool { return p.fits(before) && !p.fits(after) }),
		"with this change to %s the node no longer matches their selectors, so the kubelet's next start would fail these pods", strings.Join(changed, ", "))

	if found == nil && lost != nil {
		return s.doubt(path, "the label "+strings.Join(lost, ", ")+" changes")
	}

	return found
}

func allows(patterns []string, sysctl string) bool {
	sysctl = strings.ReplaceAll(sysctl, "/", ".")

	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(strings.ReplaceAll(pattern, "/", "."), "*")

		return sysctl == prefix || isPrefix && strings.HasPrefix(sysctl, prefix)
	})
}

func (s subject) sysctls() kubelet.Findings {
	forbidden := func(name string) bool {
		return allows(s.from.Settings.AllowedUnsafeSysctls, name) && !allows(s.to.Settings.AllowedUnsafeSysctls, name)
	}

	path := s.to.Key("allowed-unsafe-sysctls", "allowedUnsafeSysctls")
	found := hurts("sysctl", path, xslices.Filter(s.Pods, func(p Pod) bool { return slices.ContainsFunc(p.Sysctls, forbidden) }),
		"that forbids a sysctl that they set, so the kubelet would fail these pods")

	if found == nil && slices.ContainsFunc(s.from.Settings.AllowedUnsafeSysctls, forbidden) {
		return s.doubt(path, "that allows fewer sysctls")
	}

	return found
}

package podimpact

import (
	"fmt"
	"strings"

	"github.com/siderolabs/gen/xslices"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-project/keelson/internal/base/admission"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// rejections leaves out the pods that the current settings would reject too.
func (p prediction) rejections() (findings kubelet.Findings) {
	type group struct {
		admission.Cause

		by string
	}

	var (
		order  []group
		groups = map[group][]admission.Rejection{}
		anyway = sets.New(xslices.Map(p.before.admit(), func(r admission.Rejection) string { return r.Pod })...)
	)

	for _, r := range p.after.admit() {
		if key := (group{r.Cause, r.By}); !anyway.Has(r.Pod) {
			if groups[key] = append(groups[key], r); len(groups[key]) == 1 {
				order = append(order, key)
			}
		}
	}

	for _, key := range order {
		candidates := sets.New[string]()
		for _, r := range groups[key] {
			candidates.Insert(r.Pod).Insert(r.Ties...)
		}

		which := "these pods"
		if count := len(groups[key]); count < len(candidates) {
			which = fmt.Sprint(count, " of these")
		}

		code, message := p.describe(key.Cause, key.by, which)
		findings = append(findings, disrupts(code, p.blame(key.Cause), xslices.Map(sets.List(candidates), p.pod), "%s", message)...)
	}

	return findings
}

func (p prediction) describe(cause admission.Cause, by, which string) (code, message string) {
	switch cause.Kind {
	case admission.HostPort:
		return "host-port", fmt.Sprintf("host port %s would be held by %s, so the kubelet would fail the pods that also need it", cause.Name, by)
	case admission.Sysctl:
		return "sysctl", "the kubelet would fail the pods that set a sysctl that it does not allow"
	case admission.FeatureGate:
		return "feature-gate", fmt.Sprintf("with %s off, the kubelet would fail the pods that use it", cause.Name)
	case admission.Label:
		if changed := p.changedLabels(); len(changed) > 0 {
			return "label", fmt.Sprintf("after this change to %s, the kubelet's next start would fail the pods whose node selectors no longer match", strings.Join(changed, ", "))
		}

		return "label", "the kubelet would fail the static pods whose node selectors do not match this node"
	}

	effect := "the kubelet would fail " + which
	if by != "" {
		effect = fmt.Sprintf("to admit %s the kubelet would preempt %s", by, which)
	}

	var requested int64
	for _, pod := range p.after.pods {
		requested += pod.Uses(cause.Name)
	}

	left := p.after.Allocatable(p.after.node.Capacity)[cause.Name]
	if cause.Name == admission.Pods {
		return "pod-slots", fmt.Sprintf("this leaves room for %d of %d pods, so %s", left, requested, effect)
	}

	return "requests", fmt.Sprintf("this leaves %s of %s for pods that request %s, so %s", formatAmount(cause.Name, left), cause.Name, formatAmount(cause.Name, requested), effect)
}

func formatAmount(name string, n int64) string {
	switch {
	case name == admission.CPU:
		return fmt.Sprint(n, "m")
	case strings.HasSuffix(name, "inodesFree"), name == "pid.available":
		return fmt.Sprint(n)
	default:
		return fmt.Sprint(n>>20, "Mi")
	}
}

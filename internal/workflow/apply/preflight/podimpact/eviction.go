package podimpact

import (
	"fmt"
	"slices"

	"github.com/keelson-project/keelson/internal/base/admission"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// pressures finds the thresholds that the change makes the node cross. It refuses the change on an
// empty node too, which would admit no pod afterwards.
func (p prediction) pressures() (findings kubelet.Findings) {
	before := p.before.Pressures(p.Usage, p.before.node.Capacity)

	for _, crossed := range p.after.Pressures(p.Usage, p.after.node.Capacity) {
		if slices.ContainsFunc(before, func(old admission.Pressure) bool { return old.Signal == crossed.Signal && (old.Hard || !crossed.Hard) }) {
			continue
		}

		effect := "admit no pod"
		if len(p.Pods) > 0 {
			effect = "evict pods from among " + names(p.Pods)
		}

		finding := kubelet.Finding{
			Code: "harm-eviction", Path: p.path(crossed.Setting), Hint: "lower the threshold, or use --drain or --force",
			Message: fmt.Sprintf("%s is at %s, already below %s, so the kubelet would %s", crossed.Signal, formatAmount(crossed.Signal, crossed.Available), crossed.Threshold, effect),
		}

		if crossed.HugePages > 0 {
			finding.Message += fmt.Sprintf(" (with HugepageAwareEviction, %s of huge pages count as used)", formatAmount(crossed.Signal, crossed.HugePages))
		}

		// A larger reservation can cross a threshold that has not changed.
		if risk, found := p.risk(admission.Cause{Kind: admission.Resource, Name: admission.Memory}); found && crossed.Signal == admission.AllocatableMemory {
			finding.Path, finding.Hint = p.path(risk.Setting), "reserve less memory, or use --drain or --force"
		}

		if crossed.Permanent() {
			finding.Code, finding.Hint = codeNoRoom, fmt.Sprintf("the total is only %s, so a drain cannot help; lower the threshold, or use --force", formatAmount(crossed.Signal, crossed.Capacity))
		}

		findings = append(findings, finding)
	}

	return findings
}

// unmeasured refuses a higher threshold for a signal whose current value is unknown.
func (p prediction) unmeasured() (findings kubelet.Findings) {
	for _, risk := range p.risks {
		if _, measured := p.Usage[risk.Name]; risk.Kind == admission.Eviction && !measured {
			findings = append(findings, kubelet.Finding{
				Code: codeUnmeasured, Path: p.path(risk.Setting), Hint: "use --force if the node is above the threshold",
				Message: risk.Name + " cannot be measured on this host, so whether the kubelet would evict pods cannot be checked",
			})
		}
	}

	return findings
}

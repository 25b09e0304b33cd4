package podimpact

import (
	"fmt"
	"maps"
	"slices"

	"github.com/siderolabs/gen/xslices"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-project/keelson/internal/base/admission"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// Rejected returns the cluster pods that going from one launch to the other would reject or preempt, apart
// from those that are terminating.
func Rejected(from, to *launch.Launch, node Node) (ids []string) {
	c, restarts := change{node, from, to}, from.Digest != to.Digest
	before, after := c.sides(restarts)
	already := before.admit()

	for _, r := range after.admit() {
		unknown := r.Kind == admission.Label && len(node.Status.Labels) == 0
		// A kubelet that keeps running does not admit its pods again, so one that no longer matched before is left alone.
		unaffected := !restarts && slices.ContainsFunc(already, func(old admission.Rejection) bool { return old.Pod == r.Pod })

		if pod := c.pod(r.Pod); !pod.Mirror && !pod.Terminating && !unknown && !unaffected {
			ids = append(ids, r.Pod)
		}
	}

	return ids
}

// Restart returns how restarting a kubelet with unchanged settings would disrupt pods.
func Restart(l *launch.Launch, node Node) kubelet.Findings {
	running := *l
	running.Digest = "" // a different digest is what makes it a restart

	return Find(&running, l, node)
}

// NeedsUsage reports whether Find reads Node.Usage for a change. Measuring it takes a call to containerd.
func NeedsUsage(from, to *launch.Launch) bool {
	return !maps.Equal(from.Pods, to.Pods) || slices.ContainsFunc(admission.Risks(kubeletOf(from), kubeletOf(to), nil), func(r admission.Risk) bool {
		return r.Kind == admission.Eviction || r.Kind == admission.Resource && r.Name != admission.Pods
	})
}

// pod looks up a pod of the model. One that is not on the node yet is a static pod.
func (c change) pod(name string) Pod {
	if i := slices.IndexFunc(c.Pods, func(p Pod) bool { return p.Name == name }); i >= 0 {
		return c.Pods[i]
	}

	pod := Pod{Name: name}
	pod.Mirror = true

	return pod
}

// prediction is the admission model, applied to a change.
type prediction struct {
	change

	before, after side
	risks         []admission.Risk
}

func (c change) predict() prediction {
	p := prediction{change: c}
	p.before, p.after = c.sides(c.from.Digest != c.to.Digest)
	p.risks = admission.Risks(p.before.Kubelet, p.after.Kubelet, p.after.node.Capacity)

	return p
}

func (c change) admission() kubelet.Findings {
	p := c.predict()

	rejections := p.rejections()
	if len(rejections) == 0 {
		rejections = c.staticPodsBeforeRoom()
	}

	return slices.Concat(rejections, p.noRoom(), p.pressures(), p.unmeasured(), p.misaligned(), p.rejectedAtRestart(), p.unknownSpecs())
}

// staticPodsBeforeRoom refuses static pods that fit only under the new settings. The old kubelet may
// read their manifests before it stops, and the new one may admit pods before it has updated the
// Node's allocatable resources.
func (c change) staticPodsBeforeRoom() kubelet.Findings {
	if maps.Equal(c.from.Pods, c.to.Pods) {
		return nil
	}

	early := *c.from
	early.Pods = c.to.Pods

	findings := xslices.Filter(change{c.Node, c.from, &early}.predict().rejections(), func(f kubelet.Finding) bool {
		return f.Code == "harm-pod-slots" || f.Code == "harm-requests"
	})
	for i := range findings {
		findings[i].Message = "until the new settings take effect, " + findings[i].Message
		findings[i].Hint = "make room in one change and add the static pod in the next, or " + findings[i].Hint
	}

	return findings
}

// path returns where a setting is in the machine config.
func (p prediction) path(s admission.Setting) []string {
	if s.Flag == "node-labels" {
		return []string{"machine", "nodeLabels"}
	}

	return p.to.Key(s.Flag, s.Field...)
}

func staticPodsPath() []string { return []string{"machine", "pods"} }

// risk finds the setting that has become stricter about a cause.
func (p prediction) risk(cause admission.Cause) (admission.Risk, bool) {
	for _, risk := range p.risks {
		if risk.Kind == cause.Kind && (cause.Name == "" || risk.Name == cause.Name) {
			return risk, true
		}
	}

	return admission.Risk{}, false
}

// blame returns the setting behind a cause. If none has become stricter, it is a new label or static pod.
func (p prediction) blame(cause admission.Cause) []string {
	if risk, found := p.risk(cause); found {
		return p.path(risk.Setting)
	}

	if cause.Kind == admission.Label && len(p.changedLabels()) > 0 {
		return []string{"machine", "nodeLabels"}
	}

	return staticPodsPath()
}

func (p prediction) changedLabels() []string {
	from, to := p.before.node.Labels, p.after.node.Labels

	return xslices.Filter(slices.Sorted(maps.Keys(labels.Merge(from, to))), func(key string) bool {
		return from.Has(key) != to.Has(key) || from[key] != to[key]
	})
}

// noRoom refuses a change even on an empty node.
func (p prediction) noRoom() (findings kubelet.Findings) {
	before, after := p.before.Allocatable(p.before.node.Capacity), p.after.Allocatable(p.after.node.Capacity)

	for _, name := range slices.Sorted(maps.Keys(after)) {
		if after[name] > 0 || before[name] == 0 {
			continue
		}

		message := fmt.Sprintf("this leaves no allocatable %s, so the kubelet would admit no pod that requests any", name)
		if name == admission.Pods {
			message = "this leaves no pod slots, so the kubelet would admit no pod"
		}

		findings = append(findings, kubelet.Finding{
			Code: codeNoRoom, Path: p.blame(admission.Cause{Kind: admission.Resource, Name: name}), Message: message,
			Hint: "leave some for pods, or use --force",
		})
	}

	return findings
}

func (p prediction) misaligned() (findings kubelet.Findings) {
	for _, risk := range p.risks {
		if risk.Kind != admission.Alignment {
			continue
		}

		affected := xslices.Filter(p.after.pods, func(pod admission.Pod) bool { return p.after.MayMisalign(risk.Name, pod) })
		findings = append(findings, disrupts("alignment", p.path(risk.Setting), p.podsOf(affected),
			"the kubelet fails a pod that it cannot align under %s, and whether it can align these pods cannot be checked", risk.Name)...)
	}

	return findings
}

// rejectedAtRestart refuses any restart, whatever the change is about. misaligned already names these pods if their CPUs are assigned anew.
func (p prediction) rejectedAtRestart() kubelet.Findings {
	if _, named := p.risk(admission.Cause{Kind: admission.Alignment, Name: admission.FullCores}); named || p.from.Digest == p.to.Digest || !p.after.RechecksFreeCPUs() {
		return nil
	}

	unknown := xslices.Filter(p.Pods, func(pod Pod) bool { return pod.SpecUnknown })

	return disrupts("alignment", p.path(admission.FullCoresSetting()), append(p.podsOf(p.after.RejectsAtRestart(p.after.node, p.after.pods)), unknown...),
		"with full-pcpus-only, a restarted kubelet older than 1.37 fails a pod that holds more CPUs than are still free, as these may")
}

func (c change) podsOf(modeled []admission.Pod) []Pod {
	return xslices.Map(modeled, func(pod admission.Pod) Pod { return c.pod(pod.Name) })
}

// unknownSpecs refuses a risk to the pods that are known only by name. Counting them needs no specs.
func (p prediction) unknownSpecs() (findings kubelet.Findings) {
	unknown := xslices.Filter(p.Pods, func(pod Pod) bool { return pod.SpecUnknown })
	add := func(path []string, what string) {
		findings = append(findings, disrupts("unknown", path, unknown, "%s, and the API server is unreachable, so the effect on these pods cannot be checked", what)...)
	}

	formats := map[admission.Kind]string{
		admission.Resource: "pods get less %s", admission.Label: "the label %s changes", admission.Sysctl: "the sysctl %s is no longer allowed",
		admission.FeatureGate: "%s is turned off", admission.Alignment: "%s is applied anew",
	}

	for _, risk := range p.risks {
		counted := risk.Kind == admission.Resource && (risk.Name == admission.Pods || risk.Name == admission.PIDs)
		if format, needsSpecs := formats[risk.Kind]; needsSpecs && !counted {
			add(p.path(risk.Setting), fmt.Sprintf(format, risk.Name))
		}
	}

	for _, pod := range p.after.pods {
		if pod.Static && p.needsMore(pod) {
			add(staticPodsPath(), pod.Name+" needs more resources or host ports")
		}
	}

	return findings
}

// needsMore reports whether a pod takes anything but a slot that it did not take before the change.
func (p prediction) needsMore(pod admission.Pod) bool {
	var old admission.Pod
	if i := slices.IndexFunc(p.before.pods, func(other admission.Pod) bool { return other.Name == pod.Name }); i >= 0 {
		old = p.before.pods[i]
	}

	for name, amount := range pod.Requests {
		if amount > old.Requests[name] {
			return true
		}
	}

	return !sets.New(old.HostPorts...).HasAll(pod.HostPorts...)
}

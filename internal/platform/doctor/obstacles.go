package doctor

import (
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Obstacles returns what on this host is certain to stop a kubelet with this spec, or to break its
// pods. It talks to no one, so runtimeDriver is the runtime's cgroup driver, or empty if that is
// unknown. The spec must have passed the rules. A finding's code is "host-" and its check's name.
func Obstacles(spec k8s.KubeletSpecSpec, runtimeDriver string) kubelet.Findings {
	return machine{}.obstacles(spec, runtimeDriver)
}

func (m machine) obstacles(spec k8s.KubeletSpecSpec, runtimeDriver string) kubelet.Findings {
	s, err := newSubject(Target{Spec: spec})
	if err != nil {
		return nil // the rules have a better word for it
	}

	var (
		findings kubelet.Findings
		runtime  runtimeFacts
	)

	runtime.CgroupDriver = runtimeDriver
	e := &exam{subject: s, machine: m, runtime: func() runtimeFacts { return runtime }}

	for _, c := range allChecks() {
		if c.kind != gate {
			continue
		}

		for _, f := range c.run(e) {
			if f.path != nil {
				findings = append(findings, kubelet.Finding{Code: "host-" + c.name, Path: f.path, Message: f.Message, Hint: f.Fix})
			}
		}
	}

	return findings
}

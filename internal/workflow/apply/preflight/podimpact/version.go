package podimpact

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/keelson-project/keelson/pkg/kubelet"
)

// containerHash finds a version change across 1.31, which changed the hash that the kubelet uses to
// decide whether a container is up to date: https://github.com/kubernetes/kubernetes/issues/129385.
// Static pods are left out, because every version change recreates them.
func (c change) containerHash() kubelet.Findings {
	const newHash = 31

	from, to := minor(c.from.Spec.Version), minor(c.to.Spec.Version)
	if from == 0 || to == 0 || (from < newHash) == (to < newHash) {
		return nil
	}

	return disrupts("restart", nil, c.clusterPods(),
		"changing the kubelet from %s to %s crosses 1.31, which restarts every pod", c.from.Spec.Version, c.to.Spec.Version)
}

// VersionSkew checks a new kubelet version against the Kubernetes skew policy: no newer than the API
// server, and at most three minor releases older. A node outside that range may move towards it.
func VersionSkew(from, to, server string) kubelet.Findings {
	const maxBehind = 3

	before, after, target := minor(from), minor(to), minor(server)
	inRange := after >= target-maxBehind && after <= target
	closer := before != 0 && after >= min(before, target) && after <= max(before, target)

	if after == 0 || target == 0 || inRange || closer {
		return nil
	}

	finding := kubelet.Finding{
		Code: "version-skew", Message: fmt.Sprintf("kubelet %s would be newer than the API server, which is %s", to, server),
		Hint: "upgrade the control plane first, or use --force",
	}
	if after < target {
		finding.Message = fmt.Sprintf("kubelet %s would be more than %d releases behind the API server, which is %s", to, maxBehind, server)
		finding.Hint = fmt.Sprintf("use 1.%d or later, or use --force", target-maxBehind)
	}

	return kubelet.Findings{finding}
}

// minor returns the 34 of 1.34.3, or 0 if the version is unknown.
func minor(text string) int {
	if parsed, err := version.ParseGeneric(text); err == nil {
		return int(parsed.Minor())
	}

	return 0
}

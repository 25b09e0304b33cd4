package harm

import (
	"fmt"

	"github.com/keelson-project/keelson/pkg/kubelet"
)

// Skew holds a change of the kubelet's version against Kubernetes' policy: no newer than the API
// server, and at most three minor releases older. A node that is outside it may move towards it.
func Skew(from, to, server string) kubelet.Findings {
	const mostBehind = 3

	before, after, wanted := minor(from), minor(to), minor(server)
	within := after >= wanted-mostBehind && after <= wanted
	nearer := before != 0 && after >= min(before, wanted) && after <= max(before, wanted)

	if after == 0 || wanted == 0 || within || nearer {
		return nil
	}

	finding := kubelet.Finding{
		Code: "version-skew", Message: fmt.Sprintf("kubelet %s would be newer than the API server, which is %s", to, server),
		Hint: "upgrade the control plane first, or use --force",
	}
	if after < wanted {
		finding.Message = fmt.Sprintf("kubelet %s would be more than %d releases behind the API server, which is %s", to, mostBehind, server)
		finding.Hint = fmt.Sprintf("take 1.%d or later, or use --force", wanted-mostBehind)
	}

	return kubelet.Findings{finding}
}

// minor is the 34 of 1.34.3, or 0.
func minor(version string) (n int) {
	_, _ = fmt.Sscanf(version, "1.%d", &n)

	return n
}

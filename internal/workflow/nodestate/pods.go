package nodestate

import (
	"fmt"
	"slices"
	"strings"
)

// CanaryPrefix starts the ID of the short-lived static pod that tests whether the node can run a new pod.
const CanaryPrefix = "kube-system/keelson-canary-"

// ListPods names the first few of these pods, for a message.
func ListPods(ids []string) string {
	const limit = 10

	if ids = slices.Sorted(slices.Values(ids)); len(ids) > limit {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:limit], ", "), len(ids)-limit)
	}

	return strings.Join(ids, ", ")
}

package podimpact

import (
	"slices"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// Handover is Find and VersionSkew for another tool's kubelet, which must not restart even a static pod.
// Its hints do not offer --drain or --force.
func Handover(from, to *launch.Launch, node Node) kubelet.Findings {
	static := xslices.Filter(node.Pods, func(p Pod) bool { return p.Mirror })
	versions := VersionSkew(from.Spec.Version, to.Spec.Version, node.Status.ServerVersion)
	settings := Find(from, to, node)

	if from.Spec.Version != to.Spec.Version {
		versions = append(versions, disrupts("restart", nil, static, "changing the kubelet from %s to %s can recreate static pods", from.Spec.Version, to.Spec.Version)...)
	}

	if !from.SharesRuntime(to) {
		settings = append(settings, disrupts("restart", nil, node.Pods, "changing the container runtime from %s to %s abandons every pod", from.RuntimeEndpoint(), to.RuntimeEndpoint())...)
	}

	if from.Settings.StaticPodURL != "" && from.Settings.StaticPodURL != to.Settings.StaticPodURL {
		settings = append(settings, disrupts("static-pods", nil, static, "changing staticPodURL may stop these static pods")...)
	}

	for i := range versions {
		versions[i].Hint = "install kubelet " + from.Spec.Version + " as " + to.Spec.Binary
	}

	for i := range settings {
		settings[i].Hint = "make the unit's kubelet match the one that runs now, or remove these pods first"
	}

	return slices.Concat(versions, settings)
}

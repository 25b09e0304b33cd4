// Package release holds what differs between kubelet releases: flags, feature gates,
// fields, defaults and policy options.
package release

import (
	"strconv"

	"github.com/siderolabs/go-kubernetes/kubernetes/compatibility"
	"k8s.io/apimachinery/pkg/util/version"
)

// The minor versions that the tables cover.
const (
	Oldest = 25
	Newest = 37
)

// Release is a version 1.Minor.Patch of the kubelet.
type Release struct {
	Minor, Patch int
}

// Of returns the release of a kubelet's reported version. It falls back to the image's tag, then to the newest release.
func Of(reported, image string) Release {
	v, err := version.ParseGeneric(reported)
	if err != nil {
		v, err = version.ParseGeneric(compatibility.VersionFromImageRef(image).String())
	}

	// VersionFromImageRef returns 1.99 for a tag that it cannot parse.
	const unreadable = 99
	if err != nil || v.Major() != 1 || v.Minor() == 0 || v.Minor() >= unreadable {
		return Release{Minor: Newest}
	}

	return Release{Minor: int(v.Minor()), Patch: int(min(v.Patch(), unreadable))}
}

// String returns the release as messages name it, such as "1.34".
func (r Release) String() string { return "1." + strconv.Itoa(r.Minor) }

// HasEndpointField reports whether the runtime's endpoint is a config field rather than only a flag.
func (r Release) HasEndpointField() bool {
	return compatibility.Version{Major: 1, Minor: uint64(max(r.Minor, 0))}.SupportsKubeletConfigContainerRuntimeEndpoint()
}

// covered returns the nearest minor version that the tables cover.
func (r Release) covered() int { return min(max(r.Minor, Oldest), Newest) }

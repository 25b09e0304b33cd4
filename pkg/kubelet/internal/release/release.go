// Package release holds what differs between kubelet releases: flags, feature gates,
// fields, defaults and policy options.
package release

import (
	"strconv"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/go-kubernetes/kubernetes/compatibility"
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

// Of returns the release that a kubelet reports, else that of the image's tag, else the newest.
func Of(version, image string) Release {
	v, err := semver.ParseTolerant(version)
	if err != nil {
		v = semver.Version(compatibility.VersionFromImageRef(image))
	}

	// VersionFromImageRef answers 1.99 for a tag it cannot read.
	const unreadable = 99
	if v.Major != 1 || v.Minor == 0 || v.Minor >= unreadable {
		return Release{Minor: Newest}
	}

	return Release{Minor: int(v.Minor), Patch: int(min(v.Patch, unreadable))}
}

// String returns the release as messages name it, such as "1.34".
func (r Release) String() string { return "1." + strconv.Itoa(r.Minor) }

// HasEndpointField reports whether the runtime's endpoint is a config field rather than only a flag.
func (r Release) HasEndpointField() bool {
	return compatibility.Version{Major: 1, Minor: uint64(max(r.Minor, 0))}.SupportsKubeletConfigContainerRuntimeEndpoint()
}

// covered returns the nearest minor version that the tables cover.
func (r Release) covered() int { return min(max(r.Minor, Oldest), Newest) }

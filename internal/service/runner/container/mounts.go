//go:build linux

package container

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/resources/k8s"
)

// nestingError is for a mount that would leak onto the host at every start.
type nestingError struct{ inner, outer string }

func (e *nestingError) Error() string {
	return fmt.Sprintf("the mount at %s is inside the shared mount at %s, so each start of the kubelet would leave a copy on the host", e.inner, e.outer)
}

// hostPath is mounted at the same path for the kubelet. The host's mounts below it always propagate
// to the kubelet, but the kubelet's to the host only if it is shared.
type hostPath struct {
	name   string
	shared bool
}

// hostRoot shares the whole root, so that the kubelet has exactly the host's mounts. If the kubelet
// needs a mount that the host must not get, it shares only volumeDirs.
func hostRoot(volumeDirs []string, extras []k8s.Mount) []hostPath {
	root := hostPath{"/", true}

	// enterHostRoot stops sharing /run.
	if slices.ContainsFunc(volumeDirs, func(dir string) bool { return within(dir, "/run") }) ||
		slices.ContainsFunc(xslices.Map(extras, extraMount), func(m specs.Mount) bool { return !inPlace(m) || has(m, "ro") }) {
		root.shared = false
	}

	return append(xslices.Map(volumeDirs, func(dir string) hostPath { return hostPath{dir, true} }), root)
}

// arrange puts the kubelet's mounts in order. A mount inside a shared one propagates to the host
// and stays there, so it is skipped if the outer one shows the same files, and refused otherwise.
//
// A mount that contains the runtime's state directory comes first. The container's root is in
// there, so the kubelet would see a second copy of every earlier mount.
func arrange(paths []hostPath, extras []k8s.Mount, runtimeDir string) ([]specs.Mount, error) {
	requests := append(xslices.Map(paths, hostPath.mount), xslices.Map(extras, extraMount)...)

	rank := func(m specs.Mount) int {
		if within(runtimeDir, m.Destination) {
			return 0
		}

		return 1
	}

	slices.SortStableFunc(requests, func(a, b specs.Mount) int {
		return cmp.Or(rank(a)-rank(b), len(a.Destination)-len(b.Destination))
	})

	var mounts []specs.Mount

	for _, r := range requests {
		switch outer := enclosing(mounts, r.Destination); {
		case isShared(outer) && (!inPlace(outer) || !inPlace(r)):
			return nil, &nestingError{r.Destination, outer.Destination}
		case isShared(outer), provides(outer, r):
		default:
			// A hidden mount is dropped: it would still be listed in mountinfo, and mislead the kubelet.
			mounts = append(slices.DeleteFunc(mounts, func(m specs.Mount) bool { return m.Destination == r.Destination }), r)
		}
	}

	return mounts, nil
}

// enclosing returns the mount that a path is on, or the zero value.
func enclosing(mounts []specs.Mount, path string) specs.Mount {
	for _, m := range slices.Backward(mounts) {
		if within(path, m.Destination) {
			return m
		}
	}

	return specs.Mount{}
}

// provides reports whether outer makes inner unnecessary.
func provides(outer, inner specs.Mount) bool {
	return inPlace(outer) && inPlace(inner) && has(outer, "rbind") && !isShared(inner) && has(inner, "ro") == has(outer, "ro")
}

// mount is recursive, so /proc keeps the masks over sysctls that the host has if it is itself a container.
func (p hostPath) mount() specs.Mount {
	propagation := "rslave"
	if p.shared {
		propagation = "rshared"
	}

	return specs.Mount{Type: "bind", Source: p.name, Destination: p.name, Options: []string{"rbind", propagation}}
}

func extraMount(extra k8s.Mount) specs.Mount {
	m := specs.Mount{
		Type: extra.Type, Source: extra.Source, Destination: filepath.Clean(extra.Destination), Options: slices.Clone(extra.Options),
		UIDMappings: xslices.Map(extra.UIDMappings, idMapping), GIDMappings: xslices.Map(extra.GIDMappings, idMapping),
	}

	if !isBind(m) {
		return m
	}

	m.Type, m.Source = "bind", filepath.Clean(m.Source)

	// A mount that receives the host's new submounts needs the existing ones too, or a restart would lose them.
	if !has(m, "rbind") && (!has(m, "bind") || has(m, "shared", "rshared", "slave", "rslave")) {
		m.Options = append(slices.DeleteFunc(m.Options, func(option string) bool { return option == "bind" }), "rbind")
	}

	// Without a propagation option, it would be shared like its source.
	if !has(m, "shared", "rshared", "slave", "rslave", "private", "rprivate", "unbindable", "runbindable") {
		m.Options = append(m.Options, "rslave")
	}

	return m
}

func idMapping(mapping k8s.IDMapping) specs.LinuxIDMapping { return specs.LinuxIDMapping(mapping) }

func has(m specs.Mount, options ...string) bool {
	return slices.ContainsFunc(m.Options, func(option string) bool { return slices.Contains(options, option) })
}

func isBind(m specs.Mount) bool {
	return slices.Contains([]string{"", "none", "bind"}, m.Type) || has(m, "bind", "rbind")
}

func isShared(m specs.Mount) bool { return m.Type == "bind" && has(m, "shared", "rshared") }

// inPlace reports whether a mount has the same path in the container as on the host.
func inPlace(m specs.Mount) bool {
	return m.Type == "bind" && m.Source == m.Destination && len(m.UIDMappings)+len(m.GIDMappings) == 0
}

// within reports whether a clean path is dir or below it.
func within(path, dir string) bool { return dir == "/" || strings.HasPrefix(path+"/", dir+"/") }

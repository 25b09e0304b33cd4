// Package version reports the version of this build.
package version

import "runtime/debug"

// version is set by the linker, in `make build` and `make package`.
var version string

// String returns the version that the build was given, else the module's as the Go toolchain recorded it, or "(devel)".
func String() string {
	if version != "" {
		return version
	}

	const module = "github.com/keelson-project/keelson"

	if info, ok := debug.ReadBuildInfo(); ok {
		// In someone else's daemon, Keelson is a dependency.
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}

	return "(devel)"
}

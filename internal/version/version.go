// Package version tells which build of Keelson this is.
package version

import "runtime/debug"

// String returns the module's version as the Go toolchain recorded it, or "(devel)".
func String() string {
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

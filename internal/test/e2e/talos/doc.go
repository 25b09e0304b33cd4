// Package talos holds Keelson's patching against that of the real talosctl. It needs the build tag e2e, but no root.
package talos

// Package talos compares Keelson's patching with that of the real talosctl. It needs the build tag e2e, but not root.
package talos

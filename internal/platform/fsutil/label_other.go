//go:build !linux

package fsutil

// CopyLabel does nothing, because only Linux has SELinux.
func CopyLabel(_, _ string) {}

func labelDir(string) {}

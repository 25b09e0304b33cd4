//go:build !linux

package sandbox

import (
	"errors"
	"io/fs"
	"syscall"
)

// Check fails on other systems. These declarations only let the package compile there.

const killSignal, hostNamespaces = syscall.SIGKILL, 0

func runHelper(string, []string) (int, error) { return 0, errors.ErrUnsupported }
func newNetns() (*netns, error)               { return nil, errors.ErrUnsupported }
func (*netns) do(func() error) error          { return errors.ErrUnsupported }
func ownSession() *syscall.SysProcAttr        { return nil }
func daemonAttr(uintptr) *syscall.SysProcAttr { return nil }
func awaitExit(int)                           {}
func ownedByCaller(fs.FileInfo) bool          { return false }

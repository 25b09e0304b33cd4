//go:build !linux

package doctor

import (
	"errors"
	"syscall"

	"github.com/keelson-project/keelson/internal/platform/host"
)

func statVolume(string) (volume, error) { return volume{}, errors.ErrUnsupported }

func (hostFS) writable(string) bool { return false }

func hostSource() host.Source { return nil }

func peerPID(syscall.Conn) int { return 0 }

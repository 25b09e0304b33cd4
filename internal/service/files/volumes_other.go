//go:build !linux

package files

import (
	"errors"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
)

// UnmountVolumes needs Linux.
func (Tree) UnmountVolumes(*launch.Launch) error { return errors.ErrUnsupported }

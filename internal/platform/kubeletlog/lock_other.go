//go:build !linux

package kubeletlog

import "os"

func lock(*os.File) {}

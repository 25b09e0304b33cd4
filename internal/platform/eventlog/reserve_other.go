//go:build !linux

package eventlog

import "os"

func reserve(*os.File, int64, int64) {}

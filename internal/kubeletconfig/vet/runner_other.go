//go:build !linux

package vet

import (
	"context"
	"fmt"
	"io"
	"runtime"
)

func runProcess(context.Context, string, []string, string, io.Writer) (int, error) {
	return 0, fmt.Errorf("a kubelet can validate a config only on Linux, and this is %s", runtime.GOOS)
}

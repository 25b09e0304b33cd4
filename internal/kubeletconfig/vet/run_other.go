//go:build !linux

package vet

import (
	"context"
	"fmt"
	"runtime"
)

func run(context.Context, string, string, []string) (outcome, error) {
	return outcome{}, fmt.Errorf("a kubelet can check a config only on Linux, and this is %s", runtime.GOOS)
}

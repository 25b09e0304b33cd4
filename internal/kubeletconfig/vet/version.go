// Package vet asks a kubelet binary about itself and about a spec, without letting it start.
package vet

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"time"
)

// timeout is generous: a kubelet answers in a tenth of a second unless the disk is cold.
const timeout = 20 * time.Second

// Version returns what a kubelet reports, such as "1.34.3", without any vendor's suffix.
func Version(ctx context.Context, binary string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	cmd := exec.CommandContext(ctx, binary, "--version")
	cmd.Env = []string{}
	cmd.WaitDelay = time.Second

	out, err := cmd.Output()
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}

		return "", fmt.Errorf("run %s --version: %w", binary, err)
	}

	return versionIn(out, binary)
}

func versionIn(out []byte, program string) (string, error) {
	match := regexp.MustCompile(`(?m)^Kubernetes v(\d+\.\d+\.\d+)`).FindSubmatch(out)
	if match == nil {
		return "", fmt.Errorf("%s is not a kubelet: --version printed %.80q", program, out)
	}

	return string(match[1]), nil
}

package vet

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

// Version returns a kubelet binary's version, such as "1.34.3", without any vendor suffix.
func Version(ctx context.Context, binary string) (string, error) {
	return versionOf(ctx, binary, func(ctx context.Context, args []string, _ string, output io.Writer) (int, error) {
		cmd := exec.CommandContext(ctx, binary, args...)
		cmd.Env, cmd.Stdout, cmd.WaitDelay = []string{}, output, time.Second

		return 0, cmd.Run()
	})
}

// VersionWith is Version for a kubelet in a container. The runner gets an empty dir, and mounts nothing.
func VersionWith(ctx context.Context, run Runner) (string, error) {
	return versionOf(ctx, "the image's program", run)
}

func versionOf(ctx context.Context, program string, run Runner) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var output tail
	if _, err := run(ctx, []string{"--version"}, "", &output); err != nil {
		return "", fmt.Errorf("run %s with --version: %w", program, cmp.Or(ctx.Err(), err))
	}

	_, rest, _ := strings.Cut(string(output), "Kubernetes v")
	text, _, _ := strings.Cut(rest, "\n")

	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return "", fmt.Errorf("%s is not a kubelet: --version printed %.80q", program, output)
	}

	return parsed.String(), nil
}

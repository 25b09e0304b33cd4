package vet

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// StageDir is where a Runner's kubelet finds its files.
const StageDir = "/keelson-vet"

// Runner runs a kubelet that is no file of this machine's, as the user nobody and with no network,
// and returns its exit status. Unless stage is empty, it shows that directory, writable, at StageDir.
type Runner func(ctx context.Context, args []string, stage string, output io.Writer) (int, error)

// CheckWith is Check through a Runner, for root. It keeps its files below scratch for as long as it takes.
func CheckWith(ctx context.Context, run Runner, scratch string, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	return check(ctx, scratch, in, spec, func(ctx context.Context, dir string, args []string) (outcome, error) {
		if err := giveAway(dir); err != nil {
			return outcome{}, err
		}

		for i, arg := range args {
			args[i] = strings.Replace(arg, "="+stagePath, "="+StageDir, 1)
		}

		var output tail

		status, err := run(ctx, args, dir, &output)
		if err != nil {
			return outcome{}, fmt.Errorf("wait for its verdict: %w", err)
		}

		return outcome{status: status, output: strings.ReplaceAll(string(output), StageDir, stagePath)}, nil
	})
}

// VersionWith is Version through a Runner.
func VersionWith(ctx context.Context, run Runner) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var output tail
	if _, err := run(ctx, []string{"--version"}, "", &output); err != nil {
		return "", fmt.Errorf("run it with --version: %w", err)
	}

	return versionIn(output, "it")
}

// Package vet validates a spec with a real kubelet binary, and reads a binary's version.
//
// The kubelet has no option to only validate, so vet makes it exit with a sentinel error: after all
// validation, and before it touches the host, it rejects --exit-on-lock-contention without a lock file.
package vet

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// The codes of the findings that Check returns.
const (
	CodeRefused = "kubelet-refused"
	CodeIgnored = "kubelet-ignores"
)

const (
	// timeout allows for a cold disk. A kubelet usually answers in a tenth of a second.
	timeout    = time.Minute
	tempPrefix = "keelson-vet-"
)

// MaxAge is longer than any check runs, even on the slowest host. What a check made that long ago was left by a crash.
const MaxAge = 2 * clock.MaxSlowdown * timeout

// withoutGC is the environment of a kubelet that exits within a tenth of a second, a fifth of which would be garbage collection.
func withoutGC() []string { return []string{"GOGC=off", "GOMEMLIMIT=128MiB"} }

// Runner runs a kubelet with the files in dir, and returns its exit status.
type Runner func(ctx context.Context, args []string, dir string, output io.Writer) (int, error)

// Check validates the spec that was built from in. A refusal is one finding, and each field that the
// kubelet would ignore is a warning. An error means that validation gave no result.
func Check(ctx context.Context, binary string, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	findings, err := check(ctx, func(ctx context.Context, args []string, dir string, output io.Writer) (int, error) {
		return runProcess(ctx, binary, args, dir, output)
	}, "", fdDir, in, spec)
	if err != nil {
		return nil, fmt.Errorf("validate with %s: %w", binary, err)
	}

	return findings, nil
}

// check creates the kubelet's files under tempDir. The runner makes them visible at kubeletDir.
func check(ctx context.Context, run Runner, tempDir, kubeletDir string, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	args, err := validationArgs(spec.Args, kubeletDir)
	if err != nil {
		return nil, err
	}

	removeStaleDirs(cmp.Or(tempDir, os.TempDir()))

	// The kubelet's directory is inside this one, which keeps out other processes of the kubelet's user.
	private, err := os.MkdirTemp(tempDir, tempPrefix)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(private) }()

	dir := filepath.Join(private, "files")
	if err := writeFiles(dir, spec.Config); err != nil {
		return nil, fmt.Errorf("write the kubelet's files: %w", err)
	}

	ctx, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	var output tail

	status, err := run(ctx, args, dir, &output)
	if err != nil {
		return nil, fmt.Errorf("run the kubelet: %w", err)
	}

	return findingsOf(status, strings.ReplaceAll(string(output), kubeletDir, fdDir), in, spec)
}

// removeStaleDirs removes what killed checks have left behind.
func removeStaleDirs(tempDir string) {
	entries, _ := os.ReadDir(tempDir)

	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), tempPrefix) {
			continue
		}

		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > MaxAge {
			_ = os.RemoveAll(filepath.Join(tempDir, entry.Name()))
		}
	}
}

// tail keeps the last megabyte written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const limit = 1 << 20

	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-limit):]

	return len(p), nil
}

// Version returns a kubelet binary's version, such as "1.34.3", without any vendor suffix.
func Version(ctx context.Context, binary string) (string, error) {
	return versionOf(ctx, binary, func(ctx context.Context, args []string, _ string, output io.Writer) (int, error) {
		cmd := exec.CommandContext(ctx, binary, args...)
		cmd.Env, cmd.Stdout, cmd.WaitDelay = withoutGC(), output, time.Second

		return 0, cmd.Run()
	})
}

// VersionWith is Version for a kubelet in a container. The runner gets an empty dir, and mounts nothing.
func VersionWith(ctx context.Context, run Runner) (string, error) {
	return versionOf(ctx, "the image's program", run)
}

func versionOf(ctx context.Context, program string, run Runner) (string, error) {
	ctx, cancel := clock.WithTimeout(ctx, timeout)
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

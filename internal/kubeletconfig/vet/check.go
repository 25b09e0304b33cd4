package vet

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// The codes of the findings that Check returns.
const (
	CodeRefused = "kubelet-refused"
	CodeIgnored = "kubelet-ignores"
)

// Check has a kubelet parse and validate the spec that was built from in, and stop before
// it touches the host. A refusal is one finding, and each field that the kubelet would
// ignore is a warning. The error is for a probe that gave no verdict.
//
// The stop is an error of the kubelet's own: after all its validation, and before its
// first real action, it refuses --exit-on-lock-contention without a lock file.
func Check(ctx context.Context, binary string, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	findings, err := check(ctx, "", in, spec, func(ctx context.Context, dir string, args []string) (outcome, error) {
		return run(ctx, binary, dir, args)
	})
	if err != nil {
		return nil, fmt.Errorf("vet with %s: %w", binary, err)
	}

	return findings, nil
}

// prober runs a kubelet on the files in dir.
type prober func(ctx context.Context, dir string, args []string) (outcome, error)

func check(ctx context.Context, scratch string, in kubelet.Inputs, spec k8s.KubeletSpecSpec, probe prober) (kubelet.Findings, error) {
	args, err := probeArgs(spec.Args)
	if err != nil {
		return nil, err
	}

	sweep(scratch)

	private, err := os.MkdirTemp(scratch, privatePrefix)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(private) }()

	dir, err := stage(private, spec.Config)
	if err != nil {
		return nil, fmt.Errorf("stage the kubelet's files: %w", err)
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	result, err := probe(ctx, dir, args)
	if err != nil {
		return nil, err
	}

	return judge(result, in, spec)
}

const privatePrefix = "keelson-vet-"

// sweep removes the directories of checks that were killed. No live one is that old.
func sweep(scratch string) {
	scratch = cmp.Or(scratch, os.TempDir())
	entries, _ := os.ReadDir(scratch)

	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), privatePrefix) {
			continue
		}

		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 3*timeout {
			_ = os.RemoveAll(filepath.Join(scratch, entry.Name()))
		}
	}
}

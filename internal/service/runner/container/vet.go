//go:build linux

package container

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/opencontainers/runtime-spec/specs-go"
	"go.uber.org/zap/zapcore"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// codeNestedMount is the code of the finding for an extra mount that would leak onto the host at every start.
const codeNestedMount = "nested-mount"

// validationPrefix starts the ID of a container that only validates a config, prints the version or shows an image's files.
const validationPrefix = "probe-"

func newValidationID() string { return validationPrefix + strings.ToLower(rand.Text()[:12]) }

// Vet implements runner.Pinner. It also checks the spec's mounts, which the kubelet knows nothing about.
func (b *Backend) Vet(ctx context.Context, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (findings kubelet.Findings, err error) {
	err = b.connect(ctx, in.Profile.RuntimeEndpoint, func(ctx context.Context, c *client) error {
		if err := c.ensure(ctx, spec.PinnedImage, spec.Image, func(string) {}); err != nil {
			return err
		}

		// The files go in the state directory, because the agent may have a private /tmp.
		if findings, err = vet.CheckWith(ctx, c.validator(spec.PinnedImage, nil), b.StateDir, in, spec); err != nil {
			return fmt.Errorf("validate with the kubelet in %s: %w", spec.Image, err)
		}

		findings = append(findings, checkMounts(spec)...)

		return nil
	})

	return findings, err
}

// validator runs an image's kubelet in a confined container. It returns the exit code once all output has been copied.
func (c *client) validator(image string, hostRoot []specs.Mount) vet.Runner {
	return func(ctx context.Context, args []string, dir string, output io.Writer) (int, error) {
		id := newValidationID()
		locked := zapcore.Lock(zapcore.AddSync(output)) // stdout and stderr are copied concurrently

		defer func() { _, _ = c.remove(ctx, id) }() // if this fails, Prune removes it

		task, err := c.create(ctx, containerConfig{
			id: id, image: image, args: args, spec: confined(dir), hostRoot: hostRoot, output: cio.NewCreator(cio.WithStreams(nil, locked, locked)),
		})
		if err != nil {
			return 0, err
		}

		defer func() {
			task.IO().Cancel()
			_ = task.IO().Close()
		}()

		exited, err := task.Wait(ctx)
		if err != nil {
			return 0, err
		}

		if err := task.Start(ctx); err != nil {
			return 0, err
		}

		code, _, err := (<-exited).Result()
		if err != nil {
			return 0, err
		}

		// Unlike a crash, this says nothing about the program.
		if signal := exitOf(code).Signal; signal == syscall.SIGKILL || signal == syscall.SIGTERM {
			return 0, fmt.Errorf("it was killed by signal %d; check whether the host is out of memory", signal)
		}

		_, err = task.Delete(ctx)

		return int(code), err
	}
}

// checkMounts reports a nested pair of mounts at the inner one if that is an extra mount, and otherwise at the outer one.
func checkMounts(spec k8s.KubeletSpecSpec) kubelet.Findings {
	l, err := launch.New(spec, k8s.KubeletSecretsSpec{}, nil)
	if err == nil {
		_, err = arrange(hostRoot(volumeDirs(l), spec.ExtraMounts), spec.ExtraMounts, "")
	}

	// Any other error is about the settings, which the kubelet has already validated.
	nesting, ok := errors.AsType[*nestingError](err)
	if !ok {
		return nil
	}

	index := func(destination string) int {
		return slices.IndexFunc(spec.ExtraMounts, func(m k8s.Mount) bool { return filepath.Clean(m.Destination) == destination })
	}

	reported := index(nesting.inner)
	if reported < 0 {
		reported = index(nesting.outer)
	}

	return kubelet.Findings{{
		Code: codeNestedMount, Path: []string{"machine", "kubelet", "extraMounts", strconv.Itoa(reported)},
		Message: nesting.Error(), Hint: "mount it on the host instead, or choose another destination",
	}}
}

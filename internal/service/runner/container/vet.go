//go:build linux

package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// codeNestedMount is the code of the finding for an extra mount that would pile up on the host.
const codeNestedMount = "nested-mount"

// Vet implements runner.Pinner. It checks the spec's mounts too, which no kubelet knows of.
func (w *Backend) Vet(ctx context.Context, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	ctx, d, err := w.open(ctx, in.Profile.RuntimeEndpoint)
	if err != nil {
		return nil, err
	}

	defer d.close()

	if err := d.ensure(ctx, spec.PinnedImage, spec.Image, func(string) {}); err != nil {
		return nil, err
	}

	// The agent may have a /tmp that containerd does not see.
	findings, err := vet.CheckWith(ctx, d.prober(spec.PinnedImage), w.StateDir, in, spec)
	if err != nil {
		return nil, fmt.Errorf("vet with %s: %w", spec.Image, err)
	}

	return append(findings, checkMounts(spec, d.Info)...), nil
}

func (d *daemon) version(ctx context.Context, image string) (string, error) {
	return vet.VersionWith(ctx, d.prober(image))
}

func (d *daemon) prober(image string) vet.Runner {
	return func(ctx context.Context, args []string, stage string, output io.Writer) (int, error) {
		var mounts []specs.Mount
		if stage != "" {
			mounts = []specs.Mount{{Type: "bind", Source: stage, Destination: vet.StageDir, Options: []string{"bind", "rprivate", "rw"}}}
		}

		return d.probe(ctx, image, args, asProbe([]string{"TMPDIR=" + vet.StageDir}, mounts...), output)
	}
}

// checkMounts blames the inner mount of a pair if that is the user's, and else the outer one.
func checkMounts(spec k8s.KubeletSpecSpec, runtime cri.Info) kubelet.Findings {
	l, err := launch.New(spec, k8s.KubeletSecretsSpec{}, nil)
	if err == nil {
		_, err = arrange(hostPaths(l, runtime), spec.ExtraMounts)
	}

	// Settings that cannot be read have had the kubelet's own verdict.
	nesting, ok := errors.AsType[*nestingError](err)
	if !ok {
		return nil
	}

	index := func(destination string) int {
		return slices.IndexFunc(spec.ExtraMounts, func(m k8s.Mount) bool { return filepath.Clean(m.Destination) == destination })
	}

	blamed := index(nesting.inner)
	if blamed < 0 {
		blamed = index(nesting.outer)
	}

	return kubelet.Findings{{
		Code: codeNestedMount, Path: []string{"machine", "kubelet", "extraMounts", strconv.Itoa(blamed)},
		Message: nesting.Error(), Hint: "mount it on the host instead, or choose another destination",
	}}
}

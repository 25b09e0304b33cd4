//go:build linux

package container

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Vet implements runner.Pinner. It cannot check an image yet.
func (w *Way) Vet(context.Context, kubelet.Inputs, k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	return nil, errors.ErrUnsupported
}

func (d *daemon) version(ctx context.Context, image string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	var output bytes.Buffer
	if _, err := d.probe(ctx, image, []string{"--version"}, asProbe(nil), &output); err != nil {
		return "", err
	}

	match := regexp.MustCompile(`(?m)^Kubernetes v(\d+\.\d+\.\d+)`).FindSubmatch(output.Bytes())
	if match == nil {
		return "", fmt.Errorf("--version printed %.80q", &output)
	}

	return string(match[1]), nil
}

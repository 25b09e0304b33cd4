//go:build linux

// Package container runs the kubelet from an image, through the host's containerd.
package container

import (
	"context"
	"errors"

	"github.com/keelson-project/keelson/internal/service/launch"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Way is the runner.Way for images. It cannot run one yet.
type Way struct{ StateDir string }

// Prepare implements runner.Runner.
func (*Way) Prepare(context.Context, *launch.Launch) error { return errors.ErrUnsupported }

// Start implements runner.Runner.
func (*Way) Start(context.Context, *launch.Launch) (runner.Kubelet, error) {
	return nil, errors.ErrUnsupported
}

// Adopt implements runner.Runner.
func (*Way) Adopt(context.Context) (runner.Kubelet, error) { return nil, nil }

// Pin implements runner.Pinner.
func (*Way) Pin(context.Context, *machineconfig.Config, config.Pin, func(string)) (config.Pin, error) {
	return config.Pin{}, errors.ErrUnsupported
}

// Superseded implements runner.Pinner.
func (*Way) Superseded(context.Context, config.Pin) bool { return false }

// Vet implements runner.Pinner.
func (*Way) Vet(context.Context, kubelet.Inputs, k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	return nil, errors.ErrUnsupported
}

// Prune implements runner.Pinner.
func (*Way) Prune(context.Context, []config.Pin) error { return nil }

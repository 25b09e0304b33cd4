package preflight

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// stoppedRuntime is a host whose container runtime is down.
type stoppedRuntime struct {
	host.Source
	HostChecker
}

func (stoppedRuntime) Environment(context.Context, string) plan.Environment {
	return plan.Environment{}
}

func (stoppedRuntime) Preflight(k8s.KubeletSpecSpec, string) kubelet.Findings { return nil }

func (stoppedRuntime) Pods(context.Context, *launch.Launch) ([]cri.Pod, error) {
	return nil, errors.New("connection refused")
}

func TestUnknownPodsAllowOnlyAChangeToAnotherRuntime(t *testing.T) {
	binary := t.TempDir() + "/kubelet"
	require.NoError(t, os.WriteFile(binary, []byte("#!/bin/sh\necho 'cannot exit on lock file contention: no lock file specified' >&2\nexit 1\n"), 0o700))

	at := func(endpoint string) *launch.Launch {
		spec := k8s.KubeletSpecSpec{Binary: binary, Config: "{}", Args: []string{"--container-runtime-endpoint=" + endpoint}}

		return ensure.Value(launch.New(spec, k8s.KubeletSecretsSpec{}, nil))
	}
	last := at("unix:///run/containerd/containerd.sock")
	checker := &Checker{State: state.WrapCore(engine.NewState()), Host: stoppedRuntime{}, HostChecker: stoppedRuntime{}}

	for endpoint, allowed := range map[string]bool{
		"unix:///var/run/containerd/containerd.sock": false, "/run/containerd/containerd.sock": false, "unix:///run/other.sock": true,
	} {
		_, err := checker.Handover(t.Context(), last, at(endpoint))
		assert.ErrorContains(t, err, "list the running pods", endpoint)

		err = checkPods(t.Context(), &change{
			Checker: checker, last: last, Input: Input{Revision: &store.Revision{Config: &machineconfig.Config{}}},
			Result: Result{Launch: at(endpoint), Restarts: true},
		})
		assert.Equal(t, allowed, err == nil, endpoint)
	}
}

//go:build e2e

package conformance

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestStartAgrees(t *testing.T) {
	settings := load(t, "started.yaml")

	eachKubelet(t, func(t *testing.T, version, binary string) {
		h := startHost(t, binary)
		refused := 0

		for _, s := range settings {
			spec, ours := buildStandalone(t, s, version)

			theirs := start(t, h, spec, func() {})
			if theirs == nil {
				assert.NoError(t, ours.Err(), "false positive: %v", s)

				continue
			}

			refused++

			assert.Error(t, ours.Err(), "missed: %v\n%v", s, theirs)
		}

		t.Logf("%d settings: %d stopped the kubelet", len(settings), refused)
		assert.Greater(t, refused, len(settings)/2)
		assert.Greater(t, len(settings)-refused, 10)
	})
}

// TestMissingKubeconfigStopsTheKubelet covers the second safeguard of package vet: a kubelet that
// gets past the sentinel error exits on the missing kubeconfig, before it touches the runtime or the cgroups.
func TestMissingKubeconfigStopsTheKubelet(t *testing.T) {
	eachKubelet(t, func(t *testing.T, version, binary string) {
		h := startHost(t, binary)
		spec, _ := buildStandalone(t, setting{}, version)
		spec.Args = append(spec.Args, "--root-dir=/probe", "--kubeconfig=/absent", "--bootstrap-kubeconfig=")

		require.ErrorContains(t, start(t, h, spec, func() {}), "/absent:")
		assert.NoDirExists(t, h.Path("/probe"))
	})
}

func buildStandalone(t *testing.T, s setting, version string) (k8s.KubeletSpecSpec, kubelet.Findings) {
	in := s.inputs(t, version)
	in.Config.SkipNodeRegistration = true

	spec, findings := kubelet.Build(in)
	if s.Client {
		spec.Args = append(spec.Args, "--kubeconfig="+kubelet.KubeconfigPath, "--rotate-certificates=false")
	}

	return spec, findings
}

// kubeconfig names a port of the host on which nothing listens.
const kubeconfig = `{"apiVersion":"v1","kind":"Config","current-context":"c",
	"contexts":[{"name":"c","context":{"cluster":"c"}}],"clusters":[{"name":"c","cluster":{"server":"http://127.0.0.1:1"}}]}`

func startHost(t *testing.T, binary string) *sandbox.Host {
	programs, err := provision.Ensure(t.Context(), t.Output())
	require.NoError(t, err)

	box, err := sandbox.New(t.Context(), programs)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, box.Close()) })

	h, err := box.StartHost(t.Context(), sandbox.HostOptions{Name: "node-a", Programs: []string{binary}})
	require.NoError(t, err)
	require.NoError(t, h.WriteFile(kubelet.KubeconfigPath, []byte(kubeconfig), 0o600))

	return h
}

// start runs the host's kubelet until it is fully up, calls whileUp, and stops it.
// It returns the kubelet's last output as an error if it exited by itself.
func start(t *testing.T, h *sandbox.Host, spec k8s.KubeletSpecSpec, whileUp func()) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	require.NoError(t, h.WriteFile(kubelet.ConfigPath, []byte(spec.Config), 0o600))
	require.NoError(t, h.WriteFile(kubelet.CredentialProviderConfigPath, []byte(spec.CredentialProviderConfig), 0o600))

	// State from another policy would stop a good start.
	const script = `rm -f /var/lib/kubelet/*_manager_state; exec kubelet "$@" 2>&1`

	cmd := h.Command(ctx, "sh", append([]string{"-c", script, "sh"}, spec.Args...)...)
	log, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	var lines []string

	// The plugin manager starts last, after every check of state files, cgroups and capacity.
	for scanner := bufio.NewScanner(log); scanner.Scan(); {
		if lines = append(lines, scanner.Text()); strings.Contains(scanner.Text(), "Starting Kubelet Plugin Manager") {
			whileUp()

			_ = cmd.Process.Signal(syscall.SIGTERM)
		}
	}

	err = cmd.Wait()
	require.NoError(t, ctx.Err(), "the kubelet neither started nor stopped")

	if err != nil {
		return fmt.Errorf("%w after:\n%s", err, strings.Join(lines[max(0, len(lines)-5):], "\n"))
	}

	return nil
}

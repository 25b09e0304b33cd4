//go:build e2e && linux

package runner_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/service/runner/process"
	"github.com/keelson-project/keelson/resources/config"
)

// kind describes a backend to the shared steps.
type kind struct {
	newBackend func(stateDir string) runner.Backend
	// patch returns a config patch that sets the source.
	patch  func(source string) string
	source string
	// supersede is a script that replaces the source with another kubelet.
	supersede string
	hasPinned func(*testing.T, config.Pin) bool
	// steps are specific to the backend, and run before the last shared one.
	steps []step
}

// A step builds on those before it, and leaves no kubelet running.
type step struct {
	name string
	run  func(*node, *testing.T)
}

func processKind() kind {
	return kind{
		newBackend: func(dir string) runner.Backend { return &process.Backend{StateDir: dir} },
		patch: func(source string) string {
			return "{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, kubeletBinary: " + source + "}"
		},
		source:    "/usr/local/bin/kubelet",
		supersede: "echo >>/usr/local/bin/kubelet",
		hasPinned: func(_ *testing.T, pin config.Pin) bool {
			_, err := os.Stat(pin.Binary)

			return err == nil
		},
	}
}

func runSuite(t *testing.T, backend string) {
	n := newNode(t, map[string]kind{
		"process":           processKind(),
		"container-systemd": containerKind(step{"Docker's directory for registries", (*node).findsDockersDirectory}),
		"container": containerKind(
			step{"mounts that cannot work", (*node).refusesMounts},
			step{"an image with more than a kubelet", (*node).usesTheImagesFiles},
			step{"the image's root", (*node).fallsBackToTheImagesRoot},
			step{"a removed image", (*node).restores},
			step{"no registry", (*node).needsNoRegistry}),
	}[backend])

	for _, s := range slices.Concat([]step{
		{"an unused host", (*node).unused},
		{"pin", (*node).pins},
		{"vet", (*node).vets},
		{"exit code and output", (*node).logsItsFailure},
		{"signals and reattaching", (*node).reattaches},
		{"volumes and restarts", (*node).leaksNoMounts},
		{"a full disk", (*node).logsAgain},
	}, n.steps, []step{{"supersede and prune", (*node).prunes}}) {
		if !t.Run(s.name, func(t *testing.T) { s.run(n, t) }) {
			log := logFrom(0)
			t.Fatalf("the kubelet's log ends:\n%s", log[max(0, len(log)-6000):])
		}
	}
}

func (n *node) unused(t *testing.T) {
	found, err := n.backend.Reattach(t.Context())
	require.NoError(t, err)
	assert.Nil(t, found)
	require.NoError(t, n.backend.Prune(t.Context(), nil))
}

func (n *node) pins(t *testing.T) {
	_, err := n.tryPin(t, config.Pin{}, n.patch(n.source+"-missing"))
	requireWaiting(t, err, n.source+"-missing")

	n.pin, err = n.tryPin(t, config.Pin{})
	require.NoError(t, err)
	assert.Equal(t, n.source, n.pin.Source)
	assert.Equal(t, sh(t, "kubelet --version | grep -o '[0-9][0-9.]*' | head -1"), n.pin.Version)
	assert.True(t, n.hasPinned(t, n.pin))
	assert.False(t, n.backend.Superseded(t.Context(), n.pin))

	again, err := n.tryPin(t, config.Pin{})
	require.NoError(t, err)
	assert.Equal(t, n.pin, again)
}

const unknownFlag = "machine: {kubelet: {extraArgs: {no-such-flag: x}}}"

func (n *node) vets(t *testing.T) {
	const traces = `cat /proc/self/mountinfo /proc/sys/kernel/panic_on_oops; ls /var/lib /tmp "$0"`

	sh(t, "echo 0 > /proc/sys/kernel/panic_on_oops") // a kubelet that starts would set this to 1

	before := sh(t, traces, stateDir)

	good := n.plan(t)
	findings, err := n.backend.Vet(t.Context(), good.Inputs, good.Spec)
	require.NoError(t, err)
	assert.Empty(t, findings)

	bad := n.plan(t, "machine: {kubelet: {extraConfig: {imageGCHighThresholdPercent: 170}}}")
	findings, err = n.backend.Vet(t.Context(), bad.Inputs, bad.Spec)
	require.NoError(t, err)
	require.Len(t, findings, 1)
	assert.Equal(t, vet.CodeRefused, findings[0].Code)
	assert.Equal(t, []string{"machine", "kubelet", "extraConfig", "imageGCHighThresholdPercent"}, findings[0].Path)

	assert.Equal(t, before, sh(t, traces, stateDir))
}

func (n *node) logsItsFailure(t *testing.T) {
	for runs := 1; runs <= 2; runs++ {
		assert.Equal(t, runner.Exit{Code: 1}, wait(t, n.start(t, n.launch(t, unknownFlag))))
		assert.Equal(t, runs, strings.Count(logFrom(0), "unknown flag: --no-such-flag"), "the log is complete once Wait returns")
	}
}

func (n *node) reattaches(t *testing.T) {
	kubelet := n.up(t)
	assert.Equal(t, n.launch(t).Digest, kubelet.Info().Digest)
	assert.Equal(t, runner.Exit{Code: 0}, end(t, kubelet, syscall.SIGTERM))
	require.NoError(t, kubelet.Signal(syscall.SIGKILL), "after its exit")

	kubelet = n.up(t)
	stopped, stop := context.WithCancel(t.Context())
	stop()

	_, err := kubelet.Wait(stopped)
	require.ErrorIs(t, err, context.Canceled)

	foreign, err := n.newBackend("/var/lib/another").Reattach(t.Context())
	require.NoError(t, err)
	assert.Nil(t, foreign)

	reattached, err := n.newBackend(stateDir).Reattach(t.Context())
	require.NoError(t, err)
	require.NotNil(t, reattached)
	assert.Equal(t, kubelet.Info().PID, reattached.Info().PID)
	assert.Equal(t, kubelet.Info().Digest, reattached.Info().Digest)
	assert.WithinDuration(t, kubelet.Info().Started, reattached.Info().Started, 0)
	assert.Equal(t, runner.Exit{Code: -1, Signal: syscall.SIGKILL}, end(t, reattached, syscall.SIGKILL))

	reattached, err = n.backend.Reattach(t.Context())
	require.NoError(t, err)
	assert.Nil(t, reattached)
}

func (n *node) leaksNoMounts(t *testing.T) {
	mounts := func() string { return sh(t, "cut -d' ' -f5 /proc/self/mountinfo | sort") }
	kubelet := n.up(t)
	first := n.runPod(t, "first")
	before, l := mounts(), n.launch(t)

	var gaps []time.Duration

	for range 10 {
		killed := time.Now()

		end(t, kubelet, syscall.SIGKILL)
		kubelet = n.start(t, l)
		gaps = append(gaps, time.Since(killed).Round(time.Millisecond))

		require.Equal(t, before, mounts())
	}

	slices.Sort(gaps)
	t.Logf("from SIGKILL to the next start: %v, with %d mounts", gaps, strings.Count(before, "\n")+1)
	assert.Contains(t, sh(t, fmt.Sprintf("cat /proc/%d/mountinfo", kubelet.Info().PID)), " /srv/volumes/disk ")

	// This kubelet has to unmount what another mounted.
	require.Contains(t, before, string(first.UID))
	require.NoError(t, n.pods.Delete(t.Context(), first.Name, metav1.DeleteOptions{}))
	n.runPod(t, "second")
	eventually(t, func(c *assert.CollectT) { assert.NotContains(c, mounts(), string(first.UID)) })
	end(t, kubelet, syscall.SIGKILL)
}

// logsAgain also shows that the log can be truncated under a running kubelet.
func (n *node) logsAgain(t *testing.T) {
	log := kubeletlog.In(stateDir)
	l := n.launch(t, `machine: {kubelet: {extraArgs: {v: "4"}}}`)

	sh(t, `: >"$0"; cat /dev/zero >"$0.filler" || true`, string(log))

	kubelet := n.start(t, l)

	eventually(t, func(c *assert.CollectT) { assert.NoError(c, service.Sockets{}.Health(t.Context(), l.HealthAddress())) })
	require.Zero(t, log.Size())

	for _, script := range []string{`rm "$0.filler"`, `: >"$0"`} {
		sh(t, script, string(log))
		eventually(t, func(c *assert.CollectT) { assert.NotZero(c, log.Size()) })
		assert.NotContains(t, logFrom(0), "\x00")
	}

	end(t, kubelet, syscall.SIGKILL)
}

func (n *node) prunes(t *testing.T) {
	sh(t, n.supersede)
	assert.True(t, n.backend.Superseded(t.Context(), n.pin))

	same, err := n.tryPin(t, n.pin)
	require.NoError(t, err)
	assert.Equal(t, n.pin, same)

	next, err := n.tryPin(t, config.Pin{})
	require.NoError(t, err)
	require.NotEqual(t, n.pin, next)
	assert.False(t, n.backend.Superseded(t.Context(), next))

	require.NoError(t, n.backend.Prune(t.Context(), []config.Pin{n.pin, next}))
	assert.True(t, n.hasPinned(t, n.pin))

	require.NoError(t, n.backend.Prune(t.Context(), []config.Pin{next}))
	assert.False(t, n.hasPinned(t, n.pin))

	n.pin = next
	assert.Equal(t, runner.Exit{Code: 1}, wait(t, n.start(t, n.launch(t, unknownFlag))), "the one kept still runs")
	require.NoError(t, n.backend.Prune(t.Context(), nil))
	assert.False(t, n.hasPinned(t, next))
}

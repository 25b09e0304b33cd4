//go:build linux

package hostprep_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/test/fakehost"
)

func TestPreview(t *testing.T) {
	write := func(name, text string) func(*node) { return func(n *node) { n.Write(name, text) } }
	link := func(n *node) { require.NoError(t, os.Symlink(n.Root+"/proc", n.Root+"/etc/link")) }

	for name, test := range map[string]struct {
		setup         func(*node)
		machine, want string
	}{
		"good settings":       {nil, "sysctls: {net.core.somaxconn: 1}, " + oneMirror + ", " + fragment(discard), ""},
		"an unknown sysctl":   {nil, "sysctls: {net.core.nope: 1}", "this kernel has no net.core.nope"},
		"a directory":         {nil, "sysctls: {net.core: 1}", "this kernel has no net.core"},
		"a module's sysctl":   {nil, "sysctls: {net.core.nope: 1}, kernel: {modules: [{name: nbd}]}", ""},
		"an unknown module":   {nil, "kernel: {modules: [{name: nope}]}", "the module nope cannot be loaded"},
		"a link":              {link, "files: [{path: /etc/link, content: a}]", "only a regular file"},
		"through a link":      {link, "files: [{path: /etc/link/new/file, content: a}]", "is /proc/new/file, which Keelson does not write"},
		"a misspelt key":      {nil, fragment("typo = 1"), "this containerd ignores typo"},
		"a misspelt plugin":   {nil, fragment("plugins.'io.containerd.cri.v1.image'.a = 1"), `has no plugin "io.containerd.cri.v1.image"`},
		"a key of 2 on 1":     {nil, fragment("plugins.'io.containerd.cri.v1.images'.use_local_image_pull = true"), "this containerd ignores"},
		"a deadly restart":    {write("/run/fake/KillMode", "mixed"), "env: {A: b}", "would kill every container"},
		"no restart":          {write("/run/fake/KillMode", "mixed"), "sysctls: {net.core.somaxconn: 1}", ""},
		"a broken config":     {write(fakehost.Config, "\n[oops"), oneMirror, "config.toml is not valid TOML: line 2"},
		"version 1":           {write(fakehost.Config, "[plugins.cri]\na = 1"), oneMirror, "version 1 of the format"},
		"inline mirrors":      {write(fakehost.Config, "version = 2\nplugins.'io.containerd.grpc.v1.cri'.registry.mirrors.a.endpoint = ['b']"), oneMirror, "registry.mirrors.a.endpoint"},
		"a driver, idle":      {nil, "kubelet: {extraConfig: {cgroupDriver: systemd}}", ""},
		"a driver, with pods": {(*node).runPod, "kubelet: {extraConfig: {cgroupDriver: systemd}}", "cgroup driver would change from cgroupfs to systemd"},
		"a snapshotter":       {(*node).runPod, fragment("plugins.'io.containerd.cri.v1.images'.snapshotter = 'native'"), "snapshotter would change"},
		"the switch off":      {nil, off, "net.ipv4.ip_forward would go back to 0"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.apply("")

			if test.setup != nil {
				test.setup(n)
			}

			before := n.Snapshot()
			preview := n.agent.Preview(t.Context(), n.config, load(t, test.machine))
			found := slices.Concat(preview.Findings, preview.Harms, preview.Disruptions)

			if assert.Equal(t, before, n.Snapshot()); test.want == "" {
				assert.Empty(t, found)
			} else {
				require.Len(t, found, 1)
				assert.Contains(t, found[0].Message, test.want)
			}
		})
	}
}

func TestTheSwitchCannotTurnTheCRIOffAgain(t *testing.T) {
	n := newNode(t)
	n.Write(fakehost.Config, `disabled_plugins = ["cri"]`)
	n.apply("")

	assert.Contains(t, fmt.Sprint(n.agent.Preview(t.Context(), n.config, load(t, off)).Findings), "CRI would be off")
}

func TestWaitingForContainerdsRestartIsNoHang(t *testing.T) {
	var (
		steps   clock.StepTimer
		preview sync.WaitGroup
	)

	n, ctx, next := newNode(t), steps.Start(t.Context()), load(t, "")
	run := n.agent.Run

	n.agent.Run = func(running context.Context, program string, args ...string) (string, error) {
		if args[0] == "restart" {
			preview.Go(func() { n.agent.Preview(ctx, nil, next) })
			assert.Eventually(t, func() bool { return steps.Elapsed() == 0 }, time.Minute, time.Millisecond)
		}

		return run(running, program, args...)
	}

	n.apply("env: {A: b}")
	preview.Wait()
	assert.Equal(t, 1, n.Restarts())
	assert.Positive(t, steps.Elapsed())
}

func TestAnOldFailureDoesNotBlockAChange(t *testing.T) {
	n := newNode(t)
	require.ErrorContains(t, n.try("kernel: {modules: [{name: gone}]}").Err, "module gone: module not found")

	assert.Empty(t, n.agent.Preview(t.Context(), n.config, load(t, "kernel: {modules: [{name: gone}]}, sysctls: {net.core.somaxconn: 1}")).Findings)
}

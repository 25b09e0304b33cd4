//go:build e2e && linux

package runner_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/service/runner/container"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/resources/config"
)

const (
	firstImage  = sandbox.RegistryName + "/kubelet:1"
	secondImage = sandbox.RegistryName + "/kubelet:2"
	pull        = "images pull --hosts-dir /etc/containerd/certs.d "
)

func containerKind(more ...step) kind {
	return kind{
		newBackend: func(dir string) runner.Backend { return &container.Backend{StateDir: dir} },
		patch:      func(source string) string { return "machine: {kubelet: {image: '" + source + "'}}" },
		source:     firstImage,
		supersede:  "ctr -n keelson " + pull + secondImage + "; ctr -n keelson images tag --force " + secondImage + " " + firstImage,
		hasPinned:  func(t *testing.T, pin config.Pin) bool { return slices.Contains(listed(t, "images"), pin.Image) },
		steps: append([]step{
			{"its view of the host", (*node).seesTheHost},
			{"containerd goes away", (*node).outlivesContainerd},
		}, more...),
	}
}

func listed(t *testing.T, what string) []string {
	return strings.Fields(sh(t, "ctr -n keelson "+what+" list --quiet"))
}

// withoutRegistry points the registry's name at a port where nothing listens.
func withoutRegistry(t *testing.T, do func()) {
	const hosts = "/etc/containerd/certs.d/" + sandbox.RegistryName + "/hosts.toml"

	sh(t, `cp "$0" "$0.kept"; echo '[host."http://127.0.0.1:1"]' >"$0"`, hosts)
	do()
	sh(t, `mv "$0.kept" "$0"`, hosts)
}

func (n *node) seesTheHost(t *testing.T) {
	sh(t, `mkdir -p /srv/tls /srv/source; cp /var/lib/kubelet/pki/kubelet.crt /var/lib/kubelet/pki/kubelet.key /srv/tls
		echo moved >/srv/source/file; echo '#!/bin/sh' >/usr/local/bin/provider; chmod +x /usr/local/bin/provider`)

	kubelet := n.up(t, `machine: {kubelet: {
		extraArgs: {root-dir: /srv/root},
		extraConfig: {tlsCertFile: /srv/tls/kubelet.crt, tlsPrivateKeyFile: /srv/tls/kubelet.key, podLogsDir: /srv/logs},
		credentialProviderConfig: {apiVersion: kubelet.config.k8s.io/v1, kind: CredentialProviderConfig, providers: [
			{name: provider, matchImages: [example.test], defaultCacheDuration: 1m, apiVersion: credentialprovider.kubelet.k8s.io/v1}]},
		extraMounts: [{source: /srv/source, destination: /run/moved, type: bind, options: [bind, ro]}]}}`,
		"{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, credentialProviderBinDir: /usr/local/bin}")
	proc := fmt.Sprint("/proc/", kubelet.Info().PID)

	for _, namespace := range []string{"net", "pid", "ipc", "uts", "cgroup"} {
		assert.Equal(t, sh(t, "readlink /proc/1/ns/"+namespace), sh(t, "readlink "+proc+"/ns/"+namespace))
	}

	cgroup := map[bool]string{false: ":/keelson/kubelet", true: ":/system.slice/keelson-kubelet.scope"}[strings.HasSuffix(n.name, "systemd")]
	assert.Contains(t, sh(t, "cat "+proc+"/cgroup"), cgroup)

	sh(t, "cp /etc/resolv.conf /etc/new; echo '# replaced' >>/etc/new; mv /etc/new /etc/resolv.conf; echo log >/srv/logs/file")

	for _, file := range []string{"/etc/resolv.conf", "/etc/hosts", "/etc/machine-id", "/etc/os-release", "/srv/logs/file"} {
		assert.Equal(t, sh(t, "cat "+file), sh(t, "cat "+proc+"/root"+file))
	}

	assert.Equal(t, "moved", sh(t, "cat "+proc+"/root/run/moved/file"))
	assert.NoFileExists(t, "/run/moved/file")
	assert.Equal(t, sh(t, "ls /usr/local/bin"), sh(t, "ls "+proc+"/root/usr/local/bin"))
	assert.Empty(t, n.backend.Warnings(kubelet.Info()))
	assert.DirExists(t, "/srv/root/pods")
	assert.Regexp(t, " /srv/root .* shared:", sh(t, "cat "+proc+"/mountinfo"))
	assertConfinedToHost(t, proc+"/root", "/run/keelson-kubelet/image")

	_, err := n.newBackend("/var/lib/another").Start(t.Context(), n.launch(t))
	requireWaiting(t, err, "another agent")

	require.NoError(t, n.backend.Prune(t.Context(), nil))
	assert.True(t, n.hasPinned(t, n.pin), "it runs")
	eventually(t, func(c *assert.CollectT) {
		assert.NotContains(c, sh(t, "ss --unix --processes --no-header"), fmt.Sprintf("pid=%d,", os.Getpid()), "no connection is held")
	})

	assert.Equal(t, runner.Exit{Code: 0}, end(t, kubelet, syscall.SIGTERM))
	assertNothingLeft(t)
}

// assertConfinedToHost checks that a kubelet has the host's masked /proc, and cannot write to its image.
func assertConfinedToHost(t *testing.T, root, image string) {
	const inode = "stat -c %d:%i $0/proc/sys/kernel/panic"

	assert.Equal(t, sh(t, inode, ""), sh(t, inode, root))
	assert.NotEmpty(t, sh(t, "find $0/proc/sys/kernel/panic -writable", root), "the kubelet may have to set this")
	require.ErrorIs(t, os.Mkdir(root+image+"/new", 0o755), syscall.EROFS)
}

// withImage returns a node that has pinned another image, and the patch that selects it.
func (n *node) withImage(t *testing.T, tag string) (*node, string) {
	other, image := *n, n.patch(sandbox.RegistryName+"/kubelet:"+tag)

	var err error

	other.pin, err = n.tryPin(t, config.Pin{}, image)
	require.NoError(t, err)

	return &other, image
}

// usesTheImagesFiles runs an image that brings a credential provider, and one whose entrypoint is a script.
func (n *node) usesTheImagesFiles(t *testing.T) {
	const provider = `machine: {kubelet: {credentialProviderConfig: {apiVersion: kubelet.config.k8s.io/v1, kind: CredentialProviderConfig, providers: [
		{name: bundled, matchImages: [example.test], defaultCacheDuration: 1m, apiVersion: credentialprovider.kubelet.k8s.io/v1}]}}}`

	for tag, warnings := range map[string]int{"provider": 0, "script": 1} {
		other, image := n.withImage(t, tag)
		kubelet := other.up(t, image, provider)
		assert.Len(t, n.backend.Warnings(kubelet.Info()), warnings, tag)

		if tag == "script" {
			assertConfinedToHost(t, fmt.Sprintf("/proc/%d/root", kubelet.Info().PID), "/usr")
			n.runPod(t, tag)
		}

		end(t, kubelet, syscall.SIGKILL)
	}

	assertNothingLeft(t)
}

func assertNothingLeft(t *testing.T) {
	assert.Empty(t, listed(t, "containers"))
	assert.NotContains(t, sh(t, "ctr -n keelson snapshots list"), "Active")
	eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, sh(t, "grep -ls CONTAINER_NAMESPACE=keelson /proc/[0-9]*/environ || true"), "the relay of its output")
	})
}

func (n *node) outlivesContainerd(t *testing.T) {
	l := n.launch(t)
	kubelet := n.up(t)

	sh(t, "systemctl restart containerd")
	assert.Equal(t, runner.Exit{Code: 0}, end(t, kubelet, syscall.SIGTERM))

	kubelet = n.up(t)

	sh(t, "systemctl stop containerd")

	reattached, err := n.newBackend(stateDir).Reattach(t.Context())
	require.NoError(t, err)
	require.NotNil(t, reattached)
	assert.Equal(t, kubelet.Info().PID, reattached.Info().PID)
	assert.Equal(t, runner.Exit{Code: -1}, end(t, reattached, syscall.SIGKILL))

	_, err = n.tryPin(t, config.Pin{})
	requireWaiting(t, err, "containerd", "start it")
	requireWaiting(t, prepared(t, n.backend, l), "containerd")
	assert.False(t, n.backend.Superseded(t.Context(), n.pin))

	sh(t, "systemctl start containerd")
	require.Equal(t, []string{"kubelet"}, listed(t, "containers"))
	eventually(t, func(c *assert.CollectT) { assert.NoError(c, n.backend.Prepare(t.Context(), l)) })
	n.up(t)

	// A power cut leaves the container without its task.
	sh(t, "ctr -n keelson tasks delete --force kubelet")
	assert.Equal(t, runner.Exit{Code: 0}, end(t, n.up(t), syscall.SIGTERM))
	assertNothingLeft(t)
}

func (n *node) refusesMounts(t *testing.T) {
	const nested = "machine: {kubelet: {extraMounts: [{source: /srv/source, destination: /var/lib/kubelet/inner, type: bind}]}}"

	p := n.plan(t, nested)
	findings, err := n.backend.Vet(t.Context(), p.Inputs, p.Spec)
	require.NoError(t, err)
	require.Len(t, findings, 1)
	assert.Equal(t, []string{"machine", "kubelet", "extraMounts", "3"}, findings[0].Path)
	require.ErrorContains(t, prepared(t, n.backend, n.launch(t, nested)), "/var/lib/kubelet/inner")

	sh(t, "mkdir /srv/private; mount -t tmpfs --make-private private /srv/private")
	err = prepared(t, n.backend, n.launch(t, "machine: {kubelet: {extraArgs: {root-dir: /srv/private/root}}}"))
	requireWaiting(t, err, "mount --make-rshared /srv/private`")

	_, err = n.backend.Start(t.Context(), n.launch(t, "machine: {kubelet: {extraMounts: [{source: x, destination: /x, type: nosuchfs}]}}"))
	require.ErrorContains(t, err, "no such device")
	assertNothingLeft(t)
}

func (n *node) restores(t *testing.T) {
	sh(t, "ctr -n keelson images remove --sync "+firstImage+" "+n.pin.Image)
	withoutRegistry(t, func() {
		requireWaiting(t, prepared(t, n.newBackend(stateDir), n.launch(t)), "connection refused", "can be reached")
	})

	assert.Equal(t, runner.Exit{Code: 1}, wait(t, n.start(t, n.launch(t, unknownFlag))))

	var progress []string

	pin, err := n.backend.Pin(t.Context(), n.config(t), config.Pin{}, func(text string) { progress = append(progress, text) })
	require.NoError(t, err)
	assert.Equal(t, n.pin, pin)
	assert.Contains(t, progress, "pulling "+firstImage)
}

// findsDockersDirectory uses a containerd that reports no directory for registries.
func (n *node) findsDockersDirectory(t *testing.T) {
	sh(t, `sed -i /^config_path/d /etc/containerd/config.toml; systemctl restart containerd
		mkdir /etc/docker; mv /etc/containerd/certs.d /etc/docker`)

	eventually(t, func(c *assert.CollectT) {
		_, err := n.tryPin(t, config.Pin{}, n.patch(secondImage))
		assert.NoError(c, err)
	})
	require.NoError(t, n.backend.Prune(t.Context(), []config.Pin{n.pin}))

	sh(t, "mv /etc/docker/certs.d /etc/containerd")
}

func (n *node) needsNoRegistry(t *testing.T) {
	kept := listed(t, "images")

	sh(t, "ctr -n k8s.io "+pull+secondImage)
	withoutRegistry(t, func() {
		own, err := n.tryPin(t, config.Pin{})
		require.NoError(t, err)
		assert.Equal(t, n.pin, own)

		copied, err := n.tryPin(t, config.Pin{}, n.patch(secondImage))
		require.NoError(t, err)
		assert.NotEqual(t, n.pin.Image, copied.Image)

		sh(t, "ctr -n keelson images tag "+copied.Image+" example.test/imported:1; ctr -n k8s.io images remove --sync "+secondImage)

		_, err = n.tryPin(t, config.Pin{}, n.patch("example.test/imported:1"))
		require.NoError(t, err)

		_, err = n.tryPin(t, config.Pin{}, n.patch(sandbox.Image))
		require.ErrorContains(t, err, "does not work as a kubelet")
	})

	require.NoError(t, n.backend.Prune(t.Context(), []config.Pin{n.pin}))
	assert.ElementsMatch(t, append(kept, "example.test/imported:1"), listed(t, "images"), "an imported image that never ran keeps its tag")
	assertNothingLeft(t)
}
